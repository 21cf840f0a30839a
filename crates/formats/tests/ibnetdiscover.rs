use fabwatch_formats::ibnetdiscover;
use fabwatch_model::{Source, Topology};

const QUIRKS: &str = include_str!("files/quirks.net");

fn links(topology: &Topology) -> Vec<String> {
    let end = |port| {
        format!("{} LID {:?}", topology.port_label(port), topology.lid_of(port).map(|lid| lid.0))
    };
    let rate = |port| topology.link_rate(port).map_or("?".to_owned(), |rate| rate.to_string());
    topology
        .sorted_links()
        .into_iter()
        .map(|(a, b)| format!("{} - {} {}", end(a), end(b), rate(a)))
        .collect()
}

#[test]
fn the_quirks_of_real_files_are_read() {
    let topology = ibnetdiscover::parse(QUIRKS).unwrap();
    assert_eq!(
        links(&topology),
        [
            "edge #1 port 1 LID Some(3) - edge #1 port 2 LID Some(3) 4xFDR",
            "edge #1 port 7 (panel 2) LID Some(3) - db \"primary\" lid 9 mlx4_0 port 2 LID Some(14) 4xFDR10",
            "edge #1 port 8 LID Some(3) - db \"primary\" lid 9 mlx4_0 port 1 LID Some(10) 1xSDR",
            "edge #1 port 9 LID Some(3) - gateway port 1 LID None ?",
        ]
    );
    let origin = topology.port(topology.origin.unwrap());
    assert_eq!(
        (origin.number, origin.guid.0, origin.lmc, topology.node(origin.node).device_id),
        (2, 0xb2, 1, 0x1003)
    );
    assert_eq!(
        links(&ibnetdiscover::parse(&QUIRKS.replace('\t', " ").replace('\n', " \n  ")).unwrap()),
        links(&topology)
    );
}

#[test]
fn a_hand_written_ibsim_file_needs_only_names() {
    let topology = ibnetdiscover::parse(
        "Switch 8 \"hub\"\n[3] \"one\"\n\nHca 2 \"one\"\n[1] \"hub\"[3] w=4\n",
    )
    .unwrap();
    assert_eq!(links(&topology), ["hub port 3 LID None - one port 1 LID None ?"]);
}

#[test]
fn what_we_write_we_read_back() {
    // The format has no place for quotes within names, nor for labels.
    let plain = QUIRKS.replace("\"primary\"", "primary").replace("[ext 2]", "");
    let original = ibnetdiscover::parse(&plain).unwrap();
    let mut text = Vec::new();
    ibnetdiscover::write(&mut text, &Source::File("x".into()), &original).unwrap();
    let again = ibnetdiscover::parse(str::from_utf8(&text).unwrap()).unwrap();
    assert_eq!(links(&again), links(&original));
    assert_eq!(again.port_label(again.origin.unwrap()), "db primary lid 9 mlx4_0 port 2");
}

#[test]
fn a_file_cut_anywhere_is_refused_or_has_every_link() {
    let (first_cable, whole) =
        (QUIRKS.find("[7]").unwrap(), ibnetdiscover::parse(QUIRKS).unwrap().link_count());
    let accepted: Vec<usize> = (first_cable + 1..QUIRKS.len())
        .filter_map(|len| Some(ibnetdiscover::parse(&QUIRKS[..len]).ok()?.link_count()))
        .collect();
    assert!(accepted.len() < 80 && accepted.iter().all(|links| *links == whole), "{accepted:?}");
}

#[test]
fn each_fault_names_its_line_and_its_cause() {
    for (from, to, line, cause) in [
        ("[8]\t\"H", "[80]\t\"H", 19, "no port 80 on a node of 36 ports"),
        ("[8]\t\"H", "[7]\t\"H", 19, "also on line 16"),
        ("a0\"[8]", "a0\"[7]", 19, "line 29 joins that port to another"),
        ("Rt\t1 \"R-00000000000000c0", "Rt\t1 \"H-00000000000000b0", 34, "described twice"),
        ("Rt\t1", "Rt\t300", 34, "1 to 255 ports"),
        ("devid=0x1003", "devid=ten", 25, "not a hex number"),
        ("Ca\t2", "Cx\t2", 28, "belongs to no node"),
        ("\"gateway\" lid", "\"gate\nway\" lid", 20, "wrapped"),
    ] {
        let error = ibnetdiscover::parse(&QUIRKS.replacen(from, to, 1)).unwrap_err();
        assert!(error.line == line && error.message.contains(cause), "{to}: {error}");
    }
    assert!(ibnetdiscover::parse("").unwrap_err().message.contains("without a Switch"));
}

#[test]
fn a_damaged_file_gives_an_error_or_a_sound_topology() {
    let mut random = fastrand::Rng::with_seed(1);
    for _ in 0..5000 {
        let mut text: Vec<char> = QUIRKS.chars().collect();
        for _ in 0..random.u8(1..4) {
            text[random.usize(..QUIRKS.len())] =
                random.choice("[]()\"#= \n019xé".chars().collect::<Vec<_>>()).unwrap();
        }
        if let Ok(topology) = ibnetdiscover::parse(&String::from_iter(text)) {
            assert!(topology.ports().all(|(id, port)| {
                port.peer.is_none_or(|peer| topology.port(peer).peer == Some(id) && port.number > 0)
            }));
        }
    }
}
