//! A file of jobs that something else keeps up to date.

use std::path::PathBuf;
use std::sync::{Arc, Mutex};
use std::time::SystemTime;

use fabwatch_formats::{squeue, text_file};
use fabwatch_model::{Job, Jobs, Report, Topology};

use crate::lock;

#[derive(Debug)]
pub struct JobFile {
    path: Option<PathBuf>,
    /// The jobs, and when the file that had them was written.
    known: Mutex<(Arc<Jobs>, Option<SystemTime>)>,
}

impl JobFile {
    /// The file need not exist yet.
    pub fn new(path: PathBuf) -> Self {
        Self { path: Some(path), known: Mutex::default() }
    }

    /// Jobs that never change.
    pub fn fixed(jobs: Vec<Job>) -> Self {
        Self { path: None, known: Mutex::new((Jobs::new(jobs).into(), None)) }
    }

    /// Names today's jobs in `report` and gives them, or notes there why it cannot.
    pub fn name_in(&self, report: &mut Report, topology: &Topology) -> Option<Arc<Jobs>> {
        let jobs =
            self.current().map_err(|why| report.notes.push(format!("No job is named: {why}.")));
        jobs.inspect(|jobs| fabwatch_health::name_jobs(report, topology, jobs)).ok()
    }

    /// The error names the file.
    pub fn current(&self) -> Result<Arc<Jobs>, String> {
        let mut known = lock(&self.known);
        if let Some(path) = &self.path {
            let failure = |why: &dyn std::fmt::Display| format!("{}: {why}", path.display());
            let facts = path.metadata().map_err(|error| failure(&error))?;
            // Reading a pipe would hold up the sweeps.
            if !facts.is_file() {
                return Err(failure(&"it is no regular file; have squeue write to one"));
            }
            let written = facts.modified().ok();
            if written.is_none() || written != known.1 {
                let text = text_file::read(path, squeue::LIMIT_MIB).map_err(|it| failure(&it))?;
                *known =
                    (Jobs::new(squeue::parse(&text).map_err(|it| failure(&it))?).into(), written);
            }
        }
        Ok(Arc::clone(&known.0))
    }
}
