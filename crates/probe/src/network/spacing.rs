//! Holds each call that sends until the rank's earlier sends are paid for.
//!
//! Those functions are [diverted](Function::divert) here only once the governor needs it, so no
//! other job pays for this. A hold is short and waits for nothing but the clock, so it cannot hang.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::OnceLock;
use std::time::Duration;

use laggard_governor::Spacer;
use laggard_mpi::Mpi;
use laggard_probe_core::arch::FloatState;
use laggard_probe_core::guard::guarded;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::{clock, sys};

use crate::entry::{Form, Frame, Function};
use crate::library;
use crate::shapes::Shape;
use crate::thread::Claim;

pub static SPACER: Spacer = Spacer::new();

/// Stands for a hold in the recording, under [`laggard_format::network::HELD`]. It is never called.
static HOLD: Function =
    Function::new("P[held back by the governor]\0", spaced, 0, Form::Blocking, false);

/// Where a function's arguments say what it sends.
#[derive(Clone, Copy)]
enum Payload {
    /// `(buffer, count, type, rank, …)`
    Message,
    /// `(buffer, partitions, count, type, rank, …)`
    Partitions,
    Collective(&'static Shape),
    /// `([count,] requests)`
    Started,
    /// `(request)`: it sends nothing, and its request no more.
    Freed,
}

/// The payload of each of [`Function::all`] that has one.
static PAYLOADS: OnceLock<Vec<Option<Payload>>> = OnceLock::new();
/// What each persistent request sends.
static PERSISTENT: Lock<BTreeMap<usize, u64>> = Lock::new(BTreeMap::new());

laggard_probe_core::per_thread! {
    /// The frame of the thread's open call, or 0. The calls below it are the library's or a tool's.
    unsafe fn open_call() -> &Cell<usize> = "laggard_spacing"
}

fn payload_of(function: &Function) -> Option<Payload> {
    let name = function.name()["MPI_".len()..].to_ascii_lowercase();
    let name = name.trim_end_matches("_c").trim_end_matches("_init");
    let name = if function.form == Form::Immediate { name.strip_prefix(['i', 'r'])? } else { name };
    match name {
        "send" | "ssend" | "rsend" | "bsend" | "sendrecv" | "sendrecv_replace" | "put"
        | "accumulate" => Some(Payload::Message),
        "psend" => Some(Payload::Partitions),
        "start" | "startall" => Some(Payload::Started),
        "request_free" => Some(Payload::Freed),
        _ => Shape::named(name).map(Payload::Collective),
    }
}

fn divert(is_chosen: impl Fn(&Function, Payload) -> bool) {
    let payloads = PAYLOADS.get().into_iter().flatten();
    for (function, payload) in Function::all().iter().zip(payloads) {
        if payload.is_some_and(|payload| is_chosen(function, payload)) {
            function.divert(spaced);
        }
    }
}

/// Follows persistent requests from the start, since they may be used for the whole run.
pub fn prepare() {
    let _ = PAYLOADS.set(Function::all().iter().map(payload_of).collect());
    divert(|function, payload| {
        function.form == Form::Persistent || matches!(payload, Payload::Freed)
    });
}

/// From now on, sends are counted and held.
pub fn begin() {
    divert(|_, _| true);
}

unsafe extern "C-unwind" fn spaced(frame: &mut Frame) -> c_int {
    let function = frame.function;
    let outer = open_call().get();
    let payload = PAYLOADS.get().and_then(|payloads| *payloads.get(function.index())?);
    let found = library::mpi().zip(payload);
    let Some((mpi, payload)) = found.filter(|_| frame.address() >= outer) else {
        // SAFETY: the arguments are the application's.
        return unsafe { function.record(frame) };
    };
    let sends_now = function.form != Form::Persistent;
    if matches!(payload, Payload::Freed) && frame.word(0) != 0 {
        // SAFETY: the library is about to read it too.
        let request = unsafe { mpi.abi.handle_at(frame.word(0), 0) };
        guarded(|| PERSISTENT.lock().remove(&request.0));
    }
    let began = (sends_now && SPACER.is_limited() && !matches!(payload, Payload::Freed))
        .then(|| hold(frame));
    open_call().set(frame.address());
    // SAFETY: the arguments are the application's.
    let code = unsafe { function.record(frame) };
    open_call().set(0);
    if code == 0 {
        // SAFETY: the call succeeded, and the last argument of a persistent one is its new request.
        guarded(|| unsafe {
            let bytes = payload.bytes(mpi, frame);
            match sends_now {
                true => {
                    // The application may trap on an inexact result, or look at its flags.
                    let floats = FloatState::DEFAULT.install();
                    SPACER.charge(bytes, began);
                    floats.install();
                }
                false => {
                    PERSISTENT.lock().insert(mpi.abi.handle_at(frame.last(), 0).0, bytes);
                }
            }
        });
    }
    code
}

/// Waits for the call's turn, and gives the time at which it goes ahead.
fn hold(frame: &mut Frame) -> u64 {
    let arrived = clock::steady();
    let Some(wait) = SPACER.wait(arrived) else { return arrived };
    let function = std::mem::replace(&mut frame.function, &HOLD);
    let call = Claim::enter::<false>(frame).map(|(claim, call)| {
        claim.hand_over(&call);
        call
    });
    frame.function = function;
    // A signal ends a nap early.
    while let Some(left) = (arrived + wait).checked_sub(clock::steady()) {
        sys::nap(Duration::from_nanos(left));
    }
    if let Some(call) = call
        && let Some((claim, time)) = Claim::resume(&call)
    {
        claim.leave(&call, time);
    }
    let released = clock::steady();
    SPACER.note_held(released - arrived);
    released
}

impl Payload {
    /// # Safety
    /// The call succeeded.
    unsafe fn bytes(self, mpi: &Mpi, frame: &Frame) -> u64 {
        // SAFETY: the library has accepted the types and the requests.
        unsafe {
            let to_rank =
                |count, datatype: usize| match frame.int(datatype + 1) == mpi.abi.proc_null {
                    true => 0,
                    false => mpi.bytes(count, mpi.abi.handle(frame.word(datatype))),
                };
            match self {
                Payload::Message => to_rank(frame.count(1), 2),
                Payload::Partitions => {
                    to_rank(i64::from(frame.int(1)).saturating_mul(frame.word(2) as i64), 3)
                }
                Payload::Collective(shape) => shape.volume(mpi, frame).0,
                Payload::Started => {
                    let count = if frame.function.arity == 1 { 1 } else { frame.int(0) };
                    let sizes = PERSISTENT.lock();
                    let size = |index| sizes.get(&mpi.abi.handle_at(frame.last(), index).0);
                    (0..count as usize).filter_map(size).sum()
                }
                Payload::Freed => 0,
            }
        }
    }
}
