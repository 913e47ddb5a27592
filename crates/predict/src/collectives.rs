//! Turns collective operations into hops: among a few ranks, one for each message, and among many,
//! a few for all of them, so that nothing costs ranks × ranks.

use laggard_analysis::sample::CollectiveMember;
use laggard_model::{Collective, CollectiveOp, Nanos};

use crate::algorithms::{Block, Stage, Tree};
use crate::build::Builder;
use crate::graph::{Hop, Node, RECEIVES, SENDS, WORLD};
use crate::messages::{Endpoint, TransferMode};
use crate::protocol::Protocol;
use crate::selection::Operation;
use crate::threads::Threads;

/// One rank's call of a collective operation.
#[derive(Clone, Copy)]
struct MemberCall<'a> {
    thread: u32,
    collective: &'a Collective,
    start: Node,
    /// The recorded leave of its completion.
    end: Nanos,
    is_root: bool,
}

/// What decides the algorithm of the operation with these members.
pub(crate) fn operation(
    threads: &Threads,
    protocol: Protocol,
    members: &[CollectiveMember],
) -> Operation {
    let call = |member: &CollectiveMember| {
        &threads.get(member.id.thread).timeline.collectives[member.id.index as usize]
    };
    let others = || members.iter().filter(|member| !member.is_root()).map(call);
    let first = call(&members[0]);
    let listed = threads.run.communicators.get(first.comm.index()).map_or(0, |c| c.members.len());
    Operation {
        op: first.op,
        function: threads.function(threads.get(members[0].id.thread).timeline, first.start.0),
        ranks: listed.max(members.len()) as u64,
        sent: others().map(|member| member.bytes_sent).max().unwrap_or(0),
        received: others().map(|member| member.bytes_received).max().unwrap_or(0),
        is_blocking: first.start == first.completion,
        family: protocol.family,
        counts_by_member: threads.run.counts_bytes_by_member,
    }
}

impl<'a> Builder<'a> {
    fn member_call(&self, member: &CollectiveMember) -> Option<MemberCall<'a>> {
        let thread = member.id.thread;
        let collective = &self.threads.get(thread).timeline.collectives[member.id.index as usize];
        let start = self.index.find(thread, collective.start)?;
        let completion = self.index.find(thread, collective.completion);
        let end = completion.map_or(Nanos::MAX, |step| self.graph.step(step).leave);
        Some(MemberCall { thread, collective, start, end, is_root: member.is_root() })
    }

    pub fn collective(&mut self, all: &[CollectiveMember]) {
        let threads = self.threads;
        let mut members: Vec<_> = all.iter().filter_map(|one| self.member_call(one)).collect();
        let [MemberCall { collective: first, .. }, _, ..] = members[..] else { return };
        let root = members.iter().position(|member| member.is_root);
        if root.is_none() && matches!(first.op, CollectiveOp::OneToAll | CollectiveOp::AllToOne) {
            return;
        }
        members.rotate_left(root.unwrap_or(0));
        self.graph.has_collectives = true;
        let is_world = members.len() == threads.run.processes.len();
        for member in &members {
            self.graph.steps[member.start as usize].flags |=
                SENDS | if is_world { WORLD } else { 0 };
        }

        let operation = operation(threads, self.protocol, all);
        let first_hop = self.graph.hops.len();
        match operation.stages() {
            stages if stages.is_empty() => {}
            stages if members.len() <= self.protocol.max_detailed_ranks => {
                self.among_few(&members, &stages)
            }
            stages => self.among_many(&mut members, &stages),
        }
        let has_gaps =
            |own: &MemberCall| threads.get(own.thread).timeline.has_gaps(own.collective.start);
        let is_local = matches!(first.op, CollectiveOp::Management | CollectiveOp::FileIo);
        if is_local || members.iter().any(has_gaps) {
            let ends =
                members.iter().map(|own| self.index.find(own.thread, own.collective.completion));
            let steps: Vec<Node> =
                ends.flatten().chain(members.iter().map(|own| own.start)).collect();
            self.note_local_work(first_hop, steps);
        }
        if matches!(first.op, CollectiveOp::OneToAll | CollectiveOp::AllToOne | CollectiveOp::Scan)
        {
            self.relays(&members);
        }
    }

    /// The library's tree need not be the assumed one. So a rank that was still in the call when
    /// another came is taken to have waited for the last such.
    fn relays(&mut self, members: &[MemberCall]) {
        let mut starts: Vec<_> = members.iter().map(|member| member.start).collect();
        starts.sort_by_key(|&start| self.graph.step(start).enter);
        for member in members.iter().filter(|member| member.collective.blocks) {
            let Some(done) = self.index.find(member.thread, member.collective.completion) else {
                continue;
            };
            let in_time =
                starts.partition_point(|&start| self.graph.step(start).enter < member.end);
            if let Some(&last) = starts[..in_time].last().filter(|&&last| self.was_held(done, last))
            {
                self.follow(done, last);
            }
        }
    }

    fn among_few(&mut self, members: &[MemberCall], stages: &[Stage]) {
        let endpoint = |member: &MemberCall| {
            let is_away = member.collective.start != member.collective.completion;
            self.endpoint(member.thread, Some(member.start), is_away)
        };
        let is_direct = matches!(
            stages,
            [Stage::Scatter(Tree::Flat | Tree::Serial, _)
                | Stage::Gather(Tree::Flat | Tree::Serial, _)
                | Stage::Everyone(_)
                | Stage::Pairwise(_)]
        );
        let mut endpoints: Vec<_> = members.iter().map(endpoint).collect();
        // For each rank, the hops that end its latest round.
        let mut ends = vec![Vec::new(); members.len()];
        // For each rank, the last round in which it receives.
        let mut last_received = vec![usize::MAX; members.len()];
        let rounds = stages.iter().flat_map(|stage| stage.rounds(members.len()));
        for (number, round) in rounds.enumerate() {
            round.iter().for_each(|message| last_received[message.to] = number);
            for rank in round.iter().flat_map(|message| [message.from, message.to]) {
                if !ends[rank].is_empty() {
                    let done = self
                        .graph
                        .hop(Hop::Join, ends[rank].drain(..).chain(endpoints[rank].after));
                    let away = endpoints[rank].lane.filter(|_| endpoints[rank].is_away);
                    endpoints[rank].after = Some(self.await_progress(away, done));
                }
            }
            for &Block { from, to, bytes: block } in &round {
                let bytes =
                    block_between(&members[from], &members[to], members.len(), block, is_direct);
                let mode = self.mode(members[from].thread, members[to].thread, bytes);
                let left_early = members[from].end < self.graph.step(members[to].start).enter;
                let mode = if left_early { TransferMode::Eager } else { mode };
                let MemberCall { thread, collective, .. } = members[to];
                let must_push =
                    self.was_stalled_by(thread, collective.completion, members[from].thread);
                let transfer = self.transfer(
                    Endpoint { must_push, ..endpoints[from] },
                    endpoints[to],
                    bytes,
                    mode,
                );
                ends[to].push(transfer.delivered);
                ends[from].extend(transfer.answered);
                if self.protocol.goes_by_frames {
                    ends[from].extend(self.buffered(&transfer));
                } else if mode == TransferMode::Rendezvous
                    && last_received[from] != number
                    && self.crosses(members[from].thread, members[to].thread)
                {
                    ends[from].push(self.graph.hop(Hop::Drain, [transfer.delivered]));
                }
            }
        }
        for ((member, endpoint), ends) in members.iter().zip(endpoints).zip(ends) {
            for hop in ends.into_iter().chain(endpoint.after.filter(|&after| after != member.start))
            {
                self.end(member, hop);
            }
        }
    }

    fn end(&mut self, member: &MemberCall, hop: Node) {
        self.complete(
            member.thread,
            member.collective.completion,
            member.collective.blocks,
            hop,
            RECEIVES,
        );
    }

    /// Each rank waits for the rounds after the last entry of those that it depends on.
    fn among_many(&mut self, members: &mut [MemberCall], stages: &[Stage]) {
        let mut hosts: Vec<_> =
            members.iter().map(|member| self.threads.get(member.thread).host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let limit = self.protocol.eager_limits.between_hosts;
        let mut latencies = 0;
        let mut bytes = 0.0;
        let mut loads_fabric = false;
        for stage in stages {
            let cost = stage.cost(members.len() as u64, hosts.len() as u64, limit);
            latencies += cost.latencies;
            bytes += cost.bytes;
            loads_fabric |= cost.loads_fabric;
        }
        let rounds = Hop::Rounds { latencies, bytes: bytes as f32, loads_fabric };
        match members[0].collective.op {
            CollectiveOp::OneToAll => {
                let spread = self.graph.hop(rounds, [members[0].start]);
                let entered = self.graph.step(members[0].start).enter;
                members[1..]
                    .iter()
                    .filter(|member| member.end >= entered)
                    .for_each(|member| self.end(member, spread));
            }
            CollectiveOp::AllToOne => {
                let gathered =
                    self.graph.hop(rounds, members[1..].iter().map(|member| member.start));
                self.end(&members[0], gathered);
            }
            CollectiveOp::Scan => {
                let mut lower = None;
                for member in &*members {
                    lower =
                        Some(self.graph.hop(Hop::Join, lower.into_iter().chain([member.start])));
                    let summed = self.graph.hop(rounds, lower);
                    self.end(member, summed);
                }
            }
            _ => self.all_to_all_among_many(members, rounds),
        }
    }

    /// A rank depends on all that had entered when it left, which is mostly all.
    fn all_to_all_among_many(&mut self, members: &mut [MemberCall], rounds: Hop) {
        let mut starts: Vec<_> = members.iter().map(|member| member.start).collect();
        starts.sort_by_key(|&start| self.graph.step(start).enter);
        members.sort_by_key(|member| member.end);
        let mut absent = &starts[..];
        // The join of all that have entered so far, and the rounds that follow it.
        let mut joined = None;
        let mut finished = None;
        for member in &*members {
            let count = absent.partition_point(|&start| self.graph.step(start).enter <= member.end);
            if let Some(entered) = absent.split_off(..count).filter(|entered| !entered.is_empty()) {
                let sources = joined.into_iter().chain(entered.iter().copied());
                joined = Some(self.graph.hop(Hop::Join, sources));
                finished = Some(self.graph.hop(rounds, joined));
            }
            if let Some(finished) = finished {
                self.end(member, finished);
            }
        }
    }
}

/// Where blocks differ from rank to rank, the two ranks' own counts say more than the largest. That
/// holds if the block `is_direct`, and not passed on with others.
fn block_between(
    from: &MemberCall,
    to: &MemberCall,
    ranks: usize,
    block: u64,
    is_direct: bool,
) -> u64 {
    match from.collective.op {
        _ if !is_direct => block,
        CollectiveOp::OneToAll => block.min(to.collective.bytes_received),
        CollectiveOp::AllToOne => block.min(from.collective.bytes_sent),
        CollectiveOp::AllToSome => {
            from.collective.bytes_sent.min(to.collective.bytes_received) / ranks as u64
        }
        _ => block,
    }
}
