//! Collective operations on communicators.

use std::ffi::c_int;

use laggard_format::event::{self, Event, Pattern};

use super::datatype::may_have_gaps;
use super::record;
use crate::entry::{Form, Frame};
use crate::meetings;
use crate::shapes::{Shape, Shaped};

/// Any collective, in any form.
pub unsafe extern "C-unwind" fn collective<S: Shaped>(frame: &mut Frame) -> c_int {
    record_shape(frame, &S::SHAPE)
}

#[inline(never)]
fn record_shape(frame: &mut Frame, shape: &Shape) -> c_int {
    record(
        frame,
        |thread, frame| {
            let comm = thread.handle(frame, shape.comm);
            let root = shape.root(frame).map_or(event::ANY, |root| thread.peer(root));
            thread.emit(Event::Collective { comm, pattern: shape.pattern, root });
        },
        |thread, frame| {
            if matches!(shape.pattern, Pattern::Barrier | Pattern::AllToAll)
                && frame.function.form == Form::Blocking
                && thread.object(frame, shape.comm) == thread.mpi.abi.comm_world
            {
                meetings::count();
            }
            // SAFETY: the call succeeded.
            let (sent, received) = unsafe { shape.volume(thread.mpi, frame) };
            if sent > 0 {
                thread.emit(Event::Sent { bytes: sent });
            }
            if received > 0 {
                thread.emit(Event::Received { bytes: received });
            }
            // SAFETY: the call succeeded, and these are its volumes.
            if may_have_gaps() && unsafe { shape.has_gaps(thread.mpi, frame, sent, received) } {
                thread.emit(Event::Gaps {});
            }
        },
    )
}
