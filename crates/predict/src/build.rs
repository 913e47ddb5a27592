//! From a run and its matches to a graph.

use std::collections::BTreeMap;

use laggard_analysis::Span;
use laggard_analysis::sample::{Matches, Pair};
use laggard_model::{Segment, TeamEventKind};
use rustc_hash::FxHashMap;

use super::graph::{Cargo, Graph, Hop, Node, RECEIVES, SENDS};
use super::lanes::{StepIndex, Threads};
use super::protocol::Protocol;

pub(super) struct Builder<'a> {
    pub threads: &'a Threads<'a>,
    pub protocol: Protocol,
    pub graph: Graph,
    pub index: StepIndex,
    /// The first of the two routes between two ends, the lower end first.
    pub routes: FxHashMap<[u32; 2], u32>,
}

/// The graph of the first `count` threads in these windows.
pub(super) fn build(
    threads: &Threads,
    matches: &Matches,
    protocol: Protocol,
    (count, windows): (usize, &[Span]),
) -> Graph {
    let mut graph = Graph::default();
    graph.hosts = threads.hosts;
    let index = StepIndex::lay_out(&mut graph, threads, count, windows);
    let mut builder = Builder { threads, protocol, graph, index, routes: FxHashMap::default() };
    builder.messages(&matches.messages);
    for members in matches.members.chunk_by(|a, b| a.operation == b.operation) {
        builder.collective(members);
    }
    matches.neighbours.iter().for_each(|&pair| builder.neighbour(pair));
    matches.epochs.iter().for_each(|&pair| builder.epoch(pair));
    let mut first = 0;
    for process in threads.run.processes.iter().map(|process| process.threads.len() as u32) {
        if process > 1 && (first as usize) < count {
            builder.teams(first..first + process);
        }
        first += process;
    }
    builder.thread_ends();
    builder.graph.finish();
    builder.graph
}

impl Builder<'_> {
    /// In a neighbourhood collective, a rank gets one message from each neighbour.
    fn neighbour(&mut self, Pair { source, sink }: Pair) {
        let (from, to) = (self.threads.get(source.thread), self.threads.get(sink.thread));
        let given = &from.timeline.collectives[source.index as usize];
        let taken = &to.timeline.collectives[sink.index as usize];
        let Some(start) = self.index.find(source.thread, given.start) else { return };
        self.graph.steps[start as usize].flags |= SENDS;
        let neighbours = to.process.neighbours.iter().find(|list| list.0 == taken.comm);
        let bytes = taken.bytes_received / neighbours.map_or(1, |list| list.1.len().max(1)) as u64;
        let post = self.index.find(sink.thread, taken.start);
        let from = self.side(source.thread, Some(start), given.start != given.completion);
        let to = self.side(sink.thread, post, taken.start != taken.completion);
        let transfer = self.transfer(from, to, bytes, self.mode(from.thread, to.thread, bytes));
        self.complete(sink.thread, taken.completion, taken.blocks, transfer.delivered, RECEIVES);
    }

    /// An origin hears of the target's post, and the target of the origin's completion.
    fn epoch(&mut self, Pair { source, sink }: Pair) {
        let exposure = &self.threads.get(source.thread).timeline.epochs[source.index as usize];
        let access = &self.threads.get(sink.thread).timeline.epochs[sink.index as usize];
        let [post, wait] =
            [exposure.open, exposure.close].map(|s| self.index.find(source.thread, s));
        let [start, complete] =
            [access.open, access.close].map(|s| self.index.find(sink.thread, s));
        if let Some(post) = post {
            // A library may block in either call of the access epoch.
            let posted = self.graph.step(post).enter;
            let spans = |&step: &Node| {
                let step = self.graph.step(step);
                step.enter < posted && posted < step.leave
            };
            if let Some(blocked) = start.filter(spans).or(complete) {
                self.signal([source.thread, sink.thread], post, blocked);
            }
        }
        if let Some((complete, wait)) = complete.zip(wait) {
            self.signal([sink.thread, source.thread], complete, wait);
        }
    }

    fn signal(&mut self, threads: [u32; 2], from: Node, to: Node) {
        self.graph.steps[from as usize].flags |= SENDS;
        let flight = self.flight(threads, 0, Cargo::Eager);
        let hop = self.graph.hop(flight, [from]);
        self.graph.wait(to, hop);
    }

    /// The forks and barriers among these threads of one rank.
    fn teams(&mut self, threads: std::ops::Range<u32>) {
        // By team, kind and number: the calls.
        let mut meetings = BTreeMap::<(u32, bool, u32), Vec<(TeamEventKind, u32, Segment)>>::new();
        for thread in threads {
            let mut counts = FxHashMap::<(u32, bool), u32>::default();
            for event in &self.threads.get(thread).timeline.team_events {
                let is_barrier = event.kind == TeamEventKind::Barrier;
                let count = counts.entry((event.team, is_barrier)).or_default();
                let number = std::mem::replace(count, *count + 1);
                if self.index.find(thread, event.segment).is_some() {
                    let call = (event.kind, thread, event.segment);
                    meetings.entry((event.team, is_barrier, number)).or_default().push(call);
                }
            }
        }
        for calls in meetings.into_values() {
            let steps = |but: TeamEventKind| -> Vec<Node> {
                let calls = calls.iter().filter(|call| call.0 != but);
                calls.filter_map(|call| self.index.find(call.1, call.2)).collect()
            };
            let (givers, takers) = (steps(TeamEventKind::Idle), steps(TeamEventKind::Fork));
            givers.iter().for_each(|&step| self.graph.steps[step as usize].flags |= SENDS);
            let met = self.graph.hop(Hop::Join, givers);
            takers.into_iter().for_each(|step| self.graph.wait(step, met));
        }
    }

    /// A thread that communicates and then ends is taken to be joined by its rank's main thread.
    fn thread_ends(&mut self) {
        let mut mains = FxHashMap::default();
        for lane in self.graph.lanes.clone() {
            let thread = self.threads.get(lane.thread);
            let key = (thread.process.rank, lane.window);
            if lane.is_main {
                mains.insert(key, lane.steps);
            } else if let Some(main) =
                mains.get(&key).filter(|_| thread.timeline.team_events.is_empty())
            {
                let last = lane.steps.end - 1;
                let ended = self.graph.step(last).enter;
                let steps = &self.graph.steps[main.start as usize..main.end as usize];
                let next = main.start + steps.partition_point(|step| step.enter < ended) as Node;
                if next < main.end {
                    self.follow(next, last);
                }
            }
        }
    }
}
