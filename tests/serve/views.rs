//! The documents of `top` and the page.

use crate::rig::{Server, scenario};
use crate::{BAD_CABLE, desk};

#[test]
fn a_finding_leads_to_its_link_now_and_in_a_run_that_has_ended() {
    let desk = desk(&[("s.toml", &scenario("ib:36", &[BAD_CABLE]))]);
    let server = Server::start(desk.path(), "--sim s.toml --history h");
    let overview = server.await_api("overview", |it| it["status"] == "critical");
    let (time, finding) = (overview["time"].as_str().unwrap(), &overview["findings"][0]);
    assert_eq!(finding["id"], server.api("findings")["findings"][0]["id"]);

    let links = server.api(&format!("links?at={time}&finding={}", finding["id"].as_str().unwrap()));
    assert_eq!((&links["time"], &links["total"]), (&overview["time"], &1.into()));
    assert_eq!(server.api("links?sort=errors&limit=1")["links"][0]["a"]["port"], 2);
    let route = format!("link?port=leaf001:2&at={time}");
    let page = server.api(&route);
    assert_eq!(page["findings"][0]["kind"], "bad_cable");

    server.stop();
    let stored = Server::start(desk.path(), "--sim s.toml --history h").api(&route);
    assert_eq!((&stored["time"], &stored["times"]), (&page["time"], &page["times"]));
    assert_eq!(stored["findings"][0]["kind"], "bad_cable");
}

#[test]
fn a_finding_at_a_host_keeps_its_id_in_the_history() {
    let fault =
        r#"{ kind = "errors", on = "cn00002", counter = "symbol_errors", per_second = 400 }"#;
    let desk = desk(&[("s.toml", &format!("fabric = \"ib:36\"\nfault = [{fault}]"))]);
    let server = Server::start(desk.path(), "--sim s.toml --history h");
    let live = server.await_api("overview", |it| it["status"] == "critical");
    server.stop();
    let route = format!("map?at={}", live["time"].as_str().unwrap());
    let stored = Server::start(desk.path(), "--sim s.toml --history h").api(&route);
    assert_eq!(stored["findings"][0]["ports"][0]["kind"], "host");
    assert_eq!(stored["findings"][0]["id"], live["findings"][0]["id"]);
}

#[test]
fn a_wrong_request_is_told_why() {
    let desk = desk(&[]);
    let server = Server::start(desk.path(), "--sim ib:36");
    server.api("overview");
    for (route, status, why) in [
        ("links?sort=speed", 400, "utilization"),
        ("links?sort=bubble", 400, "InfiniBand has no counters"),
        ("links?limit=5001", 400, "at most 5000"),
        ("links?group=storage", 400, "no group"),
        ("links?filter=cn%5B1-", 400, "never closed"),
        ("links?finding=x", 404, "no finding"),
        ("link", 400, "port=GUID:PORT"),
        ("link?port=leaf001", 400, "names 36 ports"),
        ("link?port=leaf001:99", 404, "no port 99"),
        ("links?job=1", 404, "no job"),
        ("map?open=nobody", 404, "nobody"),
        ("node", 400, "node=GUID"),
        ("node?node=switches", 400, "not one node"),
        ("overview?at=2001-01-01", 404, "--history"),
        ("overview?since=1h", 400, "no parameter"),
    ] {
        let response = server.get(&format!("/api/v1/{route}"));
        assert!(response.status == status && response.text().contains(why), "{}", response.text());
    }
}
