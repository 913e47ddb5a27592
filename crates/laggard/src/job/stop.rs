//! Ends a job so that its launcher can clean up.
//!
//! Every process gets SIGTERM once, but in turns: a launcher that is ending its ranks must not see
//! them being killed by something else.
//!
//! 1. What is not below a launcher, since a script passes no signal on; and each launcher.
//! 2. The launchers that were spared, should they still run. Open MPI's, in versions 4 and 5, crashes or
//!    hangs in about one of ten stops by a signal if a rank is in `MPI_Finalize`, but takes a rank's
//!    death well. So in the first turn one of its ranks stands in for it.
//! 3. All the rest, once the launchers have ended or have had their time.

use std::time::{Duration, Instant};

use laggard_host::Machine;
use rustix::process::{Pid, Signal, kill_process};

use super::program::is_launcher;

/// The executables that Open MPI's `mpirun` turns into, in versions 4 and 5.
const OPEN_MPI_LAUNCHERS: [&str; 2] = ["orterun", "prte"];
/// When the second and the third turn come at the latest. Open MPI takes up to two seconds.
const SECOND_TURN: Duration = Duration::from_secs(3);
const THIRD_TURN: Duration = Duration::from_secs(7);
/// When whatever is left gets SIGKILL.
const KILL_AFTER: Duration = Duration::from_secs(10);
const POLL_INTERVAL: Duration = Duration::from_millis(20);

/// Ends a process and all below it, and returns once they have ended.
pub fn end_job(root: u32) {
    let started = Instant::now();
    let machine = Machine::local();
    let all = machine.family(root);

    let mut launchers = Vec::new();
    let mut launched = Vec::new();
    let mut first = Vec::new();
    // Parents come before their children.
    for &pid in &all {
        if launched.contains(&pid) {
            continue;
        }
        let executable = machine.process(Some(pid)).executable().unwrap_or_default();
        let is_open_mpi = OPEN_MPI_LAUNCHERS.iter().any(|name| executable.ends_with(name));
        if !is_open_mpi && !is_launcher(executable.as_os_str()) {
            first.push(pid);
            continue;
        }
        let family = machine.family(pid);
        let is_rank =
            |&&pid: &&u32| machine.process(Some(pid)).has_variable("OMPI_COMM_WORLD_RANK");
        let stand_in = if is_open_mpi { family.iter().find(is_rank) } else { None };
        first.push(stand_in.copied().unwrap_or(pid));
        launchers.push(pid);
        launched.extend(family);
    }

    let wait_for = |pids: &[u32], limit| {
        let is_alive = |&pid: &u32| machine.process(Some(pid)).is_alive();
        while pids.iter().any(is_alive) && started.elapsed() < limit {
            std::thread::sleep(POLL_INTERVAL);
        }
        pids.iter().copied().filter(is_alive).collect::<Vec<u32>>()
    };
    send(Signal::TERM, &first);
    let mut second = wait_for(&launchers, SECOND_TURN);
    second.retain(|pid| !first.contains(pid));
    send(Signal::TERM, &second);
    wait_for(&launchers, THIRD_TURN);
    let mut third = wait_for(&all, Duration::ZERO);
    third.retain(|pid| !first.contains(pid) && !second.contains(pid));
    send(Signal::TERM, &third);
    send(Signal::KILL, &wait_for(&all, KILL_AFTER));
}

fn send(signal: Signal, pids: &[u32]) {
    for pid in pids.iter().filter_map(|&pid| Pid::from_raw(pid as i32)) {
        // It can only fail for a process that has just ended.
        let _ = kill_process(pid, signal);
    }
}
