//! A policy with the parts that other programs keep up to date in files.

use std::path::{Path, PathBuf};
use std::sync::{Arc, Mutex, PoisonError};
use std::time::SystemTime;

use fabwatch_formats::{squeue, text_file};
use fabwatch_health::Policy;
use fabwatch_model::Jobs;

#[derive(Debug)]
pub struct LivePolicy {
    fixed: Arc<Policy>,
    job_file: Option<PathBuf>,
    /// The last that was made, and when the file that went into it was written.
    latest: Mutex<Option<(Arc<Policy>, SystemTime)>>,
}

impl LivePolicy {
    /// The file need not exist yet.
    pub fn new(fixed: Policy, job_file: Option<PathBuf>) -> Self {
        Self { fixed: fixed.into(), job_file, latest: Mutex::default() }
    }

    /// Without what the files say, which is about the present only.
    pub fn fixed(&self) -> &Arc<Policy> {
        &self.fixed
    }

    /// A file that cannot be read is left out, and the policy's notes say why.
    pub fn current(&self) -> Arc<Policy> {
        let Some(path) = &self.job_file else { return Arc::clone(&self.fixed) };
        let mut latest = self.latest.lock().unwrap_or_else(PoisonError::into_inner);
        let written = path.metadata().and_then(|facts| facts.modified()).ok();
        if let Some((policy, _)) = latest.as_ref().filter(|(_, then)| Some(*then) == written) {
            return Arc::clone(policy);
        }
        let mut policy = Policy::clone(&self.fixed);
        match read_jobs(path) {
            Ok(jobs) => policy.jobs = Some(jobs.into()),
            Err(why) => policy.notes.push(format!("No job is named: {}: {why}.", path.display())),
        }
        let policy = Arc::new(policy);
        *latest = match written {
            Some(written) if policy.jobs.is_some() => Some((Arc::clone(&policy), written)),
            _ => None,
        };
        policy
    }
}

fn read_jobs(path: &Path) -> Result<Jobs, Box<dyn std::error::Error>> {
    // Reading a pipe would hold up the sweeps.
    if !path.metadata()?.is_file() {
        return Err("it is no regular file; have squeue write to one".into());
    }
    Ok(Jobs::new(squeue::parse(&text_file::read(path, squeue::LIMIT_MIB)?)?))
}

#[cfg(test)]
mod tests {
    use std::time::Duration;

    use super::*;

    #[test]
    fn the_jobs_follow_their_file_and_a_broken_file_is_told() {
        let file = tempfile::NamedTempFile::new().unwrap();
        let live = LivePolicy::new(Policy::default(), Some(file.path().to_owned()));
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
