//! Making communicators and windows. Their identity across ranks is worked out by the reader.

use std::ffi::c_int;

use laggard_format::Handle;
use laggard_format::event::{self, Definition, Event, Pattern, RankRun};
use laggard_format::memory::Stock;
use laggard_format::meta::Note;
use laggard_probe_core::guard::{guarded, shielded};
use laggard_probe_core::lock::Lock;

use super::{local, plain, record};
use crate::entry::{Form, Frame};
use crate::memory::objects;
use crate::thread::Thread;

/// Communicators and windows from sessions or other worlds, and all made from them. Asking for
/// their members' world ranks could be an error.
static FOREIGN: Lock<Vec<Handle>> = Lock::new(Vec::new());

pub(super) fn is_foreign(handle: Handle) -> bool {
    FOREIGN.lock().contains(&handle)
}

/// Handles are reused, so each new one is set either way.
fn set_foreign(handle: Handle, foreign: bool) {
    let mut list = FOREIGN.lock();
    list.retain(|&other| other != handle);
    list.extend(foreign.then_some(handle));
}

/// World ranks as the recording has them.
pub(super) fn pack(mut members: Vec<c_int>) -> Vec<RankRun> {
    members.iter_mut().filter(|rank| **rank < 0).for_each(|rank| *rank = event::NO_RANK);
    RankRun::pack(&members)
}

impl Thread {
    /// Records the call as a collective that has no root and no payload.
    pub(super) fn synchronises(&mut self, comm: Handle, pattern: Pattern) {
        self.emit(Event::Collective { comm, pattern, root: event::ANY });
    }

    /// The handle that a call which succeeded wrote through its `nth` argument from the end.
    fn made(&self, frame: &Frame, nth: usize, stock: Stock) -> Option<Handle> {
        // SAFETY: the call has written it.
        let comm = unsafe { self.handle_at(frame.word(frame.function.arity - nth), 0) };
        (comm.0 != self.mpi.abi.comm_null.0 as u64)
            .then_some(comm)
            .inspect(|comm| objects::made_in_call(frame, stock, comm.0))
    }

    /// A communicator without members is one whose operations cannot be matched.
    fn made_foreign(&mut self, comm: Handle) {
        set_foreign(comm, true);
        self.define(Definition::Communicator {
            comm,
            parent: Handle(0),
            tag: event::ANY,
            local: vec![],
            remote: vec![],
        });
    }
}

/// Makes a communicator like the one in argument `PARENT`.
pub unsafe extern "C-unwind" fn duplicate<const PARENT: usize>(frame: &mut Frame) -> c_int {
    make_alike::<PARENT>(frame, Stock::Communicator)
}

/// Makes a window over the communicator in argument `PARENT`.
pub unsafe extern "C-unwind" fn window<const PARENT: usize>(frame: &mut Frame) -> c_int {
    make_alike::<PARENT>(frame, Stock::Window)
}

#[inline(always)]
fn make_alike<const PARENT: usize>(frame: &mut Frame, stock: Stock) -> c_int {
    record(
        frame,
        |thread, frame| thread.synchronises(thread.handle(frame, PARENT), Pattern::Management),
        |thread, frame| {
            let parent = thread.handle(frame, PARENT);
            let nth = if frame.function.form == Form::Blocking { 1 } else { 2 };
            guarded(|| {
                if let Some(comm) = thread.made(frame, nth, stock) {
                    set_foreign(comm, is_foreign(parent));
                    thread.emit(Event::Duplicate { comm, parent });
                }
            });
        },
    )
}

/// `(communicator)`, by pointer.
pub unsafe extern "C-unwind" fn free(frame: &mut Frame) -> c_int {
    // Also a call that is not recorded, as from a callback within the library, frees its object.
    // SAFETY: the first argument points to the handle.
    unsafe {
        local::forget(frame, Stock::Communicator);
        plain(frame)
    }
}

/// Who takes part in a call of [`make`].
pub struct Making;

impl Making {
    /// All ranks of the first argument.
    pub const FROM_PARENT: u8 = 0;
    /// Only the new members, with a tag as the third argument.
    pub const FROM_GROUP: u8 = 1;
    /// The members of two communicators, each passing its own.
    pub const BRIDGE: u8 = 2;
}

/// `(parent, …, new communicator)`
pub unsafe extern "C-unwind" fn make<const MAKING: u8>(frame: &mut Frame) -> c_int {
    record(
        frame,
        |thread, frame| {
            if MAKING == Making::FROM_PARENT {
                thread.synchronises(thread.handle(frame, 0), Pattern::Management);
            }
        },
        |thread, frame| {
            shielded(|| describe::<MAKING>(thread, frame));
        },
    )
}

/// Records the members of the communicator that a call of [`make`] has made.
fn describe<const MAKING: u8>(thread: &mut Thread, frame: &Frame) {
    let Some(comm) = thread.made(frame, 1, Stock::Communicator) else { return };
    let parent = thread.handle(frame, 0);
    if is_foreign(parent) {
        return thread.made_foreign(comm);
    }
    set_foreign(comm, false);
    let object = laggard_mpi::Handle(comm.0 as usize);
    // SAFETY: the call has just made this communicator.
    let (local, remote) = unsafe { thread.mpi.members(object) };
    // SAFETY: as above, and it is an intra-communicator.
    let neighbours = remote.is_empty().then(|| unsafe { thread.mpi.neighbours(object) });
    thread.define(Definition::Communicator {
        comm,
        parent: if MAKING == Making::BRIDGE { Handle(0) } else { parent },
        tag: if MAKING == Making::FROM_GROUP { frame.int(2) } else { event::ANY },
        local: pack(local),
        remote: pack(remote),
    });
    if let Some(mut sources) = neighbours.flatten().map(|neighbours| neighbours.sources) {
        sources.retain(|&rank| rank >= 0);
        thread.define(Definition::Neighbours { comm, sources });
    }
    if MAKING != Making::FROM_PARENT {
        thread.synchronises(comm, Pattern::Management);
    }
}

/// `(…, new communicator)`, from the groups of a session.
pub unsafe extern "C-unwind" fn from_session(frame: &mut Frame) -> c_int {
    foreign(frame, 1, Note::Sessions)
}

/// Spawns or connects, with the new communicator as the `NTH` argument from the end.
pub unsafe extern "C-unwind" fn connect<const NTH: usize>(frame: &mut Frame) -> c_int {
    foreign(frame, NTH, Note::OtherWorlds)
}

fn foreign(frame: &mut Frame, nth: usize, note: Note) -> c_int {
    record(
        frame,
        |_, _| {},
        |thread, frame| {
            shielded(|| {
                thread.recorder.note(note);
                if let Some(comm) = thread.made(frame, nth, Stock::Communicator) {
                    thread.made_foreign(comm);
                }
            });
        },
    )
}
