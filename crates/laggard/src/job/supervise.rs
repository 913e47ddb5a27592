//! Runs a job as if nothing stood between it and its caller.

use std::os::unix::process::ExitStatusExt;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::Result;
use rustix::process::{Pid, Resource, Rlimit, Signal, kill_process, setrlimit};
use signal_hook::consts::{
    SIGALRM, SIGCHLD, SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGXCPU,
};
use signal_hook::iterator::SignalsInfo;
use signal_hook::iterator::exfiltrator::WithOrigin;
use signal_hook::low_level::emulate_default_handler;

use super::program::CannotStart;

const FORWARDED: [i32; 8] = [SIGHUP, SIGINT, SIGQUIT, SIGTERM, SIGUSR1, SIGUSR2, SIGALRM, SIGXCPU];

/// Runs the command to its end, passing signals on to it. `started` gets its process id.
pub fn run(command: &mut Command, started: impl FnOnce(u32)) -> Result<ExitStatus> {
    // A signal that is ignored, as under nohup, must stay so for the job.
    let ignored = laggard_host::Machine::local().ignored_signals().unwrap_or(0);
    let forwarded: Vec<i32> =
        FORWARDED.into_iter().filter(|signal| ignored >> (signal - 1) & 1 == 0).collect();
    let mut signals = SignalsInfo::<WithOrigin>::new(forwarded.iter().chain([&SIGCHLD]))?;
    let mut child =
        command.spawn().map_err(|error| CannotStart::new(command.get_program(), error))?;
    started(child.id());
    loop {
        if let Some(status) = child.try_wait()? {
            // Until the report is out only the user's own keys end it: a scheduler repeats its signals.
            for signal in forwarded.into_iter().filter(|signal| [SIGINT, SIGQUIT].contains(signal))
            {
                signal_hook::flag::register_conditional_default(
                    signal,
                    std::sync::Arc::new(true.into()),
                )?;
            }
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

/// Ends as the job did: with its code, or by its signal.
pub fn exit_like(status: ExitStatus) -> ExitCode {
    let Some(signal) = status.signal() else {
        return ExitCode::from(status.code().unwrap_or(1) as u8);
    };
    // A core file of this process could replace the job's.
    let _ = setrlimit(Resource::Core, Rlimit { current: Some(0), maximum: Some(0) });
    let _ = emulate_default_handler(signal);
    ExitCode::from(128 + signal as u8)
}
