use std::io::Read;
use std::net::TcpListener;
use std::sync::mpsc;

use via::Address;

use super::*;
use crate::{Limits, Outcome, Pattern, Team, TeamOptions, TestPlan, key};

const LOAD: Load = Load {
    duration: Duration::from_millis(10),
    size: 4096,
    timeout: Duration::from_secs(3),
    spins: false,
};

fn options(key: Option<&SharedKey>) -> AgentOptions {
    AgentOptions {
        listen: (Ipv4Addr::LOCALHOST, 0).into(),
        key: key.cloned(),
        ..AgentOptions::default()
    }
}

fn gather(agents: &[SocketAddr], key: Option<&SharedKey>, load: Load) -> Result<Team, Error> {
    Team::gather(TeamOptions {
        hosts: agents
            .iter()
            .enumerate()
            .map(|(number, agent)| (format!("n{number}"), agent.to_string()))
            .collect(),
        port: DEFAULT_PORT,
        key: key.cloned(),
        transport: Some(Transport::Tcp),
        adapters: Vec::new(),
        path: Default::default(),
        load,
        plan: TestPlan {
            pattern: Pattern::All,
            limits: Limits { compares: false, ..Limits::new(&load) },
            parallel: usize::MAX,
        },
        start_time: Duration::ZERO,
        stop: Arc::default(),
    })
}

fn probe(team: Result<Team, Error>) -> Outcome {
    team.unwrap().probe(None, &|_, _| {}).unwrap()
}

/// A controller that says only what the test has it say.
fn call(agent: SocketAddr, key: Option<&SharedKey>) -> ControlConnection {
    let tag = Nic::open(options(key).config()).unwrap().tag().unwrap();
    let line = ControlConnection::new(&tag, 1, None).unwrap();
    line.vi.connect(&Address::new(agent, control::DISCRIMINATOR).unwrap(), None).unwrap();
    line
}

fn ask(line: &ControlConnection, order: &Order) -> Reply {
    line.send(order).unwrap();
    line.read(line.vi.wait(Side::Receive, None).unwrap()).unwrap()
}

fn open(line: &ControlConnection, load: Load) -> Reply {
    ask(
        line,
        &Order::Open {
            transport: Transport::Tcp,
            adapters: Vec::new(),
            path: Default::default(),
            load,
        },
    )
}

fn refusal(reply: Reply) -> String {
    let Reply::Failed(reason) = reply else { panic!("{reply:?}") };
    reason
}

#[test]
fn beyond_loopback_an_agent_does_not_start_without_a_key() {
    let everywhere = AgentOptions { listen: (Ipv4Addr::UNSPECIFIED, 0).into(), ..options(None) };
    assert!(Agent::start(everywhere).unwrap_err().to_string().contains("needs a key"));
}

#[test]
fn each_host_that_cannot_be_used_says_why_and_the_rest_are_tested() {
    let (key, other) = (key::ephemeral().unwrap(), key::ephemeral().unwrap());
    let sound = options(Some(&key));
    let agents = [
        sound.clone(),
        options(Some(&other)),
        options(None),
        AgentOptions { max_duration: Duration::from_millis(5), ..sound.clone() },
        AgentOptions { max_memory: 1000, ..sound.clone() },
        sound.clone(),
        sound.clone(),
        sound,
    ]
    .map(|options| Agent::start(options).unwrap().spawn());
    let _other_controller = call(agents[5].address, Some(&key));
    let outcome = probe(gather(&agents.each_ref().map(|agent| agent.address), Some(&key), LOAD));
    let causes = [
        ("n1", "another key"),
        ("n2", "another key"),
        ("n3", "--max-duration"),
        ("n4", "--max-memory"),
        ("n5", "busy"),
    ];
    assert_eq!(outcome.unreachable.len(), causes.len(), "{:?}", outcome.unreachable);
    for ((host, reason), (expected, cause)) in outcome.unreachable.iter().zip(causes) {
        assert!(host == expected && reason.contains(cause), "{host}: {reason}");
    }
    assert_eq!(outcome.rails[0].results.measurements().count(), 3);
}

#[test]
fn a_host_that_dies_costs_only_its_own_pairs() {
    let [a, b, c, dying] = [(); 4].map(|()| Agent::start(options(None)).unwrap().spawn());
    let team = gather(&[a.address, b.address, c.address, dying.address], None, LOAD);
    drop(dying);
    let outcome = probe(team);
    assert_eq!(
        outcome.unreachable,
        [("n3".to_owned(), "the connection to it was lost".to_owned())]
    );
    let results = &outcome.rails[0].results;
    assert_eq!((results.pairs.len(), results.measurements().count()), (3, 3));
}

#[test]
fn an_agent_sends_no_load_to_what_cannot_prove_the_key() {
    let key = key::ephemeral().unwrap();
    let agent = Agent::start(options(Some(&key))).unwrap().spawn();
    let stranger = TcpListener::bind("127.0.0.1:0").unwrap();
    let order = Order::Test { adapter: 0, token: 1, call: Some(stranger.local_addr().unwrap()) };
    let line = call(agent.address, Some(&key));
    open(&line, Load { timeout: Duration::from_secs(1), ..LOAD });
    assert_eq!(refusal(ask(&line, &order)), "no connection was made in 1.0 s");
    let mut heard = Vec::new();
    stranger.accept().unwrap().0.read_to_end(&mut heard).unwrap();
    assert!(heard.len() < 100, "{} bytes", heard.len());
}

#[test]
fn a_test_stops_when_its_controller_leaves_or_falls_silent() {
    for (max_silence, leaves, reason) in
        [(3600, true, "its controller has left"), (2, false, "its controller was silent for 2.0 s")]
    {
        let hour = Duration::from_secs(3600);
        let options = AgentOptions {
            max_duration: hour,
            max_silence: Duration::from_secs(max_silence),
            ..options(None)
        };
        let agents = [(); 2].map(|()| Agent::start(options.clone()).unwrap());
        let (stop, (log, said)) = (AtomicBool::new(false), mpsc::channel());
        let endings = thread::scope(|scope| {
            for agent in &agents {
                scope.spawn(|| agent.serve(&stop, &|line| log.send(line).unwrap()));
            }
            let lines = agents.each_ref().map(|agent| call(agent.address(), None));
            let [Reply::Opened(callee), _] =
                lines.each_ref().map(|line| open(line, Load { duration: hour, ..LOAD }))
            else {
                panic!()
            };
            for (line, call) in
                lines.iter().zip([None, Some((Ipv4Addr::LOCALHOST, callee[0].port).into())])
            {
                line.send(&Order::Test { adapter: 0, token: 1, call }).unwrap();
            }
            let _kept = if leaves {
                drop(lines);
                None
            } else {
                Some(lines)
            };
            let endings = Vec::from_iter(said.iter().filter(|line| line.contains("ends")).take(2));
            stop.store(true, Ordering::Relaxed);
            endings
        });
        assert!(endings.iter().all(|ending| ending.ends_with(reason)), "{endings:?}");
    }
}

#[test]
fn orders_that_make_no_sense_are_refused() {
    let agent = Agent::start(options(None)).unwrap().spawn();
    let line = call(agent.address, None);
    assert!(refusal(ask(&line, &Order::Hello { version: 0 })).contains("another release"));
    assert!(
        refusal(ask(&line, &Order::Test { adapter: 0, token: 1, call: None }))
            .contains("no such adapter")
    );
    assert!(refusal(open(&line, Load { size: usize::MAX, ..LOAD })).contains("--size"));
    assert!(
        refusal(open(&line, Load { timeout: Duration::MAX, ..LOAD })).contains("--pair-timeout")
    );
}
