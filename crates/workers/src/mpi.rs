//! The way between workers that are the processes of an MPI job.
//!
//! One that fails says so in place of its next exchange. All then leave MPI in order, and the first
//! reports the first failure, so that any error ends the job with one message.

use std::process::exit;
use std::sync::{Mutex, PoisonError};

use laggard_mpi::World;

use crate::Transport;

/// Marks an announced length as that of a failure's message.
const FAILED: u64 = 1 << 63;

/// Tells the user of a failure, given the number of the process that met it.
pub type ReportFailure = fn(usize, &str);

/// A [`Transport`] on `MPI_COMM_WORLD`. If any process fails, it ends them all.
pub struct MpiTransport {
    /// Gone once MPI has been left.
    world: Mutex<Option<World>>,
    process: usize,
    processes: usize,
    report: ReportFailure,
}

impl MpiTransport {
    /// Every process must later call [`finish`](Self::finish) or [`fail`](Self::fail).
    pub fn new(world: World, report: ReportFailure) -> MpiTransport {
        MpiTransport {
            process: world.rank() as usize,
            processes: world.size() as usize,
            world: Mutex::new(Some(world)),
            report,
        }
    }

    /// Leaves MPI. It returns only if no process has failed.
    pub fn finish(&self) {
        self.announce(&vec![0; self.processes]);
        self.leave();
    }

    /// Ends this process, and the others at their next exchange.
    pub fn fail(&self, message: &str) -> ! {
        let words = vec![FAILED | message.len() as u64; self.processes];
        self.end(&self.with_world(|world| world.swap_words(&words)), message)
    }

    fn with_world<T>(&self, call: impl FnOnce(&World) -> Result<T, laggard_mpi::Error>) -> T {
        let world = self.world.lock().unwrap_or_else(PoisonError::into_inner);
        call(world.as_ref().expect("nothing is exchanged after the end")).unwrap_or_else(|error| {
            (self.report)(self.process, &error.to_string());
            exit(1)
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
            self.with_world(|world| world.swap_bytes(&[&message], &mut []));
        } else if failed > 0 && self.process == 0 {
            message = vec![0; (words[failed] & !FAILED) as usize];
            let mut incoming: Vec<&mut [u8]> = (0..failed).map(|_| &mut [][..]).collect();
            incoming.push(&mut message);
            self.with_world(|world| world.swap_bytes(&[], &mut incoming));
        }
        if self.process == 0 {
            (self.report)(failed, &String::from_utf8_lossy(&message));
        }
        self.leave();
        exit(i32::from(self.process == 0))
    }
}

impl Transport for MpiTransport {
    fn process(&self) -> usize {
        self.process
    }

    fn processes(&self) -> usize {
        self.processes
    }

    fn announce(&self, lengths: &[usize]) -> Vec<usize> {
        let words: Vec<_> = lengths.iter().map(|&length| length as u64).collect();
        let words = self.with_world(|world| world.swap_words(&words));
        if words.iter().any(|word| word & FAILED != 0) {
            self.end(&words, "");
        }
        words.into_iter().map(|length| length as usize).collect()
    }

    fn transfer(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) {
        self.with_world(|world| world.swap_bytes(outgoing, incoming));
    }
}
