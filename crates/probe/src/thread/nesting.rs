//! The re-entry guard: what to make of a call that arrives while another is open.
//!
//! The library and other tools pass calls on through the probe's symbols, and those must not count
//! twice. The application's callbacks make calls of their own, which must. And a callback may leave
//! by an exception or `longjmp`, so that the open call never returns. The stack tells these apart.

use laggard_format::Ticks;
use laggard_format::event::{Event, Mode};

use super::registry::OUTSIDE;
use super::{Call, Thread};
use crate::entry::Frame;
use crate::stack::{Stop, Walk};
use crate::{arch, modules, recorder};

/// How a new call relates to the open one.
enum Relation {
    /// The open call is no longer on the stack.
    Abandoned,
    /// It is part of the open call's work.
    Internal,
    /// The library called the application, which made it.
    FromCallback,
}

impl Thread {
    /// Whether a new call is the application's. If so, and one is still open, it is nested in that.
    pub(super) fn admit_nested(&mut self, frame: &Frame) -> bool {
        loop {
            let place = self.shared.place();
            if place == OUTSIDE {
                return true;
            }
            match self.relation(frame, place & !Call::UNWRITTEN) {
                Relation::Abandoned => self.abandon(place),
                Relation::Internal => return false,
                Relation::FromCallback => {
                    self.outer.push(place);
                    self.reduced.nest();
                    return true;
                }
            }
        }
    }

    /// Puts things right when a call returns and the epoch or the thread's place has changed.
    /// Says whether to go on recording it.
    #[cold]
    pub(super) fn return_to(&mut self, call: &Call) -> bool {
        let is_open = self.shared.place() == call.place || self.outer.contains(&call.place);
        if !is_open || recorder::mode().is_none() {
            return false;
        }
        while self.shared.place() != call.place {
            self.abandon(self.shared.place());
        }
        true
    }

    /// Closes the innermost open call, which will never return. When it was left is not known.
    fn abandon(&mut self, place: usize) {
        if self.mode != Mode::Detail {
            self.reduced.discard();
        } else if place & Call::UNWRITTEN == 0 {
            self.stream.event(Event::Failed {});
            self.stream.event(Event::Leave { time: Ticks(0) });
        }
        self.shared.set_place(self.outer.pop().unwrap_or(OUTSIDE));
    }

    fn relation(&mut self, frame: &Frame, open: usize) -> Relation {
        let bounds = &self.shared.stack;
        let (open, new) = (open as u64, frame.address() as u64);
        if !bounds.contains(&open) || !bounds.contains(&new) {
            // Signal stacks and coroutines: the open call will return in its own time.
            return Relation::Internal;
        }
        if new >= open {
            return Relation::Abandoned;
        }
        // SAFETY: both words are on the stack, above its pointer. The one under a frame is the
        // address that its wrapper returns to, which is the same for all.
        let (wrapper_return, under_open) =
            unsafe { (*((new - 8) as *const u64), *((open - 8) as *const u64)) };
        if under_open != wrapper_return {
            return Relation::Abandoned;
        }
        let mut walk = Walk::new(frame.caller(), false, bounds);
        let (mut saw_application, mut called_back) = (false, false);
        let in_entry = open - arch::BELOW_FRAME;
        while walk.registers.stack < in_entry {
            let code = modules::find(walk.address()).or_else(|| {
                modules::refresh();
                modules::find(walk.address())
            });
            let is_mpi = code.as_ref().is_some_and(|code| code.is_mpi);
            let is_probe = code.is_some_and(|code| code.addresses.contains(&wrapper_return));
            called_back |= saw_application && is_mpi;
            saw_application |= !is_mpi && !is_probe;
            match self.paths.unwinder.step(&mut walk, &mut |_| {}) {
                Ok(()) => {}
                Err(Stop::Root) => return Relation::Abandoned,
                Err(_) => return Relation::Internal,
            }
        }
        match (
            walk.registers.stack == in_entry && walk.registers.instruction == wrapper_return,
            called_back,
        ) {
            (false, _) => Relation::Abandoned,
            (true, false) => Relation::Internal,
            (true, true) => Relation::FromCallback,
        }
    }
}
