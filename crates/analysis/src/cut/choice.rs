//! Decides which segments and operations of each thread stay.

use std::hash::Hash;
use std::ops::Range;

use laggard_model::{CollectiveOp, Nanos, Segment, Selection, TeamEventKind, Timeline};
use rustc_hash::FxHashMap;

use crate::matching::{End, Entry, Links, Matching, in_order_of_start};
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

type List = fn(&mut Choice) -> &mut Vec<Fate>;

fn fate(choices: &mut [Choice], list: List, end: End) -> &mut Fate {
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
    keep_pairs(&mut choices, &matching.messages, [|c| &mut c.sends, |c| &mut c.receives]);
    keep_pairs(&mut choices, &matching.epochs, [|c| &mut c.epochs, |c| &mut c.epochs]);

    // A collective stays without the ranks that were not asked for, since their absence is plain.
    let mut collectives = Instances::default();
    for process in partition.processes().filter(|process| selection.has(process.0.rank)) {
        let mut counts = FxHashMap::default();
        in_order_of_start(process, |entry| {
            let (comm, count, end) = match entry {
                Entry::Skipped((comm, count)) => (comm, count, None),
                Entry::Recorded(_, collective, end) => match collective.op {
                    CollectiveOp::Init | CollectiveOp::Finalize => return,
                    _ => (collective.comm, 1, Some(end)),
                },
            };
            // Where each rank is alone, each counts by itself.
            let communicator = partition.definitions.groups.communicator(comm);
            let alone = communicator.is_none_or(|c| c.members.is_empty()).then_some(process.1);
            collectives.add((comm, alone), counts.entry(comm).or_default(), count, end);
        });
    }
    collectives.keep_whole(&mut choices, |choice| &mut choice.collectives);

    let mut teams = Instances::default();
    for thread in partition.threads() {
        let mut counts = FxHashMap::default();
        for (event, index) in partition.timeline(thread).team_events.iter().zip(0..) {
            let key = (partition.rank(thread), event.team, event.kind == TeamEventKind::Barrier);
            teams.add(key, counts.entry(key).or_default(), 1, Some(End { thread, index }));
        }
    }
    teams.keep_whole(&mut choices, |choice| &mut choice.team_events);
    choices
}

/// Keeps only the operations that have other sides, all of which are kept.
fn keep_pairs(choices: &mut [Choice], links: &Links, lists: [List; 2]) {
    let pairs = || links.sources[0].iter().zip(&links.sinks[0]).map(|(&a, &b)| [a, b]);
    let mut linked: Vec<[Vec<bool>; 2]> = (choices.iter_mut())
        .map(|choice| lists.map(|list| vec![false; list(choice).len()]))
        .collect();
    for (side, end) in pairs().flat_map(|ends| ends.into_iter().enumerate()) {
        linked[end.thread as usize][side][end.index as usize] = true;
    }
    for (choice, linked) in choices.iter_mut().zip(linked) {
        // Both sides of an epoch are in one list.
        let is_shared = std::ptr::eq(lists[0](choice), lists[1](choice));
        for (side, list) in lists.into_iter().enumerate() {
            for (at, fate) in list(choice).iter_mut().enumerate() {
                if *fate == Fate::Kept && !linked[side][at] && !(is_shared && linked[1 - side][at])
                {
                    *fate = Fate::Lost;
                }
            }
        }
    }
    // An epoch has many peers, so the loss of one can spread.
    let mut is_spreading = true;
    while std::mem::take(&mut is_spreading) {
        for ends in pairs() {
            let kept = [0, 1].map(|side| *fate(choices, lists[side], ends[side]) == Fate::Kept);
            if kept[0] != kept[1] {
                let side = usize::from(kept[1]);
                *fate(choices, lists[side], ends[side]) = Fate::Lost;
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
type Numbered = (Range<u64>, Option<End>);

impl<K> Default for Instances<K> {
    fn default() -> Self {
        Instances { parts: FxHashMap::default() }
    }
}

impl<K: Hash + Eq> Instances<K> {
    /// Adds a member's next `count` parts, after the `before` that it has had.
    fn add(&mut self, key: K, before: &mut u64, count: u64, end: Option<End>) {
        let first = std::mem::replace(before, before.saturating_add(count));
        self.parts.entry(key).or_default().push((first..*before, end));
    }

    /// Keeps only the operations of which every part is kept.
    fn keep_whole(self, choices: &mut [Choice], list: List) {
        for mut parts in self.parts.into_values() {
            let mut is_kept =
                |end: Option<End>| end.is_some_and(|end| *fate(choices, list, end) == Fate::Kept);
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
