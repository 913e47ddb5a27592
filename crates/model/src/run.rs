//! The run as a whole, and its ranks.

use std::ops::Range;

use rustc_hash::FxHashMap;
use serde::{Deserialize, Serialize};

use crate::files::FileUse;
use crate::mpi_memory::MpiMemory;
use crate::network::Transport;
use crate::python::Exception;
use crate::resources::{Metric, Resources};
use crate::{
    CallTree, CommId, Communicator, ForeignLaunch, Frame, GpuStream, LastCalls, Nanos, Notice,
    PathId, PendingOp, Phase, Rank, RegionId, Skipped, StuckCall, Team, Timeline, Unread,
};

/// One run of an MPI job, whatever it was loaded from.
#[derive(Clone, Debug, Default)]
pub struct Run {
    /// The size of `MPI_COMM_WORLD`.
    pub world_size: u32,
    /// The program's name, where the input has it.
    pub program: Option<String>,
    /// The MPI library's name and version, where the input has them.
    pub mpi_library: Option<String>,
    /// Whether the input holds every rank from start to end.
    pub complete: bool,
    /// Whether only a window was loaded that ends before the run does.
    pub ends_early: bool,
    /// Whether a reduction's bytes count its buffer once for every member, as Score-P's do.
    pub counts_bytes_by_member: bool,
    /// Whether the functions between MPI calls are known from samples only.
    pub is_sampled: bool,
    /// All call paths.
    pub tree: CallTree,
    /// All communicators, windows and files.
    pub communicators: Vec<Communicator>,
    /// The ranks that the input holds, in ascending order. Some may be missing.
    pub processes: Vec<Process>,
    /// What the ranks used of their machines, where the input says. A program without MPI has this
    /// and no `processes`.
    pub resources: Vec<Resources>,
    /// What loading found missing, repaired or doubtful.
    pub notices: Vec<Notice>,
    /// If the run is too long to hold, the way to its timelines. `processes` then has only outlines.
    pub unread: Option<Unread>,
}

/// One rank.
#[derive(Clone, Debug, Default, Serialize, Deserialize)]
pub struct Process {
    /// Its rank in `MPI_COMM_WORLD`.
    pub rank: Rank,
    /// The name of its program, where the input has it. Ranks may run different ones.
    pub program: Option<String>,
    /// A number for its host.
    pub host: u32,
    /// The clock that its times were read from.
    pub clock: Clock,
    /// Its threads, the main thread first. There is at least one.
    pub threads: Vec<Timeline>,
    /// In a recording, the other threads that work for it.
    pub team: Option<Box<Team>>,
    /// What its GPUs ran, where the input says.
    pub gpu_streams: Vec<GpuStream>,
    /// Exact totals of its MPI calls, also of those that the timelines fold or leave out.
    pub calls: Vec<CallTotal>,
    /// For each communicator with a topology, the ranks that this one receives from.
    pub neighbours: Vec<(CommId, Vec<Rank>)>,
    /// In a slice of a long run: how many collectives it had entered on each communicator before those
    /// that its timelines still have.
    pub earlier_collectives: Vec<(CommId, u64)>,
    /// For the time in which only totals were kept, how it divides among call paths. The main
    /// thread's timeline has that time as unrecorded.
    pub undetailed: Vec<(PathId, Nanos)>,
    /// The probe's part of the time in its calls. It is known only for a whole run.
    pub probe_in_calls: laggard_format::meta::ProbeInCalls,
    /// What came before the main thread's first event. `None` if the input does not say when the
    /// process started, or only a window was loaded.
    pub startup: Option<Phase>,
    /// What came after its last event. `None` if the input does not say when the process exited, or
    /// only a window was loaded.
    pub shutdown: Option<Phase>,
    /// Whether its operations are missing from some time on, since its file is damaged.
    pub lacks_operations: bool,
    /// How far it got.
    pub ending: Ending,
    /// The exception that ended its Python script, if one did.
    pub exception: Option<Box<Exception>>,
    /// If it stopped outside MPI, the path that held most of its last second there, from the root
    /// down. Empty if that is not known.
    pub last_second_stack: Vec<Frame>,
    /// The calls that its threads never left.
    pub stuck_calls: Vec<StuckCall>,
    /// With those, the receives that it had posted and not completed.
    pub posted: Vec<PendingOp>,
    /// What it did last, if it stopped early and the input says.
    pub last_calls: LastCalls,
    /// The communicator and tag (`None` for any) of each sort of receive or probe from any source.
    /// `None` where the input does not tell such receives from others.
    pub wildcards: Option<Vec<(CommId, Option<u32>)>>,
    /// What its MPI library held, where the input says.
    pub mpi_memory: Option<Box<MpiMemory>>,
    /// Its operations on files, by path, where the input has them.
    pub files: Vec<FileUse>,
    /// What its MPI library sent over TCP in the whole run, if the input says that it sent any.
    pub transport: Option<Box<Transport>>,
    /// The launch that it was one process of, if its MPI library knew nothing of the others.
    pub foreign_launch: Option<ForeignLaunch>,
}

impl Process {
    /// The timelines that are shown: those of its threads, and then the lanes of its team.
    pub fn shown_timelines(&self) -> impl Iterator<Item = &Timeline> {
        self.threads.iter().chain(self.team.iter().flat_map(|team| &team.lanes))
    }

    /// The same, to be changed.
    pub fn shown_timelines_mut(&mut self) -> impl Iterator<Item = &mut Timeline> {
        self.threads.iter_mut().chain(self.team.iter_mut().flat_map(|team| &mut team.lanes))
    }

    /// How many collectives it has entered on each communicator, start and end aside.
    pub fn count_collectives(&self) -> FxHashMap<CommId, u64> {
        let mut counts: FxHashMap<CommId, u64> = self.earlier_collectives.iter().copied().collect();
        for thread in &self.threads {
            let recorded = thread.collectives.iter().filter(|own| !own.op.is_lifetime());
            let skipped = thread.skipped.iter().filter_map(|&(_, skipped)| match skipped {
                Skipped::Collectives(comm, count) => Some((comm, count)),
                _ => None,
            });
            for (comm, count) in recorded.map(|own| (own.comm, 1)).chain(skipped) {
                let sum = counts.entry(comm).or_default();
                *sum = sum.saturating_add(count);
            }
        }
        counts
    }
}

/// The clock behind a rank's times. Known offsets are already applied.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct Clock {
    /// Ranks with the same id share a clock, so that no offset between them may be estimated.
    pub id: u32,
    /// The offset to the other clocks, or its drift, was not measured and may be of any size.
    pub unaligned: bool,
}

/// All calls of one MPI function on one rank.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct CallTotal {
    /// The function.
    pub function: RegionId,
    /// How often it was called.
    pub count: u64,
    /// The time inside it.
    pub time: Nanos,
    /// The payload that its calls started.
    pub bytes_sent: u64,
}

impl CallTotal {
    /// The total of a function that has not been called.
    pub fn none(function: RegionId) -> CallTotal {
        CallTotal { function, count: 0, time: 0, bytes_sent: 0 }
    }

    /// Adds some calls.
    #[inline]
    pub fn add(&mut self, count: u64, time: Nanos, bytes_sent: u64) {
        self.count = self.count.saturating_add(count);
        self.time = self.time.saturating_add(time);
        self.bytes_sent = self.bytes_sent.saturating_add(bytes_sent);
    }
}

/// How a rank's part of the input ends.
#[derive(Clone, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Ending {
    /// It left `MPI_Finalize`, or the input gives no reason to think otherwise.
    #[default]
    Finished,
    /// It stops early.
    Stopped {
        /// The last time at which the rank is known to have been there.
        time: Nanos,
        /// Why, as far as is known.
        cause: StopCause,
        /// The MPI call that it was in, or else the last one that it left.
        call: Option<RegionId>,
        /// Whether it was inside `call`.
        in_call: bool,
        /// Where it was, from the root down. Empty if that is not known.
        stack: Vec<Frame>,
    },
}

/// Why a rank stops before the end of `MPI_Finalize`.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum StopCause {
    /// It called `MPI_Abort` with this code.
    Abort(i32),
    /// It exited without `MPI_Finalize`.
    Exit,
    /// It got this fatal signal.
    Signal(i32),
    /// The input just ends: the rank was killed, is still running, or its file was cut.
    Unknown,
}

impl Process {
    /// From the process's start to its exit. Where one of those was not measured, it is the main
    /// thread's first or last event.
    pub fn lifetime(&self) -> Range<Nanos> {
        let times = self.threads.first().map_or(&[][..], |main| &main.times);
        let first_event = times.first().copied().unwrap_or(0);
        let last_event = times.last().copied().unwrap_or(0);
        let startup = self.startup.as_ref().map_or(0, Phase::length);
        let shutdown = self.shutdown.as_ref().map_or(0, Phase::length);
        first_event.saturating_sub(startup)..last_event.saturating_add(shutdown)
    }
}

impl Run {
    /// Whether its MPI library is known to be Open MPI.
    pub fn uses_open_mpi(&self) -> bool {
        self.mpi_library.as_ref().is_some_and(|name| name.starts_with("Open MPI"))
    }

    /// The course of [`Metric::ProcessCpu`], `Resident`, `GpuBusy` or `GpuMemory` among one rank's
    /// resources, as at most 128 times on the run's clock, each with a value. Since the time before,
    /// memory is the peak, a GPU's load the mean, and CPU time the mean number of busy CPUs.
    pub fn history<'a>(
        &self,
        own: &'a Resources,
        metric: Metric,
        subject: u32,
    ) -> impl Iterator<Item = (Nanos, f64)> + use<'a> {
        let process = self.processes.binary_search_by_key(&own.rank, |process| process.rank.0);
        let threads = process.iter().flat_map(|&at| &self.processes[at].threads);
        let first_event = threads.filter_map(|thread| thread.times.first()).min();
        own.history_after(first_event.copied(), metric, subject)
    }
}
