//! Holds each call that sends until the rank's earlier sends are paid for.
//!
//! Those functions are [diverted](Function::divert) here only once the governor needs it, so no
//! other job pays for this. A hold is short and waits for nothing but the clock, so it cannot hang.

use std::cell::Cell;
use std::collections::BTreeMap;
use std::ffi::c_int;
use std::sync::{Mutex, OnceLock};
use std::time::Duration;

use laggard_governor::Spacer;
use laggard_mpi::Mpi;

use crate::clock;
use crate::entry::{Form, Frame, Function};
use crate::interpose::next;
use crate::recorder::{guarded, locked};
use crate::thread::Thread;
use crate::wrappers::collective::Shape;
use crate::wrappers::plain;

pub static SPACER: Spacer = Spacer::new();

/// Stands for a hold in the recording, under [`laggard_format::network::HELD`].
static HOLD: Function =
    Function::new("P[held back by the governor]\0", plain, 0, Form::Blocking, false);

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

/// The library, and the payload of each of [`Function::all`] that has one.
static TABLE: OnceLock<(Mpi, Vec<Option<Payload>>)> = OnceLock::new();
/// What each persistent request sends.
static PERSISTENT: Mutex<BTreeMap<usize, u64>> = Mutex::new(BTreeMap::new());

thread_local! {
    /// The frame of the thread's open call, or 0. The calls below it are the library's or a tool's.
    static OPEN: Cell<usize> = const { Cell::new(0) };
}

/// The spacer's clock.
pub fn now() -> u64 {
    clock::read(libc::CLOCK_MONOTONIC) as u64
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
    let payloads = TABLE.get().into_iter().flat_map(|table| &table.1);
    for (function, payload) in Function::all().iter().zip(payloads) {
        if payload.is_some_and(|payload| is_chosen(function, payload)) {
            function.divert(spaced);
        }
    }
}

/// Follows persistent requests from the start, since they may be used for the whole run.
pub fn prepare() -> Result<(), laggard_mpi::Error> {
    // SAFETY: the symbols are those that the application is bound to, and it is using them.
    let mpi = unsafe { Mpi::detect(next::mpi_symbol) }?;
    TABLE.get_or_init(|| (mpi, Function::all().iter().map(payload_of).collect()));
    divert(|function, payload| {
        function.form == Form::Persistent || matches!(payload, Payload::Freed)
    });
    Ok(())
}

/// From now on, sends are counted and held.
pub fn begin() {
    divert(|_, _| true);
}

unsafe extern "C-unwind" fn spaced(frame: &mut Frame) -> c_int {
    let (function, outer) = (frame.function, OPEN.get());
    let found =
        TABLE.get().and_then(|(mpi, payloads)| Some((mpi, (*payloads.get(function.index())?)?)));
    let Some((mpi, payload)) = found.filter(|_| frame.address() >= outer) else {
        // SAFETY: the arguments are the application's.
        return unsafe { function.record(frame) };
    };
    let sends_now = function.form != Form::Persistent;
    let began = guarded(|| match payload {
        Payload::Freed if frame.word(0) != 0 => {
            // SAFETY: the library is about to read it too.
            let request = unsafe { mpi.abi.handle_at(frame.word(0), 0) };
            locked(&PERSISTENT).remove(&request.0);
            None
        }
        _ => (sends_now && SPACER.is_limited()).then(|| hold(frame)),
    });
    OPEN.set(frame.address());
    // SAFETY: the arguments are the application's.
    let code = unsafe { function.record(frame) };
    OPEN.set(0);
    if code == 0 {
        // SAFETY: the call succeeded, and the last argument of a persistent one is its new request.
        guarded(|| unsafe {
            let bytes = payload.bytes(mpi, frame);
            match sends_now {
                true => SPACER.charge(bytes, began.flatten()),
                false => {
                    locked(&PERSISTENT).insert(mpi.abi.handle_at(frame.last(), 0).0, bytes);
                }
            }
        });
    }
    code
}

/// Waits for the call's turn, and gives the time at which it goes ahead.
fn hold(frame: &mut Frame) -> u64 {
    let arrived = now();
    let Some(wait) = SPACER.wait(arrived) else { return arrived };
    let function = std::mem::replace(&mut frame.function, &HOLD);
    let call = guarded(|| {
        let (thread, call) = Thread::enter::<false>(frame)?;
        thread.hand_over(&call);
        Some(call)
    });
    frame.function = function;
    std::thread::sleep(Duration::from_nanos(wait));
    if let Some(Some(call)) = call
        && let Some((thread, time)) = Thread::resume(&call)
    {
        thread.leave(&call, time, &HOLD);
    }
    let released = now();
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
                    let sizes = locked(&PERSISTENT);
                    let size = |index| sizes.get(&mpi.abi.handle_at(frame.last(), index).0);
                    (0..count as usize).filter_map(size).sum()
                }
                Payload::Freed => 0,
            }
        }
    }
}
