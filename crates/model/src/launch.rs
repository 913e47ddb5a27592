//! What started a rank and what it was built on, as far as advice and predictions depend on that.

use laggard_format::libraries::{LibraryKind, family};
use serde::{Deserialize, Serialize};

use crate::Run;
use crate::resources::Resources;

/// The program that started the ranks, whose options advice must use.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub enum Launcher {
    /// Open MPI's `mpirun`.
    OpenMpi,
    /// The `mpiexec` of MPICH and MVAPICH.
    Hydra,
    /// Intel MPI's, which has Hydra's options for binding and ignores them.
    IntelMpi,
    /// `srun`.
    Slurm,
    /// HPE's `mpiexec`.
    Pals,
    /// `flux run`.
    Flux,
    /// Any other, or none.
    #[default]
    Unknown,
}

/// The batch system that gave the job its nodes.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Scheduler {
    /// Slurm.
    Slurm,
    /// PBS Professional, OpenPBS or Torque.
    Pbs,
    /// IBM's LSF.
    Lsf,
    /// Flux.
    Flux,
}

/// A provider of libfabric whose settings Laggard knows.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Provider {
    /// Slingshot's.
    Cxi,
    /// That of AWS's Elastic Fabric Adapter.
    Efa,
    /// Omni-Path's.
    Psm2,
    /// Intel's for Ethernet and InfiniBand.
    Psm3,
    /// The layer that gives verbs reliable messages.
    Rxm,
}

/// Which of the libraries that advice depends on a rank had loaded.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Serialize, Deserialize)]
pub struct LoadedLibraries {
    /// An OpenMP runtime.
    pub has_openmp: bool,
    /// OpenBLAS, which starts a thread for each core that it sees.
    pub has_openblas: bool,
    /// Slingshot's user library.
    pub has_cxi: bool,
}

impl LoadedLibraries {
    /// Takes note of a module.
    pub fn add(&mut self, path: &str) {
        let name = path.rsplit('/').next().unwrap_or(path);
        self.has_openmp |= family(name.as_bytes()) == Some(LibraryKind::OpenMp);
        // NumPy's wheels call theirs `libscipy_openblas`.
        self.has_openblas |= name.contains("openblas");
        self.has_cxi |= name.starts_with("libcxi.");
    }
}

/// A variable that each scheduler sets. Flux is often started within another's job.
const SCHEDULERS: [(&str, Scheduler); 4] = [
    ("FLUX_JOB_ID", Scheduler::Flux),
    ("SLURM_JOB_ID", Scheduler::Slurm),
    ("PBS_JOBID", Scheduler::Pbs),
    ("LSB_JOBID", Scheduler::Lsf),
];

impl Run {
    /// What started its ranks.
    pub fn launcher(&self) -> Launcher {
        self.resources.first().map_or(Launcher::Unknown, Resources::launcher)
    }
}

impl Resources {
    /// What started the rank.
    pub fn launcher(&self) -> Launcher {
        // These are the recording format's names.
        match &*self.setup.launcher {
            "openmpi" => Launcher::OpenMpi,
            "hydra" => Launcher::Hydra,
            "intel" => Launcher::IntelMpi,
            "slurm" => Launcher::Slurm,
            "pals" => Launcher::Pals,
            "flux" => Launcher::Flux,
            _ => Launcher::Unknown,
        }
    }

    /// The batch system that it ran under.
    pub fn scheduler(&self) -> Option<Scheduler> {
        let found = SCHEDULERS.iter().find(|(name, _)| self.setup.environment.contains_key(*name));
        found.map(|&(_, scheduler)| scheduler)
    }

    /// The most CPUs that the scheduler granted the job on this node, if it says.
    pub fn granted_cpus(&self) -> Option<usize> {
        let names: &[&str] = match self.scheduler()? {
            Scheduler::Slurm => &["SLURM_CPUS_ON_NODE"],
            // Torque's, and then PBS Professional's.
            Scheduler::Pbs => &["PBS_NUM_PPN", "NCPUS"],
            // It counts the slots on all nodes.
            Scheduler::Lsf => &["LSB_DJOB_NUMPROC"],
            // Its shell is bound to the job's cores, so they are the launcher's CPUs.
            Scheduler::Flux => &[],
        };
        names.iter().find_map(|&name| self.setup.environment.get(name)?.parse().ok())
    }

    /// The provider that libfabric was told to use, or else the one that only Slingshot has.
    pub fn provider(&self) -> Option<Provider> {
        let environment = &self.setup.environment;
        let named = environment.get("I_MPI_OFI_PROVIDER").or(environment.get("FI_PROVIDER"));
        // A list that starts with `^` only leaves providers out.
        let Some(list) = named.filter(|list| !list.starts_with('^')) else {
            return self.libraries.has_cxi.then_some(Provider::Cxi);
        };
        match &*list.split([',', ';']).next()?.to_ascii_lowercase() {
            "cxi" => Some(Provider::Cxi),
            "efa" => Some(Provider::Efa),
            "psm2" => Some(Provider::Psm2),
            "psm3" => Some(Provider::Psm3),
            "verbs" => Some(Provider::Rxm),
            _ => None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn rank(variables: &str, library: &str) -> Resources {
        let mut rank = Resources::default();
        for (name, value) in variables.split(' ').filter_map(|pair| pair.split_once('=')) {
            rank.setup.environment.insert(name.into(), value.into());
        }
        rank.libraries.add(library);
        rank
    }

    #[test]
    fn each_scheduler_is_asked_in_its_own_variables() {
        let granted = |variables| rank(variables, "").granted_cpus();
        assert_eq!(granted("PBS_JOBID=1.head NCPUS=4"), Some(4));
        assert_eq!(granted("LSB_JOBID=7 LSB_DJOB_NUMPROC=12 NCPUS=4"), Some(12));
        assert_eq!(granted("FLUX_JOB_ID=f2 SLURM_JOB_ID=3 SLURM_CPUS_ON_NODE=64"), None);
        assert_eq!(granted("NCPUS=4"), None);
    }

    #[test]
    fn a_named_provider_wins_over_a_loaded_library() {
        let provider = |variables| rank(variables, "/usr/lib64/libcxi.so.1").provider();
        assert_eq!(provider("FI_PROVIDER=verbs;ofi_rxm"), Some(Provider::Rxm));
        assert_eq!(provider("FI_PROVIDER=tcp"), None);
        assert_eq!(provider("FI_PROVIDER=^tcp"), Some(Provider::Cxi));
        assert_eq!(rank("", "libfabric.so.1").provider(), None);
    }
}
