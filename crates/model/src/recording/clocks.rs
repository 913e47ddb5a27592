//! Turns each rank's ticks into nanoseconds on one time line.
//!
//! Ranks that read the same counter get the very same conversion, so no skew is invented between
//! them. Different counters are first placed by their wall clocks, and then marked as unaligned for
//! the analysis to fit from messages: the probe never communicates, so it cannot hang a job.

use std::collections::BTreeMap;

use laggard_format::meta::Anchor;
use rayon::prelude::*;

use super::replay::Replayed;
use crate::{Clock, Ending, Nanos};

/// Times and durations are held below this, about two years, so that their sums cannot overflow.
pub(super) const LONGEST: i64 = 1 << 56;

/// A rank's clock, by its first and last anchors. In a replay, times are ticks since the first.
#[derive(Clone, Copy)]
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

    pub fn nanos(&self, ticks: i64) -> Nanos {
        ((ticks as f64 * self.nanos_per_tick) as i64).clamp(-LONGEST, LONGEST)
    }
}

pub(super) fn unify(ranks: &mut [Replayed]) {
    let mut clocks = BTreeMap::<String, (u32, Scale)>::new();
    for rank in &*ranks {
        let id = clocks.len() as u32;
        let (_, best) = clocks.entry(rank.clock.clone()).or_insert((id, rank.scale));
        if rank.scale.span > best.span {
            *best = rank.scale;
        }
    }
    let mut hosts = BTreeMap::new();
    for rank in &mut *ranks {
        let id = hosts.len() as u32;
        rank.process.host = *hosts.entry(&rank.resources.host).or_insert(id);
    }
    let origin = ranks.iter().map(|rank| rank.scale.first.wall).min().unwrap_or(0);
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
        process.clock = Clock { id, unaligned: clocks.len() > 1 };
        process.threads.iter_mut().flat_map(|thread| &mut thread.times).for_each(convert);
        process.calls.iter_mut().for_each(|total| total.time = scale.nanos(total.time));
        process.undetailed.iter_mut().for_each(|(_, time)| *time = scale.nanos(*time));
        if let Ending::Stopped { time, .. } = &mut process.ending {
            convert(time);
        }
    });
}
