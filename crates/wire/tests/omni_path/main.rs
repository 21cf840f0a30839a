//! Both directions against MADs that the vendor's tools and opa-fm exchanged: our requests equal
//! theirs, replies decode to what the tools printed, and those values encode to the same bytes.

use std::collections::BTreeMap;

use fabwatch_wire::ib::DirectedPath;
use fabwatch_wire::opa::PortMask;
use fabwatch_wire::opa::perf::{self, *};
use fabwatch_wire::opa::smp::{self, *};
use fabwatch_wire::{Class, Layout, MadHeader, Status};

const VECTORS: &str = include_str!("vectors.txt");

struct Case(&'static str);

fn case(name: &str) -> Case {
    let start = VECTORS.find(&format!("\ncase {name}\n")).expect("no such case");
    Case(VECTORS[start..].split("\nend\n").next().unwrap())
}

impl Case {
    fn lines(&self, key: &'static str) -> impl Iterator<Item = &'static str> {
        self.0.lines().filter_map(move |line| line.strip_prefix(key)?.strip_prefix(' '))
    }

    fn bytes(&self, key: &'static str) -> Vec<u8> {
        let (len, hex) = self.lines(key).next().unwrap().split_once(' ').unwrap();
        let byte = |at| u8::from_str_radix(&hex[at..at + 2], 16).unwrap();
        let mut bytes = Vec::from_iter((0..hex.len()).step_by(2).map(byte));
        bytes.resize(len.parse().unwrap(), 0);
        bytes
    }

    fn printed(&self, path: &str) -> Option<&'static str> {
        self.lines("field").find_map(|line| line.strip_prefix(path)?.strip_prefix('='))
    }

    fn number(&self, path: &str) -> Option<u64> {
        self.printed(path).map(|text| u64::from_str_radix(&text[2..], 16).unwrap())
    }

    fn ports(&self) -> PortMask {
        let digits = self.printed("PortSelectMask").unwrap()[2..].chars().rev();
        let bits =
            digits.flat_map(|digit| (0..4).map(move |bit| digit.to_digit(16).unwrap() >> bit & 1));
        (0..=u8::MAX).zip(bits).filter(|(_, bit)| *bit == 1).map(|(port, _)| port).collect()
    }

    fn mask(&self, path: &str) -> u32 {
        self.number(path).unwrap().try_into().unwrap()
    }

    /// Our request equals the tool's but for the transaction id.
    fn assert_request(&self, ours: &impl AsRef<[u8]>) {
        let (theirs, mut ours) = (self.bytes("request"), ours.as_ref().to_vec());
        ours[8..16].copy_from_slice(&theirs[8..16]);
        assert_eq!(ours, theirs);
    }

    /// Returns the start of a reply: the request, turned round and as long as the recorded one.
    fn assert_exchange(&self, ours: &impl AsRef<[u8]>, reply_len: usize) -> Vec<u8> {
        self.assert_request(ours);
        let (mut reply, recorded) = (self.bytes("request"), self.bytes("response"));
        MadHeader::parse_mut(&mut reply).unwrap().make_response(Status::OK);
        assert_eq!(reply[..24], recorded[..24]);
        assert_eq!(fabwatch_wire::opa::padded_len(reply_len), recorded.len());
        reply.resize(recorded.len(), 0);
        reply
    }
}

/// A structure whose fields are known by the vendor's names.
trait Named: Layout {
    const NAMES: &[&str];
    fn get(&self, name: &str) -> u64;
    fn set(&mut self, name: &str, value: u64);

    /// Checks the fields that were printed, and returns what the setters make of them.
    fn rebuilt(&self, case: &Case, prefix: &str) -> Self {
        let printed = |name: &&'static str| Some((*name, case.number(&format!("{prefix}{name}"))?));
        let printed: BTreeMap<_, _> = Self::NAMES.iter().filter_map(printed).collect();
        assert!(!printed.is_empty(), "nothing was printed under {prefix}");
        let mut built = Self::default();
        for (name, value) in printed {
            assert_eq!(self.get(name), value, "{prefix}{name}");
            built.set(name, value);
        }
        built
    }
}

macro_rules! named {
    ($type:ty { $($get:ident $set:ident $name:literal)* }) => {
        impl Named for $type {
            const NAMES: &[&str] = &[$($name),*];

            fn get(&self, name: &str) -> u64 {
                match name { $($name => self.$get().into(),)* _ => unreachable!() }
            }

            fn set(&mut self, name: &str, value: u64) {
                match name { $($name => self.$set(value.try_into().unwrap()),)* _ => unreachable!() };
            }
        }
    };
}

mod names;

fn vl_numbers(mask: u32) -> impl Iterator<Item = (usize, u32)> {
    (0..32).filter(move |vl| mask >> vl & 1 != 0).enumerate()
}

/// Fills `built` with what was printed of each block, after checking the recorded reply against it.
fn rebuild_blocks<A: PortBlock<Vl: Named> + Named>(
    case: &Case,
    built: &mut [u8],
    prefixes: &[String],
) {
    let (recorded, vls) = (case.bytes("response"), case.mask("VLSelectMask"));
    let shape = Shape::<A>::new(prefixes.len(), vls);
    for (port, prefix) in prefixes.iter().enumerate() {
        *shape.port_mut(built, port).unwrap() =
            shape.port(&recorded, port).unwrap().rebuilt(case, prefix);
        for (index, vl) in vl_numbers(vls) {
            let block = shape.vl(&recorded, port, index).unwrap();
            *shape.vl_mut(built, port, index).unwrap() =
                block.rebuilt(case, &format!("{prefix}vl[{vl}]."));
        }
    }
    assert!(shape.port(&recorded, prefixes.len()).is_err());
    assert_eq!(built, recorded);
}

fn prefixes(ports: PortMask) -> Vec<String> {
    (0..ports.len()).map(|index| format!("port[{index}].")).collect()
}

fn path(exits: &[u8]) -> DirectedPath {
    DirectedPath::new(exits).unwrap()
}

#[test]
fn every_case_has_a_test() {
    let source = include_str!("main.rs");
    let names = Vec::from_iter(VECTORS.lines().filter_map(|line| line.strip_prefix("case ")));
    assert_eq!(names.len(), 38);
    for name in names {
        assert!(source.contains(&format!("\"{name}\"")), "{name} is not tested");
    }
}

#[test]
fn class_port_info() {
    let (case, request) = (case("pma-classportinfo"), PerfRequest::class_port_info());
    case.assert_exchange(&request, request.reply_len());
    let recorded = case.bytes("response");
    let info = ClassPortInfo::parse(&recorded[perf::DATA_OFFSET..]).unwrap();
    assert_eq!(info.response_time(), 19);
    assert!(info.rebuilt(&case, "").set_response_time(19).fields().eq(info.fields()));
}

#[test]
fn port_status() {
    for (name, port) in [
        ("pma-portstatus-local", 1),
        ("pma-portstatus-three-vls", 37),
        ("pma-portstatus-nine-vls", 48),
    ] {
        let case = case(name);
        let request = PerfRequest::port_status(port, case.mask("VLSelectMask"));
        let mut built = case.assert_exchange(&request, request.reply_len());
        rebuild_blocks::<PortStatus>(&case, &mut built, &[String::new()]);
    }
}

#[test]
fn data_counters() {
    for name in [
        "pma-data-one-port",
        "pma-data-three-ports-three-vls",
        "pma-data-all-mask-words",
        "pma-data-fourteen-ports",
    ] {
        let case = case(name);
        let request = PerfRequest::get::<DataPortCounters>(case.ports(), case.mask("VLSelectMask"));
        let mut built = case.assert_exchange(&request, request.reply_len());
        let head = Selection::parse_mut(&mut built[perf::DATA_OFFSET..]).unwrap();
        assert_eq!(head.ports(), case.ports());
        head.set_link_integrity_resolution(5).set_error_recovery_resolution(8);
        assert_eq!(case.number("LocalLinkIntegrityDivisor"), Some(1 << (5 + 8)));
        assert_eq!(case.number("LinkErrorRecoveryDivisor"), Some(1 << (8 + 2)));
        rebuild_blocks::<DataPortCounters>(&case, &mut built, &prefixes(case.ports()));
    }
}

#[test]
fn error_counters() {
    for name in
        ["pma-errors-one-port", "pma-errors-three-ports-three-vls", "pma-errors-all-mask-words"]
    {
        let case = case(name);
        let request =
            PerfRequest::get::<ErrorPortCounters>(case.ports(), case.mask("VLSelectMask"));
        let mut built = case.assert_exchange(&request, request.reply_len());
        rebuild_blocks::<ErrorPortCounters>(&case, &mut built, &prefixes(case.ports()));
    }
}

#[test]
fn error_info() {
    for name in
        ["pma-errorinfo-one-port", "pma-errorinfo-five-ports", "pma-errorinfo-second-mask-word"]
    {
        let case = case(name);
        let request = PerfRequest::get::<ErrorInfo>(case.ports(), case.mask("ErrorInfoSelectMask"));
        let mut built = case.assert_exchange(&request, request.reply_len());
        let (recorded, shape) = (case.bytes("response"), Shape::<ErrorInfo>::new(0, 0));
        for (index, prefix) in prefixes(case.ports()).iter().enumerate() {
            let block = shape.port(&recorded, index).unwrap();
            let rebuilt = shape.port_mut(&mut built, index).unwrap();
            *rebuilt = block.rebuilt(&case, prefix);
            // The tool has one name for the service channel's two places.
            if let Some(channel) = case.number(&format!("{prefix}PortRcvSwitchRelay.SC")) {
                let set = if block.relay_code() == 0 {
                    ErrorInfo::set_relay_sc
                } else {
                    ErrorInfo::set_relay_egress_sc
                };
                set(rebuilt, channel.try_into().unwrap());
            }
        }
        assert_eq!(built, recorded);
    }
}

#[test]
fn clears() {
    for name in ["pma-clear-default-mask", "pma-clear-some-counters"] {
        let case = case(name);
        let request = PerfRequest::clear_counters(case.ports(), case.mask("CounterSelectMask"));
        assert_eq!(case.assert_exchange(&request, request.reply_len()), case.bytes("response"));
    }
    for name in ["pma-clearerrorinfo-default-mask", "pma-clearerrorinfo-some"] {
        let case = case(name);
        let request = PerfRequest::clear_error_info(case.ports(), case.mask("ErrorInfoSelectMask"));
        assert_eq!(case.assert_exchange(&request, request.reply_len()), case.bytes("response"));
    }
}

#[test]
fn the_managers_requests() {
    let ports =
        |name| Selection::parse(&case(name).bytes("request")[perf::DATA_OFFSET..]).unwrap().ports();
    let data = PerfRequest::get::<DataPortCounters>(PortMask::from_iter(0..5), 0x8001);
    for (name, request) in [
        ("fm-classportinfo", PerfRequest::class_port_info()),
        ("fm-portstatus-host", PerfRequest::port_status(1, 0x8001)),
        ("fm-data-switch", data.with_resolutions(5, 8)),
        (
            "fm-errors-switch",
            PerfRequest::get::<ErrorPortCounters>(ports("fm-errors-switch"), 0x8001),
        ),
        ("fm-errorinfo-switch", PerfRequest::get::<ErrorInfo>(ports("fm-errorinfo-switch"), 0)),
        (
            "fm-clearerrorinfo-switch",
            PerfRequest::clear_error_info(ports("fm-clearerrorinfo-switch"), 0xFE00_0000),
        ),
        ("fm-clear-switch", PerfRequest::clear_counters(ports("fm-clear-switch"), 0x20)),
    ] {
        case(name).assert_request(&request);
    }
}

#[test]
fn as_many_ports_fit_as_the_manager_sends() {
    let masks = [0, 1, 2, 3, 4, 5, 8, 9].map(|count| (1 << count) - 1);
    assert_eq!(masks.map(Shape::<DataPortCounters>::max_ports), [14, 8, 5, 4, 3, 3, 2, 1]);
    assert_eq!(masks.map(Shape::<ErrorPortCounters>::max_ports), [20, 19, 17, 16, 15, 14, 12, 11]);
    assert_eq!(Shape::<ErrorInfo>::max_ports(0), 27);
    assert_eq!([Class::SMP, Class::SMP_DIRECTED].map(max_blocks::<PortInfo>), [8, 7]);
    assert_eq!(
        [Class::SMP, Class::SMP_DIRECTED].map(max_blocks::<LinearForwardingTable>),
        [31, 29]
    );
}

/// The attribute has fields that we do not name, so only those that we do are compared.
fn assert_smp<A: SmpAttribute + Named>(name: &str, exits: Option<&[u8]>, modifier: u32) {
    let request = match exits {
        Some(exits) => SmpRequest::get_directed::<A>(&path(exits), modifier),
        None => SmpRequest::get::<A>(modifier),
    };
    let case = case(name);
    case.assert_exchange(&request, request.reply_len());
    let recorded = case.bytes("response");
    let found = attribute::<A>(&recorded, 0).unwrap();
    assert!(found.rebuilt(&case, "").fields().eq(found.fields()), "{name}");
    if let Some(exits) = exits {
        assert_eq!(DirectedHeader::parse(&recorded).unwrap().path(), Ok(path(exits)));
    }
}

#[test]
fn node_switch_and_port_info() {
    assert_smp::<NodeInfo>("sma-nodeinfo-lid", None, 0);
    assert_smp::<NodeInfo>("sma-nodeinfo-local", Some(&[]), 0);
    assert_smp::<NodeInfo>("sma-nodeinfo-directed", Some(&[1, 37, 5]), 0);
    assert_smp::<SwitchInfo>("sma-switchinfo-lid", None, 0);
    assert_smp::<SwitchInfo>("sma-switchinfo-directed", Some(&[1]), 0);
    assert_smp::<PortInfo>("sma-portinfo-lid", None, blocks(37, 1));
    assert_smp::<PortInfo>("sma-portinfo-directed", Some(&[1, 37]), blocks(48, 1));
}

#[test]
fn a_route_that_starts_by_lid() {
    let case = case("sma-nodeinfo-lid-then-directed");
    let mut request = SmpRequest::get_directed::<NodeInfo>(&path(&[37]), 0).as_ref().to_vec();
    DirectedHeader::parse_mut(&mut request).unwrap().set_dr_slid(1);
    case.assert_request(&request);
    attribute::<NodeInfo>(&case.bytes("response"), 0).unwrap().rebuilt(&case, "");
}

#[test]
fn each_lanes_packet_size_and_the_hidden_key() {
    let case = case("sma-portinfo-lid");
    let recorded = case.bytes("response");
    let (info, mut built) = (attribute::<PortInfo>(&recorded, 0).unwrap(), PortInfo::default());
    for vl in 0..32 {
        let printed = case.number(&format!("MTUActive[{:02}].VL{}_to_MTU", vl / 2, vl % 2));
        assert_eq!(Some(info.neighbor_mtu(vl).into()), printed);
        built.set_neighbor_mtu(vl, info.neighbor_mtu(vl));
    }
    assert_eq!(built.as_bytes()[128..144], info.as_bytes()[128..144]);
    assert_eq!(Some(info.m_key()), case.number("M_Key"));
    assert!(!format!("{info:?}").contains(&info.m_key().to_string()));
}

#[test]
fn node_description() {
    for (name, request) in [
        ("sma-nodedesc-lid", SmpRequest::get::<NodeDescription>(0)),
        ("sma-nodedesc-directed", SmpRequest::get_directed::<NodeDescription>(&path(&[1, 37]), 0)),
    ] {
        let case = case(name);
        case.assert_exchange(&request, request.reply_len());
        let text = case.printed("NodeString").unwrap().trim_matches('"').as_bytes();
        assert_eq!(attribute(&case.bytes("response"), 0), Ok(&NodeDescription::new(text)));
    }
}

#[test]
fn port_state_info() {
    let (case, request) =
        (case("sma-portstateinfo"), SmpRequest::get::<PortStateInfo>(blocks(31, 4)));
    let (mut built, recorded) =
        (case.assert_exchange(&request, request.reply_len()), case.bytes("response"));
    for index in 0..4 {
        let found = attribute::<PortStateInfo>(&recorded, index).unwrap();
        *attribute_mut(&mut built, index).unwrap() =
            found.rebuilt(&case, &format!("port[{index}]."));
    }
    assert_eq!(built, recorded);
}

#[test]
fn aggregate() {
    let case = case("sma-aggregate-nodeinfo-nodedesc");
    let (recorded, mut at) = (case.bytes("response"), smp::data_offset(Class::SMP));
    assert_eq!(MadHeader::parse(&recorded).unwrap().attribute_id(), Aggregate::ID);
    let mut next = |id: fabwatch_wire::AttributeId| {
        let head = Aggregate::parse(&recorded[at..]).unwrap();
        assert_eq!((head.attribute_id(), head.error()), (id.0, 0));
        let data = &recorded[at + Aggregate::LEN..][..8 * usize::from(head.words())];
        at += Aggregate::LEN + data.len();
        data
    };
    NodeInfo::parse(next(NodeInfo::ID)).unwrap().rebuilt(&case, "");
    assert_eq!(NodeDescription::parse(next(NodeDescription::ID)).unwrap().text(), b"edge-07");
}

#[test]
fn cable_info_asks_for_a_window() {
    let request = SmpRequest::get::<CableInfo>(CableInfo::modifier(7, 148, 16));
    assert_eq!(MadHeader::parse(request.as_ref()).unwrap().modifier(), 0x04A1_E007);
    assert_eq!(request.reply_len(), 32 + 16);
}

#[test]
fn an_infiniband_probe_shows_the_technology() {
    use fabwatch_wire::ib::smp::{NodeInfo, Smp};
    let case = case("probe-ib-nodeinfo");
    case.assert_request(&Smp::get_directed::<NodeInfo>(&DirectedPath::LOCAL, 0));
    let recorded = case.bytes("response");
    assert_eq!(
        Smp::parse(&recorded).unwrap().attribute::<NodeInfo>().base_version(),
        fabwatch_wire::opa::VERSION
    );
}

/// The vendor's tool was shown one bit at a time. Each of our fields covers the bits that moved it.
#[test]
fn fields_lie_where_the_tool_finds_them() {
    fn check<A: Named>(attribute: &str) {
        for name in A::NAMES {
            let start = format!("layout {attribute} {name} ");
            let place = VECTORS.lines().find_map(|line| line.strip_prefix(&start)).unwrap();
            let (offset, width) = place.split_once(':').unwrap();
            let (offset, width): (usize, usize) = (offset.parse().unwrap(), width.parse().unwrap());
            let mut built = A::default();
            built.set(name, u64::MAX >> (64 - width));
            let ones =
                (0..8 * A::LEN).filter(|bit| built.as_bytes()[bit / 8] << (bit % 8) & 0x80 != 0);
            assert!(ones.eq(offset..offset + width), "{name}");
        }
    }
    check::<NodeInfo>("NodeInfo");
    check::<SwitchInfo>("SwitchInfo");
    check::<PortInfo>("PortInfo");
}
