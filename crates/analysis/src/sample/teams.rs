//! Which team events of a rank's threads belong together.

use laggard_model::{TeamEvent, TeamEventKind, Timeline};
use rustc_hash::FxHashMap;

/// One barrier of a team, or one fork with the idle segments that wait for it.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub struct TeamSync {
    team: u32,
    is_barrier: bool,
    /// How many of its sort the team had before.
    number: u32,
}

/// Each of a thread's team events, with what it is a part of.
pub fn team_syncs(timeline: &Timeline) -> impl Iterator<Item = (&TeamEvent, TeamSync)> {
    let mut counts = FxHashMap::<(u32, bool), u32>::default();
    timeline.team_events.iter().map(move |event| {
        let is_barrier = event.kind == TeamEventKind::Barrier;
        let count = counts.entry((event.team, is_barrier)).or_default();
        *count += 1;
        (event, TeamSync { team: event.team, is_barrier, number: *count - 1 })
    })
}
