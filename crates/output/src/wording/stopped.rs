//! How ranks ended early.

use laggard_diagnose::StoppedGroup;
use laggard_model::{StopCause, describe_ranks};
use laggard_units::describe_seconds;

use super::python::describe_exception;

/// A sentence that begins in lower case.
pub(crate) fn word(group: &StoppedGroup) -> String {
    let ranks = describe_ranks(&group.ranks);
    if let Some(exception) = &group.exception {
        let exception = describe_exception(&exception.class, &exception.message);
        return format!("{ranks} ended with the uncaught exception {exception}.");
    }
    let what = match group.cause {
        StopCause::Abort(code) => format!("called MPI_Abort with code {code}"),
        StopCause::Exit => "exited without MPI_Finalize".to_owned(),
        StopCause::Signal(signal) => format!("got signal {signal}{}", signal_name(signal)),
        StopCause::Unknown => "stopped (killed, still running, or the input is cut off)".to_owned(),
    };
    let first = describe_seconds(group.first_seconds);
    let last = describe_seconds(group.last_seconds);
    let when = if first == last { first } else { format!("{first} to {last}") };
    let place = match group.call.as_ref().filter(|_| !group.is_abort_call) {
        None => String::new(),
        Some(call) if group.in_call => format!(", inside {call}"),
        Some(call) => format!(", outside MPI; the last call was {call}"),
    };
    format!("{ranks} {what} after {when}{place}.")
}

/// Linux's numbers, which x86-64 and AArch64 share.
fn signal_name(signal: i32) -> &'static str {
    match signal {
        1 => " (SIGHUP)",
        2 => " (SIGINT)",
        3 => " (SIGQUIT)",
        4 => " (SIGILL, an illegal instruction)",
        6 => " (SIGABRT)",
        7 => " (SIGBUS, a bus error)",
        8 => " (SIGFPE, an arithmetic error)",
        9 => " (SIGKILL)",
        11 => " (SIGSEGV, a segmentation fault)",
        13 => " (SIGPIPE)",
        15 => " (SIGTERM)",
        24 => " (SIGXCPU, the CPU time limit)",
        _ => "",
    }
}
