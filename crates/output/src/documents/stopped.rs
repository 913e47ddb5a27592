//! Ranks that ended early, in words.

use laggard_diagnose::StoppedGroup;
use laggard_model::{Frame, StopCause};
use schemars::JsonSchema;
use serde::Serialize;

use crate::wording;
use crate::words::capitalise;

/// Ranks that ended early in the same place and for the same reason.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct StoppedRanks {
    /// The ranks, in order.
    pub ranks: Vec<u32>,
    /// `abort`, `exit`, `signal` or `unknown`.
    pub cause: &'static str,
    /// The code of the abort, or the number of the signal.
    pub code: Option<i32>,
    /// The MPI call that they were in, or else the last one that they left.
    pub call: Option<String>,
    /// Whether they were inside `call`.
    pub in_call: bool,
    /// How long after the start of the run the first of them stopped.
    pub first_seconds: f64,
    /// The same for the last.
    pub last_seconds: f64,
    /// Where they were, from the root down.
    pub stack: Vec<StackFrame>,
    /// The class of the uncaught Python exception that ended them. `stack` is then its traceback.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub exception: Option<String>,
    /// All but the stack, in words.
    pub message: String,
    /// The same, to follow a colon.
    #[serde(skip)]
    pub clause: String,
}

/// One level of a stack.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, JsonSchema)]
pub struct StackFrame {
    /// The function.
    pub function: String,
    /// Where it was, as `file:line`.
    pub source: Option<String>,
    /// Whether the function is named by an offset.
    #[serde(skip)]
    pub is_offset: bool,
}

impl From<StoppedGroup> for StoppedRanks {
    fn from(group: StoppedGroup) -> StoppedRanks {
        let clause = wording::stopped::word(&group);
        let (cause, code) = match group.cause {
            StopCause::Abort(code) => ("abort", Some(code)),
            StopCause::Exit => ("exit", None),
            StopCause::Signal(signal) => ("signal", Some(signal)),
            StopCause::Unknown => ("unknown", None),
        };
        StoppedRanks {
            ranks: group.ranks,
            cause,
            code,
            call: group.call,
            in_call: group.in_call,
            first_seconds: group.first_seconds,
            last_seconds: group.last_seconds,
            stack: group.stack.into_iter().map(StackFrame::from).collect(),
            exception: group.exception.map(|exception| exception.class),
            message: capitalise(&clause),
            clause,
        }
    }
}

impl From<Frame> for StackFrame {
    fn from(frame: Frame) -> StackFrame {
        StackFrame {
            is_offset: frame.is_offset(),
            function: frame.function,
            source: frame.source.map(|source| source.to_string()),
        }
    }
}
