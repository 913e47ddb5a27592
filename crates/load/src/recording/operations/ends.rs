//! Starts and completes single operations.

use laggard_model::{Collective, CommId, Envelope, Message, Rank, Segment, Skipped};

use super::{At, Operations, Timelines, View, envelope};
use crate::recording::drafts::Draft;

/// What a call's arguments ask for.
#[derive(Clone)]
pub(super) enum Operation {
    Send { envelope: Envelope, bytes: u64, is_buffered: bool, may_block: bool },
    Receive { view: View, peer: i32, tag: i32, mark: u32 },
    Collective(Collective),
}

/// An operation that has started.
#[derive(Clone)]
pub(super) enum Started {
    Send { draft: u32, may_block: bool },
    Receive { draft: u32, view: View, peer: i32, tag: i32 },
    Collective { thread: u32, index: u32 },
}

impl Operation {
    pub fn payload(&self) -> u64 {
        match self {
            Operation::Send { bytes, .. } => *bytes,
            Operation::Receive { .. } => 0,
            Operation::Collective(collective) => collective.bytes_sent,
        }
    }
}

impl Operations<'_> {
    #[inline]
    pub(super) fn start_all(
        &mut self,
        asked: &mut [Option<Operation>; 2],
        at: At,
        timelines: &mut impl Timelines,
    ) -> [Option<Started>; 2] {
        asked.each_mut().map(|operation| Some(self.start(operation.take()?, at, timelines)))
    }

    #[inline]
    pub(super) fn start(
        &mut self,
        operation: Operation,
        at: At,
        timelines: &mut impl Timelines,
    ) -> Started {
        let draft = |envelope: Option<Envelope>, bytes| {
            let unknown = Envelope { comm: CommId(0), peer: Rank(0), tag: 0 };
            let (start, completion, thread) = (at.segment, Segment::NONE, at.thread);
            let message = Message {
                envelope: envelope.unwrap_or(unknown),
                start,
                completion,
                blocks: false,
                is_buffered: false,
                inset: 0,
                bytes,
            };
            Draft { is_real: envelope.is_some(), message, thread, completer: thread, probe: None }
        };
        match operation {
            Operation::Send { envelope, bytes, is_buffered, may_block } => {
                let mut send = draft(Some(envelope), bytes);
                send.message.is_buffered = is_buffered;
                let draft = self.sends.add(send, at.is_early);
                Started::Send { draft, may_block }
            }
            Operation::Receive { view, peer, tag, mark } => {
                let known = envelope(&view, peer, tag)
                    .map(|known| Envelope { tag: known.tag | mark, ..known });
                let probe = known
                    .filter(|_| !self.probed.is_empty())
                    .and_then(|known| self.probed.remove(&known));
                let draft = self.receives.add(Draft { probe, ..draft(known, 0) }, at.is_early);
                Started::Receive { draft, view, peer, tag }
            }
            Operation::Collective(collective) => {
                let list = &mut timelines.of(at.thread).collectives;
                list.push(Collective { start: at.segment, ..collective });
                Started::Collective { thread: at.thread, index: list.len() as u32 - 1 }
            }
        }
    }

    pub(super) fn draft(&mut self, started: &Started) -> Option<&mut Draft> {
        match *started {
            Started::Send { draft, .. } => Some(&mut self.sends.all[draft as usize]),
            Started::Receive { draft, .. } => Some(&mut self.receives.all[draft as usize]),
            Started::Collective { .. } => None,
        }
    }

    /// A timeline refers only to its own segments. So a send or collective that another thread
    /// completes is left without its completion, and a receive moves to that thread.
    #[inline]
    pub(super) fn complete(
        &mut self,
        started: Started,
        at: At,
        status: Option<(i32, i32, u64)>,
        timelines: &mut impl Timelines,
    ) {
        if !at.is_early {
            return self.note_completion(started, at, status, timelines);
        }
        self.note_completion(started.clone(), at, status, timelines);
        match started {
            Started::Send { draft, .. } => {
                self.sends.forget(draft, Skipped::Sends, &mut self.early_operations)
            }
            Started::Receive { draft, .. } => {
                self.receives.forget(draft, Skipped::Receives, &mut self.early_operations);
            }
            Started::Collective { thread, index } => {
                let list = &mut timelines.of(thread).collectives;
                let is_last = index as usize + 1 == list.len();
                list.pop_if(|_| is_last).inspect(|last| self.early_operations.add_collective(last));
            }
        }
    }

    #[inline(always)]
    fn note_completion(
        &mut self,
        started: Started,
        at: At,
        status: Option<(i32, i32, u64)>,
        timelines: &mut impl Timelines,
    ) {
        match started {
            Started::Send { draft, may_block } => {
                let draft = &mut self.sends.all[draft as usize];
                if draft.thread == at.thread {
                    (draft.message.completion, draft.message.blocks) =
                        (at.segment, at.blocks && may_block);
                }
            }
            Started::Receive { draft, view, peer, tag } => {
                let draft = &mut self.receives.all[draft as usize];
                (draft.message.completion, draft.message.blocks, draft.completer) =
                    (at.segment, at.blocks, at.thread);
                let Some((source, sent_tag, bytes)) = status else { return };
                draft.message.bytes = bytes;
                // What was posted counts before the status, which some libraries leave empty.
                let (peer, tag) =
                    (if peer < 0 { source } else { peer }, if tag < 0 { sent_tag } else { tag });
                if let Some(envelope) = envelope(&view, peer, tag).filter(|_| !draft.is_real) {
                    (draft.message.envelope, draft.is_real) = (envelope, true);
                    draft.probe = self.probed.remove(&envelope);
                }
            }
            Started::Collective { thread, index } if thread == at.thread => {
                let collective = &mut timelines.of(thread).collectives[index as usize];
                (collective.completion, collective.blocks) = (at.segment, at.blocks);
            }
            Started::Collective { .. } => {}
        }
    }
}
