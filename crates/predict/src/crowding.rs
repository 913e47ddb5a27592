//! Time that calls spent behind other messages than their own.
//!
//! The model sends messages one after another. A library that interleaves them ends the first one
//! later than that, and what its call has left over is then really the others' time on the link.

use std::ops::Range;

use laggard_model::Nanos;

use super::graph::{Graph, Node, RECEIVES, Route};

/// Shorter times than this are a call's own, and are not worth noting.
const SHORTEST: Nanos = 20_000;

/// When links were busy: each with its host, its direction and its time.
#[derive(Default)]
pub(super) struct Busy(Vec<(Link, Nanos, Nanos)>);

/// A host, and whether it is its link in.
type Link = (u32, bool);

impl Busy {
    #[inline]
    pub fn add(&mut self, route: Route, time: Range<Nanos>) {
        if time.end - time.start >= SHORTEST {
            let links = [(route.from, false), (route.to, true)];
            self.0.extend(links.map(|link| (link, time.start, time.end)));
        }
    }

    /// The steps whose link was busy after their own hops had ended, and for how long.
    pub fn during(mut self, graph: &Graph, residuals: &[Nanos]) -> Vec<(Node, Nanos)> {
        if self.0.is_empty() {
            return Vec::new();
        }
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let overlaps = next.0 == kept.0 && next.1 <= kept.2;
            if overlaps {
                kept.2 = kept.2.max(next.2);
            }
            overlaps
        });
        let steps = graph.steps.iter().zip(residuals).zip(0..);
        let waited = steps.filter(|&((_, &residual), node)| {
            residual >= SHORTEST && graph.needs[node as usize] > 0
        });
        let crowded = waited.map(|((step, residual), node): (_, Node)| {
            let link = (graph.lanes[step.lane as usize].host, step.is(RECEIVES));
            let (from, to) = (step.leave - residual, step.leave);
            let later = &self.0[self.0.partition_point(|busy| (busy.0, busy.2) <= (link, from))..];
            let within = later.iter().take_while(|busy| busy.0 == link && busy.1 < to);
            (node, within.map(|busy| busy.2.min(to) - busy.1.max(from)).sum())
        });
        crowded.filter(|step| step.1 > 0).collect()
    }
}
