//! The window of time that a loader keeps.

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::atomic::{AtomicI64, Ordering::Relaxed};

use laggard_model::{EmptySelection, Ending, Nanos, Notice, Process, Run, describe_ranks};

use crate::Scope;

/// The window that a [`Scope`] asks for.
pub(crate) struct Window {
    /// On the loader's clock.
    pub times: Range<Nanos>,
    /// When the run starts on that clock, and the last moment of it that has been seen.
    origin: Nanos,
    latest: AtomicI64,
}

impl Window {
    /// `None` if all of the run is wanted. `origin` finds when it starts.
    pub fn of(
        scope: &Scope,
        origin: impl FnOnce() -> Nanos,
    ) -> Result<Option<Window>, EmptySelection> {
        if scope.to.is_some_and(|to| to <= scope.from.unwrap_or(0)) {
            return Err(EmptySelection::Backwards);
        }
        Ok(scope.from.or(scope.to).map(|_| {
            let origin = origin();
            let time = |time: Nanos| origin.saturating_add(time);
            let times = time(scope.from.unwrap_or(0))..scope.to.map_or(Nanos::MAX, time);
            Window { times, origin, latest: origin.into() }
        }))
    }

    /// Drops all of a rank that is outside, and what is known only of its whole run.
    pub fn keep(&self, process: &mut Process) {
        for thread in process.threads.iter_mut().filter(|thread| !thread.activities.is_empty()) {
            self.latest.fetch_max(thread.times[thread.activities.len()], Relaxed);
            thread.keep_window(&self.times);
        }
        if matches!(process.ending, Ending::Stopped { time, .. } if time > self.times.end) {
            (process.ending, process.last_second_stack, process.stuck_calls, process.posted) =
                Default::default();
        }
        (process.undetailed, process.mpi_memory) = (Vec::new(), None);
    }

    /// Counts the calls of a run whose ranks have all been [kept](Self::keep), and says what it is.
    pub fn finish(self, run: &mut Run, scope: &Scope) -> Result<(), EmptySelection> {
        let latest = scope.workers.all_gather(self.latest.into_inner()).into_iter().max();
        let seconds = |time: Nanos| time.saturating_sub(self.origin) as f64 / 1e9;
        let latest = latest.unwrap_or(self.origin);
        if latest <= self.times.start {
            return Err(EmptySelection::TooLate(seconds(latest)));
        }
        let mut absent = Vec::new();
        for process in &mut run.processes {
            let mut totals = BTreeMap::new();
            for thread in &process.threads {
                thread.add_up_calls(&run.tree, thread.segments_in(&self.times), &mut totals);
            }
            process.calls = totals.into_values().collect();
            if process.threads.iter().all(|thread| thread.times.last() <= Some(&self.times.start)) {
                absent.push(process.rank.0);
            }
        }
        run.resources.clear();
        run.ends_early = self.times.end < latest;
        let mut message = format!(
            "Only the time from {:.6} s to {:.6} s was read, and times count from its start. \
             Waiting across its edges counts as time in MPI, and what is known only of the whole \
             run, such as its use of CPUs and memory, is left out. A run of polls may count as one \
             call, and one-sided calls have no bytes.",
            seconds(self.times.start),
            seconds(self.times.end.min(latest)),
        );
        let absent = scope.workers.gather(absent);
        if !absent.is_empty() {
            message += &format!(" Nothing of {} falls in that time.", describe_ranks(&absent));
        }
        run.notices.push(Notice::new("window", message));
        Ok(())
    }
}
