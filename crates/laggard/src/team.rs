//! The processes of `report --distributed`, joined by MPI.
//!
//! One that fails says so in place of its next exchange. All then leave MPI in order, and the first
//! prints the first failure, so that any error ends the job with one message.

use std::fmt::Display;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::PathBuf;
use std::sync::{Arc, Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use laggard_host::Launch;
use laggard_mpi::World;
use laggard_workers::{Transport, Workers};

use crate::{launched, say};

/// Marks an announced length as that of a failure's message.
const FAILED: u64 = 1 << 63;
/// How long the first process has to fail before another speaks.
const PATIENCE: Duration = Duration::from_secs(4);
/// The time for a launcher to pass a message on before it ends the job.
const FORWARDING: Duration = Duration::from_millis(300);

struct Team {
    /// Gone once MPI has been left.
    world: Mutex<Option<World>>,
    process: usize,
    processes: usize,
}

/// Runs `work` on every process that the launcher started. If it fails on any, this returns on none.
pub fn together<T>(library: Option<PathBuf>, work: impl FnOnce(Workers) -> Result<T>) -> Result<T> {
    let launch = Launch::current();
    if launch.rank.is_none() && library.is_none() {
        say("no launcher started this, so it is one process; for more, put `mpirun -n K` first");
        return work(Workers::default());
    }
    let team = Arc::new(Team::join(library, &launch).unwrap_or_else(|error| fail(&error, &launch)));
    let result = catch_unwind(AssertUnwindSafe(|| {
        let workers = Workers::new(team.clone());
        let versions = workers.all_gather(env!("CARGO_PKG_VERSION").to_owned());
        let is_one = versions.iter().all(|version| *version == versions[0]);
        ensure!(is_one, "the hosts have different versions of Laggard; use one executable on all");
        work(workers)
    }));
    match result
        .unwrap_or_else(|_| Err(anyhow!("the analysis met a fault of its own; please report it")))
    {
        Ok(value) => {
            team.announce(&vec![0; team.processes]);
            team.leave();
            Ok(value)
        }
        Err(error) => {
            let message = format!("{error:#}");
            let words = vec![FAILED | message.len() as u64; team.processes];
            team.end(&team.with(|world| world.swap_words(&words)), &message)
        }
    }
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
        std::thread::sleep(PATIENCE);
    }
    say(format_args!("{error:#}"));
    // Hydra lets the others wait for ever unless it is told, on the socket of its protocol PMI-1.
    if let Some(socket) = std::env::var("PMI_FD").ok().and_then(|number| number.parse().ok()) {
        const ABORT: &[u8] = b"cmd=abort exitcode=1\n";
        std::thread::sleep(FORWARDING);
        // SAFETY: the bytes have that length. On anything but a socket the call fails.
        unsafe { libc::send(socket, ABORT.as_ptr().cast(), ABORT.len(), libc::MSG_NOSIGNAL) };
    }
    std::process::exit(1)
}

impl Team {
    fn join(library: Option<PathBuf>, launch: &Launch) -> Result<Team> {
        let library = launched::library(library)?;
        let world = World::init_funneled(&library).map_err(launched::unusable)?;
        let (rank, size) = (world.rank(), world.size());
        let started = launch.size.or(launch.rank.map(|rank| rank + 1));
        if let Some(started) = started.filter(|&started| size == 1 && started > 1) {
            world.finalize()?;
            return Err(launched::foreign(&library, size, started));
        }
        Ok(Team {
            world: Mutex::new(Some(world)),
            process: rank as usize,
            processes: size as usize,
        })
    }

    fn with<T>(&self, call: impl FnOnce(&World) -> Result<T, laggard_mpi::Error>) -> T {
        let world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        call(world.as_ref().expect("nothing is exchanged after the end")).unwrap_or_else(|error| {
            say(error);
            std::process::exit(1)
        })
    }

    fn leave(&self) {
        let world = self.world.lock().unwrap_or_else(PoisonError::into_inner).take();
        // The work is done, whatever the library makes of its own end.
        drop(world.map(World::finalize));
    }

    /// Ends this process, after an exchange of `words` in which some have failed.
    fn end(&self, words: &[u64], own_message: &str) -> ! {
        let failed = words.iter().position(|word| word & FAILED != 0).unwrap_or(0);
        let mut message = own_message.as_bytes().to_vec();
        if failed > 0 && self.process == failed {
            self.with(|world| world.swap_bytes(&[&message], &mut []));
        } else if failed > 0 && self.process == 0 {
            message = vec![0; (words[failed] & !FAILED) as usize];
            let mut incoming: Vec<&mut [u8]> = (0..failed).map(|_| &mut [][..]).collect();
            incoming.push(&mut message);
            self.with(|world| world.swap_bytes(&[], &mut incoming));
        }
        if self.process == 0 {
            say_for(failed, String::from_utf8_lossy(&message));
        }
        self.leave();
        std::process::exit(i32::from(self.process == 0))
    }
}

impl Transport for Team {
    fn process(&self) -> usize {
        self.process
    }

    fn processes(&self) -> usize {
        self.processes
    }

    fn announce(&self, lengths: &[usize]) -> Vec<usize> {
        let words: Vec<_> = lengths.iter().map(|&length| length as u64).collect();
        let words = self.with(|world| world.swap_words(&words));
        if words.iter().any(|word| word & FAILED != 0) {
            self.end(&words, "");
        }
        words.into_iter().map(|length| length as usize).collect()
    }

    fn transfer(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        self.with(|world| world.swap_bytes(outgoing, incoming));
    }
}
