//! What a process was given: its launcher, limits and settings.

use std::collections::BTreeMap;
use std::time::SystemTime;

use laggard_format::resources::Setup;
use laggard_host::{CpuQuota, Machine, MemoryLimit};

use crate::Monitored;

/// Users share reports, so only these variables are kept: none holds a path, a key or a token.
const KEPT_VARIABLES: &str = "\
    CUDA_DEVICE_ORDER CUDA_VISIBLE_DEVICES GPU_DEVICE_ORDINAL HIP_VISIBLE_DEVICES \
    ROCR_VISIBLE_DEVICES ZE_AFFINITY_MASK ZE_FLAT_DEVICE_HIERARCHY \
    GOMP_CPU_AFFINITY KMP_AFFINITY KMP_BLOCKTIME KMP_HW_SUBSET MKL_NUM_THREADS OMP_DYNAMIC \
    OMP_NUM_THREADS OMP_PLACES OMP_PROC_BIND OMP_SCHEDULE OMP_STACKSIZE OMP_WAIT_POLICY \
    OPENBLAS_NUM_THREADS \
    FI_PROVIDER HYDRA_BINDING I_MPI_FABRICS I_MPI_OFI_PROVIDER I_MPI_PIN I_MPI_PIN_DOMAIN MPICH_ASYNC_PROGRESS \
    MPICH_GPU_SUPPORT_ENABLED MV2_ENABLE_AFFINITY OMPI_MCA_btl OMPI_MCA_hwloc_base_binding_policy \
    OMPI_MCA_mpi_yield_when_idle OMPI_MCA_mtl OMPI_MCA_pml OMPI_MCA_rmaps_base_mapping_policy \
    UCX_NET_DEVICES UCX_TLS \
    FLUX_JOB_ID LSB_DJOB_NUMPROC LSB_JOBID NCPUS PBS_JOBID PBS_NUM_PPN \
    SLURM_CPUS_ON_NODE SLURM_CPUS_PER_TASK SLURM_CPU_BIND_TYPE \
    SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_JOB_ID SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE \
    SLURM_NTASKS_PER_NODE SLURM_STEP_GPUS";
/// Enough for a list of the CPUs of a large node.
const MAX_VALUE_BYTES: usize = 1024;

/// A variable that each launcher sets, and the name that a recording has for the launcher.
/// Another launcher inside an allocation inherits Flux's and Slurm's variables, and on a Cray both
/// of those set PALS's too. So the order matters.
const LAUNCHERS: [(&str, &str); 8] = [
    ("OMPI_COMM_WORLD_RANK", "openmpi"),
    ("I_MPI_HYDRA_UUID", "intel"),
    ("I_MPI_INFO_NP", "intel"),
    ("MPI_LOCALRANKID", "hydra"),
    ("HYDI_CONTROL_FD", "hydra"),
    ("FLUX_TASK_RANK", "flux"),
    ("SLURM_STEP_ID", "slurm"),
    ("PALS_RANKID", "pals"),
];

pub fn read(
    machine: &Machine,
    target: Monitored,
    quota: Option<&CpuQuota>,
    limit: Option<&MemoryLimit>,
) -> Setup {
    // Unlike the environment itself, the kernel's copy is safe to read while the job changes it.
    let variables: BTreeMap<String, String> = Machine::local().first_environment().collect();
    let launcher = launcher(|name| variables.contains_key(name));
    let is_kept = |(name, value): &(String, String)| {
        value.len() <= MAX_VALUE_BYTES && KEPT_VARIABLES.split(' ').any(|kept| kept == name)
    };
    let launcher_cpus = match target {
        Monitored::Own => machine.launcher_cpus(),
        Monitored::Tree(_) => machine.process(None).switches().cpus,
    };
    Setup {
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64,
        launcher: launcher.to_owned(),
        launcher_cpus: launcher_cpus.unwrap_or_default(),
        cpuset: machine.cpuset().unwrap_or_default(),
        cpu_quota: quota.map(|quota| (quota.folder.clone(), quota.cpus)),
        memory_limit: limit.map(|limit| (limit.folder.clone(), limit.bytes)),
        is_thread_multiple: false,
        gpu_view: None,
        environment: variables.into_iter().filter(is_kept).collect(),
    }
}

fn launcher(is_set: impl Fn(&str) -> bool) -> &'static str {
    LAUNCHERS.iter().find(|(variable, _)| is_set(variable)).map_or("", |&(_, name)| name)
}

#[test]
fn the_innermost_launcher_is_told_from_those_that_it_mimics() {
    for (variables, expected) in [
        ("PALS_RANKID", "pals"),
        ("PALS_RANKID SLURM_STEP_ID", "slurm"),
        ("PALS_RANKID SLURM_STEP_ID FLUX_TASK_RANK", "flux"),
        ("MPI_LOCALRANKID I_MPI_HYDRA_UUID SLURM_STEP_ID", "intel"),
        ("SLURM_JOB_ID", ""),
    ] {
        assert_eq!(launcher(|name| variables.split(' ').any(|set| set == name)), expected);
    }
}
