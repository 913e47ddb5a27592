//! The re-entry guard: what to make of a call that arrives while another is open.
//!
//! The library and other tools pass calls on through the probe's symbols, and those must not count
//! twice. The application's callbacks make calls of their own, which must. And a callback may leave
//! by an exception or `longjmp`, so that the open call never returns. The stack tells these apart.

use laggard_format::Ticks;
use laggard_format::event::Event;
use laggard_probe_core::modules;
use laggard_probe_core::unwind::{OwnStack, StackMemory, Stop, Walk};

use super::Thread;
use crate::entry::{self, Frame};
use crate::position::CallPosition;

/// More frames than any library or callback puts between two calls.
const MAX_FRAMES_BETWEEN: usize = 4096;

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
    /// Decides whether a call that arrives while the one at `open` is open is the application's.
    ///
    /// If so, and one is still open, the new call is nested in that. If not, the error is the place
    /// that the thread is in. The caller is guarded.
    pub(super) fn admit_nested(
        &mut self,
        frame: &Frame,
        mut open: CallPosition,
    ) -> Result<(), CallPosition> {
        while open != CallPosition::OUTSIDE {
            match self.relation(frame, open.frame() as u64) {
                Relation::Abandoned => open = self.abandon(open),
                Relation::Internal => return Err(open),
                Relation::FromCallback => {
                    self.outer.push(open);
                    self.timed = None;
                    break;
                }
            }
        }
        Ok(())
    }

    /// Closes the innermost open call, which will never return, and gives the thread's next place.
    /// When the call was left is not known. The caller is guarded.
    pub(super) fn abandon(&mut self, open: CallPosition) -> CallPosition {
        self.timed = None;
        if !open.is_poll() {
            self.stream.event(Event::Failed {});
            self.stream.event(Event::Leave { time: Ticks(0) });
        }
        self.leak_statuses();
        self.enclosing_place()
    }

    /// Closes all open calls, as of a thread that was cancelled in one.
    pub(super) fn abandon_all(&mut self, mut open: CallPosition) {
        while open != CallPosition::OUTSIDE {
            open = self.abandon(open);
        }
    }

    /// `open` is the address of the open call's frame.
    fn relation(&self, frame: &Frame, open: u64) -> Relation {
        let bounds = &self.followed.position.stack;
        let new = frame.address() as u64;
        if !bounds.contains(&open) || !bounds.contains(&new) {
            // Signal stacks and coroutines: the open call will return in its own time.
            return Relation::Internal;
        }
        // The word under a frame is the address that its wrapper returns to, which is the same for all.
        let mut stack = OwnStack::above(frame, bounds);
        let Some(wrapper_return) = stack.word(new - 8) else { return Relation::Internal };
        if new >= open {
            return Relation::Abandoned;
        }
        let mut walk = Walk::from_return(frame.caller());
        let mut saw_application = false;
        let mut called_back = false;
        let in_entry = open - entry::BELOW_FRAME;
        for _ in 0..MAX_FRAMES_BETWEEN {
            if walk.registers.stack >= in_entry {
                let is_open_call = walk.registers.stack == in_entry
                    && walk.registers.instruction == wrapper_return;
                return match (is_open_call, called_back) {
                    (false, _) => Relation::Abandoned,
                    (true, false) => Relation::Internal,
                    (true, true) => Relation::FromCallback,
                };
            }
            let code = modules::find(walk.address()).or_else(|| {
                self.recorder.refresh_modules();
                modules::find(walk.address())
            });
            let is_mpi = code.is_some_and(|code| code.is_mpi);
            let is_probe = code.is_some_and(|code| code.contains(wrapper_return));
            called_back |= saw_application && is_mpi;
            saw_application |= !is_mpi && !is_probe;
            match walk.step(&mut stack, &mut |_| {}) {
                Ok(()) => {}
                Err(Stop::Root) => return Relation::Abandoned,
                Err(_) => break,
            }
        }
        // The walk cannot tell, but a frame that has been overwritten is surely gone.
        if stack.word(open - 8) == Some(wrapper_return) {
            Relation::Internal
        } else {
            Relation::Abandoned
        }
    }
}
