//! What every worker does, in order.

use laggard_model::{Notice, Process};

use crate::delays::{self, Delays};
use crate::exchange::{Exchange, alongside};
use crate::matching::{Census, Matching};
use crate::partition::Worker;
use crate::usage::{self, Usage};
use crate::waits::Synchronisation;
use crate::words::count;
use crate::{clocks, waits};

const STEPS: u64 = 6;

/// The results of all partitions, in no order. Only the first worker's is filled.
pub(crate) struct Summary {
    pub usage: Usage,
    pub delays: Delays,
    pub notices: Vec<Notice>,
    /// The share of messages and collectives whose waiting could not be found in full.
    pub unmatched_share: f64,
}

pub(crate) fn run<E: Exchange>(
    worker: &Worker<E>,
    processes: &mut [Process],
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Summary {
    let exchange = &worker.exchange;
    let is_first = exchange.worker() == 0;
    let mut done = 0;
    let mut step = || {
        done += 1;
        if is_first {
            progress(done, STEPS);
        }
    };

    let matching = Matching::new(&worker.partition(processes));
    let mut notices = matching.notices();
    step();

    // Looking for waits also shows whether the clocks can be right, which they nearly always are.
    let offset = clocks::align(worker, processes, &matching);
    let mut found = waits::find(&worker.partition(processes), &matching);
    let violations = found.violations.of_all(exchange);
    if violations.count > 0 {
        drop(found);
        clocks::repair(worker, processes, &matching);
        found = waits::find(&worker.partition(processes), &matching);
    }
    notices.extend(clocks::notice(offset, &violations));
    let messages = matching.unmatched_messages;
    drop(matching);
    step();

    let partition = worker.partition(processes);
    let Synchronisation { waits, meetings, sent, census, .. } = found;
    let spans = usage::spans(&partition);
    let (delays, usage) = alongside(
        || delays::trace(&partition, &waits, meetings, sent, &mut step),
        || usage::measure(&partition, &waits, spans),
    );
    step();

    let [whole, partial, contradictory] =
        [census.whole, census.partial, census.contradictory].map(|count| exchange.sum(count));
    notices.extend(describe(Census { whole, partial, contradictory }));
    let lost = messages.lost() + partial + contradictory;
    Summary {
        usage: Usage {
            ranks: exchange.gather(usage.ranks),
            profile: exchange.gather(usage.profile),
            outside: exchange.gather(usage.outside),
            ..usage
        },
        delays: Delays {
            waiting: exchange.gather(delays.waiting),
            costs: exchange.gather(delays.costs),
            symptoms: exchange.gather(delays.symptoms),
            unexplained: exchange.gather(vec![delays.unexplained]).iter().sum(),
            critical_path: exchange.gather(delays.critical_path),
        },
        notices,
        unmatched_share: lost as f64 / (lost + messages.matched + whole).max(1) as f64,
    }
}

fn describe(census: Census) -> Option<Notice> {
    let mut sentences = Vec::new();
    if census.partial > 0 {
        sentences.push(format!(
            "Some ranks are missing from {}. Waiting for those ranks counts as time in MPI.",
            count(census.partial, "collective operation")
        ));
    }
    if census.contradictory > 0 {
        sentences.push(format!(
            "The ranks disagree on the number, sort or root of {}. Any waiting there counts as \
             time in MPI.",
            count(census.contradictory, "collective operation")
        ));
    }
    (!sentences.is_empty()).then(|| Notice::new("unmatched_collectives", sentences.join(" ")))
}
