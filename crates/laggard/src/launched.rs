//! Becomes a rank, with the MPI library of whichever launcher started this process.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::{Path, PathBuf};

use anyhow::{Error, Result, anyhow};
use laggard_format::libraries::{MPICH_FILES, OPEN_MPI_FILES};
use laggard_host::Machine;
use laggard_mpi::Family;

use crate::installed::{MpiInstallation, library_beside};

const REMEDY: &str = "name the launcher's library with --mpi-library FILE";

/// Keeps standard output for the result. Libraries log to it, and get standard error instead.
pub fn take_stdout() -> std::io::Result<File> {
    let kept = std::io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors stay open.
    unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    Ok(kept.into())
}

/// The family that a launcher or its daemon belongs to, by the name of its executable.
fn launcher_family(name: &str) -> Option<Family> {
    if name.starts_with("orte") || name.starts_with("prte") {
        return Some(Family::OpenMpi);
    }
    name.contains("hydra").then_some(Family::Mpich)
}

/// The library beside the nearest ancestor that is a launcher or its daemon. Slurm belongs to no
/// library, so then it is that of the launcher on the PATH, or any that the loader finds.
fn libraries() -> Result<Vec<PathBuf>> {
    for process in Machine::local().ancestors() {
        let Ok(program) = std::fs::read_link(format!("/proc/{process}/exe")) else { continue };
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        if name == "slurmstepd" {
            break;
        }
        if let Some(family) = launcher_family(&name) {
            return Ok(vec![library_beside(&program, family)?]);
        }
    }
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        return Ok(OPEN_MPI_FILES.iter().map(PathBuf::from).collect());
    }
    let on_path = MpiInstallation::find(None, None).ok().flatten().map(|mpi| mpi.library);
    let names = MPICH_FILES.iter().chain(OPEN_MPI_FILES);
    Ok(on_path.into_iter().chain(names.map(PathBuf::from)).collect())
}

/// The library that the user named, or else the launcher's.
pub fn library(named: Option<PathBuf>) -> Result<PathBuf> {
    let mut candidates = named.map_or_else(libraries, |library| Ok(vec![library]))?;
    let loads = |library: &PathBuf| laggard_mpi::load_globally(library).is_ok();
    Ok(candidates.swap_remove(candidates.iter().position(loads).unwrap_or(0)))
}

/// Gives the remedy for a library that cannot be used.
pub fn unusable(cause: impl std::fmt::Display) -> Error {
    anyhow!("{cause}; {REMEDY}")
}

/// The same for one that `sees` fewer ranks than were `started`.
pub fn foreign(library: &Path, sees: u32, started: u32) -> Error {
    anyhow!(
        "{} does not belong to the launcher, and sees {sees} of its {started} ranks; {REMEDY}, or give srun its --mpi option",
        library.display()
    )
}
