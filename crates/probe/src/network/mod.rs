//! The probe's part in congestion: it finds the MPI library's [`sockets`], records their
//! [`signals`] and the [`transport`], and under `laggard govern` runs the [`governor`], which may need [`spacing`].

pub mod governor;
pub mod signals;
pub mod sockets;
mod spacing;
pub mod transport;

use laggard_host::Machine;
use laggard_probe_core::lock::Bell;

/// Wakes the governor's thread.
static BELL: Bell = Bell::new();

/// The machine whose InfiniBand ports carry this job's traffic. A job on one node has none.
pub fn fabric() -> Option<Machine> {
    let variable = |name| std::env::var(name).ok();
    let is_all_here = |here, all| variable(here).map(|here| variable(all) == Some(here));
    let is_on_one_node = is_all_here("OMPI_COMM_WORLD_LOCAL_SIZE", "OMPI_COMM_WORLD_SIZE")
        .or_else(|| is_all_here("MPI_LOCALNRANKS", "PMI_SIZE"))
        .unwrap_or_else(|| variable("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"));
    Machine::supplied().or_else(|| (!is_on_one_node).then(Machine::local))
}
