//! Entering and leaving regions.

use laggard_model::{CollectiveOp, Nanos, PathId, Phase, RegionId, Segment, TraceProblem};

use super::Replay;
use crate::otf2::conventions::RegionRole;
use crate::otf2::paths::NO_PATH;
use crate::otf2::regions::Region;

/// How far down the stack the enter of a leave is looked for, which keeps the time linear.
const MAX_FRAMES_SEARCHED: usize = 256;

/// A region that has been entered and not left.
#[derive(Clone, Copy)]
pub(super) struct OpenRegion {
    pub(super) region: Region,
    /// The archive's id of the region, which spares a leave the look-up.
    id: u32,
    /// Where the thread is when it has left.
    caller: PathId,
    /// The first segment.
    pub(super) segment: Segment,
    /// Whether a record of communication lies in it.
    has_records: bool,
    /// [`Replay::mpi_time`] less the time, at the enter. The same difference at the leave then tells
    /// how much of the call was not in calls within it.
    mpi_balance: Nanos,
}

/// The MPI call that holds a record.
#[derive(Clone, Copy)]
pub(super) struct Call {
    pub(super) segment: Segment,
    pub(super) role: RegionRole,
    pub(super) function: Option<RegionId>,
}

impl Replay<'_, '_> {
    pub(super) fn enter(&mut self, region: Region, id: u32, mut path: PathId) {
        if region.role == RegionRole::Parallel && self.teams.is_empty() && self.stack.is_empty() {
            path = self.enter_unnamed_team(region).unwrap_or(path);
        }
        let segment = Segment(self.segments() as u32);
        self.enter_plainly(region, id, path);
        match region.role {
            RegionRole::Init => self.join_world(CollectiveOp::Init, segment),
            RegionRole::Finalize => self.join_world(CollectiveOp::Finalize, segment),
            _ => {}
        }
    }

    /// Enters a region whose role calls for nothing else.
    #[inline(always)]
    pub(super) fn enter_plainly(&mut self, region: Region, id: u32, path: PathId) {
        let caller = std::mem::replace(&mut self.path, path);
        let mpi_balance = self.mpi_time - self.now;
        let segment = self.begin(path);
        self.stack.push(OpenRegion {
            region,
            id,
            caller,
            segment,
            has_records: false,
            mpi_balance,
        });
    }

    #[inline(always)]
    pub(super) fn leave(&mut self, id: u32) {
        if self.stack.last().is_none_or(|top| top.id != id) && !self.unwind_to(id) {
            return;
        }
        let Some(frame) = self.stack.pop() else { return };
        self.path = frame.caller;
        match frame.region.role {
            RegionRole::Plain => {}
            RegionRole::TeamBarrier => self.leave_barrier(),
            RegionRole::Parallel if self.leave_unnamed_team() => return,
            RegionRole::Parallel => {}
            _ => self.leave_call(frame),
        }
        self.resume();
    }

    /// Begins a segment on the current path.
    #[inline(always)]
    pub(super) fn resume(&mut self) -> Segment {
        let path = match self.path {
            NO_PATH => self.paths.child(NO_PATH, self.tables.regions.outside),
            path => path,
        };
        self.begin(path)
    }

    /// As [`Timeline::begin`](laggard_model::Timeline::begin), for a time that is known not to decrease.
    #[inline(always)]
    fn begin(&mut self, path: PathId) -> Segment {
        let segment = Segment(self.segments() as u32);
        self.timeline.times.push(self.now);
        self.timeline.activities.push(path.into());
        segment
    }

    /// An MPI call is one segment, so what ran inside it (a callback, the I/O under MPI-IO) is folded
    /// into it, unless that has communication of its own.
    #[inline(always)]
    fn leave_call(&mut self, frame: OpenRegion) {
        let after = frame.segment.index() + 1;
        if self.segments() > after && self.last_referenced <= frame.segment {
            self.timeline.times.truncate(after);
            self.timeline.activities.truncate(after);
        }
        self.leave_receives(frame.segment);
        // Calls within this one have been counted already.
        let own_time = self.now + frame.mpi_balance - self.mpi_time;
        self.add_call_time(frame, own_time);
    }

    #[inline(always)]
    fn add_call_time(&mut self, frame: OpenRegion, time: Nanos) {
        self.mpi_time += time;
        self.last_call = Some(frame.region.id);
        self.totals.add_call(frame.region, time, frame.has_records);
        if !frame.has_records && frame.region.role.starts_operation() {
            self.lacks_records(frame);
        }
    }

    #[cold]
    fn lacks_records(&mut self, frame: OpenRegion) {
        let holes = &mut self.state.loaded.holes;
        let time = self.timeline.enter(frame.segment);
        match frame.region.role {
            RegionRole::Collective | RegionRole::Neighbourhood => holes.in_collectives(time),
            RegionRole::SendReceive => {
                holes.in_sends(time);
                holes.in_receives(time);
            }
            // Plain sends and receives lack a record only where the peer is MPI_PROC_NULL.
            _ => {}
        }
    }

    /// Drops the frames above the latest enter of a region, and says whether there is one.
    #[cold]
    fn unwind_to(&mut self, id: u32) -> bool {
        let region = self.region(id);
        // EZTrace's last region overlaps the end of the thread, which does no harm.
        let eztrace_end = self.tables.regions.eztrace_end;
        let top = self.stack.last().map(|top| top.region.id);
        let is_harmless = eztrace_end.is_some() && [top, Some(region.id)].contains(&eztrace_end);
        if top != Some(region.id) && !is_harmless {
            self.note(TraceProblem::Unbalanced);
        }
        let mut nearest = self.stack.iter().rev().take(MAX_FRAMES_SEARCHED);
        let above = nearest.position(|frame| frame.region.id == region.id);
        above.inspect(|above| self.abandon_frames(self.stack.len() - above)).is_some()
    }

    /// Drops the frames beyond `depth`. A call that was never left lasts for its first segment.
    pub(super) fn abandon_frames(&mut self, depth: usize) {
        while self.stack.len() > depth
            && let Some(frame) = self.stack.pop()
        {
            if frame.region.role.is_mpi() {
                let end = self.timeline.times.get(frame.segment.index() + 1).unwrap_or(&self.now);
                let time = end - self.timeline.enter(frame.segment);
                self.add_call_time(OpenRegion { has_records: true, ..frame }, time);
            }
        }
    }

    /// The MPI function that the thread is in.
    #[inline(always)]
    pub(super) fn current_function(&self) -> Option<RegionId> {
        self.stack.last().filter(|top| top.region.role.is_mpi()).map(|top| top.region.id)
    }

    /// The first segment of the region that the thread is in.
    pub(super) fn current_segment(&self) -> Option<Segment> {
        self.stack.last().map(|top| top.segment)
    }

    /// The call that the current record of communication belongs to.
    #[inline(always)]
    pub(super) fn call(&mut self) -> Call {
        match self.stack.last_mut() {
            Some(OpenRegion { region, segment, has_records, .. }) if region.role.is_mpi() => {
                *has_records = true;
                self.last_referenced = self.last_referenced.max(*segment);
                Call { segment: *segment, role: region.role, function: Some(region.id) }
            }
            _ => self.outside_call(),
        }
    }

    /// Gives the record a segment of no length, so that it keeps its place in the order of matching.
    #[cold]
    fn outside_call(&mut self) -> Call {
        self.note(TraceProblem::OutsideCall);
        self.last_referenced = self.resume();
        self.resume();
        Call { segment: self.last_referenced, role: RegionRole::Plain, function: None }
    }

    pub(super) fn begin_program(&mut self, name: u32) {
        if self.stack.is_empty() {
            self.root = self.paths.program(name);
            self.path = self.root;
            self.state.loaded.program.get_or_insert(self.root);
            // The timeline itself then reaches back to the start.
            self.state.loaded.process.startup = Some(Phase::default());
            self.resume();
        }
    }

    pub(super) fn end_program(&mut self) {
        self.state.loaded.process.shutdown = Some(Phase::default());
    }

    pub(super) fn switch_measurement(&mut self, off: bool) {
        if std::mem::replace(&mut self.is_paused, off) == off {
            return;
        }
        if off {
            self.note(TraceProblem::Paused);
            let holes = &mut self.state.loaded.holes;
            holes.in_sends(self.now);
            holes.in_receives(self.now);
            holes.in_collectives(self.now);
            let path = self.paths.child(self.path, self.tables.regions.paused);
            self.timeline.begin(self.now, path);
        } else {
            self.resume();
        }
    }

    /// With unwinding, an enter names its whole stack, and the thread is in the caller after it.
    pub(super) fn enter_context(&mut self, id: u32) {
        let Some(&context) = self.tables.contexts.get(id) else {
            return self.note(TraceProblem::Undefined);
        };
        let region = self.region(context.region);
        self.path = self.paths.context(self.root, context.parent);
        let path = self.paths.child(self.path, region);
        self.enter(region, context.region, path);
    }

    pub(super) fn leave_context(&mut self, id: u32) {
        if let Some(&context) = self.tables.contexts.get(id) {
            self.leave(context.region);
        }
    }

    /// A sample holds until the next event.
    pub(super) fn sample(&mut self, context: u32) {
        let in_barrier =
            self.stack.last().is_some_and(|top| top.region.role == RegionRole::TeamBarrier);
        let is_idle = self.idle.is_some_and(|idle| idle.index() + 1 == self.segments());
        if self.current_function().is_none() && !in_barrier && !is_idle {
            self.path = self.paths.context(self.root, context);
            self.resume();
        }
    }
}
