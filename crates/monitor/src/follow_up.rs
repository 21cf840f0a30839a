//! Reading on demand what a judgement would like to know.

use std::time::Duration;

use fabwatch_model::{Inspection, PortId, Questions, Reading, SweepStats};
use fabwatch_sweep::SweepError;

use crate::Monitor;

/// Between the two readings of counters that sweeps leave out.
const SECOND_LOOK: Duration = Duration::from_millis(500);

impl Monitor {
    /// The answers to the latest questions.
    pub fn inspection(&self) -> &Inspection {
        self.inspector.answers()
    }

    /// Sends nothing if there are no questions. Counters get rates from being asked for again.
    /// Bursts are left out, since looking for them takes a second.
    pub fn inspect(&mut self, questions: &Questions) -> Result<(), SweepError> {
        let path_to = |port| self.explorer.path_to(port);
        self.inspector.inspect(&self.driver, self.explorer.topology(), &path_to, questions)
    }

    /// The costs since the last snapshot, which the next one would else be charged.
    pub fn take_stats(&self) -> SweepStats {
        self.driver.take_stats(Duration::ZERO)
    }

    /// Judges once with `routes` read, and again with the answers to what that left open.
    pub fn follow_up<R>(
        &mut self,
        routes: Vec<(PortId, PortId)>,
        judge: impl Fn(&Inspection) -> (R, Questions),
    ) -> Result<R, SweepError> {
        let known = Questions { routes, ..Questions::default() };
        self.inspect(&known)?;
        let (result, mut questions) = judge(self.inspection());
        if questions == Questions::default() {
            return Ok(result);
        }
        questions.routes.extend(known.routes);
        self.inspect(&questions)?;
        let (topology, latest) = (self.explorer.topology(), self.ledger.latest());
        let was_read = |port: PortId| latest.get(port.index()).is_some_and(Reading::is_read);
        questions.bursts.retain(|switch| topology.node(*switch).external_ports().any(was_read));
        if !questions.bursts.is_empty() {
            self.inspector.find_peaks(&self.driver, topology, &questions.bursts)?;
        }
        if !(self.inspection().causes.is_empty() && self.inspection().corrections.is_empty()) {
            self.driver.sleep_until(self.driver.elapsed() + SECOND_LOOK)?;
            self.inspect(&questions)?;
        }
        Ok(judge(self.inspection()).0)
    }
}
