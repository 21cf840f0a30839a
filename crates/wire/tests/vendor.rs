//! Both directions against mstflint: our requests equal its own, replies decode to what it printed,
//! and those values encode to the same bytes.

use fabwatch_wire::Layout;
use fabwatch_wire::ib::vendor::*;

const VECTORS: &str = include_str!("vendor-vectors.txt");
const PORT: PortIndex = PortIndex { number: 1, is_ib_number: true, plane: 0 };
/// Where a register starts when mstflint wraps it in a Set, as it does with short ones.
const WRAPPED_OFFSET: usize = 52;

/// The first request or reply of a vector, with a wrapped register moved to where a Get has it.
fn mad(name: &str, direction: &str) -> Vec<u8> {
    let start = VECTORS.find(&format!("\n[{name}]\n")).expect("no such vector");
    let lines = VECTORS[start + 1..].split("\n\n").next().unwrap().lines();
    let mut bytes = vec![0; 256];
    for (index, line) in lines.filter_map(|line| line.strip_prefix(direction)).enumerate() {
        let (offset, words) = line.split_once(':').unwrap();
        let offset: usize = offset.trim().parse().unwrap();
        if offset == 0 && index > 0 {
            break;
        }
        for (at, word) in (offset..).step_by(4).zip(words.split_whitespace()) {
            bytes[at..at + 4]
                .copy_from_slice(&u32::from_str_radix(word, 16).unwrap().to_be_bytes());
        }
    }
    if bytes[16..18] == [0xFF, 0x52] {
        let number = [bytes[36], bytes[37]];
        bytes.drain(DATA_OFFSET..WRAPPED_OFFSET - 4);
        bytes.resize(256, 0);
        bytes[3] = 1;
        bytes[16..24].copy_from_slice(&[0, 0x51, 0, 0, 0, 0, number[0], number[1]]);
        bytes[DATA_OFFSET..REGISTER_OFFSET].fill(0);
    }
    bytes
}

/// The reply's structure at `offset`, once its numbers are seen to encode to the same fields.
fn reply<L: Layout>(name: &str, offset: usize, fill: impl FnOnce(&mut L) -> &mut L) -> L {
    let (theirs, mut ours) =
        (L::parse(&mad(name, "reply")[offset..]).unwrap().clone(), L::default());
    assert_eq!(Vec::from_iter(fill(&mut ours).fields()), Vec::from_iter(theirs.fields()), "{name}");
    for (ours, theirs) in ours.as_bytes().iter().zip(theirs.as_bytes()) {
        assert_eq!(ours & theirs, *ours, "{name}");
    }
    theirs
}

#[test]
fn our_requests_are_the_vendors() {
    assert_eq!(VendorRequest::general_info().as_ref(), mad("general-info", "request"));
    for (name, register) in [
        ("ppcnt-16-statistics", Register::BitErrors(PORT)),
        ("ppcnt-22-plr", Register::Retransmissions(PORT)),
        ("ppcnt-23-histogram", Register::Histogram(PORT)),
        ("pphcr-bins", Register::HistogramBins(PORT)),
        ("pddr-0-operational", Register::LinkStatus(PORT)),
        ("pddr-1-troubleshooting", Register::Diagnosis(PORT)),
        ("pddr-3-module-microwatts", Register::Module(PORT)),
        ("pddr-6-link-down", Register::LastDown(PORT)),
        (
            "index-port-257-plane-2",
            Register::BitErrors(PortIndex { number: 257, plane: 2, ..PORT }),
        ),
        ("mtmp-class-0a-tlv", Register::Temperature),
        ("msgi", Register::SystemInfo),
        ("mfcr", Register::Fans),
        ("mfsm", Register::FanSpeed(3)),
        ("fore", Register::FanAlarms),
        ("msps", Register::Supplies),
        ("plib", Register::PortMapping(5)),
        ("mpein", Register::Pcie),
    ] {
        assert_eq!(VendorRequest::register(register).as_ref(), mad(name, "request"), "{name}");
    }
    let on_a_plane = VendorRequest::register(Register::Module(PortIndex { plane: 2, ..PORT }));
    assert_eq!(on_a_plane.as_ref()[..40], mad("index-pddr-plane-2", "request")[..40]);
}

#[test]
fn no_index_can_reach_a_bit_that_clears() {
    let port = PortIndex { number: u16::MAX, is_ib_number: true, plane: u8::MAX };
    for register in [Register::BitErrors, Register::Retransmissions, Register::Histogram] {
        assert_eq!(VendorRequest::register(register(port)).as_ref()[40] & 0xA0, 0);
    }
}

#[test]
fn a_ports_replies_are_what_the_vendor_printed() {
    let lanes = [9_000_000, 400_000_000, 20_000_000, 30_000_000, 0, 0, 0, 0];
    let errors = reply("ppcnt-16-statistics", PAGE_OFFSET, |it: &mut BitErrors| {
        it.set_milliseconds(3_600_000).set_received_bits(0x5_6f86_e281_a000).set_symbol_errors(7);
        it.set_corrected_bits(0x1b5b_c8c0).set_effective_errors(321).set_lane_errors(lanes);
        it.set_raw_coefficient(3).set_raw_magnitude(7).set_effective_coefficient(2);
        it.set_effective_magnitude(13).set_symbol_coefficient(4).set_symbol_magnitude(15)
    });
    assert_eq!(errors.lane_errors(), lanes);
    reply("ppcnt-22-plr", PAGE_OFFSET, |it: &mut Retransmissions| {
        it.set_received(281_250_000_000).set_rejected(19).set_uncorrectable(17);
        it.set_sent(281_250_000_001).set_sent_again(230).set_retry_events(23)
    });
    let bins = reply("pphcr-bins", REGISTER_OFFSET, |it: &mut HistogramBins| {
        it.set_code(1).set_count(16).set_most_correctable(15)
    });
    assert_eq!(bins.ranges()[7], 0x7_0007);
    let histogram = reply("ppcnt-23-histogram", PAGE_OFFSET, |it: &mut Histogram| it);
    assert_eq!(histogram.bins()[..3], [280_810_000_000, 431_000_000, 8_700_000]);
    reply("pddr-0-operational", PAGE_OFFSET, |it: &mut LinkStatus| {
        it.set_protocol(1).set_state(3).set_ib_state(7).set_width(4).set_speed(0x80).set_fec(12)
    });
    let diagnosis = reply("pddr-1-troubleshooting", PAGE_OFFSET, |it: &mut Diagnosis| {
        it.set_opcode(15).set_message(b"Bad signal integrity")
    });
    assert_eq!(diagnosis.message(), b"Bad signal integrity");
    reply("pddr-6-link-down", PAGE_OFFSET, |it: &mut LastDown| {
        it.set_blame(2).set_local_reason(23).set_remote_reason(2)
    });
    reply("plib", REGISTER_OFFSET, |it: &mut PortMapping| it.set_local_port(5).set_ib_port(5));
}

#[test]
fn a_module_is_what_the_vendor_printed() {
    let name = "pddr-3-module-microwatts";
    let module = reply(name, PAGE_OFFSET, |it: &mut ModuleInfo| {
        it.set_kind(2).set_length(0x5e).set_form(8).set_wavelength(850).set_monitors(0x1f);
        it.set_firmware_major(46).set_firmware_minor(120).set_firmware_build(10);
        it.set_temperature(0x3580).set_voltage(0x7fee).set_serial(b"SN2345X00042")
    });
    let texts = [module.vendor(), module.part(), module.serial()];
    assert_eq!(texts, [&b"EXAMPLE"[..], b"PN-0123456789", b"SN2345X00042"]);
    assert_eq!(module.rx_power()[..4], [0x4eb, 0xc8, 0x3e8, 0x631]);
    assert_eq!((module.tx_power()[3], module.bias()[0]), (0x640, 0x109a));
    assert_eq!(
        [module.temperature_limits(), module.voltage_limits()],
        [[0x5000, 0xf600], [0x88b8, 0x7918]]
    );
    assert_eq!(
        [module.rx_power_limits(), module.tx_power_limits(), module.bias_limits()],
        [[0xc5a, 0xe5], [0xddc, 0x113], [0x157c, 0x9c4]]
    );
    assert!(
        has_microwatts(&mad(name, "reply")) && !has_microwatts(&mad("pddr-3-module-dbm", "reply"))
    );
}

#[test]
fn a_chassis_is_what_the_vendor_printed() {
    let info = reply("general-info", DATA_OFFSET, |it: &mut GeneralInfo| {
        it.set_device_id(0xd2f2).set_technology(4).set_port_count(64).set_chip_id(0x257);
        it.set_firmware_major(31).set_firmware_minor(2012).set_firmware_build(1068);
        it.set_uptime(0x12_d687).set_capabilities(0x0d1d_01f6)
    });
    assert_eq!(info.psid(), b"MT_0000000577");
    reply("mtmp-class-0a-tlv", REGISTER_OFFSET, |it: &mut Temperature| {
        it.set_current(0x1d4).set_highest(0x208).set_warning(0x348).set_warning_ends(0x2f8)
    });
    let system = reply("msgi", REGISTER_OFFSET, |it: &mut SystemInfo| it);
    let texts = [system.serial(), system.part(), system.product()];
    assert_eq!(texts, [&b"MT2345X01234"[..], b"MQM9790-NS2F", b"Example switch"]);
    reply("mfcr", REGISTER_OFFSET, |it: &mut Fans| it.set_tachometers(0x1ffe));
    reply("mfsm", REGISTER_OFFSET, |it: &mut FanSpeed| it.set_tachometer(3).set_rpm(6300));
    reply("fore", REGISTER_OFFSET, |it: &mut FanAlarms| it.set_too_slow(1 << 3));
    for (offset, power, watts) in [(0, 1, 247), (Supply::LEN, 0, 0)] {
        reply("msps", REGISTER_OFFSET + offset, |it: &mut Supply| {
            it.set_presence(5).set_power(power).set_fan(2).set_has_watts(1).set_watts(watts)
        });
    }
    reply("mpein", REGISTER_OFFSET, |it: &mut Pcie| {
        it.set_lanes_enabled(16)
            .set_speed_enabled(0x20)
            .set_lanes(8)
            .set_speed(0x10)
            .set_address(0x1a00)
    });
}
