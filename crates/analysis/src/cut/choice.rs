//! Decides which segments and operations of each thread stay.

use std::hash::Hash;
use std::ops::Range;

use laggard_model::{CollectiveOp, Nanos, Segment, Selection, TeamEventKind, Timeline};
use rustc_hash::FxHashMap;

use crate::matching::order::{self, CollectiveList, Item};
use crate::matching::{Matching, OperationId, Pairs};
use crate::partition::Partition;

/// What becomes of an operation.
#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Fate {
    /// It does not begin in the part.
    Outside,
    /// It begins there, but ends later or has a side elsewhere.
    Lost,
    Kept,
}

/// What stays of one thread. The lists are those of its timeline.
pub(super) struct Choice {
    pub segments: Range<u32>,
    pub sends: Vec<Fate>,
    pub receives: Vec<Fate>,
    pub collectives: Vec<Fate>,
    pub epochs: Vec<Fate>,
    pub team_events: Vec<Fate>,
}

impl Choice {
    /// Before the other sides are looked at.
    fn new(timeline: &Timeline, is_wanted: bool, window: &Range<Nanos>) -> Choice {
        let segments = if is_wanted { timeline.segments_in(window) } else { 0..0 };
        let fate = |start: Segment, end: Segment| match segments.contains(&start.0) {
            true if end == Segment::NONE || segments.contains(&end.0) => Fate::Kept,
            true => Fate::Lost,
            false => Fate::Outside,
        };
        Choice {
            sends: timeline.sends.iter().map(|m| fate(m.start, m.completion)).collect(),
            receives: timeline.receives.iter().map(|m| fate(m.start, m.completion)).collect(),
            collectives: timeline.collectives.iter().map(|c| fate(c.start, c.completion)).collect(),
            epochs: timeline.epochs.iter().map(|epoch| fate(epoch.open, epoch.close)).collect(),
            team_events: timeline.team_events.iter().map(|e| fate(e.segment, e.segment)).collect(),
            segments,
        }
    }

    pub fn lost(&self) -> usize {
        let lists = [&self.sends, &self.receives, &self.collectives, &self.epochs];
        lists.into_iter().flatten().filter(|&&fate| fate == Fate::Lost).count()
    }
}

/// Picks one of a thread's lists.
type List = fn(&mut Choice) -> &mut Vec<Fate>;

fn fate(choices: &mut [Choice], list: List, end: OperationId) -> &mut Fate {
    &mut list(&mut choices[end.thread as usize])[end.index as usize]
}

/// A choice for each thread of a partition that holds the whole run.
pub(super) fn choose(
    partition: &Partition,
    matching: &Matching,
    selection: &Selection,
    window: Range<Nanos>,
) -> Vec<Choice> {
    let choice = |thread| {
        Choice::new(partition.timeline(thread), selection.has(partition.rank(thread)), &window)
    };
    let mut choices: Vec<_> = partition.threads().map(choice).collect();
    keep_pairs(&mut choices, &matching.messages, |own| &mut own.sends, |own| &mut own.receives);
    keep_pairs(&mut choices, &matching.epochs, |own| &mut own.epochs, |own| &mut own.epochs);

    // A collective stays without the ranks that were not asked for, since their absence is plain.
    let mut collectives = Instances::default();
    for (process, first_thread) in partition.processes().filter(|(own, _)| selection.has(own.rank))
    {
        let mut counts = FxHashMap::default();
        order::for_each::<CollectiveList>(process, first_thread, |entry| {
            let (comm, count, end) = match entry {
                Item::Skipped { key: comm, count, .. } => (comm, count, None),
                Item::Recorded { operation: collective, id: end, .. } => match collective.op {
                    CollectiveOp::Init | CollectiveOp::Finalize => return,
                    _ => (collective.comm, 1, Some(end)),
                },
            };
            // Where each rank is alone, each counts by itself.
            let communicator = partition.definitions.groups.communicator(comm);
            let alone = communicator.is_none_or(|c| c.members.is_empty()).then_some(first_thread);
            collectives.add((comm, alone), counts.entry(comm).or_default(), count, end);
        });
    }
    collectives.keep_whole(&mut choices, |choice| &mut choice.collectives);

    let mut teams = Instances::default();
    for thread in partition.threads() {
        let mut counts = FxHashMap::default();
        for (event, index) in partition.timeline(thread).team_events.iter().zip(0..) {
            let key = (partition.rank(thread), event.team, event.kind == TeamEventKind::Barrier);
            teams.add(key, counts.entry(key).or_default(), 1, Some(OperationId { thread, index }));
        }
    }
    teams.keep_whole(&mut choices, |choice| &mut choice.team_events);
    choices
}

/// Keeps only the operations that have other sides, all of which are kept.
fn keep_pairs(choices: &mut [Choice], pairs: &Pairs, sources: List, targets: List) {
    let pairs = || pairs.sources[0].iter().copied().zip(pairs.targets[0].iter().copied());
    // All count as lost at first, and those with another side get their own fate back.
    let mut kept_ends = Vec::new();
    for (list, id) in pairs().flat_map(|(source, target)| [(sources, source), (targets, target)]) {
        if *fate(choices, list, id) == Fate::Kept {
            kept_ends.push((list, id));
        }
    }
    for choice in &mut *choices {
        for list in [sources, targets] {
            list(choice)
                .iter_mut()
                .filter(|fate| **fate == Fate::Kept)
                .for_each(|fate| *fate = Fate::Lost);
        }
    }
    for (list, id) in kept_ends {
        *fate(choices, list, id) = Fate::Kept;
    }

    // An epoch has many peers, so the loss of one can spread.
    let mut is_spreading = true;
    while std::mem::take(&mut is_spreading) {
        for (source, target) in pairs() {
            let keeps_source = *fate(choices, sources, source) == Fate::Kept;
            let keeps_target = *fate(choices, targets, target) == Fate::Kept;
            if keeps_source != keeps_target {
                let (list, id) = if keeps_source { (sources, source) } else { (targets, target) };
                *fate(choices, list, id) = Fate::Lost;
                is_spreading = true;
            }
        }
    }
}

/// Operations of which each member's k-th under one key belong together.
struct Instances<K> {
    parts: FxHashMap<K, Vec<Numbered>>,
}

/// One member's part with its number. Skipped ones have many numbers, and no place.
type Numbered = (Range<u64>, Option<OperationId>);

impl<K> Default for Instances<K> {
    fn default() -> Self {
        Instances { parts: FxHashMap::default() }
    }
}

impl<K: Hash + Eq> Instances<K> {
    /// Adds a member's next `count` parts, after the `before` that it has had.
    fn add(&mut self, key: K, before: &mut u64, count: u64, end: Option<OperationId>) {
        let first = std::mem::replace(before, before.saturating_add(count));
        self.parts.entry(key).or_default().push((first..*before, end));
    }

    /// Keeps only the operations of which every part is kept.
    fn keep_whole(self, choices: &mut [Choice], list: List) {
        for mut parts in self.parts.into_values() {
            let mut is_kept = |end: Option<OperationId>| {
                end.is_some_and(|end| *fate(choices, list, end) == Fate::Kept)
            };
            // Of each number, the parts that are not kept come first.
            parts.sort_by_cached_key(|(numbers, end)| (numbers.start, is_kept(*end)));
            let mut spoilt_until = 0;
            for (numbers, end) in parts {
                match end.map(|end| fate(choices, list, end)) {
                    Some(fate @ Fate::Kept) if numbers.start < spoilt_until => *fate = Fate::Lost,
                    Some(Fate::Kept) => {}
                    _ => spoilt_until = numbers.end.max(spoilt_until),
                }
            }
        }
    }
}
