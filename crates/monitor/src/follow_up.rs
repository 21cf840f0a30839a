//! The pipeline, once: assess a watch, ask the fabric what that left open, and assess it again.

use std::sync::Arc;
use std::time::Duration;

use fabwatch_health::{Policy, assess, questions};
use fabwatch_model::{Assessment, Inspection, NodeId, PortId, Questions, Reading, Snapshot};
use fabwatch_sweep::{Asking, SweepError};

use crate::Monitor;

/// Between the two readings of counters that sweeps leave out.
const SECOND_LOOK: Duration = Duration::from_millis(500);

impl Monitor {
    /// Watches the fabric for one interval, and says what is wrong with it.
    pub fn assess_once(&mut self, policy: &Policy) -> Result<(Snapshot, Assessment), SweepError> {
        let (mut snapshot, ()) = self.watch_during(|monitor| monitor.read_ahead(policy))?;
        let assessment = self.follow_up(&mut snapshot, policy)?;
        Ok((snapshot, assessment))
    }

    /// Assesses a watch that has been made. `snapshot` gains the answers, and what they cost.
    pub fn follow_up(
        &mut self,
        snapshot: &mut Snapshot,
        policy: &Policy,
    ) -> Result<Assessment, SweepError> {
        self.read_ahead(policy)?;
        self.read_again(policy)?;
        let known = Questions { routes: policy.routes(&snapshot.topology), ..Questions::default() };
        self.inspect(&known)?;
        self.confirm_routes(policy, Duration::MAX)?;
        self.inspect_empty_ports(policy)?;
        self.add_answers(snapshot);
        let mut assessment = assess(snapshot, policy);
        let mut questions = questions(&snapshot.topology, &assessment);
        if questions != Questions::default() {
            questions.routes.extend(known.routes);
            self.measure_suspects(policy, &questions.cables, Duration::MAX, |_, _| {})?;
            self.inspect(&questions)?;
            self.confirm_routes(policy, Duration::MAX)?;
            self.find_bursts(&questions.bursts)?;
            if !(self.inspection().causes.is_empty() && self.inspection().corrections.is_empty()) {
                self.driver.sleep_until(self.driver.elapsed() + SECOND_LOOK)?;
                self.inspect(&questions)?;
            }
            self.add_answers(snapshot);
            assessment = assess(snapshot, policy);
        }
        snapshot.stats.add(self.driver.take_stats(Duration::ZERO));
        Ok(assessment)
    }

    /// The answers to the latest questions.
    pub fn inspection(&self) -> &Inspection {
        self.inspector.answers()
    }

    /// Sends nothing if there are no questions. Counters get rates from being asked for again.
    /// Bursts are left out, since looking for them takes a second.
    pub fn inspect(&mut self, questions: &Questions) -> Result<(), SweepError> {
        self.inspector.inspect(
            &Asking::new(&self.driver, &self.explorer),
            questions,
            &self.suspicions.unread_agents,
        )
    }

    pub fn inspect_empty_ports(&mut self, policy: &Policy) -> Result<(), SweepError> {
        if !policy.infers_design() {
            return Ok(());
        }
        self.inspector.inspect_empty_ports(&Asking::new(&self.driver, &self.explorer))
    }

    pub(crate) fn find_bursts(&mut self, switches: &[NodeId]) -> Result<(), SweepError> {
        let (topology, latest) = (self.explorer.topology(), self.ledger.latest());
        let was_read = |port: PortId| latest.get(port.index()).is_some_and(Reading::is_read);
        let mut switches = switches.to_vec();
        switches.retain(|switch| topology.node(*switch).external_ports().any(was_read));
        if switches.is_empty() {
            return Ok(());
        }
        self.inspector.find_peaks(&self.driver, topology, &switches)
    }

    /// Keeps what the snapshot has that the fabric was not asked for.
    pub fn add_answers(&self, snapshot: &mut Snapshot) {
        let Inspection { baselines, lost_at, retired, load_test, .. } =
            Arc::unwrap_or_clone(std::mem::take(&mut snapshot.inspection));
        snapshot.inspection = Arc::new(Inspection {
            baselines,
            lost_at,
            retired,
            load_test,
            read_at: self.slow_reads.read_at.clone(),
            are_routes_unconfirmed: !self.slow_reads.routes.is_confirmed,
            ..self.inspection().clone()
        });
    }
}
