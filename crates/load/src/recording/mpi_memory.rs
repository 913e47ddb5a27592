//! Follows a rank's readings of its MPI library's memory.

use std::collections::BTreeMap;
use std::sync::Mutex;

use laggard_format::Malformed;
use laggard_format::memory::{self as format, MemoryReading, Moment, Variables};
use laggard_format::sample::MAX_FRAMES;
use laggard_model::mpi_memory::{
    AllocationOrigin, Holding, MOST_IN_DETAIL, MpiMemory, Point, Stock, Variable,
};
use laggard_model::{Label, Nanos, PathId, SourceLine};

use super::stacks::{Namer, SharedTree};
use crate::lock::locked;

/// Sizes and counts are held below this, so that their sums cannot overflow.
const MAX_BYTES: u64 = 1 << 42;
/// An origin that never held this much is too small for any report to name.
const SMALL_ORIGIN_BYTES: u64 = 128 << 10;
/// The most origins of one rank. The probe makes no more.
const MAX_ORIGINS: usize = 1 << 20;

/// A rank's memory as its file has it: times are ticks, and paths are numbers into `paths`.
#[derive(Default)]
pub(super) struct Readings {
    memory: MpiMemory,
    paths: Vec<format::Path>,
    /// By name and class.
    variables: BTreeMap<(String, String), Variable>,
    has_finalized: bool,
}

fn is_plausible(reading: &MemoryReading) -> bool {
    let levels = reading.levels;
    let peaks = reading.peaks;
    let holdings = reading.holdings.iter().map(|(_, own)| own.level.max(own.at_peak).max(own.peak));
    let segments = reading.segments.iter().flatten().map(|own| own.bytes.max(own.resident));
    let sizes = [levels.total(), peaks.total, peaks.private, peaks.shared, reading.recent_peak];
    sizes.into_iter().chain(holdings).chain(segments).all(|size| size < MAX_BYTES)
        && reading.paths.iter().all(|path| path.frames.len() <= MAX_FRAMES)
}

impl Readings {
    pub fn add(&mut self, reading: MemoryReading) -> Result<(), Malformed> {
        let memory = &mut self.memory;
        let time = reading.ticks as Nanos;
        if !is_plausible(&reading) || memory.origins.len() + reading.origins.len() > MAX_ORIGINS {
            return Err(Malformed);
        }
        self.paths.extend(reading.paths);
        for format::Origin { path, owner, stock } in reading.origins {
            self.paths.get(path as usize).ok_or(Malformed)?;
            memory.origins.push(AllocationOrigin {
                path: PathId(path),
                owner,
                stock,
                ..AllocationOrigin::default()
            });
        }
        for (number, holding) in reading.holdings {
            let origin = memory.origins.get_mut(number as usize).ok_or(Malformed)?;
            if origin.last.level != holding.level {
                origin.levels.push((time, holding.level));
            }
            origin.last = holding;
            if !self.has_finalized {
                origin.at_end = holding;
            }
            if reading.moment == Some(Moment::Started) {
                origin.at_start = holding.level;
            }
        }
        if reading.moment == Some(Moment::Started) {
            memory.start = reading.levels;
            memory.for_peers = reading.for_peers.map(|bytes| bytes.min(reading.levels.heap));
        }
        if !self.has_finalized {
            memory.end = reading.levels;
        }
        self.has_finalized |= reading.moment == Some(Moment::Finalizing);
        let size = |segments: &[format::Segment]| segments.iter().map(|own| own.bytes).sum::<u64>();
        if let Some(segments) = reading.segments.filter(|new| size(new) >= size(&memory.segments)) {
            memory.segments = segments;
        }
        memory.points.push(Point { time, levels: reading.levels, peak: reading.recent_peak });
        memory.peaks = reading.peaks;
        memory.blind = reading.blind;
        memory.peak_resident = memory.peak_resident.max(reading.resident);
        memory.own_bytes = memory.own_bytes.max(reading.own_bytes);
        Ok(())
    }

    pub fn add_variables(&mut self, Variables { ticks, controls, samples }: Variables) {
        self.memory.controls.extend(controls);
        for sample in samples {
            let variable = self.variables.entry((sample.name, sample.class)).or_default();
            variable.values.push((ticks as Nanos, sample.value));
            if sample.value > variable.peak {
                variable.peak = sample.value;
                variable.peer = sample.peer;
            }
        }
    }

    /// The rank's memory, if it was accounted for. `requests` has how many each call path left open,
    /// and `time` turns ticks into the model's time.
    pub fn finish(
        self,
        process: &laggard_format::meta::Process,
        requests: BTreeMap<PathId, u64>,
        namer: &mut Namer,
        tree: &Mutex<SharedTree>,
        time: impl Fn(u64) -> Nanos,
    ) -> Option<Box<MpiMemory>> {
        let Readings { mut memory, paths, variables, .. } = self;
        if memory.points.is_empty() {
            return None;
        }
        let paths: Vec<_> = paths.iter().map(|path| name(path, namer, tree)).collect();
        let convert = |ticks: &mut Nanos| *ticks = time(*ticks as u64);
        for origin in &mut memory.origins {
            (origin.path, origin.source) = paths[origin.path.index()].clone();
            origin.levels.iter_mut().for_each(|level| convert(&mut level.0));
        }
        memory.origins.extend(requests.into_iter().map(|(path, level)| {
            let last = Holding { level, peak: level, pieces: level, ..Holding::default() };
            AllocationOrigin {
                path,
                stock: Stock::Request,
                last,
                at_end: last,
                ..AllocationOrigin::default()
            }
        }));
        for ((name, class), mut variable) in variables {
            variable.values.iter_mut().for_each(|value| convert(&mut value.0));
            memory.variables.push(Variable { name, class, ..variable });
        }
        memory.points.iter_mut().for_each(|point| convert(&mut point.time));
        memory.host = process.host.clone();
        memory.peak_time = time(memory.peaks.ticks);
        if process.world_size > MOST_IN_DETAIL {
            let others = locked(tree).labelled(None, Label::Others);
            merge_small(&mut memory, others);
        }
        memory.origins.shrink_to_fit();
        Some(Box::new(memory))
    }
}

/// Makes one origin, for each kind of memory, of those that no report would name. Start-up alone
/// has dozens, which would outweigh a short rank's calls.
fn merge_small(memory: &mut MpiMemory, path: PathId) {
    memory.origins.retain(|origin| !origin.stock.is_objects() || origin.last.level > 0);
    let leaks = memory.origins.iter().filter(|origin| origin.stock.is_objects());
    let leaks: Vec<PathId> = leaks.map(|origin| origin.path).collect();
    let is_small = |origin: &mut AllocationOrigin| {
        origin.stock.is_library_memory()
            && origin.last.peak < SMALL_ORIGIN_BYTES
            && !leaks.contains(&origin.path)
    };
    let mut small: Vec<_> = memory.origins.extract_if(.., is_small).collect();
    small.sort_by_key(|origin| origin.stock);
    for parts in small.chunk_by(|a, b| a.stock == b.stock) {
        let sum = |part: &dyn Fn(&AllocationOrigin) -> u64| {
            parts.iter().map(part).fold(0, u64::saturating_add)
        };
        let holding = |of: fn(&AllocationOrigin) -> Holding| Holding {
            level: sum(&|own| of(own).level),
            at_peak: sum(&|own| of(own).at_peak),
            peak: sum(&|own| of(own).peak),
            pieces: sum(&|own| of(own).pieces),
            made: sum(&|own| of(own).made),
        };
        let level = |point: &Point| (point.time, sum(&|own| own.level_at(point.time)));
        let mut levels: Vec<_> = memory.points.iter().map(level).collect();
        levels.dedup_by_key(|level| level.1);
        memory.origins.push(AllocationOrigin {
            path,
            stock: parts[0].stock,
            last: holding(|own| own.last),
            at_start: sum(&|own| own.at_start),
            at_end: holding(|own| own.at_end),
            levels,
            ..AllocationOrigin::default()
        });
    }
}

/// The path of a call that allocated, and the line from which it was made.
fn name(
    path: &format::Path,
    namer: &mut Namer,
    tree: &Mutex<SharedTree>,
) -> (PathId, Option<SourceLine>) {
    let callers = namer.stack(&path.frames, path.ticks).at_call_site();
    let source = callers.frames().pop().and_then(|frame| frame.source);
    (locked(tree).call_path(&callers, path.whole, &path.function), source)
}
