//! Turns each rank's ticks into nanoseconds on one time line.
//!
//! Ranks that read the same counter get the very same conversion, so no skew is invented between
//! them. Different counters are first placed by their wall clocks, and then marked as unaligned for
//! the analysis to fit from messages: the probe never communicates, so it cannot hang a job.

use std::collections::BTreeMap;

use laggard_model::{Clock, Ending, Nanos};
use laggard_workers::Workers;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::rank::LoadedRank;
use super::scale::{MAX_TICKS, TickScale, Ticks};

/// How far apart wall clocks may be. It is more than the time since 1970, for one that was never set.
const MAX_OFFSET_NANOS: Nanos = 32 * MAX_TICKS;

/// A counter or a host.
#[derive(Clone, Copy, Serialize, Deserialize)]
struct NumberedSource {
    number: u32,
    /// Of the scales of its ranks, the one that was measured over the longest time.
    scale: TickScale,
}

/// Counters or hosts by name, numbered in the order of their first use.
type Numbering = BTreeMap<String, NumberedSource>;

/// The numbering on all workers together. This is collective.
fn number<'a>(uses: impl Iterator<Item = (&'a str, TickScale)>, workers: &Workers) -> Numbering {
    let mut own = Numbering::new();
    for (name, scale) in uses {
        add(&mut own, name, scale);
    }
    let mut own = Vec::from_iter(own);
    own.sort_by_key(|(_, numbered)| numbered.number);
    let mut all = Numbering::new();
    for (name, numbered) in workers.all_gather(own).into_iter().flatten() {
        add(&mut all, &name, numbered.scale);
    }
    all
}

fn add(numbering: &mut Numbering, name: &str, scale: TickScale) {
    let number = numbering.len() as u32;
    match numbering.get_mut(name) {
        Some(known) if scale.span > known.scale.span => known.scale = scale,
        Some(_) => {}
        None => _ = numbering.insert(name.to_owned(), NumberedSource { number, scale }),
    }
}

/// Gives the ranks their hosts and clocks. Their times then count from `origin`, which is by the
/// wall clock. Gives the conversion of each. This is collective.
pub(super) fn unify(ranks: &mut [LoadedRank], origin: i64, workers: &Workers) -> Vec<Conversion> {
    let counters = number(ranks.iter().map(|rank| (&*rank.clock, rank.scale)), workers);
    let hosts = number(ranks.iter().map(|rank| (&*rank.resources.host, rank.scale)), workers);
    let conversions = ranks.par_iter_mut().map(|rank| {
        let counter = counters[&rank.clock];
        rank.process.host = hosts[&rank.resources.host].number;
        rank.process.clock = Clock { id: counter.number, unaligned: counters.len() > 1 };
        convert_times(rank, counter.scale, origin)
    });
    conversions.collect()
}

/// From one rank's ticks to the run's time line.
#[derive(Clone, Copy)]
pub(super) struct Conversion {
    /// The scale of the rank's counter.
    common: TickScale,
    /// The rank's first anchor, in ticks since that of `common`.
    start_ticks: Ticks,
    /// When that was.
    offset: Nanos,
}

impl Conversion {
    #[inline]
    pub fn nanos(&self, time: Ticks) -> Nanos {
        self.offset + self.common.nanos(self.start_ticks + time)
    }

    /// The other way, to within a tick.
    pub fn ticks(&self, time: Nanos) -> Ticks {
        match time {
            Nanos::MAX => Ticks::MAX,
            _ => {
                self.common.ticks(time.saturating_sub(self.offset)).saturating_sub(self.start_ticks)
            }
        }
    }
}

/// `common` is the scale of the rank's counter.
fn convert_times(rank: &mut LoadedRank, common: TickScale, origin: i64) -> Conversion {
    let process = &mut rank.process;
    let first_event = process.threads.iter().filter_map(|thread| thread.times.first()).min();
    let first_event = rank.scale.nanos(first_event.copied().unwrap_or(0));
    rank.resources.set_first_event(rank.scale.first.wall.saturating_add(first_event));

    let start_ticks = rank.scale.first.ticks.wrapping_sub(common.first.ticks) as i64;
    let start_ticks = start_ticks.clamp(-MAX_TICKS, MAX_TICKS);
    let offset = common.first.wall.saturating_sub(origin).min(MAX_OFFSET_NANOS);
    let conversion = Conversion { common, start_ticks, offset };
    let convert = |time: &mut Nanos| *time = conversion.nanos(*time);
    process.shown_timelines_mut().flat_map(|thread| &mut thread.times).for_each(convert);
    if let Ending::Stopped { time, .. } = &mut process.ending {
        convert(time);
    }
    for total in &mut process.calls {
        total.time = common.nanos(total.time);
    }
    for (_, duration) in &mut process.undetailed {
        *duration = common.nanos(*duration);
    }
    conversion
}
