//! The results of the passes as tables, with call paths by their names. Times are seconds, and
//! those of a path are exclusive. The rows are parts of the document of `report --json`.

mod build;

use std::sync::Arc;

use schemars::JsonSchema;
use serde::Serialize;

pub use self::build::is_complete;
use crate::{MessageRow, Path, WaitKind};

/// Where the time of a run went.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct Tables {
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
}

/// The run as a whole.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct RunSummary {
    /// The size of `MPI_COMM_WORLD`.
    pub ranks: u32,
    /// From the first event to the last.
    pub seconds: f64,
    /// From the start of the first process to the end of the last, as far as those were measured.
    pub wall_seconds: f64,
    /// Whether the input holds every rank from start to end.
    pub complete: bool,
    /// The MPI library's name and version.
    pub mpi_library: Option<String>,
    /// The program's name.
    pub program: Option<String>,
}

/// The main part of the run: from when all ranks have left `MPI_Init` until all have entered
/// `MPI_Finalize`. The efficiencies are POP's, and `None` if nothing is known of that time.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct Efficiency {
    /// The product of the next two: the share of time that the average rank spends outside MPI.
    pub parallel: Option<f64>,
    /// The mean time outside MPI over the longest.
    pub load_balance: Option<f64>,
    /// The longest time outside MPI over `seconds`.
    pub communication: Option<f64>,
    /// The share of the threads' time outside MPI in which they work. It is 1 without threads.
    pub threads: Option<f64>,
    /// `parallel` times `threads`: the share of all threads' time in which they work.
    pub hybrid: Option<f64>,
    /// The length of the main part.
    pub seconds: f64,
    /// The same, summed over all threads that call MPI, or that a trace has. The fields below are parts of it.
    pub total_seconds: f64,
    /// Waiting for other ranks or threads.
    pub waiting_seconds: f64,
    /// The part of the waiting that is due to ranks leaving `MPI_Init` at different times.
    pub startup_waiting_seconds: f64,
    /// Time in MPI that is not waiting.
    pub mpi_seconds: f64,
    /// Time in which measurement was off.
    pub unrecorded_seconds: f64,
}

/// All calls of one MPI function on one rank.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct CallRow {
    /// Its C name.
    pub function: Arc<str>,
    /// The rank.
    pub rank: u32,
    /// How often it was called.
    pub count: u64,
    /// The time inside it.
    pub seconds: f64,
    /// The payload that its calls started.
    pub bytes_sent: u64,
}

/// The waiting of one kind, in one call path on one rank.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct WaitRow {
    /// What was waited for.
    pub kind: WaitKind,
    /// Where.
    pub path: Path,
    /// Who waited.
    pub rank: u32,
    /// How long.
    pub seconds: f64,
    /// The part during which a message that the rank took later had already been sent.
    pub wrong_order_seconds: f64,
    /// Its classes, among waits of all kinds.
    #[serde(flatten)]
    pub classes: WaitClasses,
    /// For late senders and receivers, its classes when it counts as propagating only to those two kinds.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub point_to_point: Option<WaitClasses>,
}

/// Two ways to divide waiting: by its cause, and by its effect.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
pub struct WaitClasses {
    /// Not due to the other side's own waiting.
    pub direct_seconds: f64,
    /// Due to the other side's own waiting.
    pub indirect_seconds: f64,
    /// Made others wait in turn.
    pub propagating_seconds: f64,
    /// Did not.
    pub terminal_seconds: f64,
}

/// The waiting of one kind that one call path on one rank caused.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct DelayRow {
    /// The kind of waiting that was finally suffered.
    pub kind: WaitKind,
    /// Where the delay was.
    pub path: Path,
    /// Who caused it.
    pub rank: u32,
    /// Waiting for this rank.
    pub short_term_seconds: f64,
    /// Waiting for ranks that were late because they had waited for this one.
    pub long_term_seconds: f64,
    /// Where costs were scaled from windows of detail: half the width of the 95% confidence interval
    /// of the two together.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub uncertainty_seconds: Option<f64>,
}

/// Time in one call path on one rank.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct PathRow {
    /// The call path.
    pub path: Path,
    /// The rank.
    pub rank: u32,
    /// The time.
    pub seconds: f64,
}

/// How much longer a call path takes on the critical path than on the average rank.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ImbalanceRow {
    /// The call path.
    pub path: Path,
    /// The difference.
    pub seconds: f64,
}
