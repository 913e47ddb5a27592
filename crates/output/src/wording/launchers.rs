//! The table of remedies by launcher and scheduler: how each spells a change to a job's layout.
//!
//! Each function names the manual or source that its entries were checked against.
//! `jobs/advice.rs` applies them under the launchers that can be installed.

use laggard_model::launch::{Launcher, Scheduler};

/// Where ranks are to run.
#[derive(Clone, Copy)]
pub(super) enum Binding<'a> {
    /// On this many cores each, which no other rank has.
    Cores(usize),
    /// Within one NUMA node each, with this many threads.
    NumaNode(usize),
    /// On these CPUs, for the ranks of a node in order.
    Lists(&'a [Vec<u32>]),
    /// Wherever the kernel finds room.
    Free,
}

/// The command that binds ranks so, between backticks.
pub(super) fn bind(launcher: Launcher, binding: Binding) -> String {
    let command = match launcher {
        Launcher::OpenMpi => format!("mpirun {}", open_mpi(binding)),
        Launcher::Hydra => format!("mpiexec -bind-to {}", hydra(binding)),
        Launcher::IntelMpi => format!("mpiexec {}", intel_mpi(binding)),
        Launcher::Slurm => format!("srun {}", slurm(binding)),
        Launcher::Pals => format!("mpiexec --cpu-bind {}", pals(binding)),
        Launcher::Flux => format!("flux run {}", flux(binding)),
        Launcher::Unknown => {
            let [open_mpi, hydra, slurm] =
                [Launcher::OpenMpi, Launcher::Hydra, Launcher::Slurm].map(|own| bind(own, binding));
            return format!("{open_mpi} (Open MPI), {hydra} (MPICH) or {slurm}");
        }
    };
    match (launcher, binding) {
        (Launcher::OpenMpi, Binding::Lists(_)) => format!(
            "`{command}` with a wrapper that starts each rank under `numactl --cpunodebind=NODE`"
        ),
        _ => format!("`{command}`"),
    }
}

/// mpirun(1) of 4.1 and 5.0, "Mapping, ranking and binding". Both take these.
fn open_mpi(binding: Binding) -> String {
    match binding {
        Binding::Cores(1) => "--map-by core --bind-to core".into(),
        Binding::Cores(cores) => format!("--map-by slot:PE={cores} --bind-to core"),
        Binding::NumaNode(_) => "--map-by numa --bind-to numa".into(),
        // It numbers cores in its own order, so the kernel's numbers would mislead.
        Binding::Lists(_) | Binding::Free => "--bind-to none".into(),
    }
}

/// `mpiexec -bind-to -help` of MPICH 4.0.
fn hydra(binding: Binding) -> String {
    match binding {
        Binding::Cores(1) => "core".into(),
        Binding::Cores(cores) => format!("core:{cores}"),
        Binding::NumaNode(_) => "numa".into(),
        Binding::Lists(lists) => format!("user:{}", join(lists, ",", |cpus| numbers(cpus, "+"))),
        Binding::Free => "none".into(),
    }
}

/// The Intel MPI Library's reference, "Interoperability with OpenMP API". A domain's size counts
/// hardware threads, so `auto`, which divides the node among its ranks, is safer than a number.
/// In 2021.18 a list of processors in the environment confines the domains, so it is replaced too.
fn intel_mpi(binding: Binding) -> String {
    let domain = match binding {
        Binding::Cores(1) => "core".into(),
        Binding::Cores(_) => "auto".into(),
        Binding::NumaNode(_) => "numa".into(),
        Binding::Lists(lists) => format!("'[{}]'", join(lists, ",", mask)),
        Binding::Free => return "-genv I_MPI_PIN 0".into(),
    };
    format!(
        "-genv I_MPI_PIN 1 -genv I_MPI_PIN_PROCESSOR_LIST allcores -genv I_MPI_PIN_DOMAIN {domain}"
    )
}

/// srun(1) of 22.05, which also holds on a Cray. Slurm drops `--hint` beside `--cpu-bind`
/// (`slurm_opt.c`), and `--cpu-bind=ldoms` only widens a task to the nodes that it already touches
/// (`dist_tasks.c`).
fn slurm(binding: Binding) -> String {
    const ON_CORES: &str = "--threads-per-core=1 --cpu-bind=cores";
    match binding {
        Binding::Cores(1) => ON_CORES.into(),
        Binding::Cores(cores) => format!("--cpus-per-task={cores} {ON_CORES}"),
        Binding::NumaNode(cores) => format!("--cpus-per-task={cores} {ON_CORES} -m block:block"),
        Binding::Lists(lists) => {
            format!("--cpu-bind=mask_cpu:{}", join(lists, ",", |cpus| format!("0x{}", mask(cpus))))
        }
        Binding::Free => "--cpu-bind=none".into(),
    }
}

/// The user guides of Argonne's Polaris and Aurora, "Running jobs".
fn pals(binding: Binding) -> String {
    match binding {
        Binding::Cores(cores) => format!("depth -d {cores}"),
        Binding::NumaNode(_) => "numa".into(),
        Binding::Lists(lists) => format!("list:{}", join(lists, ":", |cpus| numbers(cpus, ","))),
        Binding::Free => "none".into(),
    }
}

/// flux-shell-options(7). It has no binding by NUMA node, but gives a task neighbouring cores.
fn flux(binding: Binding) -> String {
    match binding {
        Binding::Cores(cores) | Binding::NumaNode(cores) => {
            format!("--cores-per-task={cores} -o cpu-affinity=per-task")
        }
        Binding::Lists(lists) => {
            format!("-o 'cpu-affinity=map:{}'", join(lists, ";", |cpus| numbers(cpus, ",")))
        }
        Binding::Free => "-o cpu-affinity=off".into(),
    }
}

fn join(lists: &[Vec<u32>], separator: &str, describe: impl Fn(&[u32]) -> String) -> String {
    lists.iter().map(|cpus| describe(cpus)).collect::<Vec<_>>().join(separator)
}

fn numbers(cpus: &[u32], separator: &str) -> String {
    cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(separator)
}

/// In hexadecimal, with a bit for each CPU. Nodes have more CPUs than an integer has bits.
fn mask(cpus: &[u32]) -> String {
    let digit = |place: u32| -> u32 {
        cpus.iter().filter(|&cpu| cpu / 4 == place).map(|cpu| 1 << (cpu % 4)).sum()
    };
    let highest = cpus.iter().max().map_or(0, |cpu| cpu / 4);
    (0..=highest).rev().map(|place| format!("{:x}", digit(place))).collect()
}

/// How each rank of a node gets another GPU. `variable` is the vendor's for choosing among them.
/// The variables for a rank's number on its node are from the same manuals as the bindings.
pub(super) fn one_gpu_each(launcher: Launcher, variable: &str) -> String {
    let local_rank = match launcher {
        Launcher::Slurm => return "use `srun --gpus-per-task=1`".into(),
        Launcher::Flux => {
            return "use `flux run --gpus-per-task=1 -o gpu-affinity=per-task`".into();
        }
        Launcher::OpenMpi => "OMPI_COMM_WORLD_LOCAL_RANK",
        Launcher::Hydra | Launcher::IntelMpi => "MPI_LOCALRANKID",
        Launcher::Pals => "PALS_LOCAL_RANKID",
        Launcher::Unknown => {
            return format!("set {variable} to the rank's number on its node in a wrapper script");
        }
    };
    format!("set {variable}=${local_rank} in a wrapper script")
}

/// How a parameter of Open MPI is given. Other launchers than its own pass it on as a variable.
pub(super) fn mca_parameter(launcher: Launcher, name: &str, value: &str) -> String {
    match launcher {
        Launcher::OpenMpi => format!("`mpirun --mca {name} {value}`"),
        _ => variable(&format!("OMPI_MCA_{name}"), value),
    }
}

pub(super) fn variable(name: &str, value: &str) -> String {
    format!("`{name}={value}` in the job's environment")
}

/// What to ask of a scheduler.
#[derive(Clone, Copy)]
pub(super) enum Request {
    WholeNodes,
    MoreMemory,
    AvoidNode,
}

/// The scheduler's option in brackets after a space, if it has one. From sbatch(1) and flux-batch(1).
/// Those of PBS and LSF have not been checked against qsub(1B) and the reference of `bsub`.
pub(super) fn request(scheduler: Option<Scheduler>, request: Request) -> String {
    use Request::{AvoidNode, MoreMemory, WholeNodes};
    use Scheduler::{Flux, Lsf, Pbs, Slurm};
    let command = match (scheduler, request) {
        (Some(Slurm), WholeNodes) => "sbatch --exclusive",
        (Some(Slurm), MoreMemory) => "sbatch --mem",
        (Some(Slurm), AvoidNode) => "sbatch --exclude",
        (Some(Pbs), WholeNodes) => "qsub -l place=excl",
        (Some(Pbs), MoreMemory) => "qsub -l select=N:mem=SIZE",
        (Some(Lsf), WholeNodes) => "bsub -x",
        (Some(Lsf), MoreMemory) => "bsub -M SIZE -R 'rusage[mem=SIZE]'",
        (Some(Lsf), AvoidNode) => "bsub -R 'select[hname!=NODE]'",
        (Some(Flux), WholeNodes) => "flux batch --exclusive",
        (Some(Flux), AvoidNode) => "flux batch --requires=-host:NODE",
        (Some(Pbs), AvoidNode) | (Some(Flux), MoreMemory) | (None, _) => return String::new(),
    };
    format!(" (`{command}`)")
}

#[test]
fn a_rank_beside_its_gpu_keeps_a_cpu_for_each_thread() {
    let lists = [vec![2, 3], vec![64, 69]];
    for (launcher, command) in [
        (Launcher::Hydra, "`mpiexec -bind-to user:2+3,64+69`"),
        (Launcher::Slurm, "`srun --cpu-bind=mask_cpu:0xc,0x210000000000000000`"),
        (Launcher::Pals, "`mpiexec --cpu-bind list:2,3:64,69`"),
        (Launcher::Flux, "`flux run -o 'cpu-affinity=map:2,3;64,69'`"),
    ] {
        assert_eq!(bind(launcher, Binding::Lists(&lists)), command);
    }
}
