//! Finds an installed launcher, and the MPI library that belongs to it.

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use laggard_format::libraries::{MPICH_FILES, OPEN_MPI_FILES};
use laggard_mpi::Family;

/// One MPI installation.
pub struct MpiInstallation {
    pub launcher: PathBuf,
    pub library: PathBuf,
}

impl MpiInstallation {
    /// `None` if no launcher was named and none is on the PATH.
    pub fn find(
        launcher: Option<&Path>,
        library: Option<PathBuf>,
    ) -> Result<Option<MpiInstallation>> {
        let launcher = match launcher {
            Some(name) => which::which(name)
                .ok()
                .with_context(|| format!("cannot find the launcher {}", name.display()))?,
            None => match which::which("mpirun").or_else(|_| which::which("mpiexec")) {
                Ok(launcher) => launcher,
                Err(_) => return Ok(None),
            },
        };
        let library = library.map_or_else(|| library_of(&launcher), Ok)?;
        Ok(Some(MpiInstallation { launcher, library }))
    }

    /// The launcher's command for a job on this machine, also as root or with too few cores.
    pub fn launch(&self, ranks: u32) -> Command {
        let mut command = Command::new(&self.launcher);
        command.args(["-n", &ranks.to_string()]).envs([
            ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
            ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
            ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
            ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
        ]);
        command
    }
}

/// The library of the launcher's family in the launcher's prefix, or else on the loader's path.
fn library_of(launcher: &Path) -> Result<PathBuf> {
    let version = Command::new(launcher).arg("--version").output();
    let version = version.with_context(|| format!("cannot run {}", launcher.display()))?.stdout;
    let is_open_mpi =
        ["Open MPI", "OpenRTE"].iter().any(|name| String::from_utf8_lossy(&version).contains(name));
    library_beside(launcher, if is_open_mpi { Family::OpenMpi } else { Family::Mpich })
}

/// The library of one family in the prefix of one of its programs, or else on the loader's path.
pub fn library_beside(program: &Path, family: Family) -> Result<PathBuf> {
    let names = if family == Family::OpenMpi { OPEN_MPI_FILES } else { MPICH_FILES };
    let real = program.canonicalize()?;
    let prefix = real.ancestors().nth(2).unwrap_or(Path::new("/"));
    let debian = format!("lib/{}-linux-gnu", std::env::consts::ARCH);
    let folders = ["lib", "lib64", "lib/release", &debian].map(|folder| prefix.join(folder));
    let mut candidates =
        folders.iter().flat_map(|folder| names.iter().map(|name| folder.join(name)));
    Ok(candidates.find(|path| path.is_file()).unwrap_or_else(|| names[0].into()))
}
