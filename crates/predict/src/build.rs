//! From a run and its matches to a graph.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_analysis::WaitKind;
use laggard_analysis::sample::{MatchedPair, Matches, Obstruction, TeamSync, team_syncs};
use laggard_model::{Segment, TeamEventKind};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::graph::{Graph, Hop, LOCAL_WORK, Node, PacketKind, RECEIVES, SENDS};
use crate::lanes::{Extent, StepIndex};
use crate::protocol::Protocol;
use crate::threads::Threads;

pub(crate) struct Builder<'a> {
    pub threads: &'a Threads<'a>,
    pub protocol: Protocol,
    pub graph: Graph,
    pub index: StepIndex,
    /// The first of the two routes between two ends, the lower end first.
    pub routes: FxHashMap<[u32; 2], u32>,
    /// The steps that stood still for lack of progress, each with the thread that did not make it.
    pub stalls: FxHashSet<(Node, u32)>,
}

/// The steps of one fork or barrier among threads. Each target waits for the enter of every source.
#[derive(Default)]
struct TeamSteps {
    sources: Vec<Node>,
    targets: Vec<Node>,
}

pub(crate) fn build(
    threads: &Threads,
    matches: &Matches,
    protocol: Protocol,
    extent: Extent,
) -> Graph {
    let mut graph = Graph::default();
    graph.hosts = threads.hosts;
    let index = StepIndex::lay_out(&mut graph, threads, extent);
    let mut builder = Builder {
        threads,
        protocol,
        graph,
        index,
        routes: FxHashMap::default(),
        stalls: FxHashSet::default(),
    };
    matches.obstructions.iter().for_each(|obstruction| builder.obstruction(obstruction));
    builder.messages(&matches.messages);
    matches.collectives().for_each(|members| builder.collective(members));
    matches.neighbours.iter().for_each(|&pair| builder.neighbour(pair));
    matches.epochs.iter().for_each(|&pair| builder.epoch(pair));
    let mut first = 0;
    for count in threads.run.processes.iter().map(|process| process.threads.len() as u32) {
        if count > 1 && (first as usize) < extent.threads {
            builder.teams(first..first + count);
        }
        first += count;
    }
    builder.thread_ends();
    builder.graph.finish();
    builder.graph
}

impl Builder<'_> {
    /// In a neighbourhood collective, a rank gets one message from each neighbour.
    fn neighbour(&mut self, MatchedPair { source, target }: MatchedPair) {
        let from = self.threads.get(source.thread);
        let to = self.threads.get(target.thread);
        let sent = &from.timeline.collectives[source.index as usize];
        let received = &to.timeline.collectives[target.index as usize];
        let Some(start) = self.index.find(source.thread, sent.start) else { return };
        self.graph.steps[start as usize].flags |= SENDS;
        let neighbours = to.process.neighbours.iter().find(|list| list.0 == received.comm);
        let bytes =
            received.bytes_received / neighbours.map_or(1, |list| list.1.len().max(1)) as u64;
        let post = self.index.find(target.thread, received.start);
        let from = self.endpoint(source.thread, Some(start), sent.start != sent.completion);
        let to = self.endpoint(target.thread, post, received.start != received.completion);
        let transfer = self.transfer(from, to, bytes, self.mode(from.thread, to.thread, bytes));
        self.complete(
            target.thread,
            received.completion,
            received.blocks,
            transfer.delivered,
            RECEIVES,
        );
    }

    /// An origin hears of the target's post, and the target of the origin's completion.
    fn epoch(&mut self, MatchedPair { source, target }: MatchedPair) {
        let exposure = &self.threads.get(source.thread).timeline.epochs[source.index as usize];
        let access = &self.threads.get(target.thread).timeline.epochs[target.index as usize];
        let post = self.index.find(source.thread, exposure.open);
        let wait = self.index.find(source.thread, exposure.close);
        let start = self.index.find(target.thread, access.open);
        let complete = self.index.find(target.thread, access.close);
        if let Some(post) = post {
            // A library may block in either call of the access epoch.
            let posted = self.graph.step(post).enter;
            let spans = |&step: &Node| {
                let step = self.graph.step(step);
                step.enter < posted && posted < step.leave
            };
            if let Some(blocked) = start.filter(spans).or(complete) {
                self.signal([source.thread, target.thread], post, blocked);
            }
        }
        if let Some((complete, wait)) = complete.zip(wait) {
            self.signal([target.thread, source.thread], complete, wait);
        }
    }

    fn obstruction(&mut self, obstruction: &Obstruction) {
        let waiter = self.graph.step_at(obstruction.waiter, obstruction.start);
        let cause = self.graph.step_at(obstruction.cause, obstruction.end);
        if let Some((waiter, cause)) = waiter.zip(cause) {
            let length = obstruction.end - self.graph.step(cause).enter;
            self.graph.obstruct(obstruction.kind(), waiter, cause, length);
            if obstruction.kind() == WaitKind::NoProgress {
                self.stalls.insert((waiter, obstruction.cause));
            }
        }
    }

    /// Whether a call stood still until another thread made progress.
    pub fn was_stalled_by(&self, thread: u32, call: Segment, other: u32) -> bool {
        !self.stalls.is_empty()
            && self
                .index
                .find(thread, call)
                .is_some_and(|step| self.stalls.contains(&(step, other)))
    }

    /// Notes that the hops from `first` on, and these steps, take the library's own work, as packing does.
    pub fn note_local_work(&mut self, first: usize, steps: impl IntoIterator<Item = Node>) {
        steps.into_iter().for_each(|step| self.graph.steps[step as usize].flags |= LOCAL_WORK);
        // Between hosts the hops are the network's, and that work is left in the steps.
        if self.threads.is_one_host {
            self.graph.local_hops.push(first..self.graph.hops.len());
        }
    }

    /// An empty message between two threads, from one step to another.
    fn signal(&mut self, threads: [u32; 2], from: Node, to: Node) {
        self.graph.steps[from as usize].flags |= SENDS;
        let flight = self.flight(threads, 0, PacketKind::Eager);
        let hop = self.graph.hop(flight, [from]);
        self.graph.wait(to, hop);
    }

    /// The forks and barriers among these threads of one rank.
    fn teams(&mut self, threads: Range<u32>) {
        let mut syncs = BTreeMap::<TeamSync, TeamSteps>::new();
        for thread in threads {
            for (event, sync) in team_syncs(self.threads.get(thread).timeline) {
                let Some(step) = self.index.find(thread, event.segment) else { continue };
                let steps = syncs.entry(sync).or_default();
                if event.kind != TeamEventKind::Idle {
                    steps.sources.push(step);
                }
                if event.kind != TeamEventKind::Fork {
                    steps.targets.push(step);
                }
            }
        }
        for TeamSteps { sources, targets } in syncs.into_values() {
            sources.iter().for_each(|&step| self.graph.steps[step as usize].flags |= SENDS);
            let joined = self.graph.hop(Hop::Join, sources);
            targets.into_iter().for_each(|step| self.graph.wait(step, joined));
        }
    }

    /// A thread that communicates and then ends is received to be joined by its rank's main thread.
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
                let last = lane.last_step();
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
