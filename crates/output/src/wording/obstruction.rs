//! Ranks that make no progress, or hold a window lock.

use laggard_analysis::Operation;
use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::obstruction::{Obstacle, Obstruction, Transfer};
use laggard_model::MpiLibrary;
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use super::delay::name_ranks;
use super::places::{describe_place, describe_site};
use super::{Wording, gain};

/// From this share of the waiting on, the function stands for it without more words.
const ONE_FUNCTION_SHARE: f64 = 0.7;

pub(super) fn word(obstruction: &Obstruction, conclusion: &Conclusion) -> Wording {
    let Obstruction { place, site, .. } = obstruction;
    let function = &place.function.name;
    let ranks = name_ranks(&conclusion.ranks);
    let during = match obstruction.function_share >= ONE_FUNCTION_SHARE {
        true => format!("during {function}"),
        false => format!("during {function} and other work"),
    };
    let cost = format!(
        "causes {} of waiting ({} of all ranks' time)",
        describe_seconds(conclusion.seconds),
        describe_share(obstruction.share)
    );
    let waiting = format!(
        "for {} in all, mostly at {}, on {}",
        describe_seconds(obstruction.direct_seconds),
        describe_site(site),
        name_ranks(&obstruction.waiting_ranks)
    );
    let wording = match obstruction.obstacle {
        Obstacle::NoProgress { transfer, library } => Wording::new(format!(
            "MPI makes no progress on {ranks} {during}, which {cost}{}.",
            gain::clause("letting it progress", conclusion)
        ))
        .detail(format!("{}, {waiting}.", describe_standstill(transfer)))
        .advice(for_progress(transfer, library, function)),
        Obstacle::WindowLock { is_held_in_mpi } => Wording::new(format!(
            "A window lock is held on {ranks} {during}, which {cost}{}.",
            gain::clause("not waiting for it", conclusion)
        ))
        .detail(format!("Ranks queue for the lock {waiting}."))
        .advice(for_lock(is_held_in_mpi, function)),
    };
    wording.details(describe_place(place)).at(place).naming(&site.caller)
}

fn describe_standstill(Transfer { operation, bytes, .. }: Transfer) -> String {
    let size = bytes.map(|bytes| format!(" of {}", describe_bytes(bytes))).unwrap_or_default();
    match operation {
        Operation::Message => {
            format!("Messages{size} stand still until their other side next calls MPI")
        }
        Operation::Collective => {
            format!("Non-blocking collectives{size} stand still until each member next calls MPI")
        }
        Operation::OneSided => {
            format!("One-sided calls{size} stand still until their target next calls MPI")
        }
    }
}

fn for_progress(transfer: Transfer, library: Option<MpiLibrary>, function: &str) -> String {
    let in_program = match transfer.operation {
        Operation::OneSided => format!(
            "Call MPI_Iprobe often in {function}, or keep the data on a rank that does not compute."
        ),
        _ => format!(
            "Call MPI_Test on the open requests often in {function}, or complete them before it."
        ),
    };
    let in_library = match (library, transfer.operation) {
        (Some(MpiLibrary::Mpich), _) => {
            " Or set MPICH_ASYNC_PROGRESS=1, and leave each rank a second core for its progress thread."
        }
        (Some(MpiLibrary::IntelMpi), _) => {
            " Or set I_MPI_ASYNC_PROGRESS=1, and leave each rank a second core for its progress thread."
        }
        (Some(MpiLibrary::OpenMpi), Operation::OneSided) => {
            " Open MPI needs no help from the target with --mca osc rdma or ucx on an RDMA network, \
             or within a node for a window from MPI_Win_allocate; osc pt2pt always does."
        }
        (Some(MpiLibrary::OpenMpi), Operation::Message) if !transfer.has_gaps => {
            " In Open MPI, a receiver that waits can fetch a message by itself over RDMA, or in \
             shared memory with single copy (cma or xpmem), but not over TCP."
        }
        (Some(MpiLibrary::OpenMpi), _) => " Open MPI has no thread that would do it meanwhile.",
        (None, _) => " Or turn on the library's asynchronous progress, if it has that.",
    };
    let for_gaps = match transfer.has_gaps {
        true => {
            " A datatype with gaps always needs its own rank's CPU; a contiguous buffer may not."
        }
        false => "",
    };
    format!("{in_program}{in_library}{for_gaps}")
}

fn for_lock(is_held_in_mpi: bool, function: &str) -> String {
    let first = match is_held_in_mpi {
        true => "Move less under one lock, or spread the data over more ranks.".to_owned(),
        false => format!("Unlock before {function}, and lock again only to write the result."),
    };
    format!(
        "{first} MPI_LOCK_SHARED is enough for reading, and for updates by MPI_Accumulate or \
         MPI_Fetch_and_op."
    )
}
