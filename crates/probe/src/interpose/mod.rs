//! The probe's dealings with the dynamic loader: finding the functions that it stands in for, and
//! the few functions of the C library that it must see.

pub mod absent;
mod loader;
pub mod next;
mod sleeps;
mod threads;

/// Runs as the probe is loaded, into any process of the job.
pub fn prepare() {
    // It may first be needed in a signal handler, where it could not be looked up.
    crate::sampling::signals::SIGACTION.get();
    crate::memory::prepare();
    sleeps::prepare();
    crate::network::sockets::prepare();
    absent::withdraw(false);
}
