//! Loads one rank: its threads one after another, since a worker needs its master's forks.

use laggard_model::{Clock, PathId, Process, Rank, RegionId};
use laggard_otf2::{Anchor, Error, Fault};
use laggard_workers::Workers;

use super::gaps::Gaps;
use super::paths::Paths;
use super::problems::{Problem, Problems};
use super::replay::{CallTotals, Forks, LooseEnds, Replay};
use super::tables::Tables;
use super::{Loader, Otf2LoadError, STEPS_PER_FILE};
use crate::scope::{Booked, Contents, weight_of};

/// Segments are numbered in 32 bits.
const MOST_SEGMENTS: u64 = 4_000_000_000;

/// What a worker keeps from one rank to the next.
pub(super) struct Scratch<'a> {
    buffer: Vec<u8>,
    paths: Paths<'a>,
    totals: CallTotals,
}

impl<'a> Scratch<'a> {
    pub(super) fn new(loader: &Loader<'a>) -> Self {
        Scratch {
            buffer: Vec::new(),
            paths: Paths::new(loader.tree, loader.tables),
            totals: CallTotals::new(loader.tables.regions.sources.len()),
        }
    }
}

/// A rank, with what must be compared with the other ranks. It has no threads if it is missing.
pub(super) struct LoadedRank {
    pub(super) process: Process,
    pub(super) problems: Problems,
    /// The first fault in its files.
    pub(super) fault: Option<Box<Error>>,
    pub(super) gaps: Gaps,
    /// The root that its ProgramBegin record gave.
    pub(super) program: Option<PathId>,
    /// The functions that it called and that never had the records that they should.
    pub(super) without_records: Vec<RegionId>,
    has_mappings: bool,
    clock_offsets: usize,
    local_fault: Option<Box<Error>>,
}

impl LoadedRank {
    pub(super) fn new(rank: Rank) -> Self {
        LoadedRank {
            process: Process { rank, ..Process::default() },
            problems: Problems::default(),
            fault: None,
            gaps: Gaps::NONE,
            program: None,
            without_records: Vec::new(),
            has_mappings: false,
            clock_offsets: 0,
            local_fault: None,
        }
    }
}

/// What the threads of a rank share while they are replayed.
pub(super) struct RankState {
    pub(super) loaded: LoadedRank,
    pub(super) forks: Forks,
    pub(super) loose_ends: LooseEnds,
}

impl<'a> Loader<'a> {
    pub(super) fn load_rank(
        &self,
        place: &mut LoadedRank,
        scratch: &mut Scratch<'a>,
    ) -> Result<(), Otf2LoadError> {
        let rank = place.process.rank;
        let (loaded, mut booked, mut size) = (LoadedRank::new(rank), Booked::default(), 0);
        let mut state = RankState { loaded, forks: <_>::default(), loose_ends: <_>::default() };
        let locations = &self.tables.ranks[rank.index()].locations;
        state.loaded.process.threads.reserve_exact(locations.len());
        for (index, &location) in locations.iter().enumerate() {
            size += self.load_thread(location, &mut state, scratch, (&mut booked, size))?;
            if state.loaded.process.threads.is_empty() {
                (self.advance)((locations.len() - index - 1) as u64 * STEPS_PER_FILE);
                break;
            }
        }
        let RankState { mut loaded, forks, loose_ends } = state;
        forks.add_serial_ends(&mut loaded.process.threads);
        loose_ends.tie(&mut loaded);
        (loaded.process.calls, loaded.without_records) = scratch.totals.take();
        self.window.inspect(|window| window.keep(&mut loaded.process));
        *place = loaded;
        Ok(self.budget.book(&mut booked, size, weight_of(&place.process))?)
    }

    /// `earlier` is the size of the rank's files before this one. Gives this one's.
    fn load_thread(
        &self,
        location: u64,
        state: &mut RankState,
        Scratch { buffer, paths, totals }: &mut Scratch<'a>,
        (booked, earlier): (&mut Booked, u64),
    ) -> Result<u64, Otf2LoadError> {
        let (before, held) = (state.loaded.process.threads.len(), booked.weight());
        let (local, local_fault) = match self.archive.local_definitions(location, buffer) {
            Ok(local) => (local, None),
            Err(fault) => (<_>::default(), Some(fault)),
        };
        let (mut steps, mut size) = (0, 0);
        let mut replay = Replay::new(self.tables, paths, totals, state);
        let fault = match self.archive.events(location, &local, buffer) {
            Err(fault) => Some(fault),
            Ok(mut events) => loop {
                let more = replay.read_chunk(&mut events);
                let (read, length) = events.progress();
                size = length;
                self.tree.check_size()?;
                self.tables.communicators.check_size()?;
                if replay.segments() as u64 > MOST_SEGMENTS {
                    let what = "enter and leave records on one thread";
                    return Err(Otf2LoadError::TooLarge { what, limit: MOST_SEGMENTS });
                }
                if !matches!(more, Ok(true)) || replay.is_lost() {
                    break more.err();
                }
                match self.window {
                    Some(window) if replay.now() < window.times.start => replay.forget(),
                    Some(window) if replay.now() > window.times.end => {
                        replay.stop_early();
                        break None;
                    }
                    Some(_) => {}
                    None => {
                        let weight = held + Contents::of(replay.timeline()).weight();
                        self.budget.book(booked, earlier + read, weight)?;
                        if read == self.archive.anchor().event_chunk_size {
                            replay.reserve((length / read) as usize);
                        }
                    }
                }
                let reached = (read as f64 / length as f64 * STEPS_PER_FILE as f64) as u64;
                (self.advance)(reached - std::mem::replace(&mut steps, reached));
            },
        };
        let is_cut = fault.is_some() || replay.is_lost();
        replay.finish(is_cut, self.tree);
        (self.advance)(STEPS_PER_FILE - steps);

        let loaded = &mut state.loaded;
        if loaded.process.threads.len() > before {
            loaded.problems.add(Problem::Truncated, is_cut.into());
            loaded.has_mappings |= local.has_mappings();
            if before == 0 {
                loaded.clock_offsets = local.clock_offsets();
            }
            if let Some(fault) = local_fault {
                loaded.local_fault.get_or_insert(fault.into());
            }
        } else if before == 0 {
            loaded.problems.add(Problem::MissingRank, 1);
        } else if is_cut && !self.tables.silent.contains(&location) {
            loaded.problems.add(Problem::MissingThread, 1);
        } else {
            return Ok(size);
        }
        loaded.fault = loaded.fault.take().or(fault.map(Box::new));
        Ok(size)
    }
}

/// Local definitions are optional, so only the other ranks show whether they should be there. A rank
/// that lacks mapping tables which the others need would call the wrong functions, and is dropped.
pub(super) fn distrust_without_local_definitions(
    ranks: &mut [LoadedRank],
    anchor: &Anchor,
    workers: &Workers,
) {
    let any = |holds: fn(&LoadedRank) -> bool| workers.any(ranks.iter().any(holds));
    let need_mappings = any(|rank| rank.has_mappings && rank.local_fault.is_none());
    let expected = anchor.creator.starts_with("Score-P")
        || any(|rank| rank.has_mappings || rank.clock_offsets > 0);
    for rank in ranks {
        let Some(fault) = rank.local_fault.take() else { continue };
        if need_mappings {
            *rank = LoadedRank { fault: Some(fault), ..LoadedRank::new(rank.process.rank) };
            rank.problems.add(Problem::MissingRank, 1);
        } else if expected || !matches!(fault.fault, Fault::Missing) {
            rank.problems.add(Problem::NoLocalDefinitions, 1);
            rank.fault.get_or_insert(fault);
        }
    }
}

/// With offsets, each rank has a clock of its own that was measured. Without, the ranks of a node
/// share one, except that EZTrace counts from a different moment in every process.
pub(super) fn identify_clocks(ranks: &mut [LoadedRank], tables: &Tables, workers: &Workers) {
    let measured = workers.any(ranks.iter().any(|rank| rank.clock_offsets > 0));
    let several_nodes = tables.ranks.iter().any(|rank| rank.node != tables.ranks[0].node);
    for rank in ranks {
        let (own, place) = (rank.process.rank.0, &tables.ranks[rank.process.rank.index()]);
        rank.process.host = place.node;
        rank.process.clock = if measured {
            let lost = rank.problems.any(&[Problem::NoLocalDefinitions]);
            Clock { id: own, unaligned: lost || rank.clock_offsets == 1 }
        } else if tables.regions.eztrace_end.is_some() {
            Clock { id: own, unaligned: true }
        } else {
            Clock { id: if several_nodes { place.node } else { 0 }, unaligned: several_nodes }
        };
    }
}
