//! Turns each rank's ticks into nanoseconds on one time line.
//!
//! Ranks that read the same counter get the very same conversion, so no skew is invented between
//! them. Different counters are first placed by their wall clocks, and then marked as unaligned for
//! the analysis to fit from messages: the probe never communicates, so it cannot hang a job.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_format::meta::Anchor;
use laggard_model::{Clock, Ending, Nanos};
use laggard_workers::Workers;
use rayon::prelude::*;
use serde::{Deserialize, Serialize};

use super::rank::Replayed;

/// Times and durations are held below this, about two years, so that their sums cannot overflow.
pub(super) const LONGEST: i64 = 1 << 56;

/// A rank's clock, by its first and last anchors. In a replay, times are ticks since the first.
#[derive(Clone, Copy, Serialize, Deserialize)]
pub(super) struct Scale {
    first: Anchor,
    span: u64,
    nanos_per_tick: f64,
}

impl Scale {
    /// `None` unless time passes between the anchors at a rate that a counter can have.
    pub fn new((first, last): (Anchor, Anchor)) -> Option<Scale> {
        let span = last.ticks.checked_sub(first.ticks)?;
        let nanos_per_tick = last.steady.checked_sub(first.steady)? as f64 / span as f64;
        (0.01..1000.0).contains(&nanos_per_tick).then_some(Scale { first, span, nanos_per_tick })
    }

    pub fn since_start(&self, ticks: u64) -> i64 {
        ticks.saturating_sub(self.first.ticks).min(LONGEST as u64) as i64
    }

    /// The last moment at which the rank is known to have been alive.
    pub fn last_seen(&self) -> i64 {
        self.span.min(LONGEST as u64) as i64
    }

    pub fn ticks(&self, nanos: u64) -> i64 {
        ((nanos as f64 / self.nanos_per_tick) as i64).min(LONGEST)
    }

    /// The ticks in a stretch of nanoseconds since `origin`, which is by the wall clock. They reach a
    /// little further, since ranks that share a counter do not quite agree on the wall clock.
    pub fn around(&self, times: &Range<Nanos>, origin: i64) -> Range<i64> {
        const MARGIN: Nanos = 1_000_000;
        let lead = self.first.wall.saturating_sub(origin);
        let ticks = |time: Nanos| self.ticks(time.saturating_sub(lead).max(0) as u64);
        ticks(times.start - MARGIN)..ticks(times.end.saturating_add(MARGIN))
    }

    pub fn nanos(&self, ticks: i64) -> Nanos {
        ((ticks as f64 * self.nanos_per_tick) as i64).clamp(-LONGEST, LONGEST)
    }
}

/// Numbers names in the order of their first use on any process, each with the longest scale that
/// came with it.
fn number<'a>(
    uses: impl Iterator<Item = (&'a str, Scale)>,
    workers: &Workers,
) -> BTreeMap<String, (u32, Scale)> {
    fn add(known: &mut BTreeMap<String, (u32, Scale)>, name: &str, scale: Scale) {
        match known.get_mut(name) {
            Some((_, best)) if scale.span > best.span => *best = scale,
            Some(_) => {}
            None => _ = known.insert(name.to_owned(), (known.len() as u32, scale)),
        }
    }
    let (mut own, mut all) = (BTreeMap::new(), BTreeMap::new());
    uses.for_each(|(name, scale)| add(&mut own, name, scale));
    let mut own = Vec::from_iter(own);
    own.sort_by_key(|(_, (number, _))| *number);
    for (name, (_, scale)) in workers.all_gather(own).into_iter().flatten() {
        add(&mut all, &name, scale);
    }
    all
}

/// Times then count from `origin`, which is by the wall clock.
pub(super) fn unify(ranks: &mut [Replayed], origin: i64, workers: &Workers) {
    let clocks = number(ranks.iter().map(|rank| (&*rank.clock, rank.scale)), workers);
    let hosts = number(ranks.iter().map(|rank| (&*rank.resources.host, rank.scale)), workers);
    ranks.par_iter_mut().for_each(|rank| {
        let (id, scale) = clocks[&rank.clock];
        let lead = (rank.scale.first.ticks.wrapping_sub(scale.first.ticks) as i64)
            .clamp(-LONGEST, LONGEST);
        let offset = scale.first.wall.saturating_sub(origin).min(32 * LONGEST);
        let convert = |time: &mut Nanos| *time = offset + scale.nanos(*time + lead);
        let process = &mut rank.process;
        let first = process.threads.iter().filter_map(|thread| thread.times.first()).min();
        let first = rank.scale.nanos(first.copied().unwrap_or(0));
        rank.resources.set_first_event(rank.scale.first.wall.saturating_add(first));
        process.host = hosts[&rank.resources.host].0;
        process.clock = Clock { id, unaligned: clocks.len() > 1 };
        process.threads.iter_mut().flat_map(|thread| &mut thread.times).for_each(convert);
        process.calls.iter_mut().for_each(|total| total.time = scale.nanos(total.time));
        process.undetailed.iter_mut().for_each(|(_, time)| *time = scale.nanos(*time));
        if let Ending::Stopped { time, .. } = &mut process.ending {
            convert(time);
        }
    });
}
