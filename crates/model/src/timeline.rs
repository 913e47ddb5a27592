//! What one thread did, in columns.

use crate::{
    BlendId, Collective, Epoch, Message, Nanos, PathId, Probe, Segment, Skipped, TeamEvent,
};

/// What a segment was spent on: one call path, or a [`Blend`] of several. It takes four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash)]
pub struct Activity(u32);

impl Activity {
    const BLEND: u32 = 1 << 31;

    /// The path, or else the blend.
    pub fn path(self) -> Result<PathId, BlendId> {
        match self.0 & Self::BLEND {
            0 => Ok(PathId(self.0)),
            _ => Err(BlendId(self.0 & !Self::BLEND)),
        }
    }
}

impl From<PathId> for Activity {
    fn from(path: PathId) -> Self {
        Activity(path.0)
    }
}

impl From<BlendId> for Activity {
    fn from(blend: BlendId) -> Self {
        Activity(blend.0 | Self::BLEND)
    }
}

/// How sampled time divides among call paths. Many segments may share one blend.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Blend {
    /// Each path with its fraction of the time. The fractions add up to 1.
    pub shares: Vec<(PathId, f32)>,
}

/// One thread's time, without holes, and its communication.
#[derive(Clone, Debug, Default)]
pub struct Timeline {
    /// Segment `i` lasts from `times[i]` to `times[i + 1]`. They never decrease.
    pub times: Vec<Nanos>,
    /// What each segment was spent on. There is one fewer than there are times.
    pub activities: Vec<Activity>,
    /// The blends that `activities` refers to.
    pub blends: Vec<Blend>,
    /// Sends in the order of their start, without cancelled ones and those to `MPI_PROC_NULL`.
    pub sends: Vec<Message>,
    /// Receives whose sender is known, in posting order.
    pub receives: Vec<Message>,
    /// Calls that waited for a message without receiving it, in order of time.
    pub probes: Vec<Probe>,
    /// This thread's part in collective operations, in the order of their start.
    pub collectives: Vec<Collective>,
    /// One-sided epochs with post/start/complete/wait, in the order of their opening.
    pub epochs: Vec<Epoch>,
    /// Synchronisation with the other threads of the rank, in order of time.
    pub team_events: Vec<TeamEvent>,
    /// Operations that went by while measurement was off, each with the segment that they fall in.
    pub skipped: Vec<(Segment, Skipped)>,
}

impl Timeline {
    /// Ends the current segment at `time` and begins the next. A time that runs backwards is held.
    #[inline]
    pub fn begin(&mut self, time: Nanos, activity: impl Into<Activity>) -> Segment {
        self.push_time(time);
        self.activities.push(activity.into());
        Segment(self.activities.len() as u32 - 1)
    }

    /// Ends the last segment. Every timeline is finished exactly once.
    pub fn finish(&mut self, time: Nanos) {
        self.push_time(time);
    }

    #[inline]
    fn push_time(&mut self, time: Nanos) {
        self.times.push(self.times.last().map_or(time, |&last| time.max(last)));
    }

    /// When a segment begins.
    #[inline]
    pub fn enter(&self, segment: Segment) -> Nanos {
        self.times[segment.index()]
    }

    /// When a segment ends.
    #[inline]
    pub fn leave(&self, segment: Segment) -> Nanos {
        self.times[segment.index() + 1]
    }
}
