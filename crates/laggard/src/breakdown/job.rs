//! Becomes one of two ranks, with the MPI library of whichever launcher started this process.

use std::fs::File;
use std::os::fd::AsFd;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Result, anyhow, bail};
use laggard_breakdown::Pair;
use laggard_host::Launch;

use crate::demo::installed::{Installed, library_beside};
use crate::say;

const USAGE: &str = "start it as `mpirun -n 2 laggard breakdown`, or with srun -n 2";
const REMEDY: &str = "name the launcher's library with --mpi-library FILE";

/// Keeps standard output for the result. Libraries log to it, and get standard error instead.
pub fn take_stdout() -> std::io::Result<File> {
    let kept = std::io::stdout().as_fd().try_clone_to_owned()?;
    // SAFETY: both descriptors stay open.
    unsafe { libc::dup2(libc::STDERR_FILENO, libc::STDOUT_FILENO) };
    Ok(kept.into())
}

/// The library beside the nearest ancestor that is a launcher or its daemon. Slurm belongs to no
/// library, so then it is that of the launcher on the PATH, or any that the loader finds.
fn libraries() -> Result<Vec<PathBuf>> {
    let parent = |process: &u32| {
        let status = std::fs::read(format!("/proc/{process}/status")).ok()?;
        let status = String::from_utf8_lossy(&status);
        status.lines().find_map(|line| line.strip_prefix("PPid:"))?.trim().parse().ok()
    };
    for process in std::iter::successors(parent(&std::process::id()), parent).take(16) {
        let Ok(program) = std::fs::read_link(format!("/proc/{process}/exe")) else { continue };
        let name = program.file_name().unwrap_or_default().to_string_lossy();
        if name == "slurmstepd" {
            break;
        }
        let is_open_mpi = name.starts_with("orte") || name.starts_with("prte");
        if is_open_mpi || name.contains("hydra") {
            return Ok(vec![library_beside(&program, is_open_mpi)?]);
        }
    }
    if std::env::var_os("OMPI_COMM_WORLD_SIZE").is_some() {
        return Ok(vec!["libmpi.so.40".into()]);
    }
    let on_path = Installed::find(None, None).ok().flatten().map(|mpi| mpi.library);
    let names = ["libmpi.so.12", "libmpi_cray.so.12", "libmpich.so.12", "libmpi.so.40"];
    Ok(on_path.into_iter().chain(names.map(PathBuf::from)).collect())
}

/// Only rank 0 speaks and fails, since a launcher ends all ranks at the first that fails.
fn wrong_size(rank: u32, size: u32) -> ExitCode {
    if rank != 0 {
        return ExitCode::SUCCESS;
    }
    say(format_args!("breakdown needs exactly 2 ranks, and this job has {size}; {USAGE}"));
    ExitCode::from(2)
}

/// The pair, or the exit code if this is no job of two ranks.
pub fn join(library: Option<PathBuf>) -> Result<Result<Pair, ExitCode>> {
    let launch = Launch::current();
    match (launch.rank, launch.size) {
        (Some(rank), Some(size)) if size != 2 => return Ok(Err(wrong_size(rank, size))),
        // With a library named, the launcher may be one whose variables are not known.
        (None, _) if library.is_none() => {
            say(format_args!("breakdown runs as 2 ranks, and no launcher started it; {USAGE}"));
            return Ok(Err(ExitCode::from(2)));
        }
        _ => {}
    }
    let candidates = library.map_or_else(libraries, |library| Ok(vec![library]))?;
    let loads = |library: &&PathBuf| laggard_mpi::load_globally(library).is_ok();
    let library = candidates.iter().find(loads).unwrap_or(&candidates[0]);
    let pair = Pair::join(library).map_err(|error| anyhow!("{error}; {REMEDY}"))?;
    let (rank, size) = (pair.rank(), pair.size());
    if size == 2 {
        return Ok(Ok(pair));
    }
    pair.leave()?;
    if launch.size == Some(2) {
        bail!(
            "{} does not belong to the launcher, and sees {size} of its 2 ranks; {REMEDY}, or give srun its --mpi option",
            library.display()
        );
    }
    Ok(Err(wrong_size(rank, size)))
}
