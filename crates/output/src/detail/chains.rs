//! Follows single waits back: to their root causes, and along the critical path.

use std::cmp::Reverse;
use std::ops::Range;

use laggard_analysis::{WaitRecord, WaitRecords};
use laggard_model::Nanos;

/// Where a wait leads.
#[derive(Clone, Copy)]
pub(super) struct Link {
    /// The longest wait of the late side since the two last met.
    pub earlier: Option<u32>,
    /// Along those, the wait whose late side's own delay explains the most of this one.
    pub root: u32,
    /// How many links away that is.
    pub steps: u32,
    /// How much it explains, if each longest wait is typical of those beside it.
    pub share: f32,
}

pub(super) struct Chains<'a> {
    waits: &'a [WaitRecord],
    /// A tournament of the waits by length: node `i` holds the winner of `2i` and `2i + 1`.
    longest: Vec<u32>,
    links: Vec<Option<Link>>,
}

impl<'a> Chains<'a> {
    pub fn new(waits: &'a [WaitRecord]) -> Self {
        let count = waits.len() as u32;
        let longest = (0..count).chain(0..count).collect();
        let mut chains = Chains { waits, longest, links: vec![None; waits.len()] };
        for node in (1..waits.len()).rev() {
            chains.longest[node] =
                chains.longer(chains.longest[2 * node], chains.longest[2 * node + 1]);
        }
        chains
    }

    fn longer(&self, a: u32, b: u32) -> u32 {
        std::cmp::max_by_key(a, b, |&at| (self.waits[at as usize].time, Reverse(at)))
    }

    fn longest_of(&self, range: Range<u32>) -> Option<u32> {
        let mut best = range.clone().next()?;
        let [mut from, mut to] = [range.start, range.end].map(|at| at as usize + self.waits.len());
        while from < to {
            best = self.longer(best, self.longest[from]);
            best = self.longer(best, self.longest[to - 1]);
            (from, to) = (from.div_ceil(2), to / 2);
        }
        Some(best)
    }

    /// Each wait is followed only once, however many chains pass through it.
    pub fn link(&mut self, wait: u32) -> Link {
        let (mut open, mut next) = (Vec::new(), Some(wait));
        while let Some(at) = next.filter(|&at| self.links[at as usize].is_none()) {
            let WaitRecord { cause, time, .. } = self.waits[at as usize];
            // Only input that contradicts itself leads forwards, and might go round for ever.
            let ends = |at: u32| (self.waits[at as usize].end(), at);
            next = self.longest_of(cause.first_wait..cause.end_wait);
            next = next.filter(|&next| ends(next) < ends(at));
            let whole = cause.delay.saturating_add(cause.waited).max(time) as f32;
            let share = cause.delay as f32 / whole;
            self.links[at as usize] = Some(Link { earlier: next, root: at, steps: 0, share });
            open.push((at, cause.waited as f32 / whole));
        }
        for (at, passed_on) in open.into_iter().rev() {
            let own = self.known(at);
            let Some(before) = own.earlier.map(|earlier| self.known(earlier)) else { continue };
            let share = passed_on * before.share;
            if share >= own.share {
                let link = Link { root: before.root, steps: before.steps + 1, share, ..own };
                self.links[at as usize] = Some(link);
            }
        }
        self.known(wait)
    }

    fn known(&self, wait: u32) -> Link {
        self.links[wait as usize].expect("it has been followed")
    }
}

/// The stretches of the critical path, each with its thread, in order of time. The first is open
/// towards the past.
pub(super) fn critical_path(
    WaitRecords { waits, critical_path_end: end }: &WaitRecords,
) -> Vec<(u32, Range<Nanos>)> {
    let mut stretches = Vec::new();
    let mut next = end.map(|end| (end.thread, end.time, end.end_wait));
    while let Some((thread, to, end_wait)) = next.filter(|_| stretches.len() <= waits.len()) {
        let wait = waits[..end_wait as usize].last().filter(|wait| wait.thread == thread);
        let from = wait.map_or(Nanos::MIN, WaitRecord::end).min(to);
        stretches.push((thread, from..to));
        next = wait.map(|WaitRecord { cause, .. }| {
            (cause.thread, cause.arrival.min(from), cause.end_wait)
        });
    }
    stretches.reverse();
    stretches
}
