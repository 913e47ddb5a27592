//! Hands over the operations so far as [pieces](laggard_model::pieces), and keeps those still open.

use std::mem::take;

use laggard_model::{Piece, Segment, Timeline};

use super::pending::{self, CallRef, Delivery, PendingMessage, PendingMessages};
use super::{Operations, Started};

/// For each thread, the segments that what is still open refers to, in order.
struct OpenSegments(Vec<Vec<Segment>>);

impl OpenSegments {
    fn stand_in(&self, thread: u32, segment: Segment) -> Option<Segment> {
        let place = self.0[thread as usize].binary_search(&segment).ok()?;
        Some(Segment(place as u32))
    }

    /// Whether an operation will be given again.
    fn holds(&self, thread: u32, start: Segment, completion: Segment) -> bool {
        completion == Segment::NONE && self.stand_in(thread, start).is_some()
    }
}

/// The items of a list that stay, with their former indices.
struct Staying<T> {
    items: Vec<T>,
    former: Vec<u32>,
}

impl<T: Clone> Staying<T> {
    fn among(list: &[T], stays: impl Fn(&T) -> bool) -> Staying<T> {
        let staying = list.iter().zip(0..).filter(|(item, _)| stays(item));
        let (items, former) = staying.map(|(item, index)| (item.clone(), index)).unzip();
        Staying { items, former }
    }
}

fn renumber(index: &mut u32, former: &[u32]) {
    *index = former.partition_point(|&earlier| earlier < *index) as u32;
}

impl Operations {
    /// Completes the finished `timelines` as pieces. Also gives the timelines to go on with, which
    /// have only the stand-ins and the operations that are open.
    pub fn cut(
        &mut self,
        mut timelines: Vec<Timeline>,
        main: usize,
        delivery: Delivery,
    ) -> (Vec<Piece>, Vec<Timeline>) {
        let open = self.open_segments(&timelines);
        let is_open = |own: &PendingMessage| {
            open.holds(own.thread, own.message.start, own.message.completion)
        };
        let sends = Staying::among(&self.sends.all, is_open);
        let receives = Staying::among(&self.receives.all, is_open);

        let mut next = Vec::new();
        let mut former_collectives = Vec::new();
        let mut former_epochs = Vec::new();
        for (timeline, thread) in timelines.iter().zip(0..) {
            let segments = open.0[thread as usize].iter();
            let collectives = Staying::among(&timeline.collectives, |own| {
                open.holds(thread, own.start, own.completion)
            });
            let epochs =
                Staying::among(&timeline.epochs, |own| open.holds(thread, own.open, own.close));
            let mut stand_ins = Timeline {
                times: segments.clone().map(|&own| timeline.enter(own)).collect(),
                activities: segments.map(|own| timeline.activities[own.index()]).collect(),
                collectives: collectives.items,
                epochs: epochs.items,
                ..Timeline::default()
            };
            stand_ins.for_each_segment(|own| *own = open.stand_in(thread, *own).unwrap_or(*own));
            stand_ins.times.reserve(timeline.times.len());
            stand_ins.activities.reserve(timeline.times.len());
            next.push(stand_ins);
            former_collectives.push(collectives.former);
            former_epochs.push(epochs.former);
        }

        // A probe has waited for its message, whenever that is received.
        for (&envelope, &probe) in &self.probed {
            self.receives.all.push(PendingMessage::probed(envelope, probe));
        }
        take(&mut self.early_operations).enter_in(&mut timelines[main]);
        pending::deliver(&self.sends.all, &mut self.receives.all, &mut timelines, delivery);

        self.for_each_started(|started| match started {
            Started::Send { slot, .. } => renumber(slot, &sends.former),
            Started::Receive { slot, .. } => renumber(slot, &receives.former),
            Started::Collective { thread, index, .. } => {
                renumber(index, &former_collectives[*thread as usize]);
            }
            Started::Transfer { .. } => {}
        });
        for (thread, index) in self.epochs.values_mut() {
            renumber(index, &former_epochs[*thread as usize]);
        }
        let to_stand_in = |thread, segment: &mut Segment| {
            *segment = open.stand_in(thread, *segment).unwrap_or_default();
        };
        self.for_each_open_call(to_stand_in);
        self.sends.start_again(sends.items, to_stand_in);
        self.receives.start_again(receives.items, to_stand_in);

        let pieces = timelines.into_iter().zip(open.0);
        (pieces.map(|(timeline, open)| Piece { timeline, stand_ins: 0, open }).collect(), next)
    }

    /// The slots of the open receives whose sender or tag is not yet known, if `is_wanted` accepts the
    /// thread and the segment in which they start.
    pub fn unresolved_receives(&mut self, is_wanted: impl Fn(u32, Segment) -> bool) -> Vec<u32> {
        let mut slots = Vec::new();
        self.for_each_started(|started| {
            if let Started::Receive { slot, .. } = *started {
                slots.push(slot);
            }
        });
        slots.retain(|&slot| {
            let receive = &self.receives.all[slot as usize];
            !self.is_resolved(slot) && is_wanted(receive.thread, receive.message.start)
        });
        slots
    }

    pub fn is_resolved(&self, slot: u32) -> bool {
        let receive = &self.receives.all[slot as usize];
        receive.is_known || receive.message.completion != Segment::NONE
    }

    fn open_segments(&mut self, timelines: &[Timeline]) -> OpenSegments {
        let mut calls = Vec::new();
        self.for_each_open_call(|thread, &mut segment| calls.push(CallRef { thread, segment }));
        let mut all_started = Vec::new();
        self.for_each_started(|started| all_started.push(*started));
        for started in all_started {
            if let Started::Collective { thread, index, .. } = started {
                let segment = timelines[thread as usize].collectives[index as usize].start;
                calls.push(CallRef { thread, segment });
            } else if let Some(pending) = self.pending_message(&started) {
                calls.push(CallRef { thread: pending.thread, segment: pending.message.start });
                calls.extend(pending.probe);
            }
        }
        for &(thread, index) in self.epochs.values() {
            let segment = timelines[thread as usize].epochs[index as usize].open;
            calls.push(CallRef { thread, segment });
        }

        let mut open = vec![Vec::new(); timelines.len()];
        calls.into_iter().for_each(|call| open[call.thread as usize].push(call.segment));
        for segments in &mut open {
            segments.sort_unstable();
            segments.dedup();
        }
        OpenSegments(open)
    }

    /// Hands over each operation that a later call may complete.
    fn for_each_started(&mut self, mut visit: impl FnMut(&mut Started)) {
        let of_requests = self.requests.open.values_mut().flatten().map(|own| &mut own.operations);
        for both in of_requests.chain(self.split_operations.values_mut()) {
            both.outgoing.iter_mut().chain(&mut both.receive).for_each(&mut visit);
        }
    }

    /// Hands over the thread and the segment of each call that made a request, a lock or a probe
    /// which is still in force.
    fn for_each_open_call(&mut self, mut visit: impl FnMut(u32, &mut Segment)) {
        self.requests.open.retain(|_, uses| !uses.is_empty());
        let of_requests = self.requests.open.values_mut().flatten().map(|own| &mut own.call);
        let calls = of_requests.chain(self.requests.persistent_calls.values_mut());
        for call in calls.chain(self.probed.values_mut()) {
            visit(call.thread, &mut call.segment);
        }
        self.windows.lock_calls().for_each(|call| visit(call.thread, &mut call.segment));
    }
}

impl PendingMessages {
    /// Keeps only these, and the list's memory.
    fn start_again(&mut self, open: Vec<PendingMessage>, to_stand_in: impl Fn(u32, &mut Segment)) {
        self.all.clear();
        self.free_slots.clear();
        for mut pending in open {
            to_stand_in(pending.thread, &mut pending.message.start);
            pending
                .probe
                .iter_mut()
                .for_each(|probe| to_stand_in(probe.thread, &mut probe.segment));
            self.all.push(pending);
        }
    }
}
