//! The records of one thread: its regions, and within each call what that starts and completes.

use std::cmp::Reverse;
use std::collections::BinaryHeap;
use std::io;
use std::ops::Range;

use laggard_load::conventions::Role;
use laggard_load::conventions::{End, Mark};
use laggard_model::{CollectiveOp, Ending, Envelope, Nanos, Process, Run, Segment, Step, Timeline};
use laggard_otf2::codes::sync_level;
use laggard_otf2::{Event, EventWriter};

use super::catalogue::{Catalogue, Region};

/// The lists of a timeline, in the order in which a call's completions are written.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Sort {
    Collective,
    Receive,
    Send,
    Epoch,
}

impl Sort {
    pub(super) fn request(self, index: usize) -> u64 {
        4 * index as u64 + self as u64
    }
}

pub(super) struct Saver<'a> {
    pub(super) catalogue: &'a Catalogue,
    pub(super) process: &'a Process,
    pub(super) timeline: &'a Timeline,
    origin: Nanos,
    events: &'a mut EventWriter,
    /// How many operations of each sort, probes and team events have been written.
    started: [usize; 4],
    probes: usize,
    team_events: usize,
    /// What has started, by the segment that completes it.
    open: BinaryHeap<Reverse<(Segment, Sort, usize)>>,
    /// The receives that never complete.
    incomplete: Vec<u32>,
}

pub(super) fn save(
    run: &Run,
    catalogue: &Catalogue,
    (process, thread): (&Process, usize),
    origin: Nanos,
    events: &mut EventWriter,
) -> io::Result<()> {
    let timeline = &process.threads[thread];
    let receives = timeline.receives.iter().zip(0..);
    let incomplete = receives.filter(|r| r.0.completion == Segment::NONE).map(|r| r.1).collect();
    let (started, probes, team_events, open) = Default::default();
    let mut saver = Saver {
        catalogue,
        process,
        timeline,
        origin,
        events,
        started,
        probes,
        team_events,
        open,
        incomplete,
    };
    let end = early_end(process).filter(|_| thread == 0);
    timeline.walk(&run.tree, |time, step| match step {
        Step::Enter(path) => saver.write(time, Event::Enter { region: catalogue.region(path).id }),
        Step::Leave(path) => saver.write(time, Event::Leave { region: catalogue.region(path).id }),
        Step::Begin(segment) => saver.begin(segment),
        Step::End(segment) => {
            saver.end(segment)?;
            let is_last = segment.index() + 1 == timeline.activities.len();
            end.filter(|_| is_last).map_or(Ok(()), |end| saver.mark(Mark::End(end)))
        }
    })
}

fn early_end(process: &Process) -> Option<End> {
    let mut collectives = process.threads.iter().flat_map(|thread| &thread.collectives);
    match process.ending {
        Ending::Stopped { in_call: true, .. } => Some(End::StoppedInCall),
        Ending::Stopped { .. } => Some(End::Stopped),
        Ending::Finished => {
            collectives.all(|c| c.op != CollectiveOp::Finalize).then_some(End::OfPart)
        }
    }
}

/// The indices of the items from `next` on that begin by this segment. `next` moves past them.
fn due<T>(items: &[T], next: &mut usize, by: Segment, start: fn(&T) -> Segment) -> Range<usize> {
    let count = items[*next..].iter().take_while(|item| start(item) <= by).count();
    *next += count;
    *next - count..*next
}

impl Saver<'_> {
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

    pub(super) fn region(&self, segment: Segment) -> Option<Region> {
        Some(self.catalogue.region(self.timeline.activities[segment.index()].path().ok()?))
    }

    pub(super) fn role(&self, segment: Segment) -> Role {
        self.region(segment).map_or(Role::Plain, |region| region.role)
    }

    pub(super) fn expect(&mut self, completion: Segment, sort: Sort, index: usize) {
        if completion != Segment::NONE {
            self.open.push(Reverse((completion, sort, index)));
        }
    }

    /// The peer, the communicator and the tag, as records have them.
    fn address(&self, Envelope { comm, peer, tag }: Envelope) -> (u32, u32, u32) {
        // The top bit sets partitioned messages apart, and would read as a wildcard.
        let tag = if tag >> 31 == 0 { tag } else { tag & !(1 << 31) | 1 << 30 };
        (self.catalogue.position(comm, peer), comm.0, tag)
    }

    fn begin(&mut self, segment: Segment) -> io::Result<()> {
        let (timeline, enter) = (self.timeline, self.timeline.enter(segment));
        for at in due(&timeline.team_events, &mut self.team_events, segment, |e| e.segment) {
            let event = timeline.team_events[at];
            self.mark_at(enter, Mark::Team(event.team, event.kind))?;
        }
        for at in due(&timeline.probes, &mut self.probes, segment, |probe| probe.segment) {
            let receive = timeline.probes[at].receive;
            if let Err(before) = self.incomplete.binary_search(&receive) {
                self.mark_at(enter, Mark::Probe(receive - before as u32))?;
            }
        }
        let [collectives, receives, sends, epochs] = &mut self.started;
        let collectives = due(&timeline.collectives, collectives, segment, |c| c.start);
        let receives = due(&timeline.receives, receives, segment, |receive| receive.start);
        let sends = due(&timeline.sends, sends, segment, |send| send.start);
        let epochs = due(&timeline.epochs, epochs, segment, |epoch| epoch.open);
        for index in receives {
            self.expect(timeline.receives[index].completion, Sort::Receive, index);
            if !self.is_blocking_receive(index) {
                self.write(
                    enter,
                    Event::MpiIrecvRequest { request: Sort::Receive.request(index) },
                )?;
            }
        }
        sends.into_iter().try_for_each(|index| self.start_send(index, enter))?;
        for index in epochs {
            self.expect(timeline.epochs[index].close, Sort::Epoch, index);
            self.synchronise_group(index, enter, 0)?;
        }
        collectives.into_iter().try_for_each(|index| self.start_collective(index))
    }

    fn end(&mut self, segment: Segment) -> io::Result<()> {
        let leave = self.timeline.leave(segment);
        while let Some(&Reverse((_, sort, index))) = self.open.peek().filter(|o| o.0.0 <= segment) {
            self.open.pop();
            match sort {
                Sort::Collective => self.complete_collective(index)?,
                Sort::Receive => self.complete_receive(index, leave)?,
                Sort::Send => self.complete_send(index, leave)?,
                Sort::Epoch => {
                    self.synchronise_group(index, leave, sync_level::PROCESS | sync_level::MEMORY)?;
                }
            }
        }
        Ok(())
    }

    fn start_send(&mut self, index: usize, time: Nanos) -> io::Result<()> {
        let send = self.timeline.sends[index];
        let ((receiver, comm, tag), bytes) = (self.address(send.envelope), send.bytes);
        if send.completion == send.start {
            self.write(time, Event::MpiSend { receiver, comm, tag, bytes })?;
            return self.mark_send(index, self.role(send.start) == Role::Send);
        }
        self.expect(send.completion, Sort::Send, index);
        let request = Sort::Send.request(index);
        self.write(time, Event::MpiIsend { receiver, comm, tag, bytes, request })
    }

    fn complete_send(&mut self, index: usize, time: Nanos) -> io::Result<()> {
        let send = self.timeline.sends[index];
        self.write(time, Event::MpiIsendComplete { request: Sort::Send.request(index) })?;
        let is_buffered = self.role(send.start) == Role::BufferedSend;
        self.mark_send(index, self.role(send.completion) == Role::Wait && !is_buffered)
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
        let ((sender, comm, tag), bytes) = (self.address(receive.envelope), receive.bytes);
        let request = Sort::Receive.request(index);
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
        let (window, group) =
            (self.catalogue.window(epoch.window), self.catalogue.group(&epoch.peers));
        self.write(time, Event::RmaGroupSync { level, window, group })
    }
}
