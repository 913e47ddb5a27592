//! Runs a job as if nothing stood between it and its caller.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
};
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::iterator::{Signals, SignalsInfo};
use signal_hook::low_level::emulate_default_handler;

use super::program::CannotStart;

const FORWARDED: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

/// A signal that is ignored, as under nohup, must stay so for the job.
fn not_ignored(signals: &[i32]) -> Vec<i32> {
    let ignored = laggard_host::Machine::local().ignored_signals().unwrap_or(0);
    signals.iter().copied().filter(|signal| ignored >> (signal - 1) & 1 == 0).collect()
}

/// Runs the command to its end, passing signals on to it. `started` gets its process id.
///
/// Afterwards those signals do nothing, since a scheduler repeats its own and the report is still to come.
pub fn run(command: &mut Command, started: impl FnOnce(u32)) -> Result<ExitStatus> {
    let forwarded = not_ignored(&FORWARDED);
    let mut signals = SignalsInfo::<WithOrigin>::new(forwarded.iter().chain([&SIGCHLD]))?;
    let mut child =
        command.spawn().map_err(|error| CannotStart::new(command.get_program(), error))?;
    started(child.id());
    loop {
        if let Some(status) = child.try_wait()? {
            return Ok(status);
        }
        // A terminal signals the job too, and a launcher takes a second signal as "kill at once".
        for origin in
            signals.wait().filter(|origin| origin.signal != SIGCHLD && origin.process.is_some())
        {
            if let Some(signal) = Signal::from_named_raw(origin.signal) {
                // It can only fail if the job has just ended.
                let _ = kill_process(Pid::from_child(&child), signal);
            }
        }
    }
}

/// Once the job has ended, has the user's own keys call `give_up`, which gives the exit code.
pub fn on_interrupt(give_up: impl FnOnce() -> u8 + Send + 'static) -> Result<()> {
    let mut signals = Signals::new(not_ignored(&[SIGINT, SIGQUIT]))?;
    std::thread::Builder::new().spawn(move || {
        if signals.forever().next().is_some() {
            // SAFETY: it ends the process at once. The handlers of an orderly exit could meet the
            // other threads at work.
            unsafe { libc::_exit(give_up().into()) };
        }
    })?;
    Ok(())
}

/// Ends by the signal that ended the job, or else gives its code.
pub fn exit_like(status: ExitStatus) -> u8 {
    let Some(signal) = status.signal() else {
        return status.code().unwrap_or(1) as u8;
    };
    // A core file of this process could replace the job's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = emulate_default_handler(signal);
    128 + signal as u8
}
