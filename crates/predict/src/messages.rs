//! Turns messages into hops.

use laggard_analysis::sample::Pair;
use laggard_model::{Nanos, Segment};
use rustc_hash::FxHashMap;

use super::build::Builder;
use super::graph::{Cargo, Hop, IN_VAIN, Node, PROGRESS, RECEIVES, Route, SENDS};
use super::lanes::Sort;

/// An eager send that lasts longer than this was held up by a full buffer.
const BACK_PRESSURE: Nanos = 100_000;
/// A call that lasts this long until another begins is taken to wait for it.
const HELD: Nanos = 5_000;
/// So many calls after a test are searched for the place where its message is needed.
const MOST_LATER_POLLS: usize = 512;

/// One end of a message.
#[derive(Clone, Copy)]
pub(super) struct Side {
    pub thread: u32,
    /// What must have happened for it to send, or to be ready to receive.
    pub after: Option<Node>,
    pub lane: Option<u32>,
    /// Whether it leaves the library while the message is under way.
    pub is_away: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Mode {
    Eager,
    /// Eager, but the sender waits for a receipt.
    Synchronous,
    Rendezvous,
}

/// The hops that others can wait for.
pub(super) struct Transfer {
    /// The receiver learns of the message.
    pub announced: Node,
    pub delivered: Node,
    /// The sender has the receiver's answer.
    pub answered: Option<Node>,
}

impl Builder<'_> {
    #[inline]
    pub fn crosses(&self, from: u32, to: u32) -> bool {
        self.threads.get(from).host != self.threads.get(to).host
    }

    #[inline]
    pub fn mode(&self, from: u32, to: u32, bytes: u64) -> Mode {
        let limit = self.protocol.eager_limits[usize::from(self.crosses(from, to))];
        if bytes > limit { Mode::Rendezvous } else { Mode::Eager }
    }

    #[inline]
    pub fn flight(&mut self, [from, to]: [u32; 2], bytes: u64, cargo: Cargo) -> Hop {
        let (from, to) = (self.threads.get(from), self.threads.get(to));
        if from.host == to.host {
            return Hop::Join;
        }
        // Only TCP keeps a state for each pair of ranks. Elsewhere the hosts make the route.
        let ends = match self.protocol.is_tcp {
            true => [from.process.rank.0, to.process.rank.0],
            false => [from.host, to.host],
        };
        let is_back = ends[0] > ends[1];
        let routes = &mut self.graph.routes;
        let there = *self
            .routes
            .entry(if is_back { [ends[1], ends[0]] } else { ends })
            .or_insert_with(|| {
                let (from, to) = if is_back { (to.host, from.host) } else { (from.host, to.host) };
                routes.extend([Route { from, to }, Route { from: to, to: from }]);
                routes.len() as u32 - 2
            });
        Hop::Flight { route: there + u32::from(is_back), bytes: bytes as f32, cargo }
    }

    /// A hop after which a lane knows of `arrival`.
    pub fn heed(&mut self, lane: Option<u32>, arrival: Node) -> Node {
        lane.map_or(arrival, |lane| self.graph.hop(Hop::Heed { lane }, [arrival]))
    }

    /// The end of a message that starts in this step, if that is in a lane.
    #[inline]
    pub fn side(&self, thread: u32, start: Option<Node>, is_away: bool) -> Side {
        Side { thread, after: start, lane: start.map(|step| self.graph.step(step).lane), is_away }
    }

    #[inline]
    pub fn transfer(&mut self, from: Side, to: Side, bytes: u64, mode: Mode) -> Transfer {
        let (there, back) = ([from.thread, to.thread], [to.thread, from.thread]);
        let first = match mode {
            Mode::Rendezvous => self.flight(there, 0, Cargo::Request),
            _ => self.flight(there, bytes, Cargo::Eager),
        };
        let announced = self.graph.hop(first, from.after);
        if mode == Mode::Eager {
            return Transfer { announced, delivered: announced, answered: None };
        }
        let seen = self.heed(to.lane, announced);
        let answer =
            self.flight(back, if mode == Mode::Rendezvous { bytes } else { 0 }, Cargo::Answer);
        let answered = self.graph.hop(answer, [seen].into_iter().chain(to.after));
        if mode == Mode::Synchronous {
            return Transfer { announced, delivered: announced, answered: Some(answered) };
        }
        // Other transports than TCP let the receiver fetch the data without the sender.
        let is_pushed = self.protocol.is_tcp && self.crosses(from.thread, to.thread);
        let cleared = self.heed(from.lane.filter(|_| is_pushed && from.is_away), answered);
        let data = self.flight(there, bytes, Cargo::Data);
        Transfer { announced, delivered: self.graph.hop(data, [cleared]), answered: Some(answered) }
    }

    pub fn messages(&mut self, pairs: &[Pair]) {
        let mut probes = FxHashMap::default();
        for (thread, number) in self.threads.all.iter().zip(0..) {
            let all = thread.timeline.probes.iter().rev();
            probes.extend(all.map(|probe| ((number, probe.receive), probe.segment)));
        }
        let (mut drains, mut held) = (Vec::new(), Vec::new());
        for &Pair { source, sink } in pairs {
            let (sender, receiver) =
                (self.threads.get(source.thread), self.threads.get(sink.thread));
            let send = &sender.timeline.sends[source.index as usize];
            let receive = &receiver.timeline.receives[sink.index as usize];
            let Some(start) = self.index.find(source.thread, send.start) else { continue };
            let post = self.index.find(sink.thread, receive.start);
            self.graph.steps[start as usize].flags |= SENDS;

            let posted = receiver.timeline.enter(receive.start);
            let sort = self.threads.sort(sender.timeline, send.start.0);
            let left_early = sort != Sort::BufferedSend
                && send.completion != Segment::NONE
                && sender.timeline.leave(send.completion) < posted;
            let mode = match self.mode(source.thread, sink.thread, send.bytes) {
                _ if left_early => Mode::Eager,
                Mode::Eager if sort == Sort::SynchronousSend => Mode::Synchronous,
                mode => mode,
            };
            let is_away = send.start != send.completion || sort == Sort::BufferedSend;
            let from = self.side(source.thread, Some(start), is_away);
            let to = self.side(sink.thread, post, receive.start != receive.completion);
            let transfer = self.transfer(from, to, send.bytes, mode);

            self.complete(
                sink.thread,
                receive.completion,
                receive.blocks,
                transfer.delivered,
                RECEIVES,
            );
            if let Some(&probe) = probes.get(&(sink.thread, sink.index)) {
                self.complete(sink.thread, probe, true, transfer.announced, 0);
            }
            if sort == Sort::BufferedSend {
                continue;
            }
            if let Some(answered) = transfer.answered {
                self.complete(source.thread, send.completion, send.blocks, answered, 0);
            }
            let done = self.index.find(source.thread, send.completion);
            let is_blocking =
                |&step: &Node| send.blocks || self.graph.step(step).segment != send.completion.0;
            let done = done.filter(is_blocking);
            if let Some((done, post)) = done.zip(post).filter(|_| mode == Mode::Eager) {
                held.extend(self.was_held(done, post).then_some((done, post)));
            }
            if let Some(done) = done.filter(|_| self.crosses(source.thread, sink.thread)) {
                let step = self.graph.step(done);
                if mode == Mode::Rendezvous || step.leave - step.enter > BACK_PRESSURE {
                    drains.push((done, transfer.delivered, mode));
                }
            }
        }
        // Even a small send can wait for its receiver, as Open MPI's do in shared memory.
        held.retain(|&(done, _)| !self.graph.step(done).is(RECEIVES));
        held.into_iter().for_each(|(done, post)| self.follow(done, post));
        // A call that also received may have lasted for that reason, and then says nothing about
        // how much the sender's side can buffer. Without buffers, as in RDMA, it need not.
        for (done, delivered, mode) in drains {
            let is_unbuffered = mode == Mode::Rendezvous && !self.protocol.is_tcp;
            if is_unbuffered || !self.graph.step(done).is(RECEIVES) {
                let drain = self.graph.hop(Hop::Drain, [delivered]);
                self.graph.wait(done, drain);
            }
        }
    }

    /// Whether a step was under way for a good while until another was entered.
    pub fn was_held(&self, step: Node, other: Node) -> bool {
        let (step, other) = (self.graph.step(step), self.graph.step(other));
        step.enter + HELD < other.enter && other.enter < step.leave
    }

    /// Has a step wait for the enter of another, with no latency.
    pub fn follow(&mut self, step: Node, other: Node) {
        let entered = self.graph.hop(Hop::Join, [other]);
        self.graph.wait(step, entered);
    }

    /// Has the call that completed an operation wait for a hop.
    ///
    /// A test that happened to succeed would, with a later message, have failed, and the program
    /// gone on. It needs the message only at the last of the tests and waits that follow.
    #[inline]
    pub fn complete(&mut self, thread: u32, call: Segment, blocks: bool, hop: Node, flags: u8) {
        let Some(found) = self.index.find(thread, call) else { return };
        self.graph.steps[found as usize].flags |= flags;
        let timeline = self.threads.get(thread).timeline;
        let mut needed = found;
        if self.threads.sort(timeline, call.0) == Sort::Poll {
            let end = self.graph.lanes[self.graph.step(found).lane as usize].steps.end - 1;
            for later in (found + 1..end).take(MOST_LATER_POLLS) {
                let step = self.graph.step(later);
                let sort = self.threads.sort(timeline, step.segment);
                if sort == Sort::Wait && !blocks || step.is(IN_VAIN) {
                    needed = later;
                }
                if sort != Sort::Poll {
                    break;
                }
            }
            self.graph.steps[found as usize].flags |= PROGRESS;
        }
        self.graph.wait_since(needed, hop, self.graph.step(found).leave);
    }
}
