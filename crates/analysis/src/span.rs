//! Stretches of time, and those that a run has.

use laggard_model::{CollectiveOp, Nanos, Process, Segment, Timeline};
use laggard_workers::Workers;

use crate::partition::Partition;

/// A stretch of time.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Span {
    /// When it begins.
    pub start: Nanos,
    /// When it ends.
    pub end: Nanos,
}

impl Span {
    /// It holds all of any run.
    pub const ALWAYS: Span = Span { start: Nanos::MIN, end: Nanos::MAX };

    /// Its length, and 0 if it ends before it begins.
    #[inline]
    pub fn length(self) -> Nanos {
        self.overlap(self.start, self.end)
    }

    /// The same so much later. An edge at the beginning or the end of time stays there.
    pub(crate) fn shifted(self, by: Nanos) -> Span {
        let shift = |time| {
            if matches!(time, Nanos::MIN | Nanos::MAX) { time } else { time.saturating_add(by) }
        };
        Span { start: shift(self.start), end: shift(self.end) }
    }

    /// How much of the time from `start` to `end` is within it.
    #[inline]
    pub fn overlap(self, start: Nanos, end: Nanos) -> Nanos {
        end.min(self.end).saturating_sub(start.max(self.start)).max(0)
    }
}

/// Nanoseconds as seconds, rounded to a nanosecond.
#[inline]
pub fn seconds(nanos: f64) -> f64 {
    // Adding zero turns the negative zero of an empty sum into the ordinary one.
    nanos.round() / 1e9 + 0.0
}

/// A thread's call of `MPI_Init` or `MPI_Finalize`.
pub fn lifetime_call(timeline: &Timeline, op: CollectiveOp) -> Option<Segment> {
    let mut collectives = timeline.collectives.iter();
    let found = match op {
        CollectiveOp::Init => collectives.find(|collective| collective.op == op),
        _ => collectives.rfind(|collective| collective.op == op),
    };
    found.map(|collective| collective.start)
}

/// When a rank was in `MPI_Init` or `MPI_Finalize`.
pub fn lifetime_span(process: &Process, op: CollectiveOp) -> Option<Span> {
    process.threads.iter().find_map(|timeline| {
        let call = lifetime_call(timeline, op)?;
        Some(Span { start: timeline.enter(call), end: timeline.leave(call) })
    })
}

/// From a rank's first event to its last.
pub(crate) fn extent(process: &Process) -> Option<Span> {
    let start = process.threads.iter().filter_map(|thread| thread.times.first()).min()?;
    let end = process.threads.iter().filter_map(|thread| thread.times.last()).max()?;
    Some(Span { start: *start, end: *end })
}

/// The two lengths of a run.
#[derive(Clone, Copy)]
pub(crate) struct RunSpans {
    /// From the first event to the last.
    pub whole: Span,
    /// From when all ranks have left `MPI_Init` until all have entered `MPI_Finalize`.
    pub main: Span,
}

impl RunSpans {
    /// All workers must call this together.
    pub fn of(partition: &Partition) -> RunSpans {
        RunSpans::of_ranks(
            partition.processes.iter().map(|process| (process, 0)),
            partition.workers,
        )
    }

    /// The same for ranks whose clocks are each so far ahead.
    pub fn of_ranks<'a>(
        ranks: impl Iterator<Item = (&'a Process, Nanos)>,
        workers: &Workers,
    ) -> RunSpans {
        let mut whole = Span { start: Nanos::MAX, end: Nanos::MIN };
        let mut main = Span { start: Nanos::MIN, end: Nanos::MIN };
        for (process, lead) in ranks {
            let Some(own) = extent(process).map(|own| own.shifted(-lead)) else { continue };
            let call = |op| lifetime_span(process, op).map(|call| call.shifted(-lead));
            let init = call(CollectiveOp::Init);
            let finalize = call(CollectiveOp::Finalize);
            whole.start = whole.start.min(own.start);
            whole.end = whole.end.max(own.end);
            main.start = main.start.max(init.map_or(own.start, |call| call.end));
            main.end = main.end.max(finalize.map_or(own.end, |call| call.start));
        }
        RunSpans {
            // The complement reverses the order, so the earliest start is found as a maximum too.
            whole: Span { start: !workers.max(!whole.start), end: workers.max(whole.end) },
            main: Span { start: workers.max(main.start), end: workers.max(main.end) },
        }
    }
}
