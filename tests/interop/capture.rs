use std::os::unix::fs::PermissionsExt;

use super::*;

#[test]
#[ignore = "needs ibsim, OpenSM and tshark"]
fn tshark_decodes_a_capture() {
    let fabric = Ibsim::fat_tree(&[], 36);
    fabric.plant('S', LEAF2, 3, "PortCounters.SymbolErrorCounter", 4242);
    let (_, sweep) = fabric.fabwatch(&[
        "sweep",
        "--capture",
        "sweep.pcap",
        "--m-key",
        "0x1122334455667788",
        "--sl",
        "3",
    ]);
    let capture = fabric.path("sweep.pcap");
    assert_eq!(capture.metadata().unwrap().permissions().mode() & 0o777, 0o600);

    let decode = |filter: &str, fields: &[&str]| -> Vec<String> {
        let mut tshark = Command::new("tshark");
        tshark
            .args(["-n", "-T", "fields", "-Y", filter, "-r"])
            .arg(&capture)
            .args(fields.iter().flat_map(|field| ["-e", field]));
        let output = tshark.output().unwrap();
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        output.stdout.lines().map(Result::unwrap).collect()
    };
    let methods = decode("infiniband.mad && !_ws.malformed", &["infiniband.mad.method"]);
    let sent = sweep["stats"]["mads_sent"].as_u64().unwrap();
    assert_eq!(
        ["0x01", "0x81"]
            .map(|wanted| methods.iter().filter(|method| *method == wanted).count() as u64),
        [sent; 2]
    );
    assert_eq!(methods.len() as u64, 2 * sent);

    let planted = decode(
        "infiniband.portcounters.symbolerrorcounter > 0",
        &[
            "infiniband.lrh.slid",
            "infiniband.portcounters.portselect",
            "infiniband.portcounters.symbolerrorcounter",
        ],
    );
    // A first reading is confirmed by a second.
    assert_eq!(planted, ["38\t0x03\t4242"; 2]);
    assert!(
        decode("infiniband.nodedescription.nodestring", &["infiniband.nodedescription.nodestring"])
            .contains(&"cn00036 mlx5_0".to_owned())
    );
    assert!(
        decode(
            "infiniband.mad.mgmtclass == 4 && infiniband.mad.method == 1",
            &["infiniband.lrh.sl"]
        )
        .iter()
        .all(|sl| sl == "3")
    );
    let keys = decode("infiniband.smplid.mkey", &["infiniband.smplid.mkey"]);
    assert!(keys.len() > 100 && keys.iter().all(|key| key == "0x0000000000000000"));
}

#[test]
#[ignore = "needs tshark"]
fn tshark_decodes_an_omni_path_capture() {
    let directory = tempfile::TempDir::new().unwrap();
    let (scenario, capture) =
        (directory.path().join("s.toml"), directory.path().join("sweep.pcap"));
    let fault = "{ kind = 'count', on = 'leaf002:5', counter = 'rcv_errors', add = 4242 }";
    std::fs::write(
        &scenario,
        format!("fabric = 'opa:72'\nm_key = 0x1122334455667788\nfault = [{fault}]"),
    )
    .unwrap();
    let mut sweep = Command::new(env!("CARGO_BIN_EXE_fabwatch"));
    sweep
        .args(["sweep", "--format", "json", "--m-key", "0x1122334455667788", "--sim"])
        .arg(&scenario);
    let sweep: Value =
        serde_json::from_slice(&sweep.arg("--capture").arg(&capture).output().unwrap().stdout)
            .unwrap();

    let decode = |filter: &str, field: &str| -> Vec<String> {
        let mut tshark = Command::new("tshark");
        tshark.args(["-n", "-T", "fields", "-Y", filter, "-e", field, "-r"]).arg(&capture);
        tshark.output().unwrap().stdout.lines().map(Result::unwrap).collect()
    };
    // The first exchange, which asks what the port is, has InfiniBand's form.
    let sent = sweep["stats"]["mads_sent"].as_u64().unwrap() - 1;
    assert_eq!(decode("opa.mad.method && !_ws.malformed", "frame.number").len() as u64, 2 * sent);
    let planted = decode("opa.pm.errorportcounters.portrcverrors == 4242", "opa.9b.slid");
    assert_eq!(planted, ["0x004a"]);
    let key = 0x1122_3344_5566_7788_u64.to_be_bytes();
    assert!(!std::fs::read(&capture).unwrap().windows(8).any(|bytes| bytes == key));
}
