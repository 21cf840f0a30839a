//! Network namespaces as hosts, with links capped by `tc tbf`. Nothing leaves them.

use std::fmt::Write;

use super::*;

const MEGABITS: u32 = 100;
/// Sleeping, since the hosts share this machine's few processors.
const FLAGS: &str = "--duration 300ms --size 64K --wait sleep --pair-timeout 2s --format json";

fn run(line: &str) {
    let mut words = line.split(' ');
    assert!(Command::new(words.next().unwrap()).args(words).status().unwrap().success(), "{line}");
}

/// Host N has 10.78.R.N on its adapter `ibR`. Place 0 has the switches, and is the controller's.
struct Cluster {
    home: Home,
    namespaces: Vec<String>,
    agents: Vec<Agent>,
}

impl Cluster {
    fn new(test: &str, hosts: usize, rails: usize) -> Self {
        let names =
            (0..=hosts).map(|place| format!("fabwatch-{}-{test}-{place}", std::process::id()));
        let cluster = Self { home: Home::new(), namespaces: names.collect(), agents: Vec::new() };
        for (place, name) in cluster.namespaces.iter().enumerate() {
            run(&format!("ip netns add {name}"));
            cluster.ip(place, "link set lo up");
        }
        let named = (1..=hosts).map(|host| format!("10.78.0.{host} cn{host:05}\n"));
        cluster.write(
            "hosts",
            &(String::from_iter(named) + "10.78.0.254 cn00000\n127.0.0.1 localhost\n"),
        );
        for rail in 0..rails {
            cluster.ip(0, &format!("link add name switch{rail} up type bridge"));
            cluster.ip(0, &format!("address add 10.78.{rail}.254/24 dev switch{rail}"));
            for host in 1..=hosts {
                let far = &cluster.namespaces[host];
                cluster.ip(0, &format!("link add name port{host}-{rail} up master switch{rail} type veth peer name ib{rail} netns {far}"));
                cluster.ip(host, &format!("address add 10.78.{rail}.{host}/24 dev ib{rail}"));
                cluster.ip(host, &format!("link set ib{rail} up"));
                cluster.cap(host, &format!("ib{rail}"), MEGABITS);
                cluster.cap(0, &format!("port{host}-{rail}"), MEGABITS);
            }
        }
        cluster
    }

    fn ip(&self, place: usize, line: &str) {
        run(&format!("ip -n {} {line}", self.namespaces[place]));
    }

    /// What leaves by `device`.
    fn cap(&self, place: usize, device: &str, megabits: u32) {
        let name = &self.namespaces[place];
        run(&format!(
            "tc -n {name} qdisc replace dev {device} root tbf rate {megabits}mbit burst 64k limit 1m"
        ));
    }

    fn write(&self, name: &str, text: &str) {
        std::fs::write(self.home.0.path().join(name), text).unwrap();
    }

    /// Each host is called as a simulated fabric's is, and knows the others' names.
    fn launch(&self, place: usize, words: &[&str]) -> Command {
        let rename =
            format!("hostname cn{place:05} && mount --bind hosts /etc/hosts && exec \"$@\"");
        let enter = [
            "ip",
            "netns",
            "exec",
            &self.namespaces[place],
            "unshare",
            "--uts",
            "--mount",
            "sh",
            "-c",
            &rename,
            "sh",
        ];
        self.home.launch(&[&enter[..], words].concat())
    }

    fn command(&self, place: usize, line: &str) -> Command {
        let mut command = self.launch(place, &[FABWATCH]);
        command.args(line.split_whitespace());
        command
    }

    fn with_agents(mut self) -> Self {
        self.home.run("probe key");
        self.agents = (1..self.namespaces.len())
            .map(|host| Agent::start(self.command(host, "probe agent")))
            .collect();
        self
    }

    fn run(&self, line: &str) -> Run {
        Run::of(self.command(0, line).spawn().unwrap())
    }

    fn probe(&self, flags: &str) -> Run {
        self.run(&format!(
            "probe run --hosts 10.78.0.[1-{}] --transport tcp {FLAGS} {flags}",
            self.agents.len()
        ))
    }
}

impl Drop for Cluster {
    fn drop(&mut self) {
        for name in &self.namespaces {
            _ = Command::new("ip").args(["netns", "delete", name]).status();
        }
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn of_eight_hosts_exactly_the_slow_one_and_the_one_cut_off_are_named() {
    let cluster = Cluster::new("eight", 8, 1).with_agents();
    let sound = cluster.probe("--no-fabric");
    sound.assert_finds(0, &[]);
    // TCP's payload is 1,448 of a frame's 1,514 bytes.
    let reference = sound.json()["rails"][0]["reference_gbps"].as_f64().unwrap();
    assert!((0.085..0.105).contains(&reference), "{reference}");

    cluster.cap(3, "ib0", MEGABITS / 10);
    cluster.cap(0, "port3-0", MEGABITS / 10);
    cluster.ip(0, "link set port6-0 nomaster");
    cluster
        .probe("--no-fabric")
        .assert_finds(2, &["slow_host 10.78.0.3 both", "unreachable 10.78.0.6"]);
}

#[test]
#[ignore = "needs root and iproute2"]
fn adapters_are_tested_one_by_one() {
    let cluster = Cluster::new("rails", 5, 2).with_agents();
    cluster.cap(0, "port2-1", MEGABITS / 4);
    cluster.ip(0, "link set port4-1 nomaster");
    cluster.ip(5, "link set ib1 down");
    let run = cluster.probe("--no-fabric --adapter ib*");
    run.assert_finds(
        2,
        &[
            "slow_host 10.78.0.2 ib1 receive",
            "unreachable 10.78.0.4 ib1",
            "unreachable 10.78.0.5 ib1",
        ],
    );
    let rails = &run.json()["rails"];
    assert_eq!([&rails[0]["hosts"], &rails[1]["hosts"]], [5, 4]);
}

/// Hosts 1 to 3 on one switch, 4 to 6 on another, and one cable between them.
fn two_switches() -> String {
    let (mut text, mut hosts) = (String::new(), String::new());
    for (switch, other) in [(1, 2), (2, 1)] {
        writeln!(
            text,
            "Switch 8 \"S-{switch:016x}\" # \"leaf{switch}\" base port 0 lid {switch} lmc 0"
        )
        .unwrap();
        writeln!(text, "[8] \"S-{other:016x}\"[8] # \"leaf{other}\" lid {other} 4xEDR").unwrap();
        for port in 1..=3 {
            let host = 3 * (switch - 1) + port;
            let (guid, lid, name) = (0x100 * host, 10 + host, format!("cn{host:05} mlx5_0"));
            writeln!(text, "[{port}] \"H-{guid:016x}\"[1]({guid:x}) # \"{name}\" lid {lid} 4xEDR")
                .unwrap();
            writeln!(hosts, "\nCa 1 \"H-{guid:016x}\" # \"{name}\"").unwrap();
            writeln!(hosts, "[1]({guid:x}) \"S-{switch:016x}\"[{port}] # lid {lid} lmc 0 \"leaf{switch}\" lid {switch} 4xEDR").unwrap();
        }
        text.push('\n');
    }
    text + &hosts
}

/// With `s.toml`, a simulated fabric of the same shape in which one host's cable has errors.
fn cluster_with_a_slow_trunk(test: &str) -> Cluster {
    let cluster = Cluster::new(test, 6, 1).with_agents();
    cluster.ip(0, "link add name far up type bridge");
    cluster.ip(0, "link add name trunk1 up master switch0 type veth peer name trunk2");
    cluster.ip(0, "link set trunk2 master far up");
    for host in 4..=6 {
        cluster.ip(0, &format!("link set port{host}-0 master far"));
    }
    cluster.cap(0, "trunk2", MEGABITS / 4);
    let scenario = "fabric = 'two.net'\n[[fault]]\nkind = 'errors'\non = 'leaf1:2'\ncounter = 'symbol_errors'\nper_second = 50\n";
    cluster.write("two.net", &two_switches());
    cluster.write("s.toml", scenario);
    cluster
}

fn ports_of(run: &Run, kind: &str) -> Vec<String> {
    let document = run.json();
    let finding =
        document["findings"].as_array().unwrap().iter().find(|finding| finding["kind"] == kind);
    let ports = finding.expect(kind)["ports"].as_array().unwrap().iter();
    ports.map(|port| format!("{}:{}", port["name"].as_str().unwrap(), port["port"])).collect()
}

#[test]
#[ignore = "needs root and iproute2"]
fn with_a_fabric_the_shared_link_and_the_one_whose_errors_rose_are_named() {
    let run = cluster_with_a_slow_trunk("links").probe("--sim s.toml");
    run.assert_finds(2, &["bad_cable", "slow_link send"]);
    assert_eq!(ports_of(&run, "slow_link"), ["leaf2:8", "leaf1:8"]);
    assert_eq!(ports_of(&run, "bad_cable"), ["leaf1:2", "cn00002 mlx5_0:1"]);
    assert_eq!(run.json()["source"]["simulated"], true);
}

/// Ended as Slurm's daemons expect.
struct Daemon(Child);

impl Drop for Daemon {
    fn drop(&mut self) {
        _ = Command::new("kill").arg(self.0.id().to_string()).status().and(self.0.wait());
    }
}

#[test]
#[ignore = "needs root, iproute2, slurmctld, slurmd and srun"]
fn under_srun_the_tasks_find_each_other_and_one_reports() {
    let cluster = Cluster::new("slurm", 3, 1);
    cluster.cap(2, "ib0", MEGABITS / 4);
    let home = cluster.home.0.path().display();
    let settings = format!(
        "ClusterName=test SlurmctldHost=cn00000 SlurmUser=root AuthType=auth/none CredType=cred/none \
         ProctrackType=proctrack/pgid StateSaveLocation={home} SlurmdSpoolDir={home}/%n \
         SlurmctldPidFile={home}/pid SlurmdPidFile={home}/%n.pid NodeName=cn[00001-00003] PartitionName=all"
    );
    cluster.write("slurm.conf", &(settings.replace(' ', "\n") + " Nodes=ALL Default=YES\n"));
    // It would look for control groups in /sys, which `ip netns exec` mounts afresh.
    cluster.write("cgroup.conf", "CgroupPlugin=cgroup/v1\n");
    let slurm = |place, words: &[&str]| {
        let mut command = cluster.launch(place, words);
        command.env("SLURM_CONF", format!("{home}/slurm.conf"));
        command
    };
    let _daemons =
        [(0, "slurmctld"), (1, "slurmd"), (2, "slurmd"), (3, "slurmd")].map(|(place, daemon)| {
            Daemon(slurm(place, &[daemon, "-D"]).stderr(Stdio::null()).spawn().unwrap())
        });
    // One node has two tasks.
    let line = format!("probe --no-fabric --transport tcp {FLAGS}");
    let mut srun =
        slurm(0, &["timeout", "90", "srun", "--nodes=3", "--ntasks=4", "--overcommit", FABWATCH]);
    Run::of(srun.args(line.split(' ')).spawn().unwrap())
        .assert_finds(2, &["slow_host cn00002 send"]);
}

#[test]
#[ignore = "needs root and iproute2"]
fn without_a_key_nothing_listens_or_calls_beyond_loopback() {
    let cluster = Cluster::new("keyless", 2, 1);
    assert_eq!(Agent::start(cluster.command(1, "probe agent")).address, "127.0.0.1:7642");
    for (line, status) in
        [("probe agent --listen 0.0.0.0", 1), ("probe run --no-fabric --hosts 10.78.0.[1-2]", 3)]
    {
        let run = cluster.run(line);
        assert!(run.status == status && run.err.contains("fabwatch probe key"), "{run:?}");
    }
}

#[test]
#[ignore = "needs root and iproute2"]
fn acceptance_under_the_probes_load_fails_the_slow_link() {
    let cluster = cluster_with_a_slow_trunk("accept");
    let run = cluster.run("check --sim s.toml --accept --interval 4s --load 10.78.0.[1-6] --transport tcp --wait sleep --format csv");
    let failed = Vec::from_iter(run.out.lines().filter(|row| row.contains("fail")));
    assert!(run.status == 2 && failed.len() == 2, "{run:?}");
    assert!(
        failed
            .iter()
            .any(|row| ["leaf1", "leaf2", "slow_link"].iter().all(|word| row.contains(word))),
        "{run:?}"
    );
}
