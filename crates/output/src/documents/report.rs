//! The document of `report --json`.

use laggard_analysis::budget::Budget;
use laggard_analysis::tables::{
    CallRow, DelayRow, Efficiency, ImbalanceRow, PathRow, RunSummary, WaitRow,
};
use laggard_analysis::{HotSpot, MessageRow};
use laggard_diagnose::code::FunctionKind;
use laggard_diagnose::tables::{FileRow, MemoryRow, NodeMemoryRow, NodeRow, ThreadRow};
use laggard_diagnose::{Diagnosis, WaitingAccount};
use schemars::JsonSchema;
use serde::Serialize;

use super::{FindingRow, StoppedRanks};
use crate::notices::{self, ReportNotice};

const SCHEMA_VERSION: u32 = 1;
/// With this share of the time unrecorded, the rest is only the calls at the start and the end.
const ONLY_TOTALS_SHARE: f64 = 0.99;
/// A main part of at least this share of the run passes for the whole.
const MIN_MAIN_PART_SHARE: f64 = 0.9;

/// All that Laggard says about a run. Times are seconds, and those of a path are exclusive.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Report {
    /// Rises when a field changes its meaning.
    pub schema_version: u32,
    /// The run as a whole.
    pub run: RunSummary,
    /// How well it used its ranks.
    pub efficiency: Efficiency,
    /// Where all of its time went.
    pub budget: Budget,
    /// The functions that hold the time outside MPI, the largest own time first.
    pub hot_spots: Vec<HotSpot>,
    /// How much of the waiting the findings explain.
    pub waiting: WaitingAccount,
    /// What is missing, repaired or doubtful.
    pub notices: Vec<ReportNotice>,
    /// What to change, the most run time to gain first.
    pub findings: Vec<FindingRow>,
    /// The ranks that ended early, the most telling first.
    pub stopped: Vec<StoppedRanks>,
    /// Every MPI call of the input.
    pub calls: Vec<CallRow>,
    /// Who waited, and where.
    pub waits: Vec<WaitRow>,
    /// Who caused the waiting, and where.
    pub delays: Vec<DelayRow>,
    /// Waiting that no delay accounts for.
    pub unexplained_seconds: f64,
    /// The activities that set the length of the run.
    pub critical_path: Vec<PathRow>,
    /// The call paths that take longer on the critical path than on the average rank.
    pub critical_imbalance: Vec<ImbalanceRow>,
    /// Where the time went while only totals and samples were kept.
    pub undetailed: Vec<PathRow>,
    /// Who sent how much to whom.
    pub messages: Vec<MessageRow>,
    /// What each rank did with each file, by rank and path.
    pub files: Vec<FileRow>,
    /// Each thread's use of CPUs, by rank and id.
    pub threads: Vec<ThreadRow>,
    /// Each host, and where the ranks sat on it.
    pub nodes: Vec<NodeRow>,
    /// What each rank's MPI library held, where the input says.
    pub mpi_memory: Vec<MemoryRow>,
    /// The same for each host.
    pub mpi_memory_nodes: Vec<NodeMemoryRow>,
}

impl From<Diagnosis> for Report {
    fn from(diagnosis: Diagnosis) -> Report {
        let Diagnosis { run, efficiency, tables, resources, memory, .. } = diagnosis;
        let mut notices: Vec<_> = diagnosis.notices.iter().map(notices::diagnose::word).collect();
        let mut named = diagnosis.conclusions.iter().filter_map(|own| own.finding.function());
        if named.any(|function| function.kind == FunctionKind::Offset)
            && !notices.iter().any(|notice| notice.explains_offsets)
        {
            notices.push(ReportNotice::stripped_binary());
        }
        Report {
            schema_version: SCHEMA_VERSION,
            run,
            efficiency,
            budget: diagnosis.budget,
            hot_spots: diagnosis.hot_spots,
            waiting: diagnosis.waiting,
            notices,
            findings: diagnosis.conclusions.iter().map(FindingRow::from).collect(),
            stopped: diagnosis.stopped.into_iter().map(StoppedRanks::from).collect(),
            calls: tables.calls,
            waits: tables.waits,
            delays: tables.delays,
            unexplained_seconds: tables.unexplained_seconds,
            critical_path: tables.critical_path,
            critical_imbalance: tables.critical_imbalance,
            undetailed: tables.undetailed,
            messages: tables.messages,
            files: diagnosis.files,
            threads: resources.threads,
            nodes: resources.nodes,
            mpi_memory: memory.ranks,
            mpi_memory_nodes: memory.nodes,
        }
    }
}

impl Report {
    /// The findings that stand for a cause each.
    pub(crate) fn causes(&self) -> impl Iterator<Item = &FindingRow> {
        self.findings.iter().filter(|finding| finding.part_of.is_none())
    }

    /// POP's efficiency of the threads and the hybrid one, if threads lose any time.
    pub(crate) fn thread_efficiencies(&self) -> Option<(f64, f64)> {
        self.efficiency.threads.filter(|&threads| threads < 1.0).zip(self.efficiency.hybrid)
    }

    /// The program's name without its folders.
    pub(crate) fn program_name(&self) -> &str {
        let path = self.run.program.as_deref();
        path.and_then(|path| path.rsplit('/').next()).unwrap_or("The job")
    }

    /// Whether only the resources of a program without MPI were recorded.
    pub(crate) fn has_no_mpi(&self) -> bool {
        self.run.mpi_library.is_none() && !self.nodes.is_empty()
    }

    /// Whether next to no call was recorded singly, as with `--summary`.
    pub(crate) fn has_only_totals(&self) -> bool {
        self.efficiency.unrecorded_seconds > ONLY_TOTALS_SHARE * self.efficiency.total_seconds
    }

    /// Whether its waiting is scaled from windows of detail, and so covers the time between them too.
    pub(crate) fn is_scaled(&self) -> bool {
        self.delays.iter().any(|row| row.uncertainty_seconds.is_some())
    }

    /// Whether start-up and shutdown take so long that the figures must say what they cover.
    pub(crate) fn has_short_main_part(&self) -> bool {
        self.efficiency.seconds < MIN_MAIN_PART_SHARE * self.run.wall_seconds
    }

    /// Whether a notice says why functions have offsets for names.
    pub(crate) fn explains_offsets(&self) -> bool {
        self.notices.iter().any(|notice| notice.explains_offsets)
    }
}
