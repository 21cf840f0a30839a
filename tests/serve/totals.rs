//! Counts across a kill.

use super::*;

const PORT_2: [&str; 2] = [LEAF, "port=\"2\""];
const SYMBOLS: &str = "infiniband_switch_port_symbol_error_total";
const DISCARDS: &str = "infiniband_switch_port_transmit_discards_total";

#[test]
fn after_a_kill_no_total_falls_and_what_was_counted_meanwhile_is_ranked_and_judged_once() {
    let count = |counter, add| {
        format!("kind = 'count', on = 'leaf001:2', counter = '{counter}', add = {add}")
    };
    let desk = desk_with(&[&count("xmit_discards", 7)]);
    let line = "--sim s.toml --history h";
    let killed = Server::start(desk.path(), line);
    assert_eq!(killed.metrics().one(DISCARDS, &PORT_2), 7.0);
    drop(killed);

    // Meanwhile somebody has cleared the discards, and the link has had errors.
    fs::write(desk.path().join("s.toml"), scenario("ib:4", &[&count("symbol_errors", 900)]))
        .unwrap();
    for _ in 0..2 {
        let server = Server::start(desk.path(), line);
        let metrics = server.metrics();
        assert_eq!([DISCARDS, SYMBOLS].map(|name| metrics.one(name, &PORT_2)), [7.0, 900.0]);
        let worst = server.api("history/links?order=worst");
        assert_eq!(worst["links"][0]["a"]["rises"]["symbol_errors"], 900, "{worst}");
        let finding = &server.api("findings")["findings"][0];
        assert_eq!(
            (&finding["kind"], &finding["evidence"]["count"]),
            (&json!("bad_cable"), &json!(900))
        );
    }
}
