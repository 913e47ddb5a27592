//! Time that calls spent behind other messages than their own.
//!
//! The model sends messages one after another. A library that interleaves them ends the first one
//! later than that, and the residual of its call is then really the others' time on the link.

use std::ops::Range;

use laggard_model::Nanos;

use crate::graph::{Graph, Node, RECEIVES, Route};

/// Shorter times than this are a call's own, and are not worth noting.
const MIN_NOTED_NANOS: Nanos = 20_000;

/// When links were busy.
#[derive(Default)]
pub(crate) struct LinkUsage(Vec<BusySpan>);

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct HostLink {
    host: u32,
    is_inbound: bool,
}

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct BusySpan {
    link: HostLink,
    start: Nanos,
    end: Nanos,
}

/// A step whose link was busy after its own hops had ended.
pub(crate) struct CrowdedStep {
    pub step: Node,
    /// For how much of its residual.
    pub time: Nanos,
}

impl LinkUsage {
    #[inline]
    pub fn add(&mut self, route: Route, Range { start, end }: Range<Nanos>) {
        if end - start >= MIN_NOTED_NANOS {
            let outbound = HostLink { host: route.from, is_inbound: false };
            let inbound = HostLink { host: route.to, is_inbound: true };
            self.0.extend([outbound, inbound].map(|link| BusySpan { link, start, end }));
        }
    }

    /// They are in the order of the steps.
    pub fn crowded_steps(mut self, graph: &Graph, residuals: &[Nanos]) -> Vec<CrowdedStep> {
        let mut crowded = Vec::new();
        if self.0.is_empty() {
            return crowded;
        }
        self.merge_overlaps();
        for (index, (step, &residual)) in graph.steps.iter().zip(residuals).enumerate() {
            if residual < MIN_NOTED_NANOS || graph.predecessor_counts[index] == 0 {
                continue;
            }
            let host = graph.lanes[step.lane as usize].host;
            let link = HostLink { host, is_inbound: step.is(RECEIVES) };
            let time = self.busy_time(link, step.leave - residual, step.leave);
            if time > 0 {
                crowded.push(CrowdedStep { step: index as Node, time });
            }
        }
        crowded
    }

    fn merge_overlaps(&mut self) {
        self.0.sort_unstable();
        self.0.dedup_by(|next, kept| {
            let overlaps = next.link == kept.link && next.start <= kept.end;
            if overlaps {
                kept.end = kept.end.max(next.end);
            }
            overlaps
        });
    }

    fn busy_time(&self, link: HostLink, start: Nanos, end: Nanos) -> Nanos {
        let later =
            &self.0[self.0.partition_point(|busy| (busy.link, busy.end) <= (link, start))..];
        let within = later.iter().take_while(|busy| busy.link == link && busy.start < end);
        within.map(|busy| busy.end.min(end) - busy.start.max(start)).sum()
    }
}
