//! What a window of time holds of a timeline and of a rank.

use std::collections::BTreeMap;
use std::ops::Range;

use crate::{
    CallTotal, CallTree, Ending, KeptSegments, LastCalls, Nanos, Process, RegionId, RegionKind,
    Segment, Team, Timeline,
};

impl Timeline {
    /// The segments that reach into a window.
    pub fn segments_in(&self, window: &Range<Nanos>) -> Range<u32> {
        let leaves = self.times.get(1..).unwrap_or_default();
        let enters = &self.times[..leaves.len()];
        let first = leaves.partition_point(|&leave| leave <= window.start);
        let end = enters.partition_point(|&enter| enter < window.end);
        first as u32..first.max(end) as u32
    }

    /// Shortens the first and the last of these segments so that they end at a window's edges.
    pub fn clip(&mut self, Range { start, end }: Range<u32>, window: &Range<Nanos>) {
        if start == end {
            return;
        }
        let head = window.start.saturating_sub(self.times[start as usize]).max(0);
        let tail = self.times[end as usize].saturating_sub(window.end).max(0);
        self.times[start as usize] += head;
        self.times[end as usize] -= tail;

        // Offsets from the edges of those two segments must follow the edges.
        let first = Segment(start);
        let last = Segment(end - 1);
        for collective in &mut self.collectives {
            if collective.start == first {
                collective.begin_after = (collective.begin_after - head).max(0);
            }
            if collective.completion == last {
                collective.end_before = (collective.end_before - tail).max(0);
            }
        }
        for send in self.sends.iter_mut().filter(|send| send.start == first) {
            send.inset = 0;
        }
        for receive in self.receives.iter_mut().filter(|receive| receive.completion == last) {
            receive.inset = 0;
        }
    }

    /// Adds the MPI calls among these segments to the totals of their functions.
    pub fn add_up_calls(
        &self,
        tree: &CallTree,
        segments: Range<u32>,
        totals: &mut BTreeMap<RegionId, CallTotal>,
    ) {
        let mut add = |segment: Segment, count, time, bytes| {
            if let Ok(path) = self.activities[segment.index()].path()
                && tree.kind(path) == RegionKind::Mpi
            {
                let function = tree.region_of(path);
                totals.entry(function).or_insert(CallTotal::none(function)).add(count, time, bytes);
            }
        };
        for segment in segments.clone().map(Segment) {
            add(segment, 1, self.leave(segment) - self.enter(segment), 0);
        }
        for (start, bytes) in self.payloads().filter(|(start, _)| segments.contains(&start.0)) {
            add(start, 0, 0, bytes);
        }
    }
}

impl Process {
    /// Keeps what a window holds of its team's lanes. The team's sums have no times, and are dropped.
    pub fn restrict_team_to(&mut self, window: &Range<Nanos>) {
        let Some(team) = &mut self.team else { return };
        let mut lanes = std::mem::take(&mut team.lanes);
        lanes.retain(|lane| !lane.segments_in(window).is_empty());
        for lane in &mut lanes {
            let segments = lane.segments_in(window);
            lane.clip(segments.clone(), window);
            lane.retain_segments(&KeptSegments::new([segments]));
        }
        **team = Team { threads: 1, cores: 1, lanes, ..Team::default() };
    }

    /// Takes the rank to have finished if it stopped only after this time.
    pub fn forget_stop_after(&mut self, end: Nanos) {
        if matches!(self.ending, Ending::Stopped { time, .. } if time > end) {
            self.ending = Ending::Finished;
            self.last_second_stack = Vec::new();
            self.stuck_calls = Vec::new();
            self.posted = Vec::new();
            self.last_calls = LastCalls::default();
        }
        if self.ending == Ending::Finished {
            self.exception = None;
        }
    }

    /// Replaces the totals of the whole run, which have no times, with those of the calls that the
    /// timelines show in a window. Drops what else is known only of the whole run.
    pub fn restrict_totals_to(&mut self, window: &Range<Nanos>, tree: &CallTree) {
        let mut totals = BTreeMap::new();
        for thread in &self.threads {
            thread.add_up_calls(tree, thread.segments_in(window), &mut totals);
        }
        self.calls = totals.into_values().collect();
        self.undetailed = Vec::new();
        self.probe_in_calls = Default::default();
        self.startup = None;
        self.shutdown = None;
        self.mpi_memory = None;
    }
}
