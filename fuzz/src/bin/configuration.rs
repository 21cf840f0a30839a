//! The configuration and the web configuration. Each reader gets every input.
#![no_main]

use std::fs;
use std::sync::LazyLock;

use fabwatch_formats::text_file;
use fabwatch_fuzz::{accepted, examples, fabric, outputs};
use fabwatch_health::scores::Scores;
use fabwatch_model::{Snapshot, Technology};
use fabwatch_server::Security;

static KNOWN: LazyLock<Snapshot> = LazyLock::new(|| fabric::snapshot(Technology::OmniPath));

/// Reading `listen` looks a host's name up, and a fuzzer's names must stay on this machine.
fn may_name_a_host(text: &str) -> bool {
    let serve = text.parse::<toml::Table>().ok().and_then(|mut table| table.remove("serve"));
    serve.is_some_and(|serve| serve.as_table().is_none_or(|serve| serve.contains_key("listen")))
}

fn run(input: &[u8]) {
    let Some(text) = accepted(text_file::read_from(input, 1)) else { return };
    let file = tempfile::NamedTempFile::new().unwrap();
    fs::write(&file, input).unwrap();
    if !may_name_a_host(&text)
        && let Some(policy) = accepted(fabwatch::fuzz::configuration(file.path()))
    {
        outputs::print_report(&KNOWN, &fabwatch_health::assess(&KNOWN, &policy));
        Scores::new(&KNOWN, &policy.scoring, None);
    }
    // Certificates and keys have the same reader whether they are inline or in a file.
    if !text.contains("_file") {
        accepted(Security::read(file.path()));
    }
}

fn seeds() -> Vec<Vec<u8>> {
    let pages = ["configuration", "serve", "findings", "scores"];
    let mut seeds =
        Vec::from_iter(pages.iter().flat_map(|page| examples(&format!("docs/{page}.md"), "toml")));
    // Each key by itself too, with those that the manual has as comments.
    for example in seeds.clone() {
        let mut table = "";
        for line in example.lines().map(|line| line.trim_start_matches("# ")) {
            table = if line.starts_with('[') { line } else { table };
            if line.contains(" = ") {
                seeds.push(format!("{table}\n{line}\n"));
            }
        }
    }
    let pem = |kind| format!("\"-----BEGIN {kind}-----\\nMAMCAQA=\\n-----END {kind}-----\\n\"");
    let (certificate, key) = (pem("CERTIFICATE"), pem("PRIVATE KEY"));
    seeds.extend([
        format!("basic_auth_users:\n  a: &hash $2y$10${}\n  b: *hash\n", ".".repeat(53)),
        "http_server_config: {http2: true, headers: {X-Frame-Options: deny}}\n".to_owned(),
        format!(
            "tls_server_config:\n  cert: {certificate}\n  key: {key}\n  client_ca: {certificate}\n  \
             client_auth_type: VerifyClientCertIfGiven\n  min_version: TLS13\n  \
             curve_preferences: [X25519]\n"
        ),
    ]);
    seeds.into_iter().map(String::into_bytes).collect()
}

libfuzzer_sys::fuzz_target!(init: fabwatch_fuzz::plant(seeds), |input: &[u8]| run(input));
