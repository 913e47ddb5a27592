//! Lays one thread's calls, and the gaps between them, out as the segments of a timeline.

use laggard_model::spin::{MAX_LOOP_NANOS, PollGap};
use laggard_model::{Activity, PathId, Segment, Timeline};

use super::clocks::Scale;
use super::gaps::{Gaps, Part};

/// A call site of one rank: an MPI function under one exact stack.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, PartialOrd, Ord)]
pub(super) struct SiteId(pub u32);

/// Polls that found nothing, with no work between them so far.
#[derive(Clone, Copy)]
struct Spin {
    start: i64,
    site: SiteId,
    path: PathId,
    polls: u64,
}

/// A call, or a run of polls, in ticks.
#[derive(Clone, Copy)]
pub(super) struct Span {
    pub site: SiteId,
    pub path: PathId,
    pub enter: i64,
    pub leave: i64,
}

/// One thread's timeline in the making.
pub(super) struct Lane {
    pub timeline: Timeline,
    pub gaps: Gaps,
    scale: Scale,
    /// The end of the last call, and its site.
    pub last: Option<(i64, SiteId)>,
    /// Ticks blocked and preempted since then.
    off_cpu: (i64, i64),
    spin: Option<Spin>,
    /// While calls are not recorded in detail, the path that stands for that.
    hidden: Option<PathId>,
}

impl Lane {
    pub fn new(scale: Scale) -> Lane {
        let (timeline, gaps) = (Timeline::default(), Gaps::new(scale));
        Lane { timeline, gaps, scale, last: None, off_cpu: (0, 0), spin: None, hidden: None }
    }

    pub fn is_hidden(&self) -> bool {
        self.hidden.is_some()
    }

    /// Whether the last thing that the thread did was to poll in vain, with no work between.
    pub fn is_spinning(&self) -> bool {
        self.spin.is_some_and(|spin| spin.polls > 1)
    }

    /// When that began.
    pub fn spinning_since(&self) -> Option<i64> {
        self.spin.filter(|_| self.is_spinning()).map(|spin| spin.start)
    }

    /// Notes the nanoseconds off the CPU in the present gap.
    pub fn set_off_cpu(&mut self, blocked: u64, preempted: u64) {
        self.off_cpu = (self.scale.ticks(blocked), self.scale.ticks(preempted));
    }

    /// Adds a call, and says whether it blocks. A poll that succeeds does if it ends a spin, whose
    /// time it then takes over.
    #[inline]
    pub fn call(&mut self, span: Span, is_poll: bool) -> (Segment, bool) {
        if let Some(hidden) = self.hidden {
            self.last = Some((span.leave, span.site));
            return (self.timeline.begin(span.enter, hidden), false);
        }
        let spin = self.spin.filter(|spin| is_poll && self.goes_on(spin, span.enter));
        match spin {
            Some(_) => (self.spin, self.off_cpu) = (None, (0, 0)),
            None => self.close_gap(span.enter, span.site),
        }
        let enter = spin.map_or(span.enter.max(self.left()), |spin| spin.start);
        self.last = Some((span.leave, span.site));
        (self.timeline.begin(enter, span.path), !is_poll || spin.is_some())
    }

    /// Adds a run of `count` polls that found nothing and took `inside` ticks themselves.
    pub fn polls(&mut self, span: Span, count: u64, inside: i64) {
        let length = span.leave - span.enter;
        let between = (length - inside).max(0) as u64 / count.saturating_sub(1).max(1);
        if between as i64 > self.scale.ticks(MAX_LOOP_NANOS as u64) && inside < length / 4 {
            // There is work between them, which follows them here as a gap.
            self.call(Span { leave: span.enter + inside, ..span }, false);
            return;
        }
        if !self.spin.is_some_and(|spin| self.goes_on(&spin, span.enter)) {
            self.close_gap(span.enter, span.site);
            self.spin =
                Some(Spin { start: span.enter, site: span.site, path: span.path, polls: 0 });
        }
        self.spin.iter_mut().for_each(|spin| spin.polls = spin.polls.saturating_add(count));
        (self.last, self.off_cpu) = (Some((span.leave, span.site)), (0, 0));
    }

    /// Whether the gap up to `enter` is too idle to end a spin.
    fn goes_on(&self, spin: &Spin, enter: i64) -> bool {
        let (blocked, preempted) = self.off_cpu;
        let gap = PollGap {
            busy: self.scale.nanos(enter - self.left() - blocked - preempted),
            blocked: self.scale.nanos(blocked),
            preempted: self.scale.nanos(preempted),
        };
        gap.continues_spin((spin.polls > 2).then(|| self.scale.nanos(self.left() - spin.start)))
    }

    fn left(&self) -> i64 {
        self.last.map_or(0, |last| last.0)
    }

    /// Writes what lies between the last call and `until`, where a call at `next` begins.
    #[inline]
    pub fn close_gap(&mut self, until: i64, next: SiteId) {
        if let Some(spin) = self.spin.take() {
            self.timeline.begin(spin.start, spin.path);
            self.last = Some((self.left(), spin.site));
        }
        let (blocked, preempted) = std::mem::take(&mut self.off_cpu);
        let Some((left, previous)) = self.last.filter(|last| last.0 < until) else { return };
        let blocked = blocked.min(until - left);
        let preempted = preempted.min(until - left - blocked);
        let busy = until - left - blocked - preempted;
        let mut begin = |time, part| {
            let activity: Activity = self.gaps.cell((previous, next), part, busy).into();
            self.timeline.begin(time, activity);
        };
        begin(left, Part::Busy);
        if blocked > 0 {
            begin(left + busy, Part::Blocked);
        }
        if preempted > 0 {
            begin(until - preempted, Part::Preempted);
        }
    }

    /// From `time` on, calls are hidden under this path, or are no longer.
    pub fn switch(&mut self, time: i64, hidden: Option<PathId>) {
        let time = time.max(self.left());
        if self.hidden.is_none() {
            self.close_gap_in_place(time);
        }
        if let Some(path) = hidden {
            self.timeline.begin(time, path);
        }
        self.last = self.last.map(|(_, site)| (time, site));
        self.hidden = hidden;
    }

    fn close_gap_in_place(&mut self, until: i64) {
        if let Some((_, site)) = self.last {
            self.close_gap(until, site);
        }
    }

    /// Keeps only the first segment, which then stands for all that went before, and the last.
    pub fn forget(&mut self) {
        let Timeline { times, activities, .. } = &mut self.timeline;
        if let Some(last) = activities.len().checked_sub(1).filter(|&last| last > 1) {
            times.drain(1..last);
            activities.drain(1..last);
        }
    }

    /// A segment of its own, for operations that were only counted.
    pub fn mark(&mut self) -> Option<Segment> {
        Some(self.timeline.begin(self.left(), self.hidden?))
    }

    /// Ends the timeline, no earlier than `time`.
    pub fn finish(&mut self, time: i64) {
        let time = time.max(self.left());
        self.switch(time, None);
        self.timeline.finish(time);
    }
}
