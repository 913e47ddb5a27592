//! Who may touch a thread's state, and when.
//!
//! A signal handler, or a callback of the library, can call MPI while a call is open. So the state
//! is reached only through a [`Claim`], which exists only while the thread's place says "in the
//! probe". Whoever comes meanwhile sees that place, which is kept apart from the state, and keeps out.

use std::cell::{Cell, UnsafeCell};
use std::ops::{Deref, DerefMut};
use std::sync::Arc;
use std::sync::atomic::Ordering::{Acquire, Release, SeqCst};
use std::sync::atomic::compiler_fence;

use laggard_format::Ticks;
use laggard_format::meta::SampledRole;
use laggard_probe_core::clock;
use laggard_probe_core::guard::{self, Failure, guarded, shielded};

use super::registry::{self, Followed};
use super::{Call, Thread, lifetime};
use crate::entry::Frame;
use crate::position::{CallPosition, Position};
use crate::recorder::Recorder;
use crate::state;

/// A thread that has called MPI.
pub struct Caller {
    followed: Arc<Followed>,
    /// The epoch that the state is right for.
    epoch: Cell<u32>,
    thread: UnsafeCell<Thread>,
}

laggard_probe_core::per_thread!(unsafe fn own() -> &Cell<*mut Caller> = "laggard_caller");

/// The right to use the calling thread's state. It has no destructor: it must be given up by hand.
#[must_use]
pub struct Claim(&'static Caller);

impl Deref for Claim {
    type Target = Thread;

    #[inline(always)]
    fn deref(&self) -> &Thread {
        // SAFETY: there is one claim at a time.
        unsafe { &*self.0.thread.get() }
    }
}

impl DerefMut for Claim {
    #[inline(always)]
    fn deref_mut(&mut self) -> &mut Thread {
        // SAFETY: there is one claim at a time.
        unsafe { &mut *self.0.thread.get() }
    }
}

impl Caller {
    #[inline(always)]
    fn current() -> Option<&'static Caller> {
        // SAFETY: the pointer is cleared before the state is freed, as its own thread ends.
        unsafe { own().get().as_ref() }
    }

    #[inline(always)]
    fn position(&self) -> &Position {
        &self.followed.position
    }

    /// Whether the thread runs the application, and has nothing to catch up on.
    #[inline(always)]
    fn is_ready(&self) -> bool {
        self.position().place() == CallPosition::OUTSIDE && self.epoch.get() == state::epoch()
    }

    /// # Safety
    /// There is no claim: the place does not say "in the probe". Nothing else uses the state.
    #[inline(always)]
    unsafe fn claim(&'static self, frame: usize) -> Claim {
        self.position().set_place(CallPosition::in_probe(frame));
        compiler_fence(SeqCst);
        Claim(self)
    }

    /// Gives the calling thread its state. The caller is shielded.
    fn attach(role: SampledRole) -> Option<&'static Caller> {
        let recorder = Recorder::get()?;
        let followed = lifetime::follow(role, true)?;
        let thread = UnsafeCell::new(Thread::new(recorder, followed.clone()));
        if super::callers() == 2 {
            // This thread may start the persistent requests that the first has made.
            registry::collect(recorder, false);
        }
        let caller = Box::into_raw(Box::new(Caller { followed, epoch: Cell::new(0), thread }));
        own().set(caller);
        Caller::current().inspect(|own| own.followed.caller.store(caller, Release))
    }

    /// Writes what is left of the calling thread's calls and frees its state, as it ends. The
    /// registry is held.
    pub(super) fn detach() {
        let pointer = own().replace(std::ptr::null_mut());
        if !pointer.is_null() {
            // SAFETY: `attach` made it, and the registry no longer hands it out.
            let caller = unsafe { Box::from_raw(pointer) };
            let place = caller.position().place();
            let mut thread = caller.thread.into_inner();
            // A thread that was cancelled within the probe may have left its state half changed.
            if !place.is_in_probe() && state::mode().is_some() {
                thread.abandon_all(place);
                thread.settle();
            }
        }
    }
}

impl Claim {
    #[inline(always)]
    fn release(self, place: CallPosition) {
        self.0.position().set_place(place);
    }

    /// Begins a call, unless it is not to be recorded.
    #[inline(always)]
    pub fn enter<const POLL: bool>(frame: &Frame) -> Option<(Claim, Call)> {
        let claim = match Caller::current().filter(|caller| caller.is_ready()) {
            // SAFETY: the thread is outside the probe.
            Some(caller) => unsafe { caller.claim(frame.address()) },
            None => Claim::admit(frame)?,
        };
        claim.begin::<POLL>(frame, None)
    }

    /// Begins `MPI_Init`, after the event. The caller is shielded.
    pub fn enter_first(frame: &Frame, entered: Ticks) -> Option<(Claim, Call)> {
        // SAFETY: the state was just made.
        let mut claim = unsafe { Caller::attach(SampledRole::Main)?.claim(frame.address()) };
        claim.left = entered;
        claim.begin::<false>(frame, Some(entered))
    }

    #[inline(always)]
    fn begin<const POLL: bool>(
        mut self,
        frame: &Frame,
        entered: Option<Ticks>,
    ) -> Option<(Claim, Call)> {
        match Thread::begin::<POLL>(&mut self, frame, entered) {
            Some(call) => Some((self, call)),
            None => {
                self.release(CallPosition::OUTSIDE);
                None
            }
        }
    }

    /// Decides on a call that is the thread's first, follows a change of epoch, or may be nested.
    #[cold]
    fn admit(frame: &Frame) -> Option<Claim> {
        state::mode()?;
        let caller =
            Caller::current().or_else(|| shielded(|| Caller::attach(SampledRole::Other))?)?;
        let position = caller.position();
        let place = position.place();
        if place.is_in_probe() {
            // A call from within the probe's work is deeper in the stack than the call that it is for.
            let is_on_stack = |address: usize| position.stack.contains(&(address as u64));
            if is_on_stack(place.frame())
                && is_on_stack(frame.address())
                && frame.address() >= place.frame()
            {
                guard::fail(Failure::Interrupted);
            }
            return None;
        }
        // SAFETY: the thread is not in the probe.
        let mut claim = unsafe { caller.claim(frame.address()) };
        if place != CallPosition::OUTSIDE {
            match guarded(|| claim.admit_nested(frame, place)).unwrap_or(Err(place)) {
                Ok(()) => {}
                Err(open) => {
                    claim.release(open);
                    return None;
                }
            }
        }
        if claim.outer.is_empty() && caller.epoch.get() != state::epoch() {
            claim.catch_up();
        }
        Some(claim)
    }

    fn catch_up(&mut self) {
        self.0.epoch.set(state::epoch());
        shielded(|| Thread::catch_up(self));
    }

    /// Lets `work` have the calling thread's state, if it has any and is not in the probe.
    fn between(work: impl FnOnce(&mut Claim, CallPosition) + Copy) {
        let Some(caller) = Caller::current() else { return };
        let place = caller.position().place();
        if !place.is_in_probe() {
            // SAFETY: the thread is not in the probe.
            let mut claim = unsafe { caller.claim(0) };
            work(&mut claim, place);
            claim.release(place);
        }
    }

    /// Lets the library run. The writer can now see the call, should it never return.
    #[inline(always)]
    pub fn hand_over(self, call: &Call) {
        self.stream.publish();
        self.release(call.place);
    }

    /// Goes on with a call that the library has returned from, unless it is no longer recorded.
    #[inline(always)]
    pub fn resume(call: &Call) -> Option<(Claim, Ticks)> {
        let time = clock::now();
        // A coroutine may have come back on another thread, where its call is not known.
        let caller = Caller::current()?;
        let claim =
            match caller.position().place() == call.place && caller.epoch.get() == state::epoch() {
                // SAFETY: the thread is in the call.
                true => unsafe { caller.claim(call.place.frame()) },
                false => Claim::return_to(caller, call)?,
            };
        Some((claim, time))
    }

    /// Puts things right when a call returns and the epoch or the thread's place has changed.
    #[cold]
    fn return_to(caller: &'static Caller, call: &Call) -> Option<Claim> {
        let mut place = caller.position().place();
        if place.is_in_probe() || state::mode().is_none() {
            return None;
        }
        // SAFETY: the thread is not in the probe.
        let mut claim = unsafe { caller.claim(call.place.frame()) };
        if place != call.place && !claim.outer.contains(&call.place) {
            claim.release(place);
            return None;
        }
        while place != call.place {
            place = guarded(|| claim.abandon(place))?;
        }
        Some(claim)
    }

    /// Ends a call.
    #[inline(always)]
    pub fn leave(mut self, call: &Call, time: Ticks) {
        let place = Thread::leave(&mut self, call, time);
        self.release(place);
    }

    /// Ends a poll that found nothing.
    #[inline(always)]
    pub fn leave_poll(mut self, call: &Call, time: Ticks) {
        let place = Thread::leave_poll(&mut self, call, time);
        self.release(place);
    }
}

/// Makes the calling thread take on the recorder's mode now rather than at its next call.
pub fn follow_mode() {
    Claim::between(|claim, place| {
        if place == CallPosition::OUTSIDE {
            claim.catch_up();
        }
    });
}

/// What tells the path of a call that is not recorded from all others, as [`Position::site`] does.
/// `None` unless the calling thread has recorded calls and is in none.
pub fn site_of(frame: &Frame) -> Option<(u32, u64)> {
    let caller = Caller::current().filter(|_| state::mode().is_some())?;
    if !caller.is_ready() {
        follow_mode();
        caller.is_ready().then_some(())?;
    }
    // SAFETY: the thread is outside the probe.
    let mut claim = unsafe { caller.claim(frame.address()) };
    let site = claim.find_site(frame).and_then(|_| caller.position().site());
    claim.release(CallPosition::OUTSIDE);
    site
}

/// Notes a sample of the calling thread that took these `ticks`. It is for the sample's handler.
pub fn note_sample(ticks: u64) {
    Claim::between(|claim, _| claim.stream.sampled(ticks));
}

/// Writes what the calling thread has been holding back. The caller is shielded.
pub fn settle() {
    Claim::between(|claim, _| claim.settle());
}

/// Writes what all threads have been holding back. The caller is shielded.
///
/// # Safety
/// No other thread is in an MPI call, or will enter one meanwhile.
pub unsafe fn settle_all() {
    registry::each(|followed| {
        // SAFETY: the caller's promise, and a thread cannot end while it is visited.
        unsafe {
            if let Some(caller) = followed.caller.load(Acquire).as_ref()
                && followed.position.place() == CallPosition::OUTSIDE
            {
                (*caller.thread.get()).settle();
            }
        }
    });
}
