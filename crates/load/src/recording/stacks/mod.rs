//! Turns stacks of addresses into the call paths that the application's author would recognise.

mod namer;
mod python;
mod stack;
mod tree;

pub(super) use namer::Namer;
pub(super) use python::RecordedPython;
pub(super) use stack::Stack;
pub(super) use tree::SharedTree;
