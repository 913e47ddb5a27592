//! What one thread did, in columns.

use serde::{Deserialize, Serialize};

use crate::{
    Access, Collective, DistributionId, Epoch, LockEpoch, Message, Nanos, PathId, Probe, Segment,
    Skipped, TeamEvent,
};

/// What a segment was spent on: one call path, or a [`SampleDistribution`] of several. It takes four bytes.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Activity(u32);

impl Activity {
    /// Set in the id of a sample distribution.
    const DISTRIBUTION: u32 = 1 << 31;

    /// The path, or else the sample distribution.
    #[inline]
    pub fn path(self) -> Result<PathId, DistributionId> {
        match self.0 & Self::DISTRIBUTION {
            0 => Ok(PathId(self.0)),
            _ => Err(DistributionId(self.0 & !Self::DISTRIBUTION)),
        }
    }
}

impl From<PathId> for Activity {
    #[inline]
    fn from(path: PathId) -> Self {
        Activity(path.0)
    }
}

impl From<DistributionId> for Activity {
    #[inline]
    fn from(distribution: DistributionId) -> Self {
        Activity(distribution.0 | Self::DISTRIBUTION)
    }
}

/// How sampled time divides among call paths. Many segments may share one sample distribution.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
pub struct SampleDistribution {
    /// Each path with its fraction of the time. The fractions add up to 1.
    pub shares: Vec<(PathId, f32)>,
}

/// One thread's time, without holes, and its communication.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Timeline {
    /// Segment `i` lasts from `times[i]` to `times[i + 1]`. They never decrease.
    pub times: Vec<Nanos>,
    /// What each segment was spent on. There is one fewer than there are times.
    pub activities: Vec<Activity>,
    /// The sample distributions that `activities` refers to.
    pub distributions: Vec<SampleDistribution>,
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
    /// One-sided calls with their targets, in order of time.
    pub accesses: Vec<Access>,
    /// Window locks that were given up, in the order of that.
    pub locks: Vec<LockEpoch>,
    /// The calls that start a message or a collective whose datatype has gaps, in order of time.
    pub calls_with_gaps: Vec<Segment>,
    /// Synchronisation with the other threads of the rank, in order of time.
    pub team_events: Vec<TeamEvent>,
    /// Operations that went by while measurement was off, each with the segment that they fall in.
    pub skipped: Vec<(Segment, Skipped)>,
}

impl Timeline {
    /// Its sends, receives, collectives, epochs, one-sided calls and OpenMP events.
    pub fn count_operations(&self) -> u64 {
        let Timeline { sends, receives, collectives, epochs, accesses, team_events, .. } = self;
        let one_sided = epochs.len() + accesses.len();
        (sends.len() + receives.len() + collectives.len() + one_sided + team_events.len()) as u64
    }

    /// Whether the message or collective that starts in this call has a datatype with gaps.
    #[inline]
    pub fn has_gaps(&self, start: Segment) -> bool {
        self.calls_with_gaps.binary_search(&start).is_ok()
    }

    /// The bytes that each send and each collective contributes, with the call that started it.
    pub fn payloads(&self) -> impl Iterator<Item = (Segment, u64)> {
        let sends = self.sends.iter().map(|send| (send.start, send.bytes));
        sends.chain(self.collectives.iter().map(|own| (own.start, own.bytes_sent)))
    }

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

    /// Hands over each reference to a segment, also those that are [`Segment::NONE`].
    pub fn for_each_segment(&mut self, mut visit: impl FnMut(&mut Segment)) {
        let messages = self.sends.iter_mut().chain(&mut self.receives);
        let pairs = (messages.map(|own| [&mut own.start, &mut own.completion]))
            .chain(self.collectives.iter_mut().map(|own| [&mut own.start, &mut own.completion]))
            .chain(self.epochs.iter_mut().map(|epoch| [&mut epoch.open, &mut epoch.close]))
            .chain(self.locks.iter_mut().map(|epoch| [&mut epoch.open, &mut epoch.close]));
        pairs.flatten().for_each(&mut visit);
        self.accesses.iter_mut().for_each(|access| visit(&mut access.segment));
        self.calls_with_gaps.iter_mut().for_each(&mut visit);
        self.probes.iter_mut().for_each(|probe| visit(&mut probe.segment));
        self.team_events.iter_mut().for_each(|event| visit(&mut event.segment));
        self.skipped.iter_mut().for_each(|(segment, _)| visit(segment));
    }

    /// Gives back the room that was kept for more.
    pub fn shrink_to_fit(&mut self) {
        self.times.shrink_to_fit();
        self.activities.shrink_to_fit();
        self.distributions.shrink_to_fit();
        self.sends.shrink_to_fit();
        self.receives.shrink_to_fit();
        self.collectives.shrink_to_fit();
        self.accesses.shrink_to_fit();
        self.locks.shrink_to_fit();
        self.team_events.shrink_to_fit();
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
