//! Writes what has changed in the ledger to the recording.

use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::event::Mode;
use laggard_format::memory::{
    self as format, Blind, Holding, Levels, MemoryReading, Moment, Segment, Stock,
};
use laggard_probe_core::clock;
use laggard_probe_core::ledger::{Figures, Mapping, Origin, Pages, own_bytes};
use laggard_probe_core::lock::Lock;

use super::owners::Name;
use super::paths::Path;
use super::{Books, is_on, survey, variables, with_books};
use crate::recorder::Recorder;
use crate::state;

/// A survey of resident pages is followed by a pause this many times as long.
const PAUSE_TO_SURVEY_RATIO: u32 = 25_000;
/// While only totals are kept, changes of less than one part in this many wait for a larger one
/// or the end.
const COARSE_STEPS: u64 = 16;

static JOURNAL: Lock<Option<Journal>> = Lock::new(None);

/// A copy of the books, since nothing may be allocated while they are locked, and what of it has
/// been written.
#[derive(Default)]
struct Journal {
    origins: Pages<Origin>,
    mappings: Pages<Mapping>,
    names: Pages<Name>,
    paths: Pages<Path>,
    frames: Pages<u64>,
    peak_number: u64,
    paths_written: usize,
    holdings: Vec<Holding>,
    levels: Levels,
    recent_peak: u64,
    /// The highest total since the last reading that was written.
    unwritten_peak: u64,
    resident: Option<u64>,
    segments: Vec<Segment>,
    next_survey: Option<Instant>,
    has_finalized: bool,
}

/// Takes the background thread's turn.
pub fn turn(recorder: &Recorder, is_last: bool) {
    if is_on() {
        take(recorder, None, is_last);
        variables::ask();
    }
}

/// Writes a reading of a fixed moment.
pub(super) fn write(recorder: &Recorder, moment: Moment) {
    take(recorder, Some(moment), true);
}

fn take(recorder: &Recorder, moment: Option<Moment>, is_whole: bool) {
    let mut journal = JOURNAL.lock();
    if journal.is_none() && moment.is_none() {
        return;
    }
    if let Some(mut reading) = journal.get_or_insert_default().read(moment, is_whole) {
        reading.for_peers =
            (moment == Some(Moment::Started)).then(|| for_peers(recorder)).flatten();
        recorder.post(Kind::Memory, 0, &chunk::to_json(&reading));
    }
}

/// The heap that seems to be set aside for each peer: up to four blocks for each other rank, or one
/// for each rank.
fn for_peers(recorder: &Recorder) -> Option<u64> {
    /// In a smaller job any number of blocks is the number of ranks by chance. Pools come in powers
    /// of two, so those need a larger one.
    const MIN_RANKS: u64 = 8;
    const MIN_POWER_OF_TWO: u64 = 256;
    // SAFETY: this thread has just initialised MPI.
    let ranks = unsafe { recorder.mpi.size(recorder.mpi.abi.comm_world) } as u64;
    let is_telling = |number: u64| !number.is_power_of_two() || number >= MIN_POWER_OF_TWO;
    let is_by_peer = |count: u64| {
        is_telling(count) && (count == ranks || (1..=4).any(|each| count == each * (ranks - 1)))
    };
    (ranks >= MIN_RANKS).then(|| with_books(|books| books.ledger.bytes_in_sets(is_by_peer)))?
}

impl Journal {
    fn copy(&mut self, Books { ledger, owners, paths }: &mut Books) -> Option<MemoryReading> {
        self.origins.clear();
        self.mappings.clear();
        self.origins.extend(&ledger.origins)?;
        self.mappings.extend(&ledger.mappings)?;
        self.names.extend(&owners.names[self.names.len()..])?;
        self.frames.extend(&paths.frames[self.frames.len()..])?;
        self.paths.extend(&paths.list[self.paths.len()..])?;
        self.peak_number = ledger.peak_number;
        let Figures { levels, peaks, .. } = ledger.figures;
        let recent_peak = std::mem::replace(&mut ledger.recent_peak, levels.total());
        Some(MemoryReading {
            ticks: clock::now().0,
            levels,
            peaks,
            recent_peak,
            ..MemoryReading::default()
        })
    }

    /// The reading of this moment, unless it says nothing new. One that `is_whole` is never held back.
    fn read(&mut self, moment: Option<Moment>, is_whole: bool) -> Option<MemoryReading> {
        let (reading, blind) = with_books(|books| (self.copy(books), books.ledger.blind))?;
        let mut reading = MemoryReading { moment, ..reading? };
        self.unwritten_peak = self.unwritten_peak.max(reading.recent_peak);
        reading.recent_peak = self.unwritten_peak;
        if moment.is_some() || !self.has_finalized && self.next_survey < Some(Instant::now()) {
            self.survey(&mut reading);
        }
        self.has_finalized |= moment == Some(Moment::Finalizing);

        let step = match state::mode() {
            Some(Mode::Counted) => self.recent_peak / COARSE_STEPS,
            _ => 0,
        };
        let has_moved = reading.recent_peak.abs_diff(self.recent_peak) > step
            || reading.levels.total().abs_diff(self.levels.total()) > step
            || reading.levels.requested.abs_diff(self.levels.requested) > step;
        if !(is_whole || has_moved || reading.resident.is_some() || reading.segments.is_some()) {
            return None;
        }
        self.levels = reading.levels;
        self.recent_peak = std::mem::take(&mut self.unwritten_peak);
        self.add_origins(&mut reading, is_whole);
        let kinds = [Blind::Heap, Blind::Mappings, Blind::Overflow, Blind::New].into_iter();
        reading.blind = kinds.filter(|&kind| blind[kind as usize]).collect();
        reading.own_bytes = own_bytes() as u64;
        Some(reading)
    }

    fn add_origins(&mut self, reading: &mut MemoryReading, is_whole: bool) {
        let path = |path: &Path| format::Path {
            function: path.function.into(),
            frames: self.frames[path.frames.0..path.frames.1].into(),
            whole: path.whole,
            ticks: path.ticks,
        };
        reading.paths = self.paths[self.paths_written..].iter().map(path).collect();
        self.paths_written = self.paths.len();
        let origin = |&Origin { path, owner, stock, .. }: &Origin| {
            let owner = self.names.get(usize::from(owner)).map(Name::text).unwrap_or_default();
            format::Origin { path, owner, stock }
        };
        reading.origins = self.origins[self.holdings.len()..].iter().map(origin).collect();
        self.holdings.resize(self.origins.len(), Holding::default());
        for (number, (origin, written)) in self.origins.iter().zip(&mut self.holdings).enumerate() {
            let holding = origin.holding(self.peak_number);
            // Blocks that came and went change only the count, which can wait.
            let news = if is_whole { holding } else { Holding { made: written.made, ..holding } };
            if news != *written {
                *written = holding;
                reading.holdings.push((number as u32, holding));
            }
        }
    }

    fn survey(&mut self, reading: &mut MemoryReading) {
        let start = Instant::now();
        let stock = |mapping: &Mapping| self.origins[mapping.origin as usize].stock;
        let own = || self.mappings.iter().filter(|mapping| stock(mapping).is_library_memory());
        let resident = survey::resident(own());
        let segments = survey::segments(own().filter(|mapping| stock(mapping) == Stock::Shared));
        if resident != self.resident {
            self.resident = resident;
            reading.resident = resident;
        }
        if segments != self.segments {
            reading.segments = Some(segments.clone());
            self.segments = segments;
        }
        let rest = (start.elapsed() * PAUSE_TO_SURVEY_RATIO)
            .clamp(Duration::from_secs(1), Duration::from_secs(600));
        self.next_survey = Some(start + rest);
    }
}
