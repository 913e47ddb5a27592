//! Point-to-point messages.

use laggard_model::{Envelope, Message, Nanos, Rank, Segment, TraceProblem};

use super::Replay;
use super::loose_ends::NO_COMM;
use super::requests::{Request, RequestKind};
use super::stack::Call;
use crate::otf2::conventions::RegionRole;

/// Holds a place among a thread's messages, and is removed at the end unless it is filled in.
const PLACEHOLDER: Envelope = Envelope { comm: NO_COMM, peer: Rank(0), tag: 0 };

#[inline(always)]
fn inset(time: Nanos) -> u16 {
    time.clamp(0, u16::MAX.into()) as u16
}

impl Replay<'_, '_> {
    #[inline(always)]
    fn envelope(&mut self, peer: u32, comm: u32, tag: u32) -> Envelope {
        if let Some(Some(comm)) = self.tables.communicators.comms.get(comm)
            && let Some(peer) = comm.peer(peer, self.rank)
        {
            return Envelope { comm: comm.id, peer, tag };
        }
        self.state.loose_ends.has_placeholders = true;
        // EZTrace passes MPI_PROC_NULL on, which is negative in every MPI.
        if peer as i32 >= 0 {
            self.note(TraceProblem::Undefined);
        }
        PLACEHOLDER
    }

    #[inline(always)]
    pub(super) fn send(&mut self, to: u32, comm: u32, tag: u32, bytes: u64, request: Option<u64>) {
        let call = self.call();
        let envelope = self.envelope(to, comm, tag);
        if envelope.comm != NO_COMM {
            self.totals.add_bytes(call.function, bytes);
        }
        let is_buffered = call.role == RegionRole::BufferedSend;
        let (completion, blocks) = match request {
            None => (call.segment, call.role == RegionRole::Send),
            Some(id) => {
                let kind = if is_buffered { RequestKind::Buffered } else { RequestKind::Send };
                self.open_request(id, kind, self.timeline.sends.len(), call);
                (Segment::NONE, false)
            }
        };
        let start = call.segment;
        let inset = inset(self.now - self.timeline.enter(start));
        self.timeline.sends.push(Message {
            envelope,
            start,
            completion,
            blocks,
            is_buffered,
            inset,
            bytes,
        });
    }

    #[inline(always)]
    pub(super) fn complete_send(&mut self, id: u64) {
        let call = self.call();
        match self.requests.remove(id) {
            Some(Request {
                kind: kind @ (RequestKind::Send | RequestKind::Buffered),
                index,
                ..
            }) => {
                let send = &mut self.timeline.sends[index as usize];
                send.completion = call.segment;
                send.blocks = call.role == RegionRole::Wait && kind == RequestKind::Send;
            }
            _ => self.started_elsewhere(id, RequestKind::Send, 0),
        }
    }

    #[inline(always)]
    pub(super) fn post_receive(&mut self, id: u64) {
        let call = self.call();
        self.open_request(id, RequestKind::Receive, self.timeline.receives.len(), call);
        self.timeline.receives.push(Message {
            envelope: PLACEHOLDER,
            start: call.segment,
            completion: Segment::NONE,
            blocks: false,
            is_buffered: false,
            inset: 0,
            bytes: 0,
        });
    }

    #[inline(always)]
    pub(super) fn receive(&mut self, from: u32, comm: u32, tag: u32, bytes: u64, id: Option<u64>) {
        let call = self.call();
        let mut envelope = self.envelope(from, comm, tag);
        // For a persistent receive EZTrace writes the wildcards that were posted, which are negative.
        if envelope.comm == NO_COMM || (tag as i32) < 0 {
            envelope = PLACEHOLDER;
            self.state.loose_ends.has_placeholders = true;
            self.state.loaded.holes.in_receives(self.timeline.enter(call.segment));
        }
        let start = call.segment;
        let completion = call.segment;
        let message = Message {
            envelope,
            start,
            completion,
            blocks: call.role.blocks(),
            is_buffered: false,
            inset: 0,
            bytes,
        };
        if let Some(id) = id {
            if let Some(Request { kind: RequestKind::Receive, index, .. }) =
                self.requests.remove(id)
            {
                let posted = &mut self.timeline.receives[index as usize];
                *posted = Message { start: posted.start, ..message };
                return self.arrived_receives.push((index, self.now));
            }
            self.started_elsewhere(id, RequestKind::Receive, self.timeline.receives.len());
        }
        self.arrived_receives.push((self.timeline.receives.len() as u32, self.now));
        self.timeline.receives.push(message);
    }

    /// Notes how long before its leave the messages of a call had arrived.
    #[inline(always)]
    pub(super) fn leave_receives(&mut self, call: Segment) {
        while let Some((index, time)) = self.arrived_receives.pop() {
            let receive = &mut self.timeline.receives[index as usize];
            if receive.completion == call && self.timeline.activities.len() == call.index() + 1 {
                receive.inset = inset(self.now - time);
            }
        }
    }

    pub(super) fn cancel(&mut self, id: u64) {
        self.state.loose_ends.has_placeholders = true;
        match self.requests.remove(id) {
            Some(request) => request.cancel(&mut self.timeline),
            None => self.started_elsewhere(id, RequestKind::Cancelled, 0),
        }
    }

    /// `index` is the operation's place in its list in the timeline.
    #[inline(always)]
    pub(super) fn open_request(&mut self, id: u64, kind: RequestKind, index: usize, call: Call) {
        let request =
            Request { kind, index: index as u32, call: call.segment, function: call.function };
        if !self.requests.has_room(id) {
            self.make_room_for_request(id);
        }
        self.requests.insert(id, request);
    }

    #[inline(never)]
    fn make_room_for_request(&mut self, id: u64) {
        if let Some(earlier) = self.requests.make_room(id) {
            self.left_open(id, earlier);
        }
    }
}
