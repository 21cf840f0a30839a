//! What a cable's two ends measure, as findings that say which end to suspect.

use fabwatch_model::{
    BLAME_LOCAL, BLAME_REMOTE, Check, Finding, FindingKind, Item, LinkState, Measurement, PortId,
};

use super::Cable;
use crate::rules::physical::{self, Problem, Suspect};

impl Cable<'_> {
    fn measured(&self) -> impl Iterator<Item = (PortId, &Measurement)> {
        self.ends().filter_map(|(port, _)| Some((port, self.context.snapshot.measurement(port)?)))
    }

    /// A marginal link, and a module's alarm.
    pub(super) fn physical_problems(&self) -> [Option<Finding>; 2] {
        let doubtful = self.measured().filter(|(_, it)| {
            self.context.policy.wants(Check::Physical) && physical::may_have_problem(it)
        });
        let (mut marginal, mut alarms) = (Vec::new(), Vec::new());
        for (port, measured) in doubtful {
            // A file of modules alone does not say which ports have a link.
            let (is_linked, state) =
                (self.topology.port(port).is_linked(), self.topology.port(port).state);
            let is_up = is_linked
                || state.is_none_or(|state| state != LinkState::Down && self.topology.is_partial);
            alarms.extend(
                physical::alarm(measured, is_up && (is_linked || self.topology.is_partial))
                    .map(|it| (port, it)),
            );
            let problem =
                physical::error_rates(measured, self.rate()).or_else(|| physical::drift(measured));
            marginal.extend(problem.filter(|_| is_linked).map(|it| (port, it)));
        }
        [marginal, alarms].map(|problems| {
            let worst = problems.into_iter().max_by(|(_, a), (_, b)| {
                a.severity.cmp(&b.severity).then(a.weight.total_cmp(&b.weight))
            });
            worst.map(|(port, problem)| self.physical_finding(port, problem))
        })
    }

    fn physical_finding(&self, port: PortId, problem: Problem) -> Finding {
        let (here, there) = (self.topology.port_label(port), self.other_label(port));
        let is_copper = self.measured().any(|(_, it)| it.text(Item::ModuleKind) == Some("copper"));
        let cure = match problem.suspect {
            Suspect::Path if is_copper => "Reseat both ends, and then replace the cable.".to_owned(),
            Suspect::Path if self.far.is_none() => "Follow the fibre: see that its other end is plugged in and has power, and clean both connectors.".to_owned(),
            Suspect::Path => format!("Clean both connectors. If that does not help, replace the module that sends, in {there}, and then the fibre."),
            Suspect::OwnModule => format!("Replace the module in {here}."),
            Suspect::Cooling => "Check the air that reaches that cage, and the fans. If its neighbours are cool, replace the module.".to_owned(),
        };
        let link =
            if self.far.is_some() { format!(" The other end is {there}.") } else { String::new() };
        let texts = [
            format!("{here} {}{link}", problem.text),
            format!("{cure} {}", self.proof_of_repair()),
        ];
        self.finding(problem.kind, problem.severity, problem.weight, port, texts, problem.observed)
    }

    /// What the firmware says of the last drop, and of a link that does not come up.
    pub(super) fn add_reason_of_drop(&self, problem: &mut Finding) {
        if !matches!(problem.kind, FindingKind::LinkFlapping | FindingKind::LinkNotActive) {
            return;
        }
        let account = |(port, measured): (PortId, &Measurement)| {
            let blamed = match measured.text(Item::DownBlame) {
                Some(BLAME_LOCAL) => format!(", seen first by {}", self.topology.port_label(port)),
                Some(BLAME_REMOTE) => format!(", seen first by {}", self.other_label(port)),
                _ => String::new(),
            };
            Some(format!(
                " It last went down because of {}{blamed}.",
                measured.text(Item::DownReason)?
            ))
        };
        if problem.kind == FindingKind::LinkFlapping || self.is_down() {
            problem.summary.extend(self.measured().find_map(account));
        }
    }
}
