//! Turns stacks of addresses into the call paths that the application's author would recognise.

mod namer;
mod stack;
mod tree;

pub(super) use namer::Namer;
pub(super) use stack::Stack;
pub(super) use tree::SharedTree;
