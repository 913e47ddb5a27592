//! All that the replay looks up, made from the global definitions.

use laggard_model::{Nanos, Notice, Run};
use laggard_otf2::codes::location;
use laggard_otf2::{Anchor, Archive};
use laggard_workers::Workers;
use rustc_hash::{FxHashMap, FxHashSet};

use super::communicators::Communicators;
use super::definitions::{ClockProperties, Context, Definitions};
use super::error::Otf2LoadError;
use super::id_map::IdMap;
use super::regions::Regions;
use super::timebase::Timebase;

/// Where a rank's events are.
pub(super) struct RankLocations {
    /// The ids of its threads, the main thread first.
    pub(super) locations: Vec<u64>,
    /// The ids of its GPU streams.
    pub(super) streams: Vec<u64>,
    pub(super) node: u32,
    /// How many events the definitions announce for them.
    pub(super) events: u64,
}

pub(super) struct Tables {
    /// Whether the global definitions could be read to their end.
    pub(super) is_whole: bool,
    /// Whether Laggard wrote the archive, so that its parameters are [marks](super::conventions::Mark).
    pub(super) has_marks: bool,
    pub(super) timebase: Timebase,
    /// About when the first event is.
    pub(super) start: Nanos,
    pub(super) strings: IdMap<String>,
    pub(super) ranks: Vec<RankLocations>,
    /// The locations whose definitions announce no events, and that therefore need no file.
    pub(super) without_events: FxHashSet<u64>,
    pub(super) regions: Regions,
    pub(super) contexts: IdMap<Context>,
    pub(super) communicators: Communicators,
}

impl Tables {
    /// Also gives `run` its size, its regions, its communicators and the first notices.
    pub(super) fn read(
        archive: &Archive,
        run: &mut Run,
        workers: &Workers,
    ) -> Result<Self, Otf2LoadError> {
        let (mut all, fault) = Definitions::read(archive);
        all.locations.sort_by_key(|location| location.id);
        all.locations.dedup_by_key(|location| location.id);
        let unusable = match all.clock {
            None => Some("it does not define its clock"),
            _ if all.locations.is_empty() => Some("it defines no threads"),
            _ => None,
        };
        let is_whole = fault.is_none();
        match (fault, unusable) {
            (Some(fault), Some(_)) => return Err(fault.into()),
            (None, Some(why)) => return Err(Otf2LoadError::Unusable(why)),
            (Some(fault), None) => {
                run.notices.push(Notice::DamagedDefinitions { fault: fault.to_string() })
            }
            (None, None) => {}
        }

        let ranks = find_ranks(&all, &mut run.notices)?;
        run.world_size = ranks.len() as u32;
        run.counts_bytes_by_member = is_from_score_p(archive.anchor());
        let without_events = all.locations.iter().filter(|location| location.events == 0);
        let (timebase, start) = timebase(archive, &all, &ranks, workers)
            .ok_or(Otf2LoadError::Unusable("its clock has no ticks"))?;
        Ok(Tables {
            is_whole,
            has_marks: archive.anchor().creator == super::conventions::CREATOR,
            timebase,
            start,
            without_events: without_events.map(|location| location.id).collect(),
            regions: Regions::new(&all, &mut run.tree),
            communicators: Communicators::new(&all, run.world_size, &mut run.communicators)?,
            strings: all.strings,
            contexts: all.contexts,
            ranks,
        })
    }
}

pub(super) fn is_from_score_p(anchor: &Anchor) -> bool {
    anchor.creator.starts_with("Score-P")
}

/// MPI's group of locations names each rank's main thread. The other threads share its process.
fn find_ranks(
    all: &Definitions,
    notices: &mut Vec<Notice>,
) -> Result<Vec<RankLocations>, Otf2LoadError> {
    let threads = all.locations.iter().filter(|location| {
        !matches!(location.kind, location::METRIC | location::ACCELERATOR_STREAM)
    });
    let mains = all.mpi_locations.clone().filter(|mains| !mains.is_empty()).unwrap_or_else(|| {
        notices.push(Notice::NoMpiRanks);
        let mut seen = FxHashSet::default();
        threads.clone().filter(|thread| seen.insert(thread.group)).map(|main| main.id).collect()
    });
    let is_main: FxHashSet<u64> = mains.iter().copied().collect();
    if is_main.len() < mains.len() {
        return Err(Otf2LoadError::Unusable("it defines one thread as several ranks"));
    }

    let mut rank_of_process = FxHashMap::default();
    let mut ranks = Vec::new();
    for (rank, &main) in mains.iter().enumerate() {
        let defined = all.locations.binary_search_by_key(&main, |location| location.id).ok();
        let process = defined.map(|index| all.locations[index].group);
        if let Some(process) = process {
            rank_of_process.entry(process).or_insert(rank);
        }
        let node = process.and_then(|process| all.nodes.get(process)).copied().unwrap_or(0);
        let events = defined.map_or(0, |index| all.locations[index].events);
        ranks.push(RankLocations { locations: vec![main], streams: Vec::new(), node, events });
    }
    let streams = all.locations.iter().filter(|own| own.kind == location::ACCELERATOR_STREAM);
    let mut left_out = 0;
    for stream in streams.filter(|stream| !is_main.contains(&stream.id)) {
        // Since OTF2 3.0 a stream may be in a group of its own, which names the process.
        let process = all.creators.get(stream.group).unwrap_or(&stream.group);
        match rank_of_process.get(process) {
            Some(&rank) => {
                ranks[rank].streams.push(stream.id);
                ranks[rank].events = ranks[rank].events.saturating_add(stream.events);
            }
            None => left_out += 1,
        }
    }
    for thread in threads.filter(|thread| !is_main.contains(&thread.id)) {
        match rank_of_process.get(&thread.group) {
            Some(&rank) => {
                ranks[rank].locations.push(thread.id);
                ranks[rank].events = ranks[rank].events.saturating_add(thread.events);
            }
            None => left_out += 1,
        }
    }
    if left_out > 0 {
        notices.push(Notice::LocationsLeftOut { count: left_out });
    }
    Ok(ranks)
}

/// Time counts from the trace's stated beginning. Some writers state 0 and then count from 1970,
/// and in that case it counts from an early event. Also gives the time at which the run starts.
fn timebase(
    archive: &Archive,
    all: &Definitions,
    ranks: &[RankLocations],
    workers: &Workers,
) -> Option<(Timebase, Nanos)> {
    const SECONDS_PER_DAY: u64 = 86_400;
    let ClockProperties { ticks_per_second, first_tick: stated } = all.clock?;
    let first_tick = |rank: &RankLocations| {
        let location = rank.locations[0];
        let mut buffer = Vec::new();
        let mut first = None;
        let local = archive.local_definitions(location, &mut buffer).ok().unwrap_or_default();
        let mut events = archive.events(location, &local, &mut buffer).ok()?;
        // A fault in this file is reported when its rank is loaded.
        let _ = events.read_chunk(|record| first = first.or(Some(record.time)));
        first
    };
    let looks_for_first = stated == 0 && workers.is_first();
    let first =
        workers.broadcast(looks_for_first.then(|| ranks.iter().find_map(first_tick)).flatten());
    let origin = first.filter(|first| first / SECONDS_PER_DAY > ticks_per_second).unwrap_or(stated);
    let timebase = Timebase::new(ticks_per_second, origin)?;
    Some((timebase, first.and_then(|first| timebase.nanos(first)).unwrap_or(0)))
}
