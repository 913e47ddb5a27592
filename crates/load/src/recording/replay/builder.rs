//! Lays one thread's calls, and the gaps between them, out as the segments of a timeline.

use laggard_model::spin::{MAX_LOOP_NANOS, PollGap};
use laggard_model::{Nanos, PathId, Segment, Timeline};

use crate::recording::attribution::{Between, Cells, GapPart};
use crate::recording::call_stream::SiteId;
use crate::recording::scale::{TickScale, Ticks};

/// With this many polls a spin is surely one, and not a test or two on the way.
const MIN_POLLS_OF_SURE_SPIN: u64 = 3;
/// A shorter sleep between polls is just a way to wait without spinning, and delays nothing much.
const MIN_NOTABLE_SLEEP_NANOS: Nanos = 1_000_000;
/// Slow polls are a spin whatever lies between them, if they take the run's length over this.
const RUN_TO_POLLS_RATIO: Ticks = 4;

/// A call, or a run of polls.
#[derive(Clone, Copy)]
pub(super) struct CallSpan {
    pub site: SiteId,
    pub path: PathId,
    pub enter: Ticks,
    pub leave: Ticks,
}

/// Where the present gap began.
#[derive(Clone, Copy)]
pub(in crate::recording) struct LastCall {
    pub site: SiteId,
    pub leave: Ticks,
}

/// Polls that found nothing, with no work between them so far. They have no segment yet.
#[derive(Clone, Copy)]
struct Spin {
    start: Ticks,
    site: SiteId,
    path: PathId,
    polls: u64,
}

/// The part of the present gap that was not on the CPU.
#[derive(Clone, Copy, Default)]
struct OffCpu {
    blocked: Ticks,
    preempted: Ticks,
}

/// One thread's timeline in the making.
pub(in crate::recording) struct TimelineBuilder {
    pub timeline: Timeline,
    pub cells: Cells,
    pub last_call: Option<LastCall>,
    scale: TickScale,
    off_cpu: OffCpu,
    spin: Option<Spin>,
    /// While calls are not recorded in detail, the path that stands for that.
    hidden: Option<PathId>,
    /// How many of the timeline's first segments are [stand-ins](laggard_model::pieces).
    pub(super) stand_ins: u32,
    /// When a spin began that goes on meanwhile.
    pub(super) hidden_spin: Option<Ticks>,
}

impl TimelineBuilder {
    pub(super) fn new(scale: TickScale) -> TimelineBuilder {
        TimelineBuilder {
            timeline: Timeline::default(),
            cells: Cells::new(scale),
            last_call: None,
            scale,
            off_cpu: OffCpu::default(),
            spin: None,
            hidden: None,
            stand_ins: 0,
            hidden_spin: None,
        }
    }

    /// Whether calls are not recorded in detail at present.
    #[inline]
    pub fn is_hidden(&self) -> bool {
        self.hidden.is_some()
    }

    /// When the last call ended.
    #[inline]
    pub fn last_leave(&self) -> Ticks {
        self.last_call.map_or(0, |call| call.leave)
    }

    /// If the last thing that the thread did was to poll in vain more than once, when that began.
    pub fn spinning_since(&self) -> Option<Ticks> {
        self.spin.filter(|spin| spin.polls > 1).map(|spin| spin.start).or(self.hidden_spin)
    }

    /// Whether a poll at this time goes on with a spin after a long sleep.
    #[inline]
    pub(super) fn ends_sleep_in_spin(&self, enter: Ticks) -> bool {
        self.spin_continued_at(enter).is_some()
            && self.off_cpu.blocked >= self.scale.ticks(MIN_NOTABLE_SLEEP_NANOS)
    }

    /// Notes the time off the CPU in the present gap.
    pub(super) fn set_off_cpu(&mut self, blocked: Nanos, preempted: Nanos) {
        self.off_cpu =
            OffCpu { blocked: self.scale.ticks(blocked), preempted: self.scale.ticks(preempted) };
    }

    /// Adds a call, and says whether it blocks. A poll that succeeds does if it ends a spin, whose
    /// time it then takes over.
    #[inline]
    pub(super) fn add_call(&mut self, span: CallSpan, is_poll: bool) -> (Segment, bool) {
        let (enter, path, blocks) = if let Some(hidden) = self.hidden {
            self.hidden_spin = None;
            (span.enter, hidden, false)
        } else if is_poll && let Some(spin) = self.spin_continued_at(span.enter) {
            self.spin = None;
            self.off_cpu = OffCpu::default();
            (spin.start, span.path, true)
        } else {
            self.close_gap(span.enter, span.site);
            (span.enter.max(self.last_leave()), span.path, !is_poll)
        };
        self.last_call = Some(LastCall { site: span.site, leave: span.leave });
        (self.timeline.begin(enter, path), blocks)
    }

    /// Adds a run of `count` polls that found nothing and took `inside` ticks themselves.
    pub(super) fn add_polls(&mut self, span: CallSpan, count: u64, inside: Ticks) {
        if self.is_hidden() {
            // Such polls are written only to show a spin, which the first of them begins.
            self.hidden_spin.get_or_insert(span.enter);
            self.last_call = Some(LastCall { site: span.site, leave: span.leave });
            return;
        }
        let length = span.leave - span.enter;
        let mean_gap = (length - inside).max(0) as u64 / count.saturating_sub(1).max(1);
        let has_work_between = mean_gap as Ticks > self.scale.ticks(MAX_LOOP_NANOS)
            && inside < length / RUN_TO_POLLS_RATIO;
        if has_work_between {
            // The polls become one call, and the work follows them as a gap.
            self.add_call(CallSpan { leave: span.enter + inside, ..span }, false);
            self.cells.probe.add_calls(count.saturating_sub(1));
            return;
        }
        let spin = self.spin_continued_at(span.enter).unwrap_or_else(|| {
            self.close_gap(span.enter, span.site);
            Spin { start: span.enter, site: span.site, path: span.path, polls: 0 }
        });
        self.cells.probe.skip();
        self.spin = Some(Spin { polls: spin.polls.saturating_add(count), ..spin });
        self.last_call = Some(LastCall { site: span.site, leave: span.leave });
        self.off_cpu = OffCpu::default();
    }

    /// The present spin, if a poll at this time belongs to it.
    fn spin_continued_at(&self, enter: Ticks) -> Option<Spin> {
        let spin = self.spin?;
        let OffCpu { blocked, preempted } = self.off_cpu;
        let gap = PollGap {
            busy: self.scale.nanos(enter - self.last_leave() - blocked - preempted),
            blocked: self.scale.nanos(blocked),
            preempted: self.scale.nanos(preempted),
        };
        let spun = self.scale.nanos(self.last_leave() - spin.start);
        gap.continues_spin((spin.polls >= MIN_POLLS_OF_SURE_SPIN).then_some(spun)).then_some(spin)
    }

    /// Writes what lies between the last call and `until`, where a call at `next` begins.
    ///
    /// The order of a gap's parts is not known. They are laid out as busy, blocked, preempted.
    #[inline]
    fn close_gap(&mut self, until: Ticks, next: SiteId) {
        if let Some(spin) = self.spin.take() {
            self.timeline.begin(spin.start, spin.path);
            self.last_call = Some(LastCall { site: spin.site, leave: self.last_leave() });
        }
        let off_cpu = std::mem::take(&mut self.off_cpu);
        let Some(last) = self.last_call.filter(|last| last.leave < until) else { return };
        let length = until - last.leave;
        let blocked = off_cpu.blocked.min(length);
        let preempted = off_cpu.preempted.min(length - blocked);
        let busy = length - blocked - preempted;
        let between = Between { before: last.site, after: next };
        self.timeline.begin(last.leave, self.cells.add(between, GapPart::Busy, busy));
        if blocked > 0 {
            self.timeline.begin(last.leave + busy, self.cells.add(between, GapPart::Blocked, busy));
        }
        if preempted > 0 {
            let cell = self.cells.add(between, GapPart::Preempted, busy);
            self.timeline.begin(until - preempted, cell);
        }
    }

    /// Takes in the time up to a call that is not wanted any more.
    pub(super) fn stop_before(&mut self, enter: Ticks, site: SiteId) {
        if !self.is_hidden() {
            self.close_gap(enter, site);
        }
        self.last_call = Some(LastCall { site, leave: enter });
    }

    /// From `time` on, calls are hidden under this path, or are no longer.
    pub(super) fn switch(&mut self, time: Ticks, hidden: Option<PathId>) {
        let time = time.max(self.last_leave());
        if let Some(last) = self.last_call.filter(|_| !self.is_hidden()) {
            self.close_gap(time, last.site);
        }
        if let Some(path) = hidden {
            self.timeline.begin(time, path);
        }
        self.last_call = self.last_call.map(|last| LastCall { leave: time, ..last });
        self.hidden = hidden;
        self.hidden_spin = None;
    }

    /// Keeps only the first segment, which then stands for all that went before, and the last.
    /// Before the window, operations refer only to the first, so nothing needs a new number.
    pub(super) fn forget(&mut self) {
        let Timeline { times, activities, .. } = &mut self.timeline;
        if let Some(last) = activities.len().checked_sub(1).filter(|&last| last > 1) {
            times.drain(1..last);
            activities.drain(1..last);
        }
    }

    /// While calls are hidden, a segment of its own for operations that were only counted.
    pub(super) fn hidden_segment(&mut self) -> Option<Segment> {
        Some(self.timeline.begin(self.last_leave(), self.hidden?))
    }

    /// Goes back to the start. The cells keep their numbers.
    pub(super) fn rewind(&mut self) {
        let former = std::mem::replace(self, TimelineBuilder::new(self.scale));
        self.cells = former.cells;
    }

    /// Gives the segments so far as a finished timeline.
    pub(super) fn take_so_far(&mut self) -> Timeline {
        self.timeline.finish(self.spin.map_or(self.last_leave(), |spin| spin.start));
        std::mem::take(&mut self.timeline)
    }

    /// Goes on after that, with a timeline of stand-ins.
    pub(super) fn go_on(&mut self, stand_ins: Timeline) {
        self.stand_ins = stand_ins.activities.len() as u32;
        self.timeline = stand_ins;
        self.hidden_segment();
    }

    /// Ends the timeline, no earlier than `time`.
    pub fn finish(&mut self, time: Ticks) {
        let time = time.max(self.last_leave());
        self.switch(time, None);
        self.timeline.finish(time);
    }
}
