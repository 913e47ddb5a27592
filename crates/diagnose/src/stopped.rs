//! How far the ranks of a job that ended early got.

use std::collections::BTreeMap;

use laggard_analysis::seconds;
use laggard_model::python::Exception;
use laggard_model::{Ending, Frame, MpiClass, Nanos, Process, RegionId, Run, StopCause};

/// `SIGHUP`, `SIGINT`, `SIGKILL` and `SIGTERM`, with which launchers and batch systems end a job.
const SIGNALS_FROM_OUTSIDE: [i32; 4] = [1, 2, 9, 15];

/// Ranks that ended early in the same place and for the same reason.
#[derive(Clone, Debug, PartialEq)]
pub struct StoppedGroup {
    /// The ranks, in order.
    pub ranks: Vec<u32>,
    /// Why they stopped.
    pub cause: StopCause,
    /// The MPI call that they were in, or else the last one that they left.
    pub call: Option<String>,
    /// Whether they were inside `call`.
    pub in_call: bool,
    /// Whether `call` is `MPI_Abort`.
    pub is_abort_call: bool,
    /// How long after the start of the run the first of them stopped.
    pub first_seconds: f64,
    /// The same for the last.
    pub last_seconds: f64,
    /// Where they were, from the root down.
    pub stack: Vec<Frame>,
    /// The exception that ended their Python script. The stack is then its traceback, and the message
    /// is that of the first rank.
    pub exception: Option<Exception>,
}

/// What the ranks of a group have in common.
#[derive(PartialEq, Eq, PartialOrd, Ord)]
struct Key<'a> {
    /// A number for the sort of cause, and its code or signal.
    cause: (u8, i32),
    call: Option<&'a str>,
    in_call: bool,
    exception: Option<&'a str>,
    /// Each function, with its file and line.
    stack: Vec<(&'a str, Option<(&'a str, u32)>)>,
}

/// How one rank ended early.
struct Stop<'a> {
    time: Nanos,
    cause: StopCause,
    call: Option<RegionId>,
    in_call: bool,
    stack: &'a [Frame],
}

impl Stop<'_> {
    /// A script that ends with an exception has ended early, even if `MPI_Finalize` then returns.
    fn of(process: &Process) -> Option<Stop<'_>> {
        let traceback = process.exception.as_ref().map(|exception| &exception.stack[..]);
        Some(match process.ending {
            Ending::Stopped { time, cause, call, in_call, ref stack } => {
                Stop { time, cause, call, in_call, stack: traceback.unwrap_or(stack) }
            }
            Ending::Finished => Stop {
                stack: traceback?,
                time: *process.threads.first()?.times.last()?,
                cause: StopCause::Exit,
                call: None,
                in_call: false,
            },
        })
    }
}

/// Groups the ranks that stopped alike. Those that ended the job come first, then small groups,
/// since a rank that differs from the rest is the likeliest reason. The run began at `start`.
pub(crate) fn group(run: &Run, start: Nanos) -> Vec<StoppedGroup> {
    let mut groups = BTreeMap::<Key, StoppedGroup>::new();
    for process in &run.processes {
        let Some(Stop { time, cause, call, in_call, stack }) = Stop::of(process) else { continue };
        let exception = process.exception.as_deref();
        let call_name = call.map(|call| run.tree.region_name(call));
        let function = call.and_then(|call| run.tree.region_mpi_function(call));
        let stopped_after = seconds(time.saturating_sub(start).max(0) as f64);
        let key = Key {
            cause: cause_key(cause),
            call: call_name,
            in_call,
            exception: exception.map(|own| &own.class[..]),
            stack: stack.iter().map(frame_key).collect(),
        };
        let group = groups.entry(key).or_insert_with(|| StoppedGroup {
            ranks: Vec::new(),
            cause,
            call: call_name.map(str::to_owned),
            in_call,
            is_abort_call: function.is_some_and(|function| function.class == MpiClass::Abort),
            first_seconds: stopped_after,
            last_seconds: stopped_after,
            stack: stack.to_vec(),
            exception: exception.cloned(),
        });
        group.ranks.push(process.rank.0);
        group.first_seconds = group.first_seconds.min(stopped_after);
        group.last_seconds = group.last_seconds.max(stopped_after);
    }
    let mut groups: Vec<StoppedGroup> = groups.into_values().collect();
    groups.sort_by_key(|group| {
        let is_victim = group.exception.is_none() && is_from_outside(group.cause);
        (is_victim, group.ranks.len(), group.ranks[0])
    });
    groups
}

fn cause_key(cause: StopCause) -> (u8, i32) {
    match cause {
        StopCause::Abort(code) => (0, code),
        StopCause::Exit => (1, 0),
        StopCause::Signal(signal) => (2, signal),
        StopCause::Unknown => (3, 0),
    }
}

fn frame_key(frame: &Frame) -> (&str, Option<(&str, u32)>) {
    (&frame.function, frame.source.as_ref().map(|source| (&*source.file, source.line)))
}

fn is_from_outside(cause: StopCause) -> bool {
    match cause {
        StopCause::Unknown => true,
        StopCause::Signal(signal) => SIGNALS_FROM_OUTSIDE.contains(&signal),
        StopCause::Abort(_) | StopCause::Exit => false,
    }
}
