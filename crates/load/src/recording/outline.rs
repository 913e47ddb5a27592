//! Makes the [outline](laggard_model::pieces) of a thread's timeline from its pieces.

use std::ops::Range;

use laggard_model::{Activity, Collective, PathId, Piece, Segment, Timeline};

use super::scale::Ticks;

#[derive(Default)]
pub(super) struct Outline {
    timeline: Timeline,
    /// Where the segments so far end.
    end: Ticks,
    /// The time since then in the calls of each path.
    calls: Vec<Ticks>,
    /// The time since then between calls, and the activity of any such gap.
    gaps: Option<(Ticks, Activity)>,
    has_begun: bool,
}

impl Outline {
    /// The `unrecorded` paths keep their places.
    pub fn add(&mut self, piece: &Piece, unrecorded: &[PathId]) {
        let timeline = &piece.timeline;
        let mut from = piece.stand_ins as usize;
        let count = timeline.activities.len();
        if from < count && !self.has_begun {
            self.has_begun = true;
            self.end = timeline.times[from];
        }
        for collective in timeline.collectives.iter().filter(|own| own.op.is_lifetime()) {
            let call = collective.start.index();
            if call < from {
                continue;
            }
            self.add_up(timeline, from..call, unrecorded);
            let start = self.keep(timeline, call);
            let completion =
                if collective.completion == Segment::NONE { Segment::NONE } else { start };
            self.timeline.collectives.push(Collective { start, completion, ..*collective });
            from = call + 1;
        }
        self.add_up(timeline, from..count, unrecorded);
    }

    fn add_up(&mut self, timeline: &Timeline, segments: Range<usize>, unrecorded: &[PathId]) {
        for segment in segments {
            let activity = timeline.activities[segment];
            let length = timeline.times[segment + 1] - timeline.times[segment];
            match activity.path() {
                Ok(path) if unrecorded.contains(&path) => _ = self.keep(timeline, segment),
                Ok(path) => {
                    if path.index() >= self.calls.len() {
                        self.calls.resize(path.index() + 1, 0);
                    }
                    self.calls[path.index()] += length;
                }
                Err(_) => self.gaps.get_or_insert((0, activity)).0 += length,
            }
        }
    }

    /// Gives a segment its own place, after the sums so far.
    fn keep(&mut self, timeline: &Timeline, segment: usize) -> Segment {
        self.write_sums();
        let activity = timeline.activities[segment];
        if self.timeline.activities.last() != Some(&activity) {
            self.timeline.begin(timeline.times[segment], activity);
        }
        self.end = timeline.times[segment + 1];
        Segment(self.timeline.activities.len() as u32 - 1)
    }

    fn write_sums(&mut self) {
        let calls = self.calls.drain(..).zip(0..).map(|(time, path)| (time, PathId(path).into()));
        for (time, activity) in calls.chain(self.gaps.take()).filter(|&(time, _)| time > 0) {
            self.timeline.begin(self.end, activity);
            self.end += time;
        }
    }

    pub fn finish(mut self) -> Timeline {
        self.write_sums();
        self.timeline.finish(self.end);
        self.timeline
    }
}
