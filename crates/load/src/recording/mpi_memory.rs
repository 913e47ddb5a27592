//! Follows a rank's readings of its MPI library's memory.

use std::collections::BTreeMap;

use laggard_format::Malformed;
use laggard_format::memory::{self as format, Moment, Reading, Variables};
use laggard_format::sample::MOST_FRAMES;
use laggard_model::mpi_memory::{
    AllocationOrigin, Blind, Holding, MOST_IN_DETAIL, MpiMemory, OTHERS, Point, Stock, Variable,
};
use laggard_model::{Nanos, Notice, PathId, Process, RegionKind, SourceLine, describe_ranks};
use laggard_workers::Workers;

use super::stacks::Namer;
use super::{Tables, locked};

/// Sizes and counts are held below this, so that their sums cannot overflow.
const LARGEST: u64 = 1 << 42;
/// An origin that never held this much is small.
const SMALL: u64 = 128 << 10;
/// The most origins of one rank. The probe makes no more.
const MOST_ORIGINS: usize = 1 << 20;

/// A rank's memory as its file has it: times are ticks, and paths are numbers into `paths`.
#[derive(Default)]
pub(super) struct Readings {
    memory: MpiMemory,
    paths: Vec<format::Path>,
    variables: BTreeMap<(String, String), Variable>,
    has_finalized: bool,
}

fn is_sound(reading: &Reading) -> bool {
    let (levels, peaks) = (reading.levels, reading.peaks);
    let holdings = reading.holdings.iter().map(|(_, own)| own.level.max(own.at_peak).max(own.peak));
    let segments = reading.segments.iter().flatten().map(|own| own.bytes.max(own.resident));
    let sizes = [levels.total(), peaks.total, peaks.private, peaks.shared, reading.recent_peak];
    sizes.into_iter().chain(holdings).chain(segments).all(|size| size < LARGEST)
        && reading.paths.iter().all(|path| path.frames.len() <= MOST_FRAMES)
}

impl Readings {
    pub fn add(&mut self, reading: Reading) -> Result<(), Malformed> {
        let (memory, time) = (&mut self.memory, reading.ticks as Nanos);
        if !is_sound(&reading) || memory.origins.len() + reading.origins.len() > MOST_ORIGINS {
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
        (memory.peaks, memory.blind) = (reading.peaks, reading.blind);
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
                (variable.peak, variable.peer) = (sample.value, sample.peer);
            }
        }
    }

    /// The rank's memory, if it was accounted for. `requests` has how many each call path left open,
    /// and `time` turns ticks into the model's time.
    pub fn finish(
        self,
        process: &laggard_format::meta::Process,
        requests: BTreeMap<PathId, u64>,
        (namer, tables): (&mut Namer, &Tables),
        time: impl Fn(u64) -> Nanos,
    ) -> Option<Box<MpiMemory>> {
        let Readings { mut memory, paths, variables, .. } = self;
        memory.points.first()?;
        let paths: Vec<_> = paths.iter().map(|path| name(path, namer, tables)).collect();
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
        (memory.host, memory.peak_time) = (process.host.clone(), time(memory.peaks.ticks));
        if process.world_size > MOST_IN_DETAIL {
            let others = locked(&tables.tree).child(None, OTHERS, RegionKind::Library);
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
            && origin.last.peak < SMALL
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

fn name(path: &format::Path, namer: &mut Namer, tables: &Tables) -> (PathId, Option<SourceLine>) {
    let stack = namer.stack(&path.frames, path.ticks).at_call_site();
    let tree = &mut *locked(&tables.tree);
    let root = (!path.whole).then(|| tree.child(None, "[unknown callers]", RegionKind::Library));
    let kind = if path.function.starts_with('[') { RegionKind::Library } else { RegionKind::Mpi };
    let caller = tree.path(root, &stack, 0);
    (tree.child(caller, &path.function, kind), stack.frames().pop().and_then(|frame| frame.source))
}

/// Says where the accounting could not see.
pub(super) fn notices(processes: &[Process], workers: &Workers) -> Vec<Notice> {
    const TEXTS: [(Blind, &str, &str); 5] = [
        (
            Blind::Heap,
            "mpi_heap_unseen",
            "the MPI library's heap is not in its memory figures: an allocator that is linked into \
             the program, preloaded before Laggard or installed by UCX gets the calls first. Link it \
             as a shared library, or name it in LD_PRELOAD when you start laggard.",
        ),
        (
            Blind::Mappings,
            "mpi_mappings_unseen",
            "the MPI library maps memory in a way that Laggard does not see, as with \
             UCX_MEM_MMAP_HOOK_MODE=reloc. The shared segments from MPI_Init are in its memory \
             figures, but other mappings may be missing.",
        ),
        (
            Blind::Overflow,
            "mpi_memory_overflow",
            "the probe had no memory left for its tables, so the MPI library's figures are too low.",
        ),
        (
            Blind::New,
            "mpi_new_unseen",
            "what the MPI library allocates with C++ new may be missing from its memory figures, \
             as an allocator such as jemalloc or tcmalloc answers those calls itself. Record once \
             without that allocator to see all of it.",
        ),
        (
            Blind::Unknown,
            "unknown_note",
            "the MPI library's memory figures have a gap that only a newer Laggard can name.",
        ),
    ];
    let notice = |(blind, code, text): (Blind, &'static str, &str)| {
        let is_blind = |process: &&Process| {
            process.mpi_memory.as_ref().is_some_and(|memory| memory.blind.contains(&blind))
        };
        let ranks =
            workers.gather(processes.iter().filter(is_blind).map(|own| own.rank.0).collect());
        (!ranks.is_empty())
            .then(|| Notice::new(code, format!("On {} {text}", describe_ranks(&ranks))))
    };
    TEXTS.into_iter().filter_map(notice).collect()
}
