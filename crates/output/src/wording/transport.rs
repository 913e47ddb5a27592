//! How the ranks are connected: a slow transport, or a launcher that does not connect them at all.

use laggard_diagnose::Conclusion;
use laggard_diagnose::rules::slow_transport::{FastPath, SlowTransport};
use laggard_diagnose::rules::wrong_launcher::WrongLauncher;
use laggard_model::launch::Launcher;
use laggard_model::network::TransportSetting;
use laggard_units::{describe_bytes, describe_seconds, describe_share};

use super::delay::name_ranks;
use super::launchers::mca_parameter;
use super::{Wording, gain};

pub(super) fn word_slow_transport(slow: &SlowTransport, conclusion: &Conclusion) -> Wording {
    let (situation, remedy) = match slow.unused {
        FastPath::SharedMemory => ("Ranks on one node talk over TCP".to_owned(), "shared memory"),
        FastPath::FastNetwork => (
            format!(
                "Nodes talk over TCP while a fast network is up ({})",
                slow.fast_ports.join(", ")
            ),
            "that network",
        ),
    };
    let settings: Vec<String> = slow.settings.iter().map(describe_setting).collect();
    let cause = match settings.is_empty() {
        true => "No setting that Laggard knows of explains it.".to_owned(),
        false => format!("The cause is {}.", settings.join(" and ")),
    };
    Wording::new(format!(
        "{situation}, which costs {} ({} of all ranks' time){}.",
        describe_seconds(conclusion.seconds),
        describe_share(slow.share),
        gain::clause(remedy, conclusion),
    ))
    .detail(cause)
    .detail(format!(
        "{} went that way, from {}.",
        describe_bytes(slow.bytes),
        name_ranks(&conclusion.ranks)
    ))
    .advice(advice_on_transport(slow))
}

fn describe_setting(TransportSetting { name, value, file }: &TransportSetting) -> String {
    match (name.strip_prefix("OMPI_MCA_"), file) {
        (Some(parameter), Some(file)) => format!("`{parameter} = {value}` in {file}"),
        (Some(parameter), None) => {
            format!("`--mca {parameter} {value}` (or {name} in the environment)")
        }
        (None, _) => format!("`{name}={value}` in the environment"),
    }
}

fn advice_on_transport(slow: &SlowTransport) -> String {
    let sets = |name: &str| slow.settings.iter().any(|setting| setting.name == name);
    let parameter = |name, value| mca_parameter(slow.launcher, name, value);
    let instead = match slow.unused {
        FastPath::SharedMemory if sets("OMPI_MCA_btl") => format!(
            ", or allow shared memory with {} (`sm` for `vader` in Open MPI 5)",
            parameter("btl", "self,vader,tcp")
        ),
        FastPath::SharedMemory if sets("UCX_TLS") => ", or add `sm` to UCX_TLS".into(),
        FastPath::FastNetwork if slow.is_open_mpi => format!(
            ", and ask for the network with {} (`cm` on Omni-Path and Slingshot)",
            parameter("pml", "ucx")
        ),
        _ => String::new(),
    };
    match (slow.settings.len(), slow.unused) {
        (0, FastPath::SharedMemory) => {
            "Check that the ranks of a node have one host name and share /dev/shm, which separate \
             containers do not, and that the MPI library was built with shared memory."
                .into()
        }
        (0, FastPath::FastNetwork) => {
            "Use an MPI library that was built for this network, such as the site's own. In a container, \
             pass the network's devices and drivers in."
                .into()
        }
        (1, _) => format!("Remove that setting{instead}."),
        _ => format!("Remove those settings{instead}."),
    }
}

pub(super) fn word_wrong_launcher(wrong: &WrongLauncher) -> Wording {
    let WrongLauncher { launcher, processes, library, is_open_mpi } = wrong;
    let copies = processes.map_or("several".to_owned(), |processes| processes.to_string());
    let cause = match (launcher, is_open_mpi) {
        (Launcher::OpenMpi, false) => "the launcher belongs to another MPI, Open MPI",
        (Launcher::Hydra | Launcher::IntelMpi, true) => {
            "the launcher belongs to another MPI, MPICH or a relative"
        }
        (Launcher::Slurm, _) => "srun did not offer the interface that the MPI library needs",
        _ => "the launcher belongs to another MPI, or to another version of it",
    };
    let advice = match launcher {
        Launcher::Slurm => format!(
            "Use `srun --mpi={}` (`srun --mpi=list` shows what the site has), or the library's own \
             mpirun.",
            if *is_open_mpi { "pmix" } else { "pmi2" }
        ),
        _ => "Use the mpirun of the MPI that the program was built with: compare `which mpirun` with \
              `ldd PROGRAM | grep mpi`. Or rebuild the program, or mpi4py, with the launcher's MPI."
            .to_owned(),
    };
    Wording::new(format!(
        "The program ran as {copies} separate copies, each as rank 0 of 1: {cause}."
    ))
    .detail(format!(
        "The program uses {library}. Each copy did all the work, and they may have overwritten one \
             another's files. This report is of one of them."
    ))
    .advice(advice)
}
