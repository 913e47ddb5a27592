//! Turns messages into hops.

use laggard_analysis::sample::MatchedPair;
use laggard_analysis::{Span, WaitKind};
use laggard_model::{Nanos, Segment};
use rustc_hash::{FxHashMap, FxHashSet};

use crate::build::Builder;
use crate::graph::{FRUITLESS, Hop, MissedHop, Node, PROGRESS, PacketKind, RECEIVES, Route, SENDS};
use crate::threads::CallRole;

/// An eager send that lasts longer than this was held up by a full buffer.
const MIN_BACK_PRESSURE_NANOS: Nanos = 100_000;
/// A call that lasts this long until another begins is taken to wait for it.
const MIN_HELD_NANOS: Nanos = 5_000;
/// A send may have waited for its receiver's next call if it took this long, which is far more than
/// a copy of an eager message takes…
const MIN_RELEASED_NANOS: Nanos = 20_000;
/// …and ended within its length over this after that call began.
const HELD_TO_RELEASE_RATIO: Nanos = 4;
/// The search after a test for the place where its message is needed stops after this many calls, so
/// that a long row of tests does not cost its length squared.
const MAX_LATER_POLLS: usize = 512;

/// One end of a message.
#[derive(Clone, Copy)]
pub(crate) struct Endpoint {
    pub thread: u32,
    /// What must have happened for it to send, or to be ready to receive.
    pub after: Option<Node>,
    pub lane: Option<u32>,
    /// Whether it leaves the library while the message is under way.
    pub is_away: bool,
    /// Whether the data that it sends are known to have moved only while it was in the library.
    pub must_push: bool,
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub(crate) enum TransferMode {
    Eager,
    /// Eager, but the sender waits for a receipt.
    Synchronous,
    Rendezvous,
}

/// The hops that others can wait for.
pub(crate) struct Transfer {
    /// The receiver learns of the message.
    pub announced: Node,
    pub delivered: Node,
    /// The sender has the receiver's answer.
    pub answered: Option<Node>,
    /// What the flight with the data follows.
    departure: Option<Node>,
}

/// What the sends wait for. That is decided last, once it is known which calls also receive.
#[derive(Default)]
struct SenderWaits {
    /// The call that completed an eager send, and the post of its receive, which it lasted until.
    held: Vec<(Node, Node)>,
    /// The same, and the later call of the receiver's with which it ended.
    released: Vec<(Node, Node)>,
    /// The long calls whose end the start of a send or a receive accounts for.
    accounted_for: FxHashSet<Node>,
    drains: Vec<BufferDrain>,
}

/// A call that may have waited for the data of its send to leave the host.
struct BufferDrain {
    step: Node,
    delivered: Node,
    mode: TransferMode,
}

impl Builder<'_> {
    /// Whether two threads are on different hosts.
    #[inline]
    pub fn crosses(&self, from: u32, to: u32) -> bool {
        self.threads.get(from).host != self.threads.get(to).host
    }

    #[inline]
    pub fn mode(&self, from: u32, to: u32, bytes: u64) -> TransferMode {
        let limits = self.protocol.eager_limits;
        let limit = if self.crosses(from, to) { limits.between_hosts } else { limits.within_host };
        if bytes > limit { TransferMode::Rendezvous } else { TransferMode::Eager }
    }

    #[inline]
    pub fn flight(&mut self, [from, to]: [u32; 2], bytes: u64, kind: PacketKind) -> Hop {
        let from = self.threads.get(from);
        let to = self.threads.get(to);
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
        Hop::Flight { route: there + u32::from(is_back), bytes: bytes as f32, kind }
    }

    /// A hop after which a lane knows of `arrival`.
    pub fn await_progress(&mut self, lane: Option<u32>, arrival: Node) -> Node {
        lane.map_or(arrival, |lane| self.graph.hop(Hop::AwaitProgress { lane }, [arrival]))
    }

    /// The end of a message that starts in this step, if that is in a lane.
    #[inline]
    pub fn endpoint(&self, thread: u32, start: Option<Node>, is_away: bool) -> Endpoint {
        Endpoint {
            thread,
            after: start,
            lane: start.map(|step| self.graph.step(step).lane),
            is_away,
            must_push: false,
        }
    }

    /// Adds the hops of one message.
    #[inline]
    pub fn transfer(
        &mut self,
        from: Endpoint,
        to: Endpoint,
        bytes: u64,
        mode: TransferMode,
    ) -> Transfer {
        let there = [from.thread, to.thread];
        let back = [to.thread, from.thread];
        let first = match mode {
            TransferMode::Rendezvous => self.flight(there, 0, PacketKind::Request),
            _ => self.flight(there, bytes, PacketKind::Eager),
        };
        let announced = self.graph.hop(first, from.after);
        if mode == TransferMode::Eager {
            return Transfer {
                announced,
                delivered: announced,
                answered: None,
                departure: from.after,
            };
        }
        let seen = self.await_progress(to.lane, announced);
        let answer = self.flight(
            back,
            if mode == TransferMode::Rendezvous { bytes } else { 0 },
            PacketKind::Answer,
        );
        let answered = self.graph.hop(answer, [seen].into_iter().chain(to.after));
        if mode == TransferMode::Synchronous {
            return Transfer {
                announced,
                delivered: announced,
                answered: Some(answered),
                departure: from.after,
            };
        }
        // Other transports than TCP let the receiver fetch the data without the sender.
        let is_pushed =
            from.must_push || self.protocol.is_tcp && self.crosses(from.thread, to.thread);
        let cleared =
            self.await_progress(from.lane.filter(|_| is_pushed && from.is_away), answered);
        let data = self.flight(there, bytes, PacketKind::Data);
        let delivered = self.graph.hop(data, [cleared]);
        Transfer { announced, delivered, answered: Some(answered), departure: Some(cleared) }
    }

    /// Where flights go frame by frame: a hop that ends when the socket has taken a transfer's data.
    pub fn buffered(&mut self, transfer: &Transfer) -> Option<Node> {
        let flight = self.graph.hop_index(transfer.delivered)?;
        let Hop::Flight { route, .. } = self.graph.hops[flight] else { return None };
        let buffered = Hop::Buffered { route, flight: flight as u32 };
        Some(self.graph.hop(buffered, transfer.departure))
    }

    pub fn messages(&mut self, pairs: &[MatchedPair]) {
        let mut probes = FxHashMap::default();
        for (thread, number) in self.threads.all.iter().zip(0..) {
            let all = thread.timeline.probes.iter().rev();
            probes.extend(all.map(|probe| ((number, probe.receive), probe.segment)));
        }
        let mut waits = SenderWaits::default();
        for &pair in pairs {
            let probe = probes.get(&(pair.target.thread, pair.target.index)).copied();
            self.message(pair, probe, &mut waits);
        }
        // Even a small send can wait for its receiver, as Open MPI's do in shared memory.
        for (done, post) in waits.held {
            if !self.graph.step(done).is(RECEIVES) {
                self.follow(done, post);
            }
        }
        for (done, call) in waits.released {
            if !waits.accounted_for.contains(&done) {
                self.graph.obstruct(WaitKind::NoProgress, done, call, 0);
            }
        }
        // A call that also received may have lasted for that reason, and then says nothing about
        // how much the sender's side can buffer. Without buffers, as in RDMA, it need not.
        for BufferDrain { step, delivered, mode } in waits.drains {
            let is_unbuffered = mode == TransferMode::Rendezvous && !self.protocol.is_tcp;
            if is_unbuffered || !self.graph.step(step).is(RECEIVES) {
                let drain = self.graph.hop(Hop::Drain, [delivered]);
                self.graph.wait(step, drain);
            }
        }
    }

    /// `probe` is the call that waited for the message without receiving it.
    #[inline]
    fn message(&mut self, pair: MatchedPair, probe: Option<Segment>, waits: &mut SenderWaits) {
        let MatchedPair { source, target } = pair;
        let sender = self.threads.get(source.thread).timeline;
        let receiver = self.threads.get(target.thread).timeline;
        let send = &sender.sends[source.index as usize];
        let receive = &receiver.receives[target.index as usize];
        let Some(start) = self.index.find(source.thread, send.start) else { return };
        let post = self.index.find(target.thread, receive.start);
        self.graph.steps[start as usize].flags |= SENDS;

        let is_synchronous = self.threads.role(sender, send.start.0) == CallRole::SynchronousSend;
        let ended_before_post = !send.is_buffered
            && send.completion != Segment::NONE
            && sender.leave(send.completion) < receiver.enter(receive.start);
        let mode = match self.mode(source.thread, target.thread, send.bytes) {
            _ if ended_before_post => TransferMode::Eager,
            TransferMode::Eager if is_synchronous => TransferMode::Synchronous,
            mode => mode,
        };
        let is_away = send.start != send.completion || send.is_buffered;
        let must_push = self.was_stalled_by(target.thread, receive.completion, source.thread);
        let from = Endpoint { must_push, ..self.endpoint(source.thread, Some(start), is_away) };
        let to = self.endpoint(target.thread, post, receive.start != receive.completion);
        let first_hop = self.graph.hops.len();
        let transfer = self.transfer(from, to, send.bytes, mode);
        let Transfer { announced, delivered, answered, .. } = transfer;
        if sender.has_gaps(send.start) || receiver.has_gaps(receive.start) {
            let sent = self.index.find(source.thread, send.completion);
            let received = self.index.find(target.thread, receive.completion);
            self.note_local_work(
                first_hop,
                [Some(start), post, sent, received].into_iter().flatten(),
            );
        }

        self.complete(target.thread, receive.completion, receive.blocks, delivered, RECEIVES);
        let received = self.index.find(target.thread, receive.completion);
        waits.accounted_for.extend(received.filter(|&done| self.ended_soon_after(done, start)));
        if let Some(probe) = probe {
            self.complete(target.thread, probe, true, announced, 0);
        }
        if send.is_buffered {
            return;
        }
        if let Some(answered) = answered {
            self.complete(source.thread, send.completion, send.blocks, answered, 0);
        }

        let Some(done) = self.index.find(source.thread, send.completion) else { return };
        let step = self.graph.step(done);
        // A single test does not block, but a spin that ends with it does.
        if !send.blocks && step.segment == send.completion.0 {
            return;
        }
        if let Some(post) = post
            && mode == TransferMode::Eager
            && self.was_held(done, post)
        {
            waits.held.push((done, post));
        }
        if post.is_some_and(|post| self.ended_soon_after(done, post)) {
            waits.accounted_for.insert(done);
        } else if let Some(post) = post
            && mode == TransferMode::Eager
            && self.shares_memory(source.thread, target.thread)
            && let Some(call) = self.call_that_released(done, post)
        {
            waits.released.push((done, call));
        }
        let is_long = step.leave - step.enter > MIN_BACK_PRESSURE_NANOS;
        if self.protocol.goes_by_frames {
            if let Some(buffered) = self.buffered(&transfer) {
                self.graph.wait_if_held(done, buffered);
            }
        } else if self.crosses(source.thread, target.thread)
            && (mode == TransferMode::Rendezvous || is_long)
        {
            waits.drains.push(BufferDrain { step: done, delivered, mode });
        }
    }

    /// The last part of a long call, in which whatever it waited for must have happened.
    #[inline]
    fn closing_part(&self, step: Node) -> Option<Span> {
        let step = self.graph.step(step);
        let length = step.leave - step.enter;
        let start = step.leave - length / HELD_TO_RELEASE_RATIO;
        (length >= MIN_RELEASED_NANOS).then_some(Span { start, end: step.leave })
    }

    #[inline]
    fn ended_soon_after(&self, step: Node, other: Node) -> bool {
        let entered = self.graph.step(other).enter;
        self.closing_part(step).is_some_and(|part| (part.start..part.end).contains(&entered))
    }

    fn shares_memory(&self, from: u32, to: u32) -> bool {
        !self.protocol.is_tcp && (self.threads.is_one_host || !self.crosses(from, to))
    }

    /// In shared memory, a send can last until its receiver, which has posted the receive and gone
    /// back to work, next enters the library. This finds that call, if `done` ended right after it.
    fn call_that_released(&self, done: Node, post: Node) -> Option<Node> {
        let Span { start, end } = self.closing_part(done)?;
        let lane = &self.graph.lanes[self.graph.step(post).lane as usize];
        let later = &self.graph.steps[post as usize + 1..lane.steps.end as usize];
        let call = post + 1 + later.partition_point(|step| step.enter < start) as Node;
        let was_away = call < lane.last_step()
            && self.graph.step(call).enter < end
            && self.graph.recorded_work(call) >= MIN_HELD_NANOS;
        was_away.then_some(call)
    }

    /// Whether a step was under way for a good while until another was entered.
    pub fn was_held(&self, step: Node, other: Node) -> bool {
        let (step, other) = (self.graph.step(step), self.graph.step(other));
        step.enter + MIN_HELD_NANOS < other.enter && other.enter < step.leave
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
        if self.threads.role(timeline, call.0) == CallRole::Poll {
            let end = self.graph.lanes[self.graph.step(found).lane as usize].last_step();
            for later in (found + 1..end).take(MAX_LATER_POLLS) {
                let step = self.graph.step(later);
                let role = self.threads.role(timeline, step.segment);
                if role == CallRole::Wait && !blocks || step.is(FRUITLESS) {
                    needed = later;
                }
                if role != CallRole::Poll {
                    break;
                }
            }
            self.graph.steps[found as usize].flags |= PROGRESS;
            let test = found - 1;
            if let Some(hop) = self.graph.hop_index(hop)
                && self.graph.step(test).is(FRUITLESS)
            {
                self.graph.missed.push(MissedHop { test, hop: hop as u32 });
            }
        }
        self.graph.wait_since(needed, hop, self.graph.step(found).leave);
    }
}
