//! Fixes in the words of the job's own launcher.

use super::node::Host;

/// One option in the spelling of Open MPI, of Hydra and of Slurm.
fn spell(host: &Host, [open_mpi, hydra, slurm]: [String; 3]) -> String {
    let [open_mpi, hydra, slurm] =
        [format!("`mpirun {open_mpi}`"), format!("`mpiexec {hydra}`"), format!("`srun {slurm}`")];
    match &*host.ranks[0].setup.launcher {
        "openmpi" => open_mpi,
        "hydra" => hydra,
        "slurm" => slurm,
        _ => format!("{open_mpi} (Open MPI), {hydra} (MPICH) or {slurm}"),
    }
}

/// Gives each rank so many cores of its own, and each thread one of them.
pub(super) fn bind(host: &Host, cores: usize) -> String {
    if cores <= 1 {
        let options = [
            "--map-by core --bind-to core",
            "-bind-to core",
            "--cpu-bind=cores --hint=nomultithread",
        ];
        return spell(host, options.map(str::to_owned));
    }
    let options = [
        format!("--map-by slot:PE={cores} --bind-to core"),
        format!("-bind-to core:{cores}"),
        format!("--cpus-per-task={cores} --cpu-bind=cores --hint=nomultithread"),
    ];
    format!(
        "{}, and set OMP_NUM_THREADS={cores} OMP_PLACES=cores OMP_PROC_BIND=close",
        spell(host, options)
    )
}

/// Keeps each rank within a NUMA node.
pub(super) fn bind_to_numa(host: &Host) -> String {
    spell(
        host,
        ["--map-by numa --bind-to numa", "-bind-to numa", "--cpu-bind=ldoms"].map(str::to_owned),
    )
}

/// Puts the node's ranks on these CPUs, one after the other.
pub(super) fn bind_to_list(host: &Host, cpus: &[u32]) -> String {
    let list = cpus.iter().map(u32::to_string).collect::<Vec<_>>().join(",");
    // Open MPI counts cores in its own order, so it is given a way that needs no numbers.
    let open_mpi =
        "--bind-to none` with a wrapper that starts each rank under `numactl --cpunodebind=NODE";
    spell(
        host,
        [open_mpi.into(), format!("-bind-to user:{list}"), format!("--cpu-bind=map_cpu:{list}")],
    )
}

/// Gives each rank a GPU of its own.
pub(super) fn one_gpu_each(host: &Host, variable: &str) -> String {
    match &*host.ranks[0].setup.launcher {
        "slurm" => "use `srun --gpus-per-task=1`".into(),
        "openmpi" => format!("set {variable}=$OMPI_COMM_WORLD_LOCAL_RANK in a wrapper script"),
        "hydra" => format!("set {variable}=$MPI_LOCALRANKID in a wrapper script"),
        _ => format!("set {variable} to the rank's number on its node in a wrapper script"),
    }
}
