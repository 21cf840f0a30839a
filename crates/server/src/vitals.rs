//! The collector's metrics about itself.

use std::collections::BTreeMap;
use std::time::Duration;

use fabwatch_export::Family;
use fabwatch_export::push::Counts;
use fabwatch_model::text::printable;
use fabwatch_model::{Event, EventKind, Snapshot};
use jiff::Timestamp;

use crate::view::Sweep;

/// Linux reports CPU time in these, whatever its own tick is.
const TICKS_A_SECOND: f64 = 100.0;

#[derive(Debug, Default)]
pub(crate) struct Vitals {
    pub(crate) sweeps: u64,
    missed: u64,
    mads: [u64; 3],
    events: BTreeMap<EventKind, u64>,
    elapsed: Option<Duration>,
    /// From the start of the sweep before the last to the start of the last.
    pub(crate) gap: Option<Duration>,
}

impl Vitals {
    pub(crate) fn count_sweep(&mut self, snapshot: &Snapshot, interval: Duration) {
        let stats = &snapshot.stats;
        self.sweeps += 1;
        for (sum, more) in
            self.mads.iter_mut().zip([stats.mads_sent(), stats.retries(), stats.timeouts()])
        {
            *sum += more;
        }
        let before = self.elapsed.replace(snapshot.elapsed);
        self.gap = before.map(|before| snapshot.elapsed.saturating_sub(before));
        let late = self.gap.unwrap_or_default().saturating_sub(interval / 2);
        let missed = late.as_nanos().checked_div(interval.as_nanos()).unwrap_or(0);
        self.missed += u64::try_from(missed).unwrap_or(0);
    }

    pub(crate) fn count_event(&mut self, event: &Event) {
        *self.events.entry(event.kind).or_default() += 1;
    }

    /// The next sweep does not follow on the last.
    pub(crate) fn pause(&mut self) {
        self.elapsed = None;
    }

    pub(crate) fn families(
        &self,
        last: Option<&Sweep>,
        is_up: bool,
        interval: Duration,
    ) -> Vec<Family> {
        let snapshot = last.map(|sweep| &sweep.snapshot);
        let [sent, retries, timeouts] = self.mads.map(Some);
        let events = Family::counter("fabwatch_events_total", "Events since the start.");
        let events = EventKind::ALL.into_iter().fold(events, |family, kind| {
            family.with(&[("kind", kind.name())], self.events.get(&kind).copied().unwrap_or(0))
        });
        let mut families = vec![
            Family::gauge("fabwatch_build_info", "The version of fabwatch.")
                .with(&[("version", env!("CARGO_PKG_VERSION"))], true),
            Family::gauge("fabwatch_up", "1 while the fabric can be swept.").of(Some(is_up)),
            Family::counter("fabwatch_sweeps_total", "Sweeps that were finished.")
                .of(Some(self.sweeps)),
            Family::counter(
                "fabwatch_sweeps_missed_total",
                "Intervals that passed without a sweep, since one was slow.",
            )
            .of(Some(self.missed)),
            Family::gauge("fabwatch_sweep_interval_seconds", "The interval that was asked for.")
                .of(Some(interval.as_secs_f64())),
            Family::gauge(
                "fabwatch_sweep_duration_seconds",
                "How long the last sweep took to read the counters.",
            )
            .of(snapshot.map(|it| it.stats.duration.as_secs_f64())),
            Family::gauge(
                "fabwatch_sweep_timestamp_seconds",
                "The Unix time at which the last sweep began.",
            )
            .of(snapshot.map(|it| unix_seconds(it.time))),
            Family::counter("fabwatch_mads_sent_total", "MADs that were sent, resends included.")
                .of(sent),
            Family::counter("fabwatch_mad_retries_total", "MADs that were sent again.").of(retries),
            Family::counter("fabwatch_mad_timeouts_total", "Requests that were given up.")
                .of(timeouts),
            events,
        ];
        families.extend(last.filter(|_| is_up).into_iter().flat_map(fabric));
        families.extend(last.filter(|_| is_up).into_iter().flat_map(managers));
        families
    }
}

fn fabric(sweep: &Sweep) -> [Family; 2] {
    use fabwatch_model::Source;
    let (snapshot, topology) = (&sweep.snapshot, &sweep.snapshot.topology);
    let mut counts = BTreeMap::from([("ok", 0_u64), ("no_response", 0), ("skipped", 0)]);
    for (id, _) in topology.ports().filter(|(_, port)| port.is_linked()) {
        *counts.entry(snapshot.status(id).name()).or_default() += 1;
    }
    let ports =
        Family::gauge("fabwatch_ports", "Linked ports, by what became of them in the last sweep.");
    let source = match &sweep.source {
        Source::Port { device, port, .. } => format!("{device}:{port}"),
        Source::Simulator(spec) => spec.clone(),
        other => other.to_string(),
    };
    let labels = [
        ("simulated", if sweep.source.is_simulated() { "true" } else { "false" }),
        ("source", &printable(&source)),
        ("technology", topology.technology.name()),
    ];
    [
        Family::gauge("fabwatch_fabric_info", "Which fabric is swept.").with(&labels, true),
        counts
            .into_iter()
            .fold(ports, |family, (status, count)| family.with(&[("status", status)], count)),
    ]
}

fn managers(sweep: &Sweep) -> [Family; 3] {
    let topology = &sweep.snapshot.topology;
    let mut states =
        Family::gauge("fabwatch_manager_info", "1 for each subnet manager, with its state.");
    let mut priorities =
        Family::gauge("fabwatch_manager_priority", "The subnet manager's priority.");
    let mut administrators =
        Family::gauge("fabwatch_manager_sa_up", "1 if the master's subnet administrator answers.");
    for manager in sweep.snapshot.inspection.managers.iter().flatten() {
        let guid = topology.port(manager.agent).guid.to_string();
        let (name, guid) =
            (topology.label(topology.node_of(manager.agent)), ("guid", guid.as_str()));
        states = states
            .with(&[guid, ("name", &printable(&name)), ("state", manager.state_name())], true);
        if let Some(priority) = manager.priority {
            priorities = priorities.with(&[guid], u64::from(priority));
        }
        if let Some(answers) = manager.sa_answers {
            administrators = administrators.with(&[guid], answers);
        }
    }
    [states, priorities, administrators]
}

pub(crate) fn remote_write(counts: &[(String, Counts)]) -> [Family; 3] {
    let names = [
        "fabwatch_remote_write_samples_total",
        "fabwatch_remote_write_retries_total",
        "fabwatch_remote_write_queue_bytes",
    ];
    deliveries(names, counts)
}

pub(crate) fn webhooks(counts: &[(String, Counts)]) -> [Family; 3] {
    let names = [
        "fabwatch_webhook_alerts_total",
        "fabwatch_webhook_retries_total",
        "fabwatch_webhook_queue_bytes",
    ];
    deliveries(names, counts)
}

fn deliveries(names: [&'static str; 3], counts: &[(String, Counts)]) -> [Family; 3] {
    let help = "Those sent, those that the receiver rejected, and those dropped unsent.";
    let mut items = Family::counter(names[0], help);
    let mut retries = Family::counter(names[1], "Requests that failed and were kept.");
    let mut queue = Family::gauge(names[2], "The size of the requests that wait.");
    for (destination, counts) in counts {
        let to = ("destination", destination.as_str());
        for (outcome, count) in
            [("sent", counts.sent), ("rejected", counts.rejected), ("dropped", counts.dropped)]
        {
            items = items.with(&[to, ("outcome", outcome)], count);
        }
        retries = retries.with(&[to], counts.retries);
        queue = queue.with(&[to], counts.queued_bytes);
    }
    [items, retries, queue]
}

/// Under the names that Prometheus's client libraries use.
pub(crate) fn process(started: Timestamp) -> [Family; 3] {
    let read =
        |name: &str| std::fs::read_to_string(format!("/proc/self/{name}")).unwrap_or_default();
    let (stat, status) = (read("stat"), read("status"));
    // The program's name may hold spaces. User and system time are the 12th and 13th after it.
    let times = stat.rsplit(')').next().unwrap_or_default().split_whitespace().skip(11).take(2);
    let ticks = times.filter_map(|ticks| ticks.parse::<f64>().ok()).reduce(|a, b| a + b);
    let resident = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
    let kib = resident.and_then(|text| text.trim_end_matches("kB").trim().parse::<u64>().ok());
    [
        Family::counter("process_cpu_seconds_total", "User and system time.")
            .of(ticks.map(|ticks| ticks / TICKS_A_SECOND)),
        Family::gauge("process_resident_memory_bytes", "Resident memory.")
            .of(kib.map(|kib| kib << 10)),
        Family::gauge("process_start_time_seconds", "The Unix time of the start.")
            .of(Some(unix_seconds(started))),
    ]
}

fn unix_seconds(time: Timestamp) -> f64 {
    time.as_millisecond() as f64 / 1e3
}
