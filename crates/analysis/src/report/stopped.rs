//! How far the ranks of a job that ended early got.

use std::collections::BTreeMap;

use laggard_model::{Ending, Nanos, Run, StopCause, describe_ranks};

use super::{StackFrame, StoppedRanks};
use crate::describe_seconds;
use crate::words::seconds;

/// Groups the ranks that stopped alike. Those that ended the job come first, then small groups,
/// since a rank that differs from the rest is the likeliest reason.
pub(super) fn group(run: &Run, start: Nanos) -> Vec<StoppedRanks> {
    let mut groups = BTreeMap::<_, (StopCause, StoppedRanks)>::new();
    for process in &run.processes {
        let Ending::Stopped { time, cause, call, in_call, stack } = &process.ending else {
            continue;
        };
        let (name, code) = match *cause {
            StopCause::Abort(code) => ("abort", Some(code)),
            StopCause::Exit => ("exit", None),
            StopCause::Signal(signal) => ("signal", Some(signal)),
            StopCause::Unknown => ("unknown", None),
        };
        let call = call.map(|call| run.tree.region_name(call));
        let stack: Vec<_> = (stack.iter())
            .map(|frame| StackFrame {
                function: frame.function.clone(),
                source: frame.source.as_ref().map(ToString::to_string),
            })
            .collect();
        let time = seconds(time.saturating_sub(start).max(0) as f64);
        let (_, group) =
            groups.entry((name, code, call, *in_call, stack.clone())).or_insert_with(|| {
                let call = call.map(str::to_owned);
                let group = StoppedRanks {
                    cause: name,
                    code,
                    call,
                    in_call: *in_call,
                    stack,
                    ..Default::default()
                };
                (*cause, StoppedRanks { first_seconds: time, ..group })
            });
        group.ranks.push(process.rank.0);
        group.first_seconds = group.first_seconds.min(time);
        group.last_seconds = group.last_seconds.max(time);
    }
    let mut groups: Vec<_> = groups.into_values().collect();
    groups
        .sort_by_key(|(cause, group)| (is_from_outside(*cause), group.ranks.len(), group.ranks[0]));
    let describe = |(cause, group)| StoppedRanks { message: describe(cause, &group), ..group };
    groups.into_iter().map(describe).collect()
}

/// The signals that launchers and batch systems end a job with.
fn is_from_outside(cause: StopCause) -> bool {
    matches!(cause, StopCause::Unknown | StopCause::Signal(1 | 2 | 9 | 15))
}

fn describe(cause: StopCause, group: &StoppedRanks) -> String {
    let what = match cause {
        StopCause::Abort(code) => format!("called MPI_Abort with code {code}"),
        StopCause::Exit => "exited without MPI_Finalize".to_owned(),
        StopCause::Signal(signal) => format!("got signal {signal}{}", signal_name(signal)),
        StopCause::Unknown => "stopped (killed, still running, or the input is cut off)".to_owned(),
    };
    let (first, last) =
        (describe_seconds(group.first_seconds), describe_seconds(group.last_seconds));
    let when = if first == last { first } else { format!("{first} to {last}") };
    let place = match (group.call.as_deref(), group.in_call) {
        (Some("MPI_Abort"), _) | (None, _) => String::new(),
        (Some(call), true) => format!(", inside {call}"),
        (Some(call), false) => format!(", outside MPI; the last call was {call}"),
    };
    format!("R{} {what} after {when}{place}.", &describe_ranks(&group.ranks)[1..])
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
