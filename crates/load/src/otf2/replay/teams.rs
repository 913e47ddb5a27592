//! OpenMP teams: forks, barriers and idle workers.
//!
//! A worker's call paths hang under the path at which its master forked. Workers count as idle from
//! the end of the main thread's `MPI_Init` to the start of its `MPI_Finalize`.

use laggard_model::{
    Activity, Nanos, PathId, Segment, TeamEvent, TeamEventKind, Timeline, TraceProblem,
};
use rustc_hash::FxHashMap;

use super::Replay;
use crate::otf2::paths::NO_PATH;
use crate::otf2::regions::Region;

/// The workers meet the main thread when they start, as if at a fork. Otherwise all that it did
/// before, `MPI_Init` above all, would share the blame for their first idling.
const FIRST_TEAM: u32 = u32::MAX - 1;
/// The team of all workers, which the main thread releases at its end as if by a fork.
const LAST_TEAM: u32 = u32::MAX;
/// Before OTF2 1.2 teams had no ids. They are told apart by their size, with this bit set.
const UNNAMED: u32 = 1 << 31;
/// Keeps the id of an unnamed team below those of the first and the last.
const MAX_TEAM_SIZE: u32 = 1 << 30;

#[derive(Clone, Copy)]
struct Fork {
    time: Nanos,
    path: PathId,
    team: u32,
}

#[derive(Clone, Copy)]
pub(super) struct Membership {
    team: u32,
    /// For a worker, where it was before.
    worker_from: Option<PathId>,
    /// The depth of the stack at the team's beginning.
    depth: usize,
}

/// What a rank's masters leave for their workers.
#[derive(Default)]
pub(super) struct Forks {
    /// Each team's forks in order of time. Those of the unnamed teams are all under [`UNNAMED`].
    by_team: FxHashMap<u32, Vec<Fork>>,
    /// The main thread's segments from and until whose enters its workers count as idle.
    pub(super) span: Option<(Segment, Segment)>,
    has_first_team: bool,
    /// The workers that end in an idle segment.
    pub(super) idle_at_end: Vec<usize>,
}

impl Forks {
    /// The team's latest fork by `time`.
    fn find(&self, team: u32, time: Nanos) -> Option<Fork> {
        let forks = self.by_team.get(&team)?;
        Some(forks[forks.partition_point(|fork| fork.time <= time).saturating_sub(1)])
    }

    /// Gives the main thread its part in the first team, and lets the workers idle until its end.
    pub(super) fn add_serial_ends(self, threads: &mut [Timeline]) {
        let (Some((first, last)), [main, workers @ ..]) = (self.span, threads) else { return };
        let mut has_last_team = false;
        for worker in self.idle_at_end {
            let worker = &mut workers[worker - 1];
            let segment = Segment(worker.activities.len() as u32 - 1);
            if worker.leave(segment) < main.enter(last) {
                worker.times[segment.index() + 1] = main.enter(last);
                let kind = TeamEventKind::Idle;
                worker.team_events.push(TeamEvent { team: LAST_TEAM, kind, segment });
                has_last_team = true;
            }
        }
        let forks = [(self.has_first_team, FIRST_TEAM, first), (has_last_team, LAST_TEAM, last)];
        for (_, team, segment) in forks.into_iter().filter(|&(is_there, ..)| is_there) {
            let place = main.team_events.partition_point(|event| event.segment <= segment);
            main.team_events.insert(place, TeamEvent { team, kind: TeamEventKind::Fork, segment });
        }
    }
}

impl Replay<'_, '_> {
    pub(super) fn team_event(&mut self, team: u32, kind: TeamEventKind, segment: Segment) {
        self.last_referenced = self.last_referenced.max(segment);
        self.timeline.team_events.push(TeamEvent { team, kind, segment });
    }

    pub(super) fn fork(&mut self) {
        self.last_referenced = self.resume();
        self.fork = Some(self.last_referenced);
    }

    pub(super) fn begin_team(&mut self, team: u32) {
        // An undefined id must not pass for the first or the last team.
        let team = team & !UNNAMED;
        match self.fork.take() {
            Some(segment) => self.lead(team, team, segment),
            None => self.work_for(self.state.forks.find(team, self.now), team),
        }
    }

    fn lead(&mut self, key: u32, team: u32, segment: Segment) {
        let fork = Fork { time: self.timeline.enter(segment), path: self.path, team };
        self.state.forks.by_team.entry(key).or_default().push(fork);
        self.team_event(team, TeamEventKind::Fork, segment);
        self.teams.push(Membership { team, worker_from: None, depth: self.stack.len() });
    }

    fn work_for(&mut self, fork: Option<Fork>, team: u32) {
        let worker_from = Some(self.path);
        self.teams.push(Membership { team, worker_from, depth: self.stack.len() });
        if let Some(fork) = fork {
            self.path = fork.path;
            let activity = Activity::from(self.paths.child(fork.path, self.tables.regions.idle));
            let segment = match self.idle.take() {
                Some(idle) if idle.index() + 1 == self.segments() => idle,
                _ => {
                    let since = self.start_worker(activity).unwrap_or(self.now);
                    self.timeline.begin(since, activity)
                }
            };
            self.timeline.activities[segment.index()] = activity;
            self.team_event(team, TeamEventKind::Idle, segment);
        }
        self.resume();
    }

    /// Begins the timeline of a worker that the main thread starts late, and gives the time.
    fn start_worker(&mut self, idle: Activity) -> Option<Nanos> {
        let (first, _) = self.state.forks.span.filter(|_| self.segments() == 0)?;
        let start = self.state.loaded.process.threads[0].enter(first);
        (start < self.now).then(|| {
            let segment = self.timeline.begin(start, idle);
            self.team_event(FIRST_TEAM, TeamEventKind::Idle, segment);
            self.state.forks.has_first_team = true;
            start
        })
    }

    pub(super) fn end_team(&mut self) {
        let Some(Membership { worker_from: Some(from), depth, .. }) = self.teams.pop() else {
            return;
        };
        if self.stack.len() > depth {
            self.note(TraceProblem::Unbalanced);
            self.abandon_frames(depth);
        }
        self.path = from;
        let path = self.paths.child(from, self.tables.regions.idle);
        self.last_referenced = self.timeline.begin(self.now, path);
        self.idle = Some(self.last_referenced);
    }

    /// A thread may run tasks inside a barrier, so only the last stretch of it is waiting for sure.
    pub(super) fn leave_barrier(&mut self) {
        if let Some(&Membership { team, .. }) = self.teams.last() {
            self.team_event(team, TeamEventKind::Barrier, Segment(self.segments() as u32 - 1));
        } else {
            self.has_barrier_without_team = true;
        }
    }

    /// Some tracers of OMPT write a worker's regions, and never which team it is in. All that is known
    /// then is that it idles between them.
    pub(super) fn finish_worker(&mut self) {
        if self.has_barrier_without_team && self.timeline.team_events.is_empty() {
            self.note(TraceProblem::NoTeams);
            let outside = Activity::from(self.paths.child(NO_PATH, self.tables.regions.outside));
            let idle = Activity::from(self.paths.child(NO_PATH, self.tables.regions.idle));
            let activities = self.timeline.activities.iter_mut();
            activities
                .filter(|activity| **activity == outside)
                .for_each(|activity| *activity = idle);
        }
    }

    pub(super) fn fork_unnamed_team(&mut self, threads: u32) {
        let segment = self.resume();
        self.lead(UNNAMED, UNNAMED | threads.min(MAX_TEAM_SIZE), segment);
    }

    /// A worker of an unnamed team just enters the parallel region. Gives that region's path.
    #[cold]
    pub(super) fn enter_unnamed_team(&mut self, region: Region) -> Option<PathId> {
        let fork = self.state.forks.find(UNNAMED, self.now)?;
        self.work_for(Some(fork), fork.team);
        Some(self.paths.child(self.path, region))
    }

    /// Says whether leaving a parallel region has ended a worker's part in an unnamed team.
    pub(super) fn leave_unnamed_team(&mut self) -> bool {
        let ends = self.teams.last().is_some_and(|member| {
            member.team & UNNAMED != 0 && member.worker_from.is_some() && self.stack.is_empty()
        });
        if ends {
            self.end_team();
        }
        ends
    }
}
