//! What every worker does, in order. All workers must call each function here together.

use std::mem::take;

use laggard_model::{Nanos, Process};
use laggard_workers::{Workers, alongside};

use crate::clocks;
use crate::delays::{self, Chains, Delays};
use crate::matching::{CollectiveCounts, Matching, PairCounts};
use crate::messages::{self, MessageRow};
use crate::notice::Notice;
use crate::partition::Worker;
use crate::profile::PathTime;
use crate::sample::{self, Matches};
use crate::slices::{CostUncertainty, Overview};
use crate::span::{RunSpans, Span, seconds};
use crate::transfers::{self, GappedPeers, Transfers};
use crate::usage::{self, ThreadUsage, Usage};
use crate::waits::{self, Synchronisation};

/// The number of steps that progress is counted in.
const PROGRESS_STEPS: u64 = 6;

/// The results of all partitions, in no order. Only the first worker's is filled.
pub struct Summary {
    /// How the ranks spent their time.
    pub usage: Usage,
    /// Who waited, and because of whom.
    pub delays: Delays,
    /// Who sent how much to whom.
    pub messages: Vec<MessageRow>,
    /// What the calls of each path moved. Rows with the same key add up.
    pub transfers: Vec<Transfers>,
    /// What is missing, repaired or doubtful.
    pub notices: Vec<Notice>,
    /// What a replay needs, of as much of the run as is cheap to replay.
    pub sample: Option<Matches>,
    /// The share of messages and collectives whose waiting could not be found in full.
    pub unmatched_share: f64,
    /// Whether the run was analysed in slices, and is left with excerpts of its timelines.
    pub has_only_excerpts: bool,
    /// If so, and a picture was asked for: the states of the threads over time.
    pub overview: Option<Overview>,
    /// If costs were scaled from windows of detail: how well each is known.
    pub uncertainties: Vec<CostUncertainty>,
    /// And where the time between the windows went. The profile has that too.
    pub undetailed: Vec<PathTime>,
}

/// The results of the first passes, which a replay needs too.
pub(crate) struct Synchronised {
    pub matching: Matching,
    pub synchronisation: Synchronisation,
    pub counts: MatchCounts,
}

/// What could be matched and what was corrected, on all workers.
#[derive(Clone, Copy, Default)]
pub(crate) struct MatchCounts {
    pub messages: PairCounts,
    pub epochs: PairCounts,
    pub collectives: CollectiveCounts,
    pub largest_offset: Nanos,
    pub violations: u64,
    pub worst_violation: Nanos,
}

impl MatchCounts {
    pub fn notices(&self) -> Vec<Notice> {
        let notices = [
            message_notice(self.messages),
            epoch_notice(self.epochs),
            clock_notice(self),
            collective_notice(self.collectives),
        ];
        notices.into_iter().flatten().collect()
    }

    pub fn unmatched_share(&self) -> f64 {
        let MatchCounts { messages, epochs, collectives, .. } = self;
        let unmatched = messages.unmatched()
            + epochs.unmatched()
            + collectives.partial
            + collectives.contradictory;
        let matched = messages.matched + epochs.matched + collectives.whole;
        unmatched as f64 / (unmatched + matched).max(1) as f64
    }
}

/// What is measured.
pub(crate) enum Wanted<'a> {
    Whole,
    /// `usage` has each thread's sums over the slices so far.
    Slice {
        replayed: Option<Span>,
        usage: &'a mut [ThreadUsage],
    },
}

/// All passes on a whole run.
pub(crate) fn run(
    worker: &Worker,
    processes: &mut [Process],
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Summary {
    let mut steps_done = 0;
    let mut step_done = || {
        steps_done += 1;
        if worker.workers.is_first() {
            progress(steps_done, PROGRESS_STEPS);
        }
    };
    let mut synchronised = synchronise(worker, processes, &mut [], &mut step_done);
    measure(worker, processes, &mut synchronised, Wanted::Whole, &mut step_done).0
}

/// The passes that follow [`synchronise`]. They free its matching, and of a whole run all but its waits.
pub(crate) fn measure(
    worker: &Worker,
    processes: &[Process],
    Synchronised { matching, synchronisation, counts }: &mut Synchronised,
    wanted: Wanted,
    step_done: &mut impl FnMut(),
) -> (Summary, Chains) {
    let workers = &worker.workers;
    let partition = worker.partition(processes);
    let spans = RunSpans::of(&partition);
    let Synchronisation { waits, sync_points, send_times, .. } = synchronisation;
    let waits = &*waits;
    let mut usage_of_whole = Vec::new();
    let (sample, sync_points, thread_usage) = match wanted {
        Wanted::Whole => {
            usage_of_whole.resize_with(partition.threads().len(), ThreadUsage::default);
            (
                sample::take(&partition, matching, waits, spans.main),
                take(sync_points),
                &mut usage_of_whole[..],
            )
        }
        Wanted::Slice { replayed, usage } => {
            let gather = |window| Matches::gather(&partition, matching, waits, vec![window]);
            (replayed.map(gather), sync_points.clone(), usage)
        }
    };
    matching.free();
    step_done();

    let gapped_peers = GappedPeers::exchange(&partition);
    let ((delays, chains), (usage, messages, transfers)) = alongside(
        || delays::analyse(&partition, waits, sync_points, take(send_times), spans.main, step_done),
        || {
            let transfers = transfers::measure(&partition, waits, &gapped_peers);
            (
                usage::measure(&partition, waits, spans, thread_usage),
                messages::matrix(&partition),
                transfers,
            )
        },
    );
    step_done();

    let summary = Summary {
        usage: gather_usage(usage, workers),
        delays: gather_delays(delays, workers),
        messages: workers.gather_lists(messages),
        transfers: workers.gather_lists(transfers),
        notices: counts.notices(),
        sample,
        unmatched_share: counts.unmatched_share(),
        has_only_excerpts: false,
        overview: None,
        uncertainties: Vec::new(),
        undetailed: Vec::new(),
    };
    (summary, chains)
}

/// Matches the operations, corrects the clocks and finds the waits. `step_done` is called once.
///
/// `moments` has a time for each rank, or is empty. They are aligned along with the ranks' clocks.
pub(crate) fn synchronise(
    worker: &Worker,
    processes: &mut [Process],
    moments: &mut [Nanos],
    step_done: &mut impl FnMut(),
) -> Synchronised {
    let matching = Matching::new(&worker.partition(processes));
    step_done();

    let largest_offset = clocks::align(worker, processes, &matching, moments);
    // Looking for waits also checks the clocks. They are nearly always right, and one pass is enough.
    let mut synchronisation = waits::find(&worker.partition(processes), &matching);
    let violations = synchronisation.violations.of_all_workers(&worker.workers);
    if violations.count > 0 {
        drop(synchronisation);
        clocks::repair(worker, processes, &matching);
        synchronisation = waits::find(&worker.partition(processes), &matching);
    }

    let counts = MatchCounts {
        messages: matching.message_counts,
        epochs: matching.epoch_counts,
        collectives: synchronisation.collective_counts.of_all_workers(&worker.workers),
        largest_offset,
        violations: violations.count,
        worst_violation: violations.worst,
    };
    Synchronised { matching, synchronisation, counts }
}

fn message_notice(counts: PairCounts) -> Option<Notice> {
    (counts.unmatched() > 0).then_some(Notice::UnmatchedMessages {
        sends: counts.spare_sources,
        receives: counts.spare_targets,
        doubtful: counts.doubtful,
        matched: counts.matched,
    })
}

fn epoch_notice(counts: PairCounts) -> Option<Notice> {
    (counts.unmatched() > 0).then_some(Notice::UnmatchedEpochs { epochs: counts.unmatched() })
}

fn collective_notice(counts: CollectiveCounts) -> Option<Notice> {
    let CollectiveCounts { partial, contradictory, .. } = counts;
    (partial + contradictory > 0).then_some(Notice::UnmatchedCollectives { partial, contradictory })
}

fn clock_notice(counts: &MatchCounts) -> Option<Notice> {
    let MatchCounts { largest_offset, violations, worst_violation, .. } = *counts;
    (largest_offset > 0 || violations > 0).then(|| Notice::ClockCorrected {
        offset_seconds: (largest_offset > 0).then(|| seconds(largest_offset as f64)),
        violations,
        worst_violation_seconds: seconds(worst_violation as f64),
    })
}

fn gather_usage(own: Usage, workers: &Workers) -> Usage {
    Usage {
        ranks: workers.gather_lists(own.ranks),
        rank_numbers: workers.gather_lists(own.rank_numbers),
        profile: workers.gather_lists(own.profile),
        outside: workers.gather_lists(own.outside),
        lifetimes: own.lifetimes.gather(workers),
        ..own
    }
}

fn gather_delays(own: Delays, workers: &Workers) -> Delays {
    Delays {
        waiting: workers.gather_lists(own.waiting),
        costs: workers.gather_lists(own.costs),
        history: own.history.gather(workers),
        symptoms: workers.gather_lists(own.symptoms),
        unexplained: workers.gather_lists(vec![own.unexplained]).iter().sum(),
        critical_path: workers.gather_lists(own.critical_path),
        records: own.records,
        gpus: own.gpus.gather(workers),
    }
}
