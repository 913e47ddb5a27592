//! Turns collective operations into hops: among a few ranks, one for each message, and among many,
//! a few for all of them, so that nothing costs ranks × ranks.

use laggard_analysis::sample::Member;
use laggard_model::{Collective, CollectiveOp, Nanos};

use super::algorithms::{Operation, Stage};
use super::build::Builder;
use super::graph::{Hop, Node, RECEIVES, SENDS, WORLD};
use super::messages::Mode;

/// Among so many ranks or fewer, every message is replayed.
pub(super) const FEW: usize = 8;

#[derive(Clone, Copy)]
struct Part<'a> {
    thread: u32,
    collective: &'a Collective,
    start: Node,
    /// The recorded leave of its completion.
    end: Nanos,
    is_root: bool,
}

impl<'a> Builder<'a> {
    pub fn collective(&mut self, members: &[Member]) {
        let threads = self.threads;
        let part = |member: &Member| {
            let thread = member.place.thread;
            let collective = &threads.get(thread).timeline.collectives[member.place.index as usize];
            let start = self.index.find(thread, collective.start)?;
            let completion = self.index.find(thread, collective.completion);
            let end = completion.map_or(Nanos::MAX, |step| self.graph.step(step).leave);
            Some(Part { thread, collective, start, end, is_root: member.is_root != 0 })
        };
        let mut parts: Vec<Part<'a>> = members.iter().filter_map(part).collect();
        let [Part { thread, collective: first, .. }, _, ..] = parts[..] else { return };
        let root = parts.iter().position(|part| part.is_root);
        if root.is_none() && matches!(first.op, CollectiveOp::OneToAll | CollectiveOp::AllToOne) {
            return;
        }
        parts.rotate_left(root.unwrap_or(0));
        self.graph.has_collectives = true;
        let is_world = parts.len() == threads.run.processes.len();
        for part in &parts {
            self.graph.steps[part.start as usize].flags |= SENDS | if is_world { WORLD } else { 0 };
        }

        let others = || parts.iter().filter(|part| !part.is_root).map(|part| part.collective);
        let listed =
            threads.run.communicators.get(first.comm.index()).map_or(0, |c| c.members.len());
        let operation = Operation {
            op: first.op,
            name: threads.name(threads.get(thread).timeline, first.start.0),
            ranks: listed.max(parts.len()) as u64,
            sent: others().map(|part| part.bytes_sent).max().unwrap_or(0),
            received: others().map(|part| part.bytes_received).max().unwrap_or(0),
            is_blocking: first.start == first.completion,
            is_open_mpi: self.protocol.is_open_mpi,
            counts_by_member: threads.run.counts_bytes_by_member,
        };
        match operation.stages() {
            stages if stages.is_empty() => {}
            stages if parts.len() <= FEW => self.among_few(&parts, &stages),
            stages => self.among_many(&mut parts, &stages),
        }
        if matches!(first.op, CollectiveOp::OneToAll | CollectiveOp::AllToOne | CollectiveOp::Scan)
        {
            self.relays(&parts);
        }
    }

    /// The library's tree need not be the assumed one. So a rank that was still in the call when
    /// another came is taken to have waited for the last such.
    fn relays(&mut self, parts: &[Part]) {
        let mut starts: Vec<_> = parts.iter().map(|part| part.start).collect();
        starts.sort_by_key(|&start| self.graph.step(start).enter);
        for part in parts.iter().filter(|part| part.collective.blocks) {
            let Some(done) = self.index.find(part.thread, part.collective.completion) else {
                continue;
            };
            let in_time = starts.partition_point(|&start| self.graph.step(start).enter < part.end);
            if let Some(&last) = starts[..in_time].last().filter(|&&last| self.was_held(done, last))
            {
                self.follow(done, last);
            }
        }
    }

    fn among_few(&mut self, parts: &[Part], stages: &[Stage]) {
        let side = |part: &Part| {
            let is_away = part.collective.start != part.collective.completion;
            self.side(part.thread, Some(part.start), is_away)
        };
        let mut sides: Vec<_> = parts.iter().map(side).collect();
        // For each rank, the hops that end its latest round.
        let mut ends = vec![Vec::new(); parts.len()];
        for round in stages.iter().flat_map(|stage| stage.rounds(parts.len())) {
            for rank in round.iter().flat_map(|message| [message.0, message.1]) {
                if !ends[rank].is_empty() {
                    let done =
                        self.graph.hop(Hop::Join, ends[rank].drain(..).chain(sides[rank].after));
                    let away = sides[rank].lane.filter(|_| sides[rank].is_away);
                    sides[rank].after = Some(self.heed(away, done));
                }
            }
            for &(from, to, block) in &round {
                let bytes = block_between(&parts[from], &parts[to], parts.len(), block);
                let mode = self.mode(parts[from].thread, parts[to].thread, bytes);
                let left_early = parts[from].end < self.graph.step(parts[to].start).enter;
                let mode = if left_early { Mode::Eager } else { mode };
                let transfer = self.transfer(sides[from], sides[to], bytes, mode);
                ends[to].push(transfer.delivered);
                ends[from].extend(transfer.answered);
                let only_sends = round.iter().all(|message| message.1 != from);
                if mode == Mode::Rendezvous
                    && only_sends
                    && self.crosses(parts[from].thread, parts[to].thread)
                {
                    ends[from].push(self.graph.hop(Hop::Drain, [transfer.delivered]));
                }
            }
        }
        for ((part, side), ends) in parts.iter().zip(sides).zip(ends) {
            for hop in ends.into_iter().chain(side.after.filter(|&after| after != part.start)) {
                self.end(part, hop);
            }
        }
    }

    fn end(&mut self, part: &Part, hop: Node) {
        self.complete(
            part.thread,
            part.collective.completion,
            part.collective.blocks,
            hop,
            RECEIVES,
        );
    }

    /// Each rank waits for the rounds after the last entry of those that it depends on.
    fn among_many(&mut self, parts: &mut [Part], stages: &[Stage]) {
        let mut hosts: Vec<_> =
            parts.iter().map(|part| self.threads.get(part.thread).host).collect();
        hosts.sort_unstable();
        hosts.dedup();
        let limit = self.protocol.eager_limits[1];
        let costs =
            stages.iter().map(|stage| stage.cost(parts.len() as u64, hosts.len() as u64, limit));
        let (latencies, bytes) = costs.fold((0, 0.0), |sum, cost| (sum.0 + cost.0, sum.1 + cost.1));
        let rounds = Hop::Rounds { latencies, bytes: bytes as f32 };
        match parts[0].collective.op {
            CollectiveOp::OneToAll => {
                let spread = self.graph.hop(rounds, [parts[0].start]);
                let entered = self.graph.step(parts[0].start).enter;
                parts[1..]
                    .iter()
                    .filter(|part| part.end >= entered)
                    .for_each(|part| self.end(part, spread));
            }
            CollectiveOp::AllToOne => {
                let gathered = self.graph.hop(rounds, parts[1..].iter().map(|part| part.start));
                self.end(&parts[0], gathered);
            }
            CollectiveOp::Scan => {
                let mut lower = None;
                for part in &*parts {
                    lower = Some(self.graph.hop(Hop::Join, lower.into_iter().chain([part.start])));
                    let summed = self.graph.hop(rounds, lower);
                    self.end(part, summed);
                }
            }
            // A rank depends on all that had entered when it left, which is mostly all.
            _ => {
                let mut starts: Vec<_> = parts.iter().map(|part| part.start).collect();
                starts.sort_by_key(|&start| self.graph.step(start).enter);
                parts.sort_by_key(|part| part.end);
                let (mut absent, mut met) = (&starts[..], None::<[Node; 2]>);
                for part in &*parts {
                    let new =
                        absent.partition_point(|&start| self.graph.step(start).enter <= part.end);
                    if let Some(entered) = absent.split_off(..new).filter(|new| !new.is_empty()) {
                        let before = met.map(|met| met[0]).into_iter();
                        let join = self.graph.hop(Hop::Join, before.chain(entered.iter().copied()));
                        met = Some([join, self.graph.hop(rounds, [join])]);
                    }
                    met.into_iter().for_each(|met| self.end(part, met[1]));
                }
            }
        }
    }
}

/// Where blocks differ from rank to rank, the two ranks' own counts say more than the largest.
fn block_between(from: &Part, to: &Part, ranks: usize, block: u64) -> u64 {
    match from.collective.op {
        CollectiveOp::OneToAll => block.min(to.collective.bytes_received),
        CollectiveOp::AllToOne => block.min(from.collective.bytes_sent),
        CollectiveOp::AllToSome => {
            from.collective.bytes_sent.min(to.collective.bytes_received) / ranks as u64
        }
        _ => block,
    }
}
