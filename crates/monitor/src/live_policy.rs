//! A policy with the parts that other programs keep up to date in files.

use std::error::Error;
use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use fabwatch_formats::silences::{self, StoredSilence};
use fabwatch_formats::{retirements, sinfo, squeue, text_file};
use fabwatch_health::{Policy, Silence};
use fabwatch_model::Jobs;

/// None of them need exist yet.
#[derive(Debug, Clone, Default)]
pub struct PolicyFiles {
    /// What `squeue` prints.
    pub jobs: Option<PathBuf>,
    /// What `sinfo` prints.
    pub nodes: Option<PathBuf>,
    /// What `retire` writes.
    pub retirements: Option<PathBuf>,
    /// What `silence` writes.
    pub silences: Option<PathBuf>,
}

/// When each of the files was written, and its length.
type Stamps = [Option<(SystemTime, u64)>; 4];

#[derive(Debug)]
pub struct LivePolicy {
    fixed: Arc<Policy>,
    files: PolicyFiles,
    /// The last that was made without a problem.
    latest: Mutex<Option<(Arc<Policy>, Stamps)>>,
}

impl LivePolicy {
    pub fn new(fixed: Policy, files: PolicyFiles) -> Self {
        Self { fixed: fixed.into(), files, latest: Mutex::default() }
    }

    /// Without what the files say, which is about the present only.
    pub fn fixed(&self) -> &Arc<Policy> {
        &self.fixed
    }

    /// A file that cannot be read is left out, and the policy's notes say why.
    pub fn current(&self) -> Arc<Policy> {
        let PolicyFiles { jobs, nodes, retirements, silences } = &self.files;
        let stamps = [jobs, nodes, retirements, silences].map(|path| {
            let facts = path.as_ref()?.metadata().ok()?;
            Some((facts.modified().ok()?, facts.len()))
        });
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        if let Some((policy, _)) = latest.as_ref().filter(|(_, then)| *then == stamps) {
            return Arc::clone(policy);
        }
        let policy = Arc::new(self.read());
        *latest = policy.notes.is_empty().then(|| (Arc::clone(&policy), stamps));
        policy
    }

    fn read(&self) -> Policy {
        type Reader = fn(&Path, &mut Policy) -> Result<(), Box<dyn Error>>;
        let readers: [(_, _, Reader); 4] = [
            (&self.files.jobs, "No job is named", |path, policy| {
                let jobs = squeue::parse(&text_of(path, squeue::LIMIT_MIB)?)?;
                policy.jobs = Some(Jobs::new(jobs).into());
                Ok(())
            }),
            (&self.files.nodes, "No host is taken to be drained", |path, policy| {
                policy.idle_hosts = sinfo::parse(&text_of(path, sinfo::LIMIT_MIB)?)?.into();
                Ok(())
            }),
            (&self.files.retirements, "Nothing can be retired", |path, policy| {
                policy.retirements = retirements::read(path)?;
                Ok(())
            }),
            (
                &self.files.silences,
                "The silences of the command line are not in force",
                |path, policy| {
                    for StoredSilence { kind, targets, reason, until, .. } in
                        silences::read(path)?.silences
                    {
                        Arc::make_mut(&mut policy.silences)
                            .add(Silence { kind, targets, reason, until }.with_lists_expanded());
                    }
                    Ok(())
                },
            ),
        ];
        let mut policy = Policy::clone(&self.fixed);
        for (path, loss, read) in readers {
            if let Some(path) = path
                && let Err(why) = read(path, &mut policy)
            {
                policy.notes.push(format!("{loss}: {}: {why}.", path.display()));
                if Some(path) == self.files.jobs.as_ref() {
                    policy.jobs_problem = Some(format!("{}: {why}", path.display()));
                }
            }
        }
        policy
    }
}

fn text_of(path: &Path, limit_mib: u64) -> Result<String, Box<dyn Error>> {
    // Reading a pipe would hold up the sweeps.
    if !path.metadata()?.is_file() {
        return Err("it is no regular file; have Slurm's command write to one".into());
    }
    Ok(text_file::read(path, limit_mib)?)
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_jobs_follow_their_file_and_a_broken_file_is_told() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let files = PolicyFiles { jobs: Some(file.path().to_owned()), ..PolicyFiles::default() };
        let live = LivePolicy::new(Policy::default(), files);
        let after_writing = |text: &str, second| {
            std::fs::write(&file, text).unwrap();
            let time = SystemTime::UNIX_EPOCH + Duration::from_secs(second);
            file.as_file().set_modified(time).unwrap();
            live.current()
        };
        for (second, id) in [(1, "7"), (2, "9")] {
            let policy = after_writing(&format!("JOBID NODELIST\n{id} cn00001\n"), second);
            assert_eq!(policy.jobs.as_ref().unwrap().all()[0].label.id, id);
            assert!(Arc::ptr_eq(&policy, &live.current()));
        }
        let broken = after_writing("JOBID NODELIST\n9 cn[0000\n", 3);
        assert!(broken.jobs.is_none() && broken.notes[0].starts_with("No job is named"));
    }
}
