//! What to do about a problem on a host, in the options of the job's own launcher.

use laggard_diagnose::rules::host::Remedy;
use laggard_diagnose::{GpuVendor, Launcher};

use crate::words::count;

pub(super) fn word(remedy: &Remedy, launcher: Launcher) -> String {
    match remedy {
        Remedy::RaiseQuota { cpus } => format!(
            "Raise the quota to {} (cpu.max, `docker run --cpus`, or the CPU limit of the job or \
             pod), or run fewer ranks and threads.",
            count(*cpus as u64, "CPU"),
        ),
        Remedy::FewerRanks { cores, ranks } => format!(
            "The job has {} on this node for {ranks} ranks. Start no more ranks than cores, or ask \
             for more, and bind them with {}.",
            count(*cores as u64, "core"),
            bind(launcher, 1),
        ),
        Remedy::FewerThreads { threads } => format!(
            "There is only one core a rank. Set OMP_NUM_THREADS=1, or start fewer ranks a node \
             with {}.",
            bind(launcher, *threads),
        ),
        Remedy::CoreForEachThread { threads } => {
            format!("Give each thread a core of its own: use {}.", bind(launcher, *threads))
        }
        Remedy::CoreForEachRank => {
            format!("Give each rank a core of its own: use {}.", bind(launcher, 1))
        }
        Remedy::StopProcess { name } => format!(
            "Stop {name} or move it to other CPUs (`taskset -pc CPUS PID`), or ask for whole nodes \
             (`sbatch --exclusive`)."
        ),
        Remedy::InspectHost { threads } => format!(
            "Look at what else runs on the node, and bind the ranks with {}.",
            bind(launcher, *threads)
        ),
        Remedy::DedicatedCores => {
            "Use a virtual machine with dedicated cores, or a less busy host.".into()
        }
        Remedy::UseAllCores { cores, threads } => format!(
            "Start {cores} ranks a node; or, if the program has threads, use {}; or ask for fewer \
             cores.",
            bind(launcher, *threads),
        ),
        Remedy::BindToCores { threads } => {
            format!("Bind to cores, not to hardware threads: use {}.", bind(launcher, *threads))
        }
        Remedy::BindToNumaNode => format!(
            "Keep each rank in one NUMA node: use {}, and set OMP_PLACES=cores \
             OMP_PROC_BIND=close.",
            bind_to_numa_node(launcher)
        ),
        Remedy::BindThreads { threads } => format!("Bind them: use {}.", bind(launcher, *threads)),
        Remedy::HoldLocksLess => {
            "Hold the locks for less time, give each thread its own data, or use fewer threads and \
             more ranks."
                .into()
        }
        Remedy::RaiseMemoryLimit => {
            "Ask for more (`sbatch --mem`, or the container's memory limit), or spread the ranks \
             over more nodes."
                .into()
        }
        Remedy::UseLessNodeMemory => {
            "Start fewer ranks a node, use nodes with more memory, or check what else runs there."
                .into()
        }
        Remedy::GpuForEachRank { vendor } => {
            format!("Give each rank a GPU of its own: {}.", one_gpu_each(launcher, *vendor))
        }
        Remedy::EnableGpus => {
            "Check that the program is built for GPUs and is told to use them, or ask for none."
                .into()
        }
        Remedy::UseAllGpus { vendor } => format!(
            "Ask for fewer, or start one rank for each GPU and {}.",
            one_gpu_each(launcher, *vendor)
        ),
        Remedy::BindBesideGpu { cpus } => format!(
            "Bind each rank to the NUMA node of its GPU: use {}.",
            bind_to_list(launcher, cpus)
        ),
        Remedy::ChooseNearestGpu => {
            "Give each rank the GPU nearest to its cores (`srun --gpu-bind=closest`), or ask for \
             cores beside the GPUs."
                .into()
        }
        Remedy::AvoidHost => {
            "Use another node (`sbatch --exclude`), and tell its administrators.".into()
        }
    }
}

/// The same options in each launcher's spelling.
struct Spellings<'a> {
    open_mpi: &'a str,
    hydra: &'a str,
    slurm: &'a str,
}

impl Spellings<'_> {
    fn choose(&self, launcher: Launcher) -> String {
        let open_mpi = format!("`mpirun {}`", self.open_mpi);
        let hydra = format!("`mpiexec {}`", self.hydra);
        let slurm = format!("`srun {}`", self.slurm);
        match launcher {
            Launcher::OpenMpi => open_mpi,
            Launcher::Hydra => hydra,
            Launcher::Slurm => slurm,
            Launcher::Unknown => format!("{open_mpi} (Open MPI), {hydra} (MPICH) or {slurm}"),
        }
    }
}

/// Gives each rank a core of its own for each of its threads.
fn bind(launcher: Launcher, threads: usize) -> String {
    if threads <= 1 {
        let options = Spellings {
            open_mpi: "--map-by core --bind-to core",
            hydra: "-bind-to core",
            slurm: "--cpu-bind=cores --hint=nomultithread",
        };
        return options.choose(launcher);
    }
    let options = Spellings {
        open_mpi: &format!("--map-by slot:PE={threads} --bind-to core"),
        hydra: &format!("-bind-to core:{threads}"),
        slurm: &format!("--cpus-per-task={threads} --cpu-bind=cores --hint=nomultithread"),
    };
    format!(
        "{}, and set OMP_NUM_THREADS={threads} OMP_PLACES=cores OMP_PROC_BIND=close",
        options.choose(launcher)
    )
}

fn bind_to_numa_node(launcher: Launcher) -> String {
    let options = Spellings {
        open_mpi: "--map-by numa --bind-to numa",
        hydra: "-bind-to numa",
        slurm: "--cpu-bind=ldoms",
    };
    options.choose(launcher)
}

/// Puts the node's ranks on these CPUs, one after the other.
fn bind_to_list(launcher: Launcher, cpus: &[u32]) -> String {
    let list = cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    let options = Spellings {
        // Open MPI counts cores in its own order, so it is given a way that needs no numbers.
        open_mpi: "--bind-to none` with a wrapper that starts each rank under \
                   `numactl --cpunodebind=NODE",
        hydra: &format!("-bind-to user:{list}"),
        slurm: &format!("--cpu-bind=map_cpu:{list}"),
    };
    options.choose(launcher)
}

fn one_gpu_each(launcher: Launcher, vendor: GpuVendor) -> String {
    let variable = vendor.visible_devices_variable();
    match launcher {
        Launcher::Slurm => "use `srun --gpus-per-task=1`".into(),
        Launcher::OpenMpi => {
            format!("set {variable}=$OMPI_COMM_WORLD_LOCAL_RANK in a wrapper script")
        }
        Launcher::Hydra => format!("set {variable}=$MPI_LOCALRANKID in a wrapper script"),
        Launcher::Unknown => {
            format!("set {variable} to the rank's number on its node in a wrapper script")
        }
    }
}
