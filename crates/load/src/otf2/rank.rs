//! Loads one rank: its threads one after another, since an OpenMP worker needs its master's forks.

use laggard_model::{Nanos, TraceProblem};
use laggard_otf2::{Archive, Error, EventReader};

use super::error::Otf2LoadError;
use super::loaded_rank::LoadedRank;
use super::paths::{Paths, SharedTree};
use super::replay::{CallTotals, RankState, Replay};
use super::streams::StreamReader;
use super::tables::Tables;
use crate::budget::{Contents, MemoryForecast, RankUsage, estimated_bytes};
use crate::window::Window;

/// The steps of progress in one event file.
pub(super) const STEPS_PER_FILE: u64 = 1000;
/// Segments are numbered in 32 bits.
const MAX_SEGMENTS: u64 = 4_000_000_000;

/// What the reading threads share.
pub(super) struct Loader<'a> {
    pub archive: &'a Archive,
    pub tables: &'a Tables,
    pub tree: &'a SharedTree,
    pub window: Option<&'a Window>,
    pub forecast: MemoryForecast,
    /// Is told of further steps of progress.
    pub advance: &'a (dyn Fn(u64) + Sync),
}

/// What a reading thread keeps from one rank to the next.
pub(super) struct Scratch<'a> {
    buffer: Vec<u8>,
    paths: Paths<'a>,
    totals: CallTotals,
}

/// How far the files of one rank have been read.
#[derive(Default)]
struct ReadProgress {
    usage: RankUsage,
    /// The bytes of the files before the present one.
    earlier_bytes: u64,
    /// Those of the present one, and the steps that it has been advanced by.
    file_bytes: u64,
    steps: u64,
}

impl<'a> Loader<'a> {
    pub(super) fn scratch(&self) -> Scratch<'a> {
        Scratch {
            buffer: Vec::new(),
            paths: Paths::new(self.tree, self.tables),
            totals: CallTotals::new(self.tables.regions.sources.len()),
        }
    }

    /// Fills in a rank that has only its number.
    pub(super) fn load_rank(
        &self,
        rank: &mut LoadedRank,
        scratch: &mut Scratch<'a>,
    ) -> Result<(), Otf2LoadError> {
        let locations = &self.tables.ranks[rank.process.rank.index()].locations;
        let mut state = RankState::new(rank.process.rank);
        let mut progress = ReadProgress::default();
        state.loaded.process.threads.reserve_exact(locations.len());
        for (index, &location) in locations.iter().enumerate() {
            self.load_thread(location, &mut state, scratch, &mut progress)?;
            (self.advance)(STEPS_PER_FILE - std::mem::take(&mut progress.steps));
            progress.earlier_bytes += std::mem::take(&mut progress.file_bytes);
            // Without its main thread, a rank is missing.
            if state.loaded.process.threads.is_empty() {
                (self.advance)((locations.len() - index - 1) as u64 * STEPS_PER_FILE);
                break;
            }
        }
        *rank = state.finish();
        (rank.process.calls, rank.without_records) = scratch.totals.take();
        self.load_streams(rank, scratch, &mut progress)?;
        if let Some(window) = self.window {
            window.keep(&mut rank.process);
        }
        let used = estimated_bytes(&rank.process);
        Ok(self.forecast.update(&mut progress.usage, progress.earlier_bytes, used)?)
    }

    /// Adds the GPU streams to a rank that has its threads.
    fn load_streams(
        &self,
        rank: &mut LoadedRank,
        Scratch { buffer, paths, .. }: &mut Scratch<'a>,
        progress: &mut ReadProgress,
    ) -> Result<(), Otf2LoadError> {
        if rank.process.threads.is_empty() {
            return Ok(());
        }
        let window = self.window.map_or(Nanos::MIN..Nanos::MAX, |window| window.times.clone());
        for &location in &self.tables.ranks[rank.process.rank.index()].streams {
            let mut reader = StreamReader::new(self.tables, paths, window.clone());
            let local = match self.archive.local_definitions(location, buffer) {
                // Writers that map no ids and measure no clocks may leave the file out.
                Err(_) if !rank.has_mappings && rank.clock_offsets == 0 => Ok(<_>::default()),
                local => local,
            };
            let result = local.and_then(|local| {
                let mut events = self.archive.events(location, &local, buffer)?;
                while events.read_chunk(|record| reader.take(record))? {}
                Ok(events.progress())
            });
            rank.process.gpu_streams.extend(reader.finish());
            match result {
                Ok((_, length)) => progress.earlier_bytes += length,
                Err(_) if self.tables.without_events.contains(&location) => {}
                Err(fault) => {
                    rank.problems.add(TraceProblem::MissingThread, 1);
                    rank.fault.get_or_insert(fault.into());
                    // With a stream missing, the GPU would seem idle while it worked.
                    rank.process.gpu_streams.clear();
                    break;
                }
            }
            self.tree.check_size()?;
        }
        let lifetime = rank.process.lifetime();
        rank.process.clip_gpu_streams(&lifetime);
        Ok(())
    }

    fn load_thread(
        &self,
        location: u64,
        state: &mut RankState,
        Scratch { buffer, paths, totals }: &mut Scratch<'a>,
        progress: &mut ReadProgress,
    ) -> Result<(), Otf2LoadError> {
        let threads_before = state.loaded.process.threads.len();
        let is_main = threads_before == 0;
        let (local, local_fault) = match self.archive.local_definitions(location, buffer) {
            Ok(local) => (local, None),
            Err(fault) => (<_>::default(), Some(fault)),
        };
        let mut replay = Replay::new(self.tables, paths, totals, state);
        let fault = match self.archive.events(location, &local, buffer) {
            Ok(mut events) => self.replay_file(&mut events, &mut replay, progress)?,
            Err(fault) => Some(fault),
        };
        let is_cut = fault.is_some() || replay.is_lost();
        replay.finish(is_cut, self.tree);

        let loaded = &mut state.loaded;
        if loaded.process.threads.len() > threads_before {
            loaded.problems.add(TraceProblem::Truncated, is_cut.into());
            loaded.has_mappings |= local.has_mappings();
            if is_main {
                loaded.clock_offsets = local.clock_offsets();
            }
            if let Some(fault) = local_fault {
                loaded.local_fault.get_or_insert(fault.into());
            }
        } else if is_main {
            loaded.problems.add(TraceProblem::MissingRank, 1);
        } else if is_cut && !self.tables.without_events.contains(&location) {
            loaded.problems.add(TraceProblem::MissingThread, 1);
        } else {
            return Ok(());
        }
        loaded.fault = loaded.fault.take().or(fault.map(Box::new));
        Ok(())
    }

    /// Replays as much of a file as is wanted, and gives the fault that ended it early.
    fn replay_file(
        &self,
        events: &mut EventReader,
        replay: &mut Replay,
        progress: &mut ReadProgress,
    ) -> Result<Option<Error>, Otf2LoadError> {
        let used_before = progress.usage.used;
        loop {
            let has_more = replay.read_chunk(events);
            let (read, length) = events.progress();
            progress.file_bytes = length;
            self.check_limits(replay)?;
            if !matches!(has_more, Ok(true)) || replay.is_lost() {
                return Ok(has_more.err());
            }
            match self.window {
                Some(window) if replay.now() < window.times.start => replay.forget(),
                Some(window) if replay.now() > window.times.end => {
                    replay.stop_early();
                    return Ok(None);
                }
                Some(_) => {}
                None => {
                    let used = used_before + Contents::of(replay.timeline()).estimated_bytes();
                    self.forecast.update(
                        &mut progress.usage,
                        progress.earlier_bytes + read,
                        used,
                    )?;
                    let is_first_chunk = read == self.archive.anchor().event_chunk_size;
                    if is_first_chunk {
                        replay.reserve((length / read) as usize);
                    }
                }
            }
            let steps = (read as f64 / length as f64 * STEPS_PER_FILE as f64) as u64;
            (self.advance)(steps - progress.steps);
            progress.steps = steps;
        }
    }

    fn check_limits(&self, replay: &Replay) -> Result<(), Otf2LoadError> {
        self.tree.check_size()?;
        self.tables.communicators.check_size()?;
        if replay.segments() as u64 > MAX_SEGMENTS {
            let what = "enter and leave records on one thread";
            return Err(Otf2LoadError::TooLarge { what, limit: MAX_SEGMENTS });
        }
        Ok(())
    }
}
