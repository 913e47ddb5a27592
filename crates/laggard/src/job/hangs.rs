//! Ends a running job that hangs, if the user asked for that.

use std::ffi::OsString;
use std::path::PathBuf;
use std::thread::{Builder, Scope, ScopedJoinHandle};
use std::time::{Duration, Instant};

use laggard_load::Live;

use super::hang_detector::{HangDetector, is_stalled};
use super::sidecar::RunningJob;
use crate::say;
use crate::values::duration;

/// Short beside any limit that a user would set.
const CHECK_INTERVAL: Duration = Duration::from_millis(500);

/// The options that end a job which hangs.
#[derive(clap::Args, Default)]
pub struct HangGuard {
    /// End the job once its ranks have been in a deadlock for this long, such as 5min
    #[arg(long, value_name = "TIME", value_parser = duration)]
    stop_on_hang: Option<Duration>,
    /// Also end it once this file has not grown for as long, whatever the ranks are doing
    #[arg(long, value_name = "FILE", requires = "stop_on_hang")]
    hang_log: Option<PathBuf>,
}

impl HangGuard {
    /// These options as words of a command line.
    pub fn arguments(&self) -> Vec<OsString> {
        let limit =
            self.stop_on_hang.map(|limit| format!("--stop-on-hang={}", limit.as_secs_f64()).into());
        let log = self
            .hang_log
            .iter()
            .map(|log| ["--hang-log=".as_ref(), log.as_os_str()].join("".as_ref()));
        limit.into_iter().chain(log).collect()
    }

    /// Starts a thread that follows the job, if that was asked for. It gives whether it ended the job.
    pub fn start<'a>(
        &'a self,
        scope: &'a Scope<'a, '_>,
        job: RunningJob<'a>,
    ) -> Option<ScopedJoinHandle<'a, bool>> {
        let limit = self.stop_on_hang?;
        let thread = Builder::new().spawn_scoped(scope, move || self.watch(&job, limit));
        let tell = |error: &_| {
            say(format_args!(
                "--stop-on-hang is off: cannot start a thread: {error}; raise `ulimit -u`"
            ))
        };
        thread.inspect_err(tell).ok()
    }

    fn watch(&self, job: &RunningJob, limit: Duration) -> bool {
        let mut live = Live::new(job.folder);
        let mut detector = HangDetector::default();
        let mut log_size = None;
        let mut log_changed = Instant::now();
        let mut has_warned = false;
        while job.goes_on_after(CHECK_INTERVAL) {
            live.update(&|_, _| {});
            let ranks = || live.ranks().iter().filter(|rank| !rank.has_ended);
            detector.check(
                job.folder,
                ranks().count() > 0 && ranks().all(|rank| is_stalled(rank, limit)),
            );
            if !has_warned && ranks().any(|rank| rank.has_only_totals()) {
                say(
                    "the recording has no room left under --max-size, so --stop-on-hang cannot see a deadlock",
                );
                has_warned = true;
            }
            if !has_warned && detector.lacks_memory {
                say(
                    "the recording does not fit in memory beside the job, so --stop-on-hang cannot see a deadlock",
                );
                has_warned = true;
            }
            let size = self.hang_log.as_ref().and_then(|log| Some(log.metadata().ok()?.len()));
            if size != log_size {
                log_size = size;
                log_changed = Instant::now();
            }
            // A log that is not there yet may be a wrong name, which must not cost a healthy job.
            let is_silent = size.is_some() && log_changed.elapsed() >= limit;
            let reason = match (detector.certain_deadlock(), &self.hang_log) {
                (Some(deadlock), _) => deadlock,
                (None, Some(log)) if is_silent => {
                    format!("{} has not grown for {} s.", log.display(), limit.as_secs_f64())
                }
                _ => continue,
            };
            say(format_args!("ending the job, as --stop-on-hang asks. {reason}"));
            super::stop::end_job(job.pid);
            return true;
        }
        false
    }
}
