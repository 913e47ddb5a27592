//! Places in the program, as findings name them. The names are text from the job.

use laggard_model::{CallTree, Frame, Label, PathId, RegionKind, SourceLine};

/// A function of the program, or what stands in for one.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Function {
    /// What it is called.
    pub name: String,
    /// What that name is.
    pub kind: FunctionKind,
}

/// What the name of a [`Function`] is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FunctionKind {
    /// A symbol.
    Symbol,
    /// An offset in a binary that has no symbols.
    Offset,
    /// A phrase for code that too few samples hit, which gives the MPI calls around it.
    Unsampled,
    /// The label of the time in which the governor held a send back.
    GovernorHold,
}

impl FunctionKind {
    pub(crate) fn of(tree: &CallTree, path: PathId) -> FunctionKind {
        match tree.kind(path) {
            RegionKind::Unsampled => FunctionKind::Unsampled,
            _ if tree.label(path) == Some(Label::HeldByGovernor) => FunctionKind::GovernorHold,
            _ if tree.is_offset(path) => FunctionKind::Offset,
            _ => FunctionKind::Symbol,
        }
    }
}

impl Function {
    /// The last function of a call path.
    pub(crate) fn of_path(tree: &CallTree, path: PathId) -> Function {
        Function { name: tree.name(path).to_owned(), kind: FunctionKind::of(tree, path) }
    }

    /// The function of a stack frame.
    pub fn of_frame(frame: &Frame) -> Function {
        let kind = if frame.is_offset() { FunctionKind::Offset } else { FunctionKind::Symbol };
        Function { name: frame.function.clone(), kind }
    }
}

/// The function that a finding is about, at the level where it can be fixed.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Place {
    /// The function.
    pub function: Function,
    /// Where it is.
    pub source: Option<SourceLine>,
    /// The function that calls it on its costliest path.
    pub caller: Option<Function>,
    /// The library routine or shared helper below it that holds most of the cost.
    pub inner: Option<Function>,
    /// If that is Python, the well-known compiled routine that does its work.
    pub compiled: Option<Function>,
}

/// An MPI call, and where the program makes it.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct CallSite {
    /// The MPI function.
    pub call: String,
    /// The function that calls it.
    pub caller: Option<Function>,
    /// The line of the call.
    pub source: Option<SourceLine>,
}

impl CallSite {
    /// The call at the end of a path. `line` tells apart several such calls in one function.
    pub(crate) fn of_path(tree: &CallTree, path: PathId, line: Option<&SourceLine>) -> CallSite {
        CallSite {
            call: tree.name(path).to_owned(),
            caller: tree.parent(path).map(|parent| Function::of_path(tree, parent)),
            source: line.or(tree.source(path)).cloned(),
        }
    }
}
