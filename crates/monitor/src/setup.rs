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
    FI_PROVIDER HYDRA_BINDING I_MPI_FABRICS I_MPI_PIN I_MPI_PIN_DOMAIN MPICH_ASYNC_PROGRESS \
    MPICH_GPU_SUPPORT_ENABLED MV2_ENABLE_AFFINITY OMPI_MCA_btl OMPI_MCA_hwloc_base_binding_policy \
    OMPI_MCA_mpi_yield_when_idle OMPI_MCA_mtl OMPI_MCA_pml OMPI_MCA_rmaps_base_mapping_policy \
    UCX_NET_DEVICES UCX_TLS \
    LSB_JOBID PBS_JOBID SLURM_CPUS_ON_NODE SLURM_CPUS_PER_TASK SLURM_CPU_BIND_TYPE \
    SLURM_GPUS_ON_NODE SLURM_JOB_GPUS SLURM_JOB_ID SLURM_MEM_PER_CPU SLURM_MEM_PER_NODE \
    SLURM_NTASKS_PER_NODE SLURM_STEP_GPUS";
/// Enough for a list of the CPUs of a large node.
const MAX_VALUE_BYTES: usize = 1024;

/// A variable that each launcher sets, and the name that a recording has for the launcher.
/// Another launcher inside an allocation inherits Slurm's variables, so those come last.
const LAUNCHERS: [(&str, &str); 5] = [
    ("OMPI_COMM_WORLD_RANK", "openmpi"),
    ("MPI_LOCALRANKID", "hydra"),
    ("HYDI_CONTROL_FD", "hydra"),
    ("PALS_RANKID", ""),
    ("SLURM_STEP_ID", "slurm"),
];

pub fn read(
    machine: &Machine,
    target: Monitored,
    quota: Option<&CpuQuota>,
    limit: Option<&MemoryLimit>,
) -> Setup {
    // Unlike the environment itself, the kernel's copy is safe to read while the job changes it.
    let variables: BTreeMap<String, String> = Machine::local().first_environment().collect();
    let launcher = LAUNCHERS.iter().find(|(variable, _)| variables.contains_key(*variable));
    let is_kept = |(name, value): &(String, String)| {
        value.len() <= MAX_VALUE_BYTES && KEPT_VARIABLES.split(' ').any(|kept| kept == name)
    };
    let launcher_cpus = match target {
        Monitored::Own => machine.launcher_cpus(),
        Monitored::Tree(_) => machine.process(None).switches().cpus,
    };
    Setup {
        started: SystemTime::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64,
        launcher: launcher.map_or("", |&(_, name)| name).to_owned(),
        launcher_cpus: launcher_cpus.unwrap_or_default(),
        cpuset: machine.cpuset().unwrap_or_default(),
        cpu_quota: quota.map(|quota| (quota.folder.clone(), quota.cpus)),
        memory_limit: limit.map(|limit| (limit.folder.clone(), limit.bytes)),
        is_thread_multiple: false,
        environment: variables.into_iter().filter(is_kept).collect(),
    }
}
