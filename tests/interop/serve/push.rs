use super::*;

const DATA: &str =
    "infiniband_switch_port_transmit_data_bytes_total{guid='0x248a070301000001',port='2'}";

fn stores() -> [Judge; 2] {
    [Judge::prometheus("{}"), Judge::victoria_metrics()]
}

fn push_flags(stores: &[Judge]) -> String {
    stores
        .iter()
        .map(|store| format!(" --remote-write http://{}/api/v1/write", store.address))
        .collect()
}

#[test]
#[ignore = "needs Prometheus and VictoriaMetrics"]
fn both_stores_return_every_sweep_although_they_were_down_for_a_while() {
    let (desk, mut stores) = (desk_with(&[HOSTILE_NAME]), stores());
    let server = Server::start(
        desk.path(),
        &format!("--sim s.toml --history h --interval 250ms{}", push_flags(&stores)),
    );
    for store in stores.iter() {
        drop(store.await_query(&format!("{DATA}[10m]")));
    }
    // A store that stops may lose what it has just accepted, so only the sweeps from here on count.
    stores.iter_mut().for_each(Judge::stop);
    server.await_sweeps(1);
    let since = server.api("sweep")["time"].as_str().unwrap().to_owned();
    server.await_sweeps(8);
    stores.iter_mut().for_each(Judge::start);
    server.await_log("remote write works again", 2);

    let history = server.get(&format!("/api/v1/history/sweeps?target=leaf001:2&since={since}"));
    let sample = |line| {
        let port = &serde_json::from_str::<Value>(line).unwrap()["ports"][0];
        let time: jiff::Timestamp = port["time"].as_str().unwrap().parse().unwrap();
        (time.as_millisecond() as f64, 4.0 * port["counters"]["xmit_data"].as_f64().unwrap())
    };
    let swept: Vec<(f64, f64)> = history.text().lines().map(sample).collect();
    assert!(swept.len() > 8);
    for store in &stores {
        let stored = eventually("the samples", || {
            let series = store.query(&format!("{DATA}[10m]")).pop()?;
            let samples = series["values"]
                .as_array()?
                .iter()
                .map(|it| (1e3 * it[0].as_f64().unwrap(), number(it)));
            let samples =
                samples.skip_while(|(time, _)| *time < swept[0].0 - 5.0).take(swept.len());
            Some(Vec::from_iter(samples)).filter(|samples| samples.len() == swept.len())
        });
        for (stored, swept) in stored.iter().zip(&swept) {
            assert!(
                stored.1 == swept.1 && (stored.0 - swept.0).abs() < 5.0,
                "{stored:?} for {swept:?}"
            );
        }
        let name = store.await_query("infiniband_hca_info{lid='2'}[10m]");
        assert_eq!(name[0]["metric"]["hca"], SPELLED_OUT);
    }
    let metrics = server.metrics();
    for outcome in ["rejected", "dropped"] {
        assert_eq!(metrics.all("fabwatch_remote_write_samples_total", &[outcome]), [0.0; 2]);
    }

    // Without stale markers, the series would show for five more minutes.
    server.stop();
    for store in &stores {
        eventually("the series to end", || {
            store.query("{job='fabwatch'}").is_empty().then_some(())
        });
    }
}

#[test]
#[ignore = "needs Prometheus and VictoriaMetrics"]
fn three_fabrics_with_the_same_guids_feed_one_store_without_colliding() {
    let stores = stores();
    let collector = |rail: u32| {
        let errors =
            format!("kind = 'count', on = 'leaf001:2', counter = 'rcv_errors', add = {rail}");
        let desk = desk_with(&[&errors]);
        let line = format!(
            "--sim s.toml --interval 500ms --label fabric=rail{rail} --label instance=one{}",
            push_flags(&stores)
        );
        (Server::start(desk.path(), &line), desk)
    };
    let collectors = [1, 2, 3].map(collector);
    for store in &stores {
        store.await_query("count(fabwatch_sweeps_total > 3) == 3");
        let errors = store.query("sort(infiniband_switch_port_receive_errors_total > 0)");
        let errors = errors
            .iter()
            .map(|it| (it["metric"]["fabric"].as_str().unwrap(), number(&it["value"])));
        assert_eq!(Vec::from_iter(errors), [("rail1", 1.0), ("rail2", 2.0), ("rail3", 3.0)]);
        assert_eq!(store.query("infiniband_switch_uplink_info").len(), 3 * 40);
    }
    for (server, _) in &collectors {
        assert_eq!(
            server.metrics().all("fabwatch_remote_write_samples_total", &["rejected"]),
            [0.0; 2]
        );
    }
}

#[test]
#[ignore = "needs Alertmanager"]
fn alertmanager_takes_a_finding_and_passes_on_what_we_post_to_a_webhook() {
    let [ours, theirs] = [(); 2].map(|()| receiver::Receiver::start(&[200]));
    let config = json!({
        "route": {"receiver": "fabwatch", "group_wait": "1ms", "group_interval": "100ms"},
        "receivers": [{"name": "fabwatch", "webhook_configs": [{"url": format!("http://{}/", theirs.address)}]}],
    });
    let alertmanager = Judge::alertmanager(&config.to_string());
    let desk = desk_with(&[&format!("{BAD_CABLE}, for = '3s'"), HOSTILE_NAME]);
    let hooks = format!(
        "--webhook http://{}/api/v2/alerts --webhook http://{}/",
        alertmanager.address, ours.address
    );
    let _server = Server::start(desk.path(), &format!("--sim s.toml --hold 500ms {hooks}"));
    for (index, status) in ["firing", "resolved"].into_iter().enumerate() {
        let [mut ours, mut theirs] = [&ours, &theirs]
            .map(|it| serde_json::from_slice::<Value>(&it.posts(index + 1)[index].body).unwrap());
        for post in [&mut ours, &mut theirs] {
            post["externalURL"].take();
            for field in ["startsAt", "endsAt"] {
                let time: jiff::Timestamp =
                    post["alerts"][0][field].as_str().unwrap().parse().unwrap();
                post["alerts"][0][field] = time.as_millisecond().into();
            }
        }
        assert_eq!(
            (&ours["status"], &ours["commonAnnotations"]["peer"]),
            (&json!(status), &json!(SPELLED_OUT))
        );
        assert_eq!(ours, theirs);
    }
    assert_eq!(alertmanager.get("/api/v2/alerts"), json!([]));
}
