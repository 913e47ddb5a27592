//! Joins the processes of `report --distributed`, with the MPI library of their launcher.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use laggard_host::Launch;
use laggard_mpi::World;
use laggard_workers::{MpiTransport, Workers};

use crate::{launched, say};

/// How long the first process has to fail before another reports its own failure.
const WAIT_FOR_FIRST_PROCESS: Duration = Duration::from_secs(4);
/// The time for a launcher to pass a message on before it ends the job.
const WAIT_FOR_FORWARDING: Duration = Duration::from_millis(300);

/// Runs `work` on every process that the launcher started. If it fails on any, this returns on none.
pub fn together<T>(library: Option<PathBuf>, work: impl FnOnce(Workers) -> Result<T>) -> Result<T> {
    let launch = Launch::current();
    if launch.rank.is_none() && library.is_none() {
        say("no launcher started this, so it is one process; for more, put `mpirun -n K` first");
        return work(Workers::default());
    }
    let world = join(library, &launch).unwrap_or_else(|error| fail(&error, &launch));
    let transport =
        Arc::new(MpiTransport::new(world, |process, message| say_for(process, message)));
    let result = catch_unwind(AssertUnwindSafe(|| {
        let workers = Workers::new(transport.clone());
        let versions = workers.all_gather(env!("CARGO_PKG_VERSION").to_owned());
        let is_one = versions.iter().all(|version| *version == versions[0]);
        ensure!(is_one, "the hosts have different versions of Laggard; use one executable on all");
        work(workers)
    }));
    let panicked = |_| Err(anyhow!("the analysis met a fault of its own; please report it"));
    let value = result
        .unwrap_or_else(panicked)
        .unwrap_or_else(|error| transport.fail(&format!("{error:#}")));
    transport.finish();
    Ok(value)
}

/// Tells of a failure, and names the process that met it unless that is the first.
pub fn say_for(process: usize, message: impl Display) {
    match process {
        0 => say(message),
        _ => say(format_args!("process {process}: {message}")),
    }
}

/// Has the launcher end all processes, for one that could not join them.
fn fail(error: &anyhow::Error, launch: &Launch) -> ! {
    // If the first has failed too, it speaks, and this one is ended meanwhile.
    if launch.rank.is_some_and(|rank| rank > 0) {
        std::thread::sleep(WAIT_FOR_FIRST_PROCESS);
    }
    say(format_args!("{error:#}"));
    // Hydra lets the others wait for ever unless it is told, on the socket of its protocol PMI-1.
    if let Some(socket) = std::env::var("PMI_FD").ok().and_then(|number| number.parse().ok()) {
        const ABORT: &[u8] = b"cmd=abort exitcode=1\n";
        std::thread::sleep(WAIT_FOR_FORWARDING);
        // SAFETY: the bytes have that length. On anything but a socket the call fails.
        unsafe { libc::send(socket, ABORT.as_ptr().cast(), ABORT.len(), libc::MSG_NOSIGNAL) };
    }
    std::process::exit(1)
}

fn join(library: Option<PathBuf>, launch: &Launch) -> Result<World> {
    let library = launched::library(library)?;
    let world = World::init_funneled(&library).map_err(launched::unusable)?;
    // A library that does not belong to the launcher takes each process to be alone.
    let started = launch.size.or(launch.rank.map(|rank| rank + 1));
    if let Some(started) = started.filter(|&started| world.size() == 1 && started > 1) {
        world.finalize()?;
        return Err(launched::foreign(&library, 1, started));
    }
    Ok(world)
}
