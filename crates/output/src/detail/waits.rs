//! Chooses the waits that can be selected in a timeline, each with its chain.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use laggard_analysis::blame::{Manner, is_startup};
use laggard_analysis::{WaitKind, WaitRecord};
use laggard_model::Nanos;
use serde::{Serialize, Serializer};

use super::Exploration;
use super::chains::{Cause, Chains, Culprit, Root, own_delay};
use super::places::Places;
use crate::{FindingRow, Topic};

pub(super) const MAX_WAITS: usize = 16_000;
/// A longer chain has only its first links and its root.
const MAX_LINKS: usize = 10;
/// The page names this many causes of a wait…
const MAX_NAMED_CAUSES: usize = 3;
/// …and beside the largest only those with this share of it.
const MIN_NAMED_SHARE: f32 = 0.05;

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
    /// What it is due to. A wait that is only on the chain of another has none, and cannot be selected.
    pub chain: Option<Chain>,
}

/// From a wait to its largest cause.
#[derive(Clone, Debug, Default, PartialEq)]
#[non_exhaustive]
pub struct Chain {
    /// The largest causes, in falling order. There is none if no recorded work explains the wait.
    pub causes: Vec<CauseShare>,
    /// The earlier waits that lead to the first cause. The late side of the last is that cause.
    pub links: Vec<u32>,
    /// How many there are, with those that were left out before the last.
    pub steps: u32,
    /// How much longer than its waiter the first cause spent in its place.
    pub excess: Nanos,
}

/// A place on a rank, and how much of a wait is due to it.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct CauseShare {
    /// The rank.
    pub rank: u32,
    /// The index of the place.
    pub place: u32,
    /// Its share of the wait.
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
}

/// As rows in the order of the fields, since the names would take more room than the values.
impl Serialize for KeptWait {
    fn serialize<S: Serializer>(&self, serializer: S) -> Result<S::Ok, S::Error> {
        let LateSide { rank, lane, call, interval, waited, waits, delay } = self.late;
        let late = (rank, lane, call, interval, waited, waits, delay);
        let chain = self.chain.as_ref().map(|chain| {
            let causes = chain.causes.iter().map(|own| (own.rank, own.place, own.percent));
            (causes.collect::<Vec<_>>(), &chain.links, chain.steps, chain.excess)
        });
        let KeptWait { rank, lane, start, length, kind, call, .. } = *self;
        (rank, lane, start, length, kind, call, late, chain).serialize(serializer)
    }
}

/// A wait's [`Chain`], with waits by their numbers in the run.
struct Followed {
    causes: Vec<Cause>,
    links: Vec<u32>,
    root: Root,
}

impl Followed {
    fn new(chains: &mut Chains, wait: u32, length: Nanos) -> Followed {
        let mut causes: Vec<Cause> = chains.causes_of(wait).take(MAX_NAMED_CAUSES).collect();
        let Some(&Cause { culprit, nanos: most }) = causes.first() else {
            return Followed { causes, links: Vec::new(), root: Root { wait, steps: 0 } };
        };
        causes.retain(|cause| cause.nanos >= most.min(MIN_NAMED_SHARE * length as f32));
        let root = chains.root(wait, culprit);
        let chain = std::iter::successors(Some(wait), |&link| chains.earlier(link, culprit));
        let before_root = (root.steps as usize).min(MAX_LINKS - 1);
        let links = chain.take(before_root).chain([root.wait]).skip(1).collect();
        Followed { causes, links, root }
    }

    /// How well it would show a finding: by the time that its cause has, and a few steps to follow.
    fn score(&self, exploration: &Exploration, finding: &FindingRow) -> Option<u64> {
        let cause = self.causes.first()?;
        let score = cause.nanos as u64 * u64::from(1 + self.root.steps.min(3));
        is_about(exploration, finding, cause.culprit).then_some(score)
    }
}

pub(super) struct Selection {
    pub waits: Vec<KeptWait>,
    /// For each finding, a wait that shows it.
    pub examples: Vec<Option<u32>>,
    /// How many of the waits in the part can be selected.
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
    let mut chains = Chains::new(all);
    let mut kept = BTreeSet::new();
    let mut chosen = BTreeMap::new();
    for wait in by_priority(all, visible, lanes, window) {
        if kept.len() < MAX_WAITS {
            let followed = Followed::new(&mut chains, wait, all[wait as usize].time);
            kept.extend(followed.links.iter().chain([&wait]));
            chosen.insert(wait, followed);
        }
    }
    let kept: Vec<u32> = kept.into_iter().collect();
    let index = |wait: u32| kept.partition_point(|&other| other < wait) as u32;
    let example = |finding: &FindingRow| {
        let scores = chosen.iter().map(|(&wait, own)| (own.score(exploration, finding), wait));
        scores.max().filter(|(score, _)| score.is_some()).map(|(_, wait)| index(wait))
    };
    let describe = |at: &u32| {
        let wait @ WaitRecord { cause, .. } = &all[*at as usize];
        let late = LateSide {
            rank: cause.rank,
            lane: lanes[cause.thread as usize],
            call: places.of(cause.call),
            interval: (wait.end() - cause.since).max(0),
            waited: cause.waited,
            waits: cause.end_wait - cause.first_wait,
            delay: cause.delay,
        };
        let chain = chosen.get(at).map(|Followed { causes, links, root }| Chain {
            causes: causes.iter().map(|cause| share_of(cause, wait, places)).collect(),
            links: links.iter().copied().map(index).collect(),
            steps: root.steps,
            excess: causes
                .first()
                .map_or(0, |own| own_delay(&all[root.wait as usize], own.culprit)),
        });
        KeptWait {
            rank: wait.rank,
            lane: lanes[wait.thread as usize],
            start: wait.start - zero,
            length: wait.time,
            kind: WaitKind::from_code(wait.kind),
            call: places.of(wait.path),
            late,
            chain,
        }
    };
    Selection {
        waits: kept.iter().map(describe).collect(),
        examples: exploration.report.findings.iter().map(example).collect(),
        kept: chosen.len(),
    }
}

fn share_of(
    Cause { culprit, nanos }: &Cause,
    wait: &WaitRecord,
    places: &mut Places,
) -> CauseShare {
    CauseShare {
        rank: culprit.rank,
        place: places.of(culprit.subject),
        percent: (100.0 * nanos / wait.time as f32).round() as u8,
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

/// Whether a finding is about a culprit.
fn is_about(exploration: &Exploration, finding: &FindingRow, culprit: Culprit) -> bool {
    let is_within = |function| exploration.is_within(culprit.subject, function);
    // That one rank left `MPI_Init` after another says nothing of why it is slow.
    !is_startup(&exploration.run.tree, culprit.subject)
        && finding.ranks.binary_search(&culprit.rank).is_ok()
        && match exploration.subjects.blames[culprit.subject as usize].manner {
            Manner::Preempted => finding.topic == Topic::CpuContention,
            _ => finding.function.as_deref().is_some_and(is_within),
        }
}
