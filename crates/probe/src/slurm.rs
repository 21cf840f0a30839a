//! This task's place in a step of a Slurm job.

use fabwatch_model::host_list;
use fabwatch_model::text::excerpt;

use crate::Error;

/// Below the kernel's ephemeral ports.
const FIRST_PORT: u16 = 20_000;
const PORTS: u16 = 10_000;

#[derive(Debug, PartialEq, Eq)]
pub struct Task {
    pub hosts: Vec<String>,
    /// The step's own, so that it meets neither a standing agent nor another job's.
    pub port: u16,
    pub role: Role,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Role {
    /// An agent, which also directs the others and reports.
    Controller,
    Agent,
    /// Its host has another task for the agent.
    Idle,
}

impl Task {
    /// `None` unless `srun` started this process.
    pub fn from_variables(
        variable: impl Fn(&str) -> Option<String>,
    ) -> Result<Option<Self>, Error> {
        let Some(list) = variable("SLURM_STEP_NODELIST") else { return Ok(None) };
        let number = |name: &str| {
            let text = variable(name).unwrap_or_default();
            text.parse::<u32>().map_err(|_| {
                Error::Setup(format!(
                    "{name} is {:?}, where srun sets a number; start this with srun",
                    excerpt(&text)
                ))
            })
        };
        let hosts = host_list::expand(&list)
            .map_err(|error| Error::Setup(format!("SLURM_STEP_NODELIST: {error}")))?;
        let role = match (number("SLURM_LOCALID")?, number("SLURM_NODEID")?) {
            (0, 0) => Role::Controller,
            (0, _) => Role::Agent,
            _ => Role::Idle,
        };
        let step = 101 * u64::from(number("SLURM_JOB_ID")?) + u64::from(number("SLURM_STEP_ID")?);
        let port = FIRST_PORT + u16::try_from(step % u64::from(PORTS)).unwrap_or(0);
        Ok(Some(Self { hosts, port, role }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn task(variables: &str) -> Result<Option<Task>, Error> {
        Task::from_variables(|name| {
            let mut settings = variables.split(' ').filter_map(|setting| setting.split_once('='));
            settings
                .find(|(key, _)| name == format!("SLURM_{key}"))
                .map(|(_, value)| value.to_owned())
        })
    }

    #[test]
    fn each_host_has_one_agent_and_the_step_one_controller() {
        let of = |ids| {
            task(&format!("STEP_NODELIST=n[08-10] JOB_ID=7 STEP_ID=2 {ids}")).unwrap().unwrap()
        };
        let hosts = ["n08", "n09", "n10"].map(String::from).to_vec();
        assert_eq!(of("NODEID=0 LOCALID=0"), Task { hosts, port: 20_709, role: Role::Controller });
        assert_eq!(of("NODEID=2 LOCALID=0").role, Role::Agent);
        assert_eq!(of("NODEID=0 LOCALID=1").role, Role::Idle);
    }

    #[test]
    fn a_batch_script_is_not_a_step() {
        assert_eq!(task("JOB_NODELIST=n[08-10] JOB_ID=7 NODEID=0 LOCALID=0").unwrap(), None);
        assert!(
            task("STEP_NODELIST=n1").unwrap_err().to_string().starts_with("SLURM_LOCALID is \"\"")
        );
    }
}
