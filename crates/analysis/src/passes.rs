//! What every worker does, in order. All workers must call each function here together.

use laggard_model::{Nanos, Process};
use laggard_workers::{Workers, alongside};

use crate::clocks::{self, Violations};
use crate::delays::{self, Delays};
use crate::matching::{CollectiveCounts, Matching, PairCounts};
use crate::messages::{self, MessageRow};
use crate::notice::Notice;
use crate::partition::Worker;
use crate::sample::{self, Matches};
use crate::span::{RunSpans, seconds};
use crate::transfers::{self, GappedPeers, Transfers};
use crate::usage::{self, Usage};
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
}

/// The results of the first passes, which a replay needs too.
pub(crate) struct Synchronised {
    pub matching: Matching,
    pub synchronisation: Synchronisation,
    pub notices: Vec<Notice>,
    pub unmatched_share: f64,
}

pub(crate) fn run(
    worker: &Worker,
    processes: &mut [Process],
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Summary {
    let workers = &worker.workers;
    let mut steps_done = 0;
    let mut step_done = || {
        steps_done += 1;
        if workers.is_first() {
            progress(steps_done, PROGRESS_STEPS);
        }
    };

    let Synchronised { matching, synchronisation, notices, unmatched_share } =
        synchronise(worker, processes, &mut step_done);
    let partition = worker.partition(processes);
    let spans = RunSpans::of(&partition);
    let sample = sample::take(&partition, &matching, &synchronisation.waits, spans.main);
    drop(matching);
    step_done();

    let Synchronisation { waits, sync_points, send_times, .. } = synchronisation;
    let gapped_peers = GappedPeers::exchange(&partition);
    let (delays, (usage, messages, transfers)) = alongside(
        || delays::analyse(&partition, &waits, sync_points, send_times, spans.main, &mut step_done),
        || {
            let transfers = transfers::measure(&partition, &waits, &gapped_peers);
            (usage::measure(&partition, &waits, spans), messages::matrix(processes), transfers)
        },
    );
    step_done();

    Summary {
        usage: gather_usage(usage, workers),
        delays: gather_delays(delays, workers),
        messages: workers.gather_lists(messages),
        transfers: workers.gather_lists(transfers),
        notices,
        sample,
        unmatched_share,
    }
}

/// Matches the operations, corrects the clocks and finds the waits. `step_done` is called once.
pub(crate) fn synchronise(
    worker: &Worker,
    processes: &mut [Process],
    step_done: &mut impl FnMut(),
) -> Synchronised {
    let matching = Matching::new(&worker.partition(processes));
    step_done();

    let largest_offset = clocks::align(worker, processes, &matching);
    // Looking for waits also checks the clocks. They are nearly always right, and one pass is enough.
    let mut synchronisation = waits::find(&worker.partition(processes), &matching);
    let violations = synchronisation.violations.of_all_workers(&worker.workers);
    if violations.count > 0 {
        drop(synchronisation);
        clocks::repair(worker, processes, &matching);
        synchronisation = waits::find(&worker.partition(processes), &matching);
    }

    let messages = matching.message_counts;
    let epochs = matching.epoch_counts;
    let collectives = synchronisation.collective_counts.of_all_workers(&worker.workers);
    let unmatched =
        messages.unmatched() + epochs.unmatched() + collectives.partial + collectives.contradictory;
    let matched = messages.matched + epochs.matched + collectives.whole;
    let notices = [
        message_notice(messages),
        epoch_notice(epochs),
        clock_notice(largest_offset, &violations),
        collective_notice(collectives),
    ];
    Synchronised {
        matching,
        synchronisation,
        notices: notices.into_iter().flatten().collect(),
        unmatched_share: unmatched as f64 / (unmatched + matched).max(1) as f64,
    }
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

fn clock_notice(largest_offset: Nanos, violations: &Violations) -> Option<Notice> {
    (largest_offset > 0 || violations.count > 0).then(|| Notice::ClockCorrected {
        offset_seconds: (largest_offset > 0).then(|| seconds(largest_offset as f64)),
        violations: violations.count,
        worst_violation_seconds: seconds(violations.worst as f64),
    })
}

fn gather_usage(own: Usage, workers: &Workers) -> Usage {
    Usage {
        ranks: workers.gather_lists(own.ranks),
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
