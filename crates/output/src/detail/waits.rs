//! Chooses the waits that can be selected in a timeline, each with its chain.

use std::cmp::Reverse;
use std::collections::BTreeSet;
use std::ops::Range;

use laggard_analysis::blame::Manner;
use laggard_analysis::{WaitKind, WaitRecord};
use laggard_model::{Nanos, PathId};
use serde::{Serialize, Serializer};

use super::Exploration;
use super::chains::Chains;
use super::places::Places;
use crate::{FindingRow, Topic};

pub(super) const MAX_WAITS: usize = 16_000;
/// A longer chain has only its first links and its root.
const MAX_LINKS: usize = 10;

/// One wait. Times are nanoseconds since the start of the run, and waits are named by their indices.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct KeptWait {
    /// The rank that waited.
    pub rank: u32,
    /// Its lane, unless it is outside the part.
    pub lane: Option<u32>,
    /// When it began to.
    pub start: Nanos,
    /// For how long.
    pub length: Nanos,
    /// For what.
    pub kind: WaitKind,
    /// In which call, as the index of a place.
    pub call: u32,
    /// Whom it waited for.
    pub late: LateSide,
    /// The longest of the late side's own waits, if that was kept.
    pub earlier: Option<u32>,
    /// The wait of the chain whose late side's delay is the root cause. It may be this one.
    pub root: u32,
    /// How many links away that is.
    pub steps: u32,
    /// About how many percent of this wait that delay explains.
    pub percent: u8,
}

/// What the late side of a wait did since the two sides last met.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct LateSide {
    /// Its rank.
    pub rank: u32,
    /// Its lane, unless it is outside the part.
    pub lane: Option<u32>,
    /// The place of the call that was waited for.
    pub call: u32,
    /// How long before that call they last met.
    pub interval: Nanos,
    /// Its own waiting in that time.
    pub waited: Nanos,
    /// In how many waits.
    pub waits: u32,
    /// Its work beyond the waiter's.
    pub delay: Nanos,
    /// The place with the largest part of that.
    pub place: u32,
    /// That part.
    pub largest: Nanos,
}

/// As two rows in the order of the fields, since the names would take more room than the values.
impl Serialize for KeptWait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let LateSide { rank, lane, call, interval, waited, waits, delay, place, largest } =
            self.late;
        let late = (rank, lane, call, interval, waited, waits, delay, place, largest);
        let KeptWait { rank, lane, start, length, kind, call, .. } = *self;
        let KeptWait { earlier, root, steps, percent, .. } = *self;
        (rank, lane, start, length, kind, call, late, earlier, root, steps, percent)
            .serialize(serializer)
    }
}

pub(super) struct Selection {
    pub waits: Vec<KeptWait>,
    /// For each finding, a wait that shows it.
    pub examples: Vec<Option<u32>>,
    /// How many of the waits in the part were kept.
    pub kept: usize,
}

/// `visible` has the waits in the part, `lanes` each thread's lane, and `zero` the run's start.
pub(super) fn select(
    exploration: &Exploration,
    visible: &[u32],
    lanes: &[Option<u32>],
    (zero, window): (Nanos, &Range<Nanos>),
    places: &mut Places,
) -> Selection {
    let all = &exploration.records.waits[..];
    let (mut chains, mut kept) = (Chains::new(all), BTreeSet::new());
    let mut chosen = Vec::new();
    for wait in by_priority(all, visible, lanes, window) {
        if kept.len() < MAX_WAITS {
            let chain = std::iter::successors(Some(wait), |&at| chains.link(at).earlier);
            let mut chain: Vec<u32> = chain.take(MAX_LINKS).collect();
            chain.truncate(chains.link(wait).steps as usize + 2);
            // The link past the root is there to be followed, and has a root of its own.
            kept.extend(chain.into_iter().flat_map(|at| [at, chains.link(at).root]));
            chosen.push(wait);
        }
    }
    let kept: Vec<u32> = kept.into_iter().collect();
    let index = |wait: u32| kept.binary_search(&wait).ok().map(|index| index as u32);
    let mut example = |finding: &FindingRow| {
        let score = |&wait: &u32| {
            let link = chains.link(wait);
            let weight = f64::from(link.share) * f64::from(1 + link.steps.min(3));
            let score = (all[wait as usize].time as f64 * weight) as u64;
            shows(exploration, &all[link.root as usize], finding).then_some((score, wait))
        };
        index(chosen.iter().filter_map(score).max()?.1)
    };
    let examples = exploration.report.findings.iter().map(&mut example).collect();
    let describe = |&at: &u32| {
        let (wait @ WaitRecord { cause, .. }, link) = (&all[at as usize], chains.link(at));
        let late = LateSide {
            rank: cause.rank,
            lane: lanes[cause.thread as usize],
            call: places.of(cause.call),
            interval: (wait.end() - cause.since).max(0),
            waited: cause.waited,
            waits: cause.end_wait - cause.first_wait,
            delay: cause.delay,
            place: if cause.largest > 0 { places.of(cause.subject) } else { 0 },
            largest: cause.largest,
        };
        KeptWait {
            rank: wait.rank,
            lane: lanes[wait.thread as usize],
            start: wait.start - zero,
            length: wait.time,
            kind: WaitKind::from_code(wait.kind),
            call: places.of(wait.path),
            late,
            earlier: link.earlier.and_then(index),
            root: index(link.root).expect("roots are kept"),
            steps: link.steps,
            percent: (link.share * 100.0).round() as u8,
        }
    };
    Selection {
        waits: kept.iter().map(describe).collect(),
        examples,
        kept: visible.iter().filter(|&&wait| index(wait).is_some()).count(),
    }
}

/// The longest waits of all, then the longest in each patch of the picture, so that a click
/// anywhere finds one, and then the next longest.
fn by_priority(
    all: &[WaitRecord],
    visible: &[u32],
    lanes: &[Option<u32>],
    window: &Range<Nanos>,
) -> Vec<u32> {
    let order = |&wait: &u32| (Reverse(all[wait as usize].time), wait);
    let rows = lanes.iter().flatten().max().map_or(1, |last| *last as usize + 1);
    let columns = (MAX_WAITS / 4 / rows).max(1);
    let width = (window.end - window.start) / columns as Nanos + 1;
    let mut patches = vec![None; rows * columns];
    for &at in visible {
        let wait = &all[at as usize];
        let column = ((wait.start - window.start).max(0) / width) as usize;
        let row = lanes[wait.thread as usize].unwrap_or(0) as usize;
        let patch = &mut patches[row * columns + column];
        *patch = Some(patch.map_or(at, |known| std::cmp::min_by_key(known, at, order)));
    }
    let mut patches: Vec<u32> = patches.into_iter().flatten().collect();
    patches.sort_unstable_by_key(order);
    let mut longest = visible.to_vec();
    if longest.len() > MAX_WAITS {
        longest.select_nth_unstable_by_key(MAX_WAITS, order);
        longest.truncate(MAX_WAITS);
    }
    longest.sort_unstable_by_key(order);
    let (first, rest) = longest.split_at(longest.len().min(MAX_WAITS / 16));
    [first, &patches, rest].concat()
}

/// Whether the delay behind a wait is the one that a finding is about.
fn shows(
    exploration: &Exploration,
    WaitRecord { cause, .. }: &WaitRecord,
    finding: &FindingRow,
) -> bool {
    if cause.largest == 0 || finding.ranks.binary_search(&cause.rank).is_err() {
        return false;
    }
    let blame = exploration.subjects.blames[cause.subject as usize];
    let name = |path: PathId| exploration.run.tree.name(path);
    match blame.manner {
        Manner::Preempted => finding.topic == Topic::CpuContention,
        _ => (exploration.run.tree.ancestry(blame.owner))
            .any(|above| finding.function.as_deref() == Some(name(above))),
    }
}
