use std::collections::BTreeMap;

use super::receiver::{Labels, Receiver, samples};
use super::*;

const STALE: u64 = 0x7ff0_0000_0000_0002;
const SAMPLES: &str = "fabwatch_remote_write_samples_total";

#[test]
fn remote_write_retries_429_and_5xx_but_not_400_and_keeps_each_series_in_order() {
    let (desk, store) = (desk(&[]), Receiver::start(&[503, 429, 200, 400, 200]));
    let line = format!(
        "--sim ib:4 --remote-write http://me:secret@{}/push --label Site=a --label zone=b --remote-write-header X-Scope-OrgID:hpc",
        store.address
    );
    let server = Server::start(desk.path(), &line);
    let posts = store.posts(8);
    assert!(posts[0].body == posts[1].body && posts[1].body == posts[2].body);
    assert!(posts[2].body != posts[3].body && posts[3].body != posts[4].body);
    for header in [
        "post /push ",
        "content-encoding: snappy",
        "content-type: application/x-protobuf",
        "x-prometheus-remote-write-version: 0.1.0",
        "user-agent: fabwatch/",
        "x-scope-orgid: hpc",
        "authorization: basic bwu6c2vjcmv0",
    ] {
        assert!(posts[0].head.contains(header), "{header} in {}", posts[0].head);
    }
    let metrics = server.await_metrics(|it| it.one(SAMPLES, &["rejected"]) > 0.0);
    assert_eq!(metrics.one(SAMPLES, &["rejected"]), samples(&posts[3]).len() as f64);
    assert_eq!(metrics.one("fabwatch_remote_write_retries_total", &[]), 2.0);
    let log = server.stop();
    assert!(!log.concat().contains("secret"), "{log:#?}");

    let mut last: BTreeMap<Labels, (u64, f64)> = BTreeMap::new();
    for (labels, value, time) in
        store.posts(0).iter().filter(|it| it.status == 200).flat_map(samples)
    {
        assert_eq!([&labels["Site"], &labels["zone"], &labels["job"]], ["a", "b", "fabwatch"]);
        assert!(last.insert(labels, (time, value)).is_none_or(|(before, _)| before < time));
    }
    assert!(last.len() > 200, "{}", last.len());
    assert!(last.values().all(|(_, value)| value.to_bits() == STALE), "a stop ends every series");
}

#[test]
fn a_series_that_goes_gets_one_stale_marker_and_no_other_does() {
    let desk = desk_with(&[
        "kind = 'describe', on = 'cn00002', text = 'renamed', at = '1s'",
        "kind = 'reboot', on = 'cn00002', at = '1s', for = '50ms'",
        "kind = 'lid_change', on = 'cn00003', lid = 77, at = '1s'",
    ]);
    let store = Receiver::start(&[200]);
    let server = Server::start(
        desk.path(),
        &format!("--sim s.toml --remote-write http://{}/", store.address),
    );
    let lids = eventually("the new LID", || {
        let all = store.posts(1).into_iter().flat_map(|post| samples(&post));
        let of_host = |labels: &Labels| {
            labels["__name__"] == "infiniband_hca_info" && labels["hca"].starts_with("cn00003")
        };
        let lids = all
            .filter(|(labels, ..)| of_host(labels))
            .map(|(labels, value, _)| (labels["lid"].clone(), value.to_bits() == STALE));
        let mut lids: Vec<_> = lids.collect();
        lids.dedup();
        (lids.len() >= 4).then_some(lids)
    });
    let expected = [("3", false), ("77", false), ("3", true), ("77", false)];
    assert_eq!(lids, expected.map(|(lid, is_stale)| (lid.to_owned(), is_stale)));
    let stale =
        store.posts(1).into_iter().flat_map(|post| samples(&post)).filter(|it| it.1.is_nan());
    assert!(
        stale
            .into_iter()
            .all(|(labels, ..)| labels.get("hca").is_none_or(|name| !name.starts_with("cn00004")))
    );
    drop(server);
}

#[test]
fn a_full_queue_drops_the_oldest_counts_them_and_says_so_once() {
    let (desk, store) = (desk(&[]), Receiver::start(&[500]));
    let line =
        format!("--sim ib:108 --remote-write http://{}/ --remote-write-queue-mib 1", store.address);
    let server = Server::start(desk.path(), &line);
    let dropped =
        server.await_metrics(|it| it.one(SAMPLES, &["dropped"]) > 0.0).one(SAMPLES, &["dropped"]);
    let metrics = server.await_metrics(|it| it.one(SAMPLES, &["dropped"]) > dropped);
    assert!(metrics.one("fabwatch_remote_write_queue_bytes", &[]) <= 1_048_576.0);
    assert_eq!(metrics.one(SAMPLES, &["sent"]), 0.0);

    store.answer(&[200]);
    server.await_log("remote write works again", 1);
    let posts = store.posts(1);
    let accepted = posts.iter().find(|post| post.status == 200).unwrap();
    assert!(samples(accepted)[0].2 > samples(&posts[0])[0].2);
    assert_eq!((server.logged("is full").len(), server.logged("is retried").len()), (1, 1));
}

#[test]
fn a_webhook_hears_once_that_a_finding_opened_and_once_that_it_ended_across_a_restart() {
    let (desk, hook) = (desk_with(&[BAD_CABLE]), Receiver::start(&[502, 200]));
    let line = format!(
        "--webhook http://{}/secret --state-dir state --label instance=x --hold 1s",
        hook.address
    );
    let first = Server::start(desk.path(), &format!("--sim s.toml {line}"));
    let firing: Value = serde_json::from_slice(&hook.posts(2)[1].body).unwrap();
    assert_eq!((&firing["version"], &firing["status"]), (&json!("4"), &json!("firing")));
    let labels = json!({
        "alertname": "FabwatchBadCable", "host": "cn00002", "kind": "bad_cable", "severity": "critical",
        "guid": "0x248a070301000001", "port": "2", "name": "MF0;leaf001:MSB7800/U1",
        "instance": "x", "job": "fabwatch",
    });
    assert_eq!((&firing["alerts"][0]["labels"], &firing["commonLabels"]), (&labels, &labels));
    assert_eq!(firing["alerts"][0]["annotations"]["peer"], "cn00002 mlx5_0");
    let opened = first.await_api("findings", has_findings)["findings"][0]["opened"].clone();
    first.await_sweeps(3);
    assert!(!first.stop().concat().contains("secret"));

    // The cable has been replaced meanwhile.
    let second = Server::start(desk.path(), &format!("--sim ib:4 {line}"));
    let posts = hook.posts(3);
    let resolved: Value = serde_json::from_slice(&posts[2].body).unwrap();
    assert_eq!((posts.len(), &resolved["status"]), (3, &json!("resolved")));
    for field in ["labels", "startsAt", "fingerprint"] {
        assert_eq!(resolved["alerts"][0][field], firing["alerts"][0][field]);
    }
    let events = second.await_api("events", |it| it["events"][1].is_object());
    assert_eq!(
        (second.events(), &events["events"][0]["time"]),
        (vec!["finding_opened".to_owned(), "finding_resolved".to_owned()], &opened)
    );
    assert_eq!(second.api("events?after=1")["events"][0]["number"], 2);
}

#[test]
fn alerts_to_alertmanager_end_four_refreshes_ahead() {
    let old = "kind = 'count', on = 'leaf001:2', counter = 'symbol_errors', add = 60000";
    for (interval, seconds) in [("1h", 4 * 3600), ("10s", 4 * 60)] {
        let (desk, hook) = (desk_with(&[old]), Receiver::start(&[200]));
        let line = format!(
            "--sim s.toml --interval {interval} --webhook http://{}/api/v2/alerts",
            hook.address
        );
        let _server = Server::start(desk.path(), &line);
        let alerts: Value = serde_json::from_slice(&hook.posts(1)[0].body).unwrap();
        let time =
            |field: &str| alerts[0][field].as_str().unwrap().parse::<jiff::Timestamp>().unwrap();
        assert_eq!(time("endsAt").duration_since(time("startsAt")).as_secs(), seconds);
    }
}

#[test]
fn a_finding_that_a_webhook_refused_is_posted_again_after_a_restart() {
    let (desk, hook) = (desk_with(&[BAD_CABLE]), Receiver::start(&[401, 200]));
    let line = format!(
        "--sim s.toml --webhook http://{}/ --state-dir state --label instance=x",
        hook.address
    );
    let first = Server::start(desk.path(), &line);
    first.await_log("was refused", 1);
    first.stop();
    let _second = Server::start(desk.path(), &line);
    let again: Value = serde_json::from_slice(&hook.posts(2)[1].body).unwrap();
    assert_eq!(again["status"], "firing");
}

#[test]
fn an_end_that_a_webhook_could_not_take_outlives_a_restart() {
    let fault = format!("{BAD_CABLE}, for = '1s'");
    let (desk, hook) = (desk_with(&[&fault]), Receiver::start(&[200, 503]));
    let line = format!("--webhook http://{}/ --state-dir state --hold 500ms", hook.address);
    let first = Server::start(desk.path(), &format!("--sim s.toml {line}"));
    first.await_log("finding_resolved", 1);
    first.stop();

    hook.answer(&[200]);
    let _second = Server::start(desk.path(), &format!("--sim ib:4 {line}"));
    eventually("the end", || {
        let taken = hook.posts(1).into_iter().filter(|post| post.status == 200);
        let mut bodies = taken.map(|post| serde_json::from_slice::<Value>(&post.body).unwrap());
        bodies.find(|body| body["status"] == "resolved")
    });
}
