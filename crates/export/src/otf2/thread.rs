//! The records of one thread: its regions, and within each call what that starts and completes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::ops::Range;

use laggard_load::conventions::{EarlyEnd, Mark, RegionRole};
use laggard_model::{CollectiveOp, Ending, Envelope, Nanos, Process, Run, Segment, Step, Timeline};
use laggard_otf2::codes::sync_level;
use laggard_otf2::{Event, EventWriter};

use super::catalogue::{ArchiveRegion, Catalogue};

/// Stands in for [`Envelope::PARTITIONED`], with which a tag would be negative, as a wildcard is.
const PARTITIONED_TAG_BIT: u32 = 1 << 30;

/// The lists of a timeline, in the order in which a call's completions are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum OperationKind {
    Collective,
    Receive,
    Send,
    Epoch,
}

impl OperationKind {
    const COUNT: u64 = 4;

    /// A request id that no other operation of the thread has.
    pub(super) fn request(self, index: usize) -> u64 {
        Self::COUNT * index as u64 + self as u64
    }
}

/// How many items of each of a timeline's lists have been written.
#[derive(Default)]
struct Written {
    collectives: usize,
    receives: usize,
    sends: usize,
    epochs: usize,
    probes: usize,
    team_events: usize,
}

/// An operation that has started. They sort in the order in which their completions are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct OpenOperation {
    completion: Segment,
    kind: OperationKind,
    index: usize,
}

/// An envelope as records have it.
struct Address {
    peer: u32,
    comm: u32,
    tag: u32,
}

pub(super) struct ThreadWriter<'a> {
    pub(super) catalogue: &'a Catalogue,
    pub(super) process: &'a Process,
    pub(super) timeline: &'a Timeline,
    origin: Nanos,
    events: &'a mut EventWriter,
    written: Written,
    open: BinaryHeap<Reverse<OpenOperation>>,
    /// The receives that never complete.
    incomplete: Vec<u32>,
}

pub(super) fn save(
    run: &Run,
    catalogue: &Catalogue,
    process: &Process,
    thread: usize,
    origin: Nanos,
    events: &mut EventWriter,
) -> io::Result<()> {
    let Some(timeline) = process.shown_timelines().nth(thread) else { return Ok(()) };
    let incomplete = (timeline.receives.iter().zip(0..))
        .filter_map(|(receive, index)| (receive.completion == Segment::NONE).then_some(index))
        .collect();
    let mut writer = ThreadWriter {
        catalogue,
        process,
        timeline,
        origin,
        events,
        written: Written::default(),
        open: BinaryHeap::new(),
        incomplete,
    };
    let end = early_end(process).filter(|_| thread == 0);
    timeline.walk(&run.tree, |time, step| match step {
        Step::Enter(path) => writer.write(time, Event::Enter { region: catalogue.region(path).id }),
        Step::Leave(path) => writer.write(time, Event::Leave { region: catalogue.region(path).id }),
        Step::Begin(segment) => writer.begin(segment),
        Step::End(segment) => {
            writer.end(segment)?;
            let is_last = segment.index() + 1 == timeline.activities.len();
            end.filter(|_| is_last).map_or(Ok(()), |end| writer.mark(Mark::End(end)))
        }
    })
}

fn early_end(process: &Process) -> Option<EarlyEnd> {
    let mut collectives = process.threads.iter().flat_map(|thread| &thread.collectives);
    match process.ending {
        Ending::Stopped { in_call: true, .. } => Some(EarlyEnd::StoppedInCall),
        Ending::Stopped { .. } => Some(EarlyEnd::Stopped),
        Ending::Finished => {
            collectives.all(|own| own.op != CollectiveOp::Finalize).then_some(EarlyEnd::OfPart)
        }
    }
}

/// The indices of the items from `next` on that begin by this segment. `next` moves past them.
fn due<T>(items: &[T], next: &mut usize, by: Segment, start: fn(&T) -> Segment) -> Range<usize> {
    let count = items[*next..].iter().take_while(|item| start(item) <= by).count();
    *next += count;
    *next - count..*next
}

impl ThreadWriter<'_> {
    pub(super) fn write(&mut self, time: Nanos, event: Event) -> io::Result<()> {
        self.events.write((time - self.origin).max(0) as u64, event)
    }

    /// Adds a mark at the time of the latest event.
    pub(super) fn mark(&mut self, mark: Mark) -> io::Result<()> {
        self.mark_at(self.origin, mark)
    }

    fn mark_at(&mut self, time: Nanos, mark: Mark) -> io::Result<()> {
        let (parameter, value) = mark.encode();
        self.write(time, Event::ParameterUnsignedInt { parameter, value })
    }

    pub(super) fn region(&self, segment: Segment) -> Option<ArchiveRegion> {
        Some(self.catalogue.region(self.timeline.activities[segment.index()].path().ok()?))
    }

    pub(super) fn role(&self, segment: Segment) -> RegionRole {
        self.region(segment).map_or(RegionRole::Plain, |region| region.role)
    }

    pub(super) fn await_completion(
        &mut self,
        completion: Segment,
        kind: OperationKind,
        index: usize,
    ) {
        if completion != Segment::NONE {
            self.open.push(Reverse(OpenOperation { completion, kind, index }));
        }
    }

    fn address(&self, envelope: Envelope) -> Address {
        let is_partitioned = envelope.tag != envelope.plain_tag();
        Address {
            peer: self.catalogue.position(envelope.comm, envelope.peer),
            comm: envelope.comm.0,
            tag: envelope.plain_tag() | if is_partitioned { PARTITIONED_TAG_BIT } else { 0 },
        }
    }

    fn begin(&mut self, segment: Segment) -> io::Result<()> {
        let timeline = self.timeline;
        let enter = timeline.enter(segment);
        for at in
            due(&timeline.team_events, &mut self.written.team_events, segment, |own| own.segment)
        {
            let event = timeline.team_events[at];
            self.mark_at(enter, Mark::Team(event.team, event.kind))?;
        }
        for at in due(&timeline.probes, &mut self.written.probes, segment, |probe| probe.segment) {
            let receive = timeline.probes[at].receive;
            if let Err(before) = self.incomplete.binary_search(&receive) {
                self.mark_at(enter, Mark::Probe(receive - before as u32))?;
            }
        }
        let Written { collectives, receives, sends, epochs, .. } = &mut self.written;
        let collectives = due(&timeline.collectives, collectives, segment, |own| own.start);
        let receives = due(&timeline.receives, receives, segment, |receive| receive.start);
        let sends = due(&timeline.sends, sends, segment, |send| send.start);
        let epochs = due(&timeline.epochs, epochs, segment, |epoch| epoch.open);
        for index in receives {
            self.await_completion(
                timeline.receives[index].completion,
                OperationKind::Receive,
                index,
            );
            if !self.is_blocking_receive(index) {
                self.write(
                    enter,
                    Event::MpiIrecvRequest { request: OperationKind::Receive.request(index) },
                )?;
            }
        }
        sends.into_iter().try_for_each(|index| self.start_send(index, enter))?;
        for index in epochs {
            self.await_completion(timeline.epochs[index].close, OperationKind::Epoch, index);
            self.synchronise_group(index, enter, 0)?;
        }
        collectives.into_iter().try_for_each(|index| self.start_collective(index))
    }

    fn end(&mut self, segment: Segment) -> io::Result<()> {
        let leave = self.timeline.leave(segment);
        while let Some(&Reverse(OpenOperation { completion, kind, index })) = self.open.peek()
            && completion <= segment
        {
            self.open.pop();
            match kind {
                OperationKind::Collective => self.complete_collective(index)?,
                OperationKind::Receive => self.complete_receive(index, leave)?,
                OperationKind::Send => self.complete_send(index, leave)?,
                OperationKind::Epoch => {
                    self.synchronise_group(index, leave, sync_level::PROCESS | sync_level::MEMORY)?;
                }
            }
        }
        Ok(())
    }

    fn start_send(&mut self, index: usize, time: Nanos) -> io::Result<()> {
        let send = self.timeline.sends[index];
        let Address { peer: receiver, comm, tag } = self.address(send.envelope);
        let bytes = send.bytes;
        if send.completion == send.start {
            self.write(time, Event::MpiSend { receiver, comm, tag, bytes })?;
            return self.mark_send(index, self.role(send.start) == RegionRole::Send);
        }
        self.await_completion(send.completion, OperationKind::Send, index);
        let request = OperationKind::Send.request(index);
        self.write(time, Event::MpiIsend { receiver, comm, tag, bytes, request })
    }

    fn complete_send(&mut self, index: usize, time: Nanos) -> io::Result<()> {
        let send = self.timeline.sends[index];
        self.write(time, Event::MpiIsendComplete { request: OperationKind::Send.request(index) })?;
        let is_buffered = self.role(send.start) == RegionRole::BufferedSend;
        self.mark_send(index, self.role(send.completion) == RegionRole::Wait && !is_buffered)
    }

    fn mark_send(&mut self, index: usize, seems_to_block: bool) -> io::Result<()> {
        match self.timeline.sends[index].blocks {
            blocks if blocks == seems_to_block => Ok(()),
            blocks => self.mark(Mark::SendBlocks(index as u32, blocks)),
        }
    }

    /// Whether one record at the call's end will do. That would put it after others of its call.
    fn is_blocking_receive(&self, index: usize) -> bool {
        let receive = self.timeline.receives[index];
        receive.start == receive.completion
            && self.timeline.receives.get(index + 1).is_none_or(|next| next.start > receive.start)
    }

    fn complete_receive(&mut self, index: usize, time: Nanos) -> io::Result<()> {
        let receive = self.timeline.receives[index];
        let Address { peer: sender, comm, tag } = self.address(receive.envelope);
        let bytes = receive.bytes;
        let request = OperationKind::Receive.request(index);
        let event = match self.is_blocking_receive(index) {
            true => Event::MpiRecv { sender, comm, tag, bytes },
            false => Event::MpiIrecv { sender, comm, tag, bytes, request },
        };
        self.write(time, event)?;
        if receive.blocks != self.role(receive.completion).blocks() {
            self.mark(Mark::ReceiveBlocks(index as u32, receive.blocks))?;
        }
        Ok(())
    }

    fn synchronise_group(&mut self, index: usize, time: Nanos, level: u32) -> io::Result<()> {
        let epoch = &self.timeline.epochs[index];
        let window = self.catalogue.window(epoch.window);
        let group = self.catalogue.group(&epoch.peers);
        self.write(time, Event::RmaGroupSync { level, window, group })
    }
}
