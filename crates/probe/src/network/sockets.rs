//! Tells the MPI library's sockets from the application's and the launcher's, by whose code
//! connected or accepted them.

use std::ffi::c_int;
use std::sync::OnceLock;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};
use std::sync::atomic::{AtomicBool, AtomicI32, AtomicU64, AtomicUsize};

use laggard_format::libraries::opens_mpi_sockets;
use laggard_host::Socket;
use laggard_probe_core::loader;
use laggard_probe_core::lock::Lock;
use laggard_probe_core::sys::keeping_errno;
use libc::{sockaddr, socklen_t};

use crate::next::Next;

/// The beginnings of the names of variables that hold a launcher's address. Some of the libraries
/// that carry messages also talk to the launcher.
const LAUNCHERS: [&str; 4] = ["PMI_PORT", "PMIX_SERVER_URI", "OMPI_MCA_orte_", "I_MPI_HYDRA_"];

/// A socket that has not been looked at yet. It is published by the store of `cookie`.
struct Opened {
    cookie: AtomicU64,
    descriptor: AtomicI32,
    caller: AtomicU64,
}

static LAUNCHER_PORTS: OnceLock<Vec<u16>> = OnceLock::new();
static IS_WATCHING: AtomicBool = AtomicBool::new(false);
/// A ring: of more sockets than this between two looks, the first stay unknown.
static OPENED: [Opened; 4096] = [const {
    Opened { cookie: AtomicU64::new(0), descriptor: AtomicI32::new(0), caller: AtomicU64::new(0) }
}; 4096];
static COUNT: AtomicUsize = AtomicUsize::new(0);
static HAS_NEW: AtomicBool = AtomicBool::new(false);
/// The library's open sockets with their serial numbers, and the last such number.
static KNOWN: Lock<(Vec<(u64, Socket)>, u64)> = Lock::new((Vec::new(), 0));

/// Begins to note sockets, as `MPI_Init` is entered.
pub fn watch() {
    let _ = LAUNCHER_PORTS.set(launcher_ports());
    IS_WATCHING.store(true, Relaxed);
}

/// The library's sockets that are new to a caller, whose `cursor` starts at 0.
pub fn since(cursor: &mut u64) -> Vec<Socket> {
    // The loader's lock is not taken under ours.
    let found = if HAS_NEW.swap(false, Acquire) { take_opened() } else { Vec::new() };
    let (known, serial) = &mut *KNOWN.lock();
    if !found.is_empty() {
        known.retain(|(_, socket)| socket.is_open());
        for socket in found {
            // A library may connect twice, to learn how the first call went.
            if known.iter().all(|known| known.1 != socket) {
                *serial += 1;
                known.push((*serial, socket));
            }
        }
    }
    let seen = std::mem::replace(cursor, *serial);
    known[known.partition_point(|known| known.0 <= seen)..].iter().map(|known| known.1).collect()
}

fn take_opened() -> Vec<Socket> {
    let slots = OPENED.iter().take(COUNT.load(Relaxed));
    let sockets = slots.filter_map(|slot| {
        let cookie = Some(slot.cookie.load(Acquire)).filter(|&cookie| cookie != 0)?;
        let descriptor = slot.descriptor.load(Relaxed);
        let caller = slot.caller.load(Relaxed);
        slot.cookie.compare_exchange(cookie, 0, Relaxed, Relaxed).ok()?;
        let socket = Socket { descriptor, cookie };
        (loader::with_name_at(caller, opens_mpi_sockets) == Some(true) && socket.state().is_some())
            .then_some(socket)
    });
    let launcher = LAUNCHER_PORTS.get().map_or(&[][..], Vec::as_slice);
    sockets
        .filter(|socket| socket.peer_port().is_some_and(|port| !launcher.contains(&port)))
        .collect()
}

/// Each number after a colon in the launcher's addresses.
fn launcher_ports() -> Vec<u16> {
    let is_address = |name: &str| LAUNCHERS.iter().any(|prefix| name.starts_with(prefix));
    let variables = std::env::vars_os().filter(|(name, _)| name.to_str().is_some_and(is_address));
    let ports = |value: String| -> Vec<u16> {
        let number = |part: &str| part.split(|c: char| !c.is_ascii_digit()).next()?.parse().ok();
        value.split(':').skip(1).filter_map(number).collect()
    };
    variables.filter_map(|(_, value)| value.into_string().ok()).flat_map(ports).collect()
}

/// It takes no lock and keeps `errno`, since a signal handler or a forked child may connect.
fn note(descriptor: c_int, caller: u64) {
    if descriptor < 0 || !IS_WATCHING.load(Relaxed) {
        return;
    }
    keeping_errno(|| {
        let Some(socket) = Socket::at(descriptor) else { return };
        let slot = &OPENED[COUNT.fetch_add(1, Relaxed) % OPENED.len()];
        slot.cookie.store(0, Relaxed);
        slot.descriptor.store(descriptor, Relaxed);
        slot.caller.store(caller, Relaxed);
        slot.cookie.store(socket.cookie, Release);
        HAS_NEW.store(true, Release);
        super::BELL.ring();
    });
}

/// Exports each function as a stub that passes its caller's address on as a fifth argument.
macro_rules! openers {
    ($($name:ident $symbol:literal($($argument:ident: $type:ty),*) $(+ $unused:ty)? => |$result:ident| $opened:expr;)*) => {
        $(mod $name {
            use super::*;

            // SAFETY: the C library has it, with this type.
            static NEXT: Next<unsafe extern "C-unwind" fn($($type),*) -> c_int> = unsafe { Next::new($symbol) };

            #[unsafe(naked)]
            #[unsafe(no_mangle)]
            unsafe extern "C" fn $name() {
                crate::entry::stub!(jump open, with the caller as argument 5)
            }

            unsafe extern "C-unwind" fn open($($argument: $type,)* $(_: $unused,)? caller: u64) -> c_int {
                // SAFETY: the arguments are the application's.
                let $result = unsafe { NEXT.get()($($argument),*) };
                note($opened, caller);
                $result
            }
        })*
    };
}

openers! {
    connect c"connect"(socket: c_int, address: *const sockaddr, length: socklen_t) + usize => |code| socket;
    accept c"accept"(socket: c_int, address: *mut sockaddr, length: *mut socklen_t) + usize => |new| new;
    accept4 c"accept4"(socket: c_int, address: *mut sockaddr, length: *mut socklen_t, flags: c_int) => |new| new;
}
