//! What every worker does, in order.

use laggard_model::Notice;

use crate::delays::{self, Delays};
use crate::exchange::Exchange;
use crate::matching::{Census, Matching};
use crate::partition::Partition;
use crate::usage::{self, Usage};
use crate::words::count;
use crate::{clocks, waits};

const STEPS: u64 = 7;

/// The results of all partitions, in no order. Only the first worker's is filled.
pub(crate) struct Summary {
    pub usage: Usage,
    pub delays: Delays,
    pub notices: Vec<Notice>,
    /// The share of messages and collectives whose waiting could not be found in full.
    pub unmatched_share: f64,
}

pub(crate) fn run<E: Exchange>(
    mut partition: Partition<E>,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Summary {
    let is_first = partition.exchange.worker() == 0;
    let mut done = 0;
    let mut step = || {
        done += 1;
        if is_first {
            progress(done, STEPS);
        }
    };

    let matching = Matching::new(&partition);
    let mut notices = matching.notices();
    step();
    notices.extend(clocks::synchronise(&mut partition, &matching));
    step();
    let (waits, meetings, census) = waits::find(&partition, &matching);
    let messages = matching.unmatched_messages;
    drop(matching);
    step();
    let delays = delays::trace(&partition, &waits, meetings, &mut step);
    let usage = usage::measure(&partition, &waits);
    step();

    let exchange = &partition.exchange;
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
