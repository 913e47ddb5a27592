//! What every worker does, in order.

use laggard_model::Process;
use laggard_workers::alongside;

use crate::delays::{self, Delays};
use crate::matching::{Census, Matching};
use crate::partition::Worker;
use crate::sample::{self, Matches};
use crate::usage::{self, Usage};
use crate::waits::Synchronisation;
use crate::{MessageRow, Notice, clocks, waits};

const STEPS: u64 = 6;

/// The results of all partitions, in no order. Only the first worker's is filled.
pub struct Summary {
    /// How the ranks spent their time.
    pub usage: Usage,
    /// Who waited, and because of whom.
    pub delays: Delays,
    /// Who sent how much to whom.
    pub messages: Vec<MessageRow>,
    /// What is missing, repaired or doubtful.
    pub notices: Vec<Notice>,
    /// What a replay needs, of as much of the run as is cheap to replay.
    pub sample: Option<Matches>,
    /// The share of messages and collectives whose waiting could not be found in full.
    pub unmatched_share: f64,
}

pub(crate) fn run(
    worker: &Worker,
    processes: &mut [Process],
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Summary {
    let workers = &worker.workers;
    let is_first = workers.own() == 0;
    let mut done = 0;
    let mut step = || {
        done += 1;
        if is_first {
            progress(done, STEPS);
        }
    };

    let (matching, found, mut notices) = synchronise(worker, processes, &mut step);
    let (messages, epochs) = (matching.unmatched_messages, matching.unmatched_epochs);
    let sample = sample::take(&worker.partition(processes), &matching);
    drop(matching);
    step();

    let partition = worker.partition(processes);
    let Synchronisation { waits, meetings, sent, census, .. } = found;
    let spans = usage::spans(&partition);
    let (delays, (usage, matrix)) = alongside(
        || delays::trace(&partition, &waits, meetings, sent, &mut step),
        || (usage::measure(&partition, &waits, spans), crate::messages::matrix(processes)),
    );
    step();

    let census @ Census { whole, partial, contradictory } = census.of_all(workers);
    notices.extend(notice_of(census));
    let lost = messages.lost() + epochs.lost() + partial + contradictory;
    let matched = messages.matched + epochs.matched + whole;
    Summary {
        usage: Usage {
            ranks: workers.gather_lists(usage.ranks),
            profile: workers.gather_lists(usage.profile),
            outside: workers.gather_lists(usage.outside),
            ..usage
        },
        delays: Delays {
            waiting: workers.gather_lists(delays.waiting),
            costs: workers.gather_lists(delays.costs),
            symptoms: workers.gather_lists(delays.symptoms),
            unexplained: workers.gather_lists(vec![delays.unexplained]).iter().sum(),
            critical_path: workers.gather_lists(delays.critical_path),
            testimony: delays.testimony,
        },
        messages: workers.gather_lists(matrix),
        notices,
        sample,
        unmatched_share: lost as f64 / (lost + matched).max(1) as f64,
    }
}

/// Matches the operations, corrects the clocks and finds the waits. `step` is called once.
pub(crate) fn synchronise(
    worker: &Worker,
    processes: &mut [Process],
    step: &mut impl FnMut(),
) -> (Matching, Synchronisation, Vec<Notice>) {
    let matching = Matching::new(&worker.partition(processes));
    let mut notices = matching.notices();
    step();

    // Looking for waits also shows whether the clocks can be right, which they nearly always are.
    let offset = clocks::align(worker, processes, &matching);
    let mut found = waits::find(&worker.partition(processes), &matching);
    let violations = found.violations.of_all(&worker.workers);
    if violations.count > 0 {
        drop(found);
        clocks::repair(worker, processes, &matching);
        found = waits::find(&worker.partition(processes), &matching);
    }
    notices.extend(clocks::notice(offset, &violations));
    (matching, found, notices)
}

pub(crate) fn notice_of(Census { partial, contradictory, .. }: Census) -> Option<Notice> {
    (partial + contradictory > 0).then_some(Notice::UnmatchedCollectives { partial, contradictory })
}
