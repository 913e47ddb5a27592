//! Notices that a running job hangs.

use std::path::Path;
use std::time::{Duration, Instant};

use laggard_diagnose::{Conclusion, Finding, diagnose_hang};
use laggard_load::{LiveRank, RecordingError, RecordingOptions, Scope, load_recording_within};
use laggard_workers::Workers;

use crate::memory_budget::MemoryBudget;

/// Loading a whole recording is followed by a pause this many times as long, so that it competes
/// with the job for under 5% of the time.
const PAUSE_TO_LOAD_RATIO: u32 = 20;

/// Looks for the reason why ranks stand still, as seldom as the cost of that demands.
#[derive(Default)]
pub struct HangDetector {
    /// The latest answer, while it holds.
    pub hang: Option<Conclusion>,
    /// Whether the recording was last found too large to load beside the job.
    pub lacks_memory: bool,
    next: Option<Instant>,
}

impl HangDetector {
    /// Examines the latest job of a recording, if `is_stalled` and the last time is long enough ago.
    pub fn check(&mut self, folder: &Path, is_stalled: bool) {
        let began = Instant::now();
        if !is_stalled {
            self.hang = None;
        } else if self.next.is_none_or(|next| next <= began) {
            // Half the memory is left for the job.
            let mut scope = Scope::default();
            scope.memory_budget =
                Some(MemoryBudget::available(None, &Workers::default()).bytes() / 2);
            let load = |job| {
                let mut options = RecordingOptions::default();
                options.job = Some(job);
                load_recording_within(folder, &options, &scope, &|_, _| {})
            };
            // Asking for a job that is not there gives the number of the latest.
            let run = match load(usize::MAX) {
                Err(RecordingError::NoSuchJob(_, jobs)) => load(jobs),
                other => other,
            };
            self.lacks_memory = matches!(run, Err(RecordingError::OverBudget(_)));
            self.hang = run.ok().as_ref().and_then(diagnose_hang);
            self.next = Some(Instant::now() + began.elapsed() * PAUSE_TO_LOAD_RATIO);
        }
    }

    /// The latest answer in words, if it is a deadlock that is proved.
    pub fn certain_deadlock(&self) -> Option<String> {
        let hang = self.hang.as_ref()?;
        let is_certain = matches!(&hang.finding, Finding::Deadlock(own) if own.is_certain);
        is_certain.then(|| laggard_output::FindingRow::from(hang).message)
    }
}

/// Whether a rank has been in one blocking call for at least `time`.
pub fn is_stalled(rank: &LiveRank, time: Duration) -> bool {
    rank.call()
        .and_then(|(_, seconds)| seconds)
        .is_some_and(|seconds| seconds >= time.as_secs_f64())
}
