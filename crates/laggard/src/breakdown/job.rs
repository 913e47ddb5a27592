//! Becomes one of the two ranks of a breakdown.

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::Result;
use laggard_breakdown::Pair;
use laggard_host::Launch;

use crate::{launched, say};

const USAGE: &str = "start it as `mpirun -n 2 laggard breakdown`, or with srun -n 2";

/// Only rank 0 prints the error and fails, since a launcher ends all ranks at the first that fails.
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
    let library = launched::library(library)?;
    let pair = Pair::join(&library).map_err(launched::unusable)?;
    let rank = pair.rank();
    let size = pair.size();
    if size == 2 {
        return Ok(Ok(pair));
    }
    pair.leave()?;
    if launch.size == Some(2) {
        return Err(launched::foreign(&library, size, 2));
    }
    Ok(Err(wrong_size(rank, size)))
}
