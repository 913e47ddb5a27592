//! The border between UCP and UCT, which is crossed through pointers and not through symbols.
//!
//! Only UCT's public interface is relied on. The interfaces and their handlers are noted while
//! MPI starts, since nothing lists them later.

use std::ffi::{CStr, c_char, c_int, c_void};
use std::mem::transmute;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};

use super::marks::{self, Mark, Marks};
use super::slots::{FunctionSlot, imports};

/// The offset of `ep_am_short` in `uct_iface_ops_t`, with which an interface begins.
const SHORT_SEND_OFFSET: usize = 6 * 8;
/// The offsets of `open_mode` and `mode.device.tl_name` in `uct_iface_params_t`.
const OPEN_MODE_OFFSET: usize = 136;
const TRANSPORT_NAME_OFFSET: usize = 144;
const OPEN_MODE_DEVICE: u64 = 1;
const CB_FLAG_ASYNC: u32 = 2;

type OpenInterface = unsafe extern "C" fn(usize, usize, *const u8, usize, *mut usize) -> c_int;
type CloseInterface = unsafe extern "C" fn(usize);
type Callback = unsafe extern "C" fn(usize, usize, usize, u32) -> c_int;
type SetHandler = unsafe extern "C" fn(usize, u8, Option<Callback>, usize, u32) -> c_int;
type ShortSend = unsafe extern "C" fn(*const usize, usize, usize, usize, usize) -> c_int;

const NAMES: [&CStr; 3] = [c"uct_iface_open", c"uct_iface_close", c"uct_iface_set_am_handler"];
/// The functions of those names, which the hooks stand in for.
static REAL: [AtomicUsize; 3] = [const { AtomicUsize::new(0) }; 3];
const OPEN: usize = 0;
const CLOSE: usize = 1;
const SET_HANDLER: usize = 2;

/// What UCP has asked an interface to call for active messages of one id.
struct ActiveMessageHandler {
    interface: usize,
    id: u8,
    callback: Callback,
    argument: usize,
    flags: u32,
}

/// The open interfaces, and their handlers.
struct Registry {
    /// Each with the name of its transport.
    interfaces: Vec<(usize, String)>,
    handlers: Vec<&'static ActiveMessageHandler>,
}

static REGISTRY: Mutex<Registry> =
    Mutex::new(Registry { interfaces: Vec::new(), handlers: Vec::new() });
/// Each hooked interface and its own function, where the hook finds them without a lock.
static SENDS: [[AtomicUsize; 2]; 64] = [const { [const { AtomicUsize::new(0) }; 2] }; 64];
/// The interface of the last marked send, and the handler of the last marked receive.
static LAST_INTERFACE: AtomicUsize = AtomicUsize::new(0);
static LAST_HANDLER: AtomicUsize = AtomicUsize::new(0);

fn registry() -> MutexGuard<'static, Registry> {
    REGISTRY.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}

/// Call it between loading MPI and initialising it.
pub fn watch() {
    let hooks = [
        open as OpenInterface as usize,
        close as CloseInterface as usize,
        set_handler as SetHandler as usize,
    ];
    for import in imports("libucp", &NAMES) {
        REAL[import.index].store(import.function, Relaxed);
        // SAFETY: the hook has the function's signature, and passes everything on.
        unsafe { import.slot.swap(hooks[import.index]) };
    }
    // Open MPI loads UCX with its components, and names those by their whole paths.
    for import in imports("libopen-pal", &[c"dlopen"]) {
        // SAFETY: as above.
        unsafe { import.slot.swap(load as *const () as usize) };
    }
}

unsafe extern "C" fn load(path: *const c_char, flags: c_int) -> *mut c_void {
    // SAFETY: these are the caller's arguments.
    let handle = unsafe { libc::dlopen(path, flags) };
    // After a failure the caller wants `dlerror` as it is.
    if !handle.is_null() {
        watch();
    }
    handle
}

unsafe extern "C" fn open(
    domain: usize,
    worker: usize,
    parameters: *const u8,
    settings: usize,
    interface: *mut usize,
) -> c_int {
    // SAFETY: these are the caller's arguments, and the offsets are those of UCT's header.
    unsafe {
        let real = transmute::<usize, OpenInterface>(REAL[OPEN].load(Relaxed));
        let status = real(domain, worker, parameters, settings, interface);
        let mode = parameters.add(OPEN_MODE_OFFSET).cast::<u64>().read();
        // A status is one byte wide.
        if status as i8 == 0 && mode & OPEN_MODE_DEVICE != 0 {
            let name = parameters.add(TRANSPORT_NAME_OFFSET).cast::<*const c_char>().read();
            registry().interfaces.push((*interface, CStr::from_ptr(name).to_string_lossy().into()));
        }
        status
    }
}

unsafe extern "C" fn close(interface: usize) {
    registry().interfaces.retain(|known| known.0 != interface);
    registry().handlers.retain(|handler| handler.interface != interface);
    // SAFETY: this is the caller's argument.
    unsafe { transmute::<usize, CloseInterface>(REAL[CLOSE].load(Relaxed))(interface) }
}

unsafe extern "C" fn set_handler(
    interface: usize,
    id: u8,
    callback: Option<Callback>,
    argument: usize,
    flags: u32,
) -> c_int {
    let mut registry = registry();
    // SAFETY: these are the caller's arguments.
    let status = unsafe {
        transmute::<usize, SetHandler>(REAL[SET_HANDLER].load(Relaxed))(
            interface, id, callback, argument, flags,
        )
    };
    registry.handlers.retain(|handler| (handler.interface, handler.id) != (interface, id));
    // Another thread may be inside an asynchronous handler, so those are left alone.
    if let Some(callback) = callback.filter(|_| status as i8 == 0 && flags & CB_FLAG_ASYNC == 0) {
        registry.handlers.push(Box::leak(Box::new(ActiveMessageHandler {
            interface,
            id,
            callback,
            argument,
            flags,
        })));
    }
    status
}

unsafe extern "C" fn handle(handler: usize, data: usize, length: usize, flags: u32) -> c_int {
    LAST_HANDLER.store(handler, Relaxed);
    // SAFETY: `hook` gave a handler that is never freed as the argument.
    let handler = unsafe { &*(handler as *const ActiveMessageHandler) };
    marks::pass(Mark::HandlerIn);
    // SAFETY: it is called as UCT would have called it.
    let status = unsafe { (handler.callback)(handler.argument, data, length, flags) };
    marks::pass(Mark::HandlerOut);
    status
}

unsafe extern "C" fn send(endpoint: *const usize, b: usize, c: usize, d: usize, e: usize) -> c_int {
    // SAFETY: an endpoint begins with its interface.
    let interface = unsafe { *endpoint };
    let entry = SENDS.iter().find(|entry| entry[0].load(Relaxed) == interface);
    let real = entry.expect("only listed interfaces are hooked")[1].load(Relaxed);
    LAST_INTERFACE.store(interface, Relaxed);
    marks::pass(Mark::UctIn);
    // SAFETY: this is the interface's own function, with the caller's arguments.
    let status = unsafe { transmute::<usize, ShortSend>(real)(endpoint, b, c, d, e) };
    marks::pass(Mark::UctOut);
    status
}

/// Puts the hooks that these marks need in place, or takes them away again.
pub fn hook(wanted: Marks, is_on: bool) {
    let registry = registry();
    if wanted.has(Mark::UctIn) || wanted.has(Mark::UctOut) {
        registry.hook_sends(wanted == Marks::ALL, is_on);
    }
    if wanted.has(Mark::HandlerIn) || wanted.has(Mark::HandlerOut) {
        registry.hook_handlers(wanted == Marks::ALL, is_on);
    }
}

impl Registry {
    /// Unless `all` are wanted, only the interface in use is changed.
    fn hook_sends(&self, all: bool, is_on: bool) {
        let used = LAST_INTERFACE.load(Relaxed);
        let interfaces = self.interfaces.iter().filter(|(interface, _)| all || *interface == used);
        for (&(interface, _), [key, real]) in interfaces.zip(&SENDS) {
            let slot = FunctionSlot(interface + SHORT_SEND_OFFSET);
            // SAFETY: the interface is open, and the hook has the function's signature.
            unsafe {
                if is_on {
                    key.store(interface, Relaxed);
                    real.store(*(slot.0 as *const usize), Relaxed);
                    slot.swap(send as ShortSend as usize);
                } else if key.load(Relaxed) == interface {
                    slot.swap(real.load(Relaxed));
                }
            }
        }
    }

    /// Setting a handler is slow, so `all` are hooked only to find the one in use.
    fn hook_handlers(&self, all: bool, is_on: bool) {
        let used = LAST_HANDLER.load(Relaxed);
        for &handler in &self.handlers {
            let address = std::ptr::from_ref(handler) as usize;
            if !all && address != used {
                continue;
            }
            let callback = if is_on { handle as Callback } else { handler.callback };
            let argument = if is_on { address } else { handler.argument };
            // SAFETY: the interface is open, and took a handler with this number and these flags.
            unsafe {
                let set = transmute::<usize, SetHandler>(REAL[SET_HANDLER].load(Relaxed));
                set(handler.interface, handler.id, Some(callback), argument, handler.flags);
            }
        }
    }
}

/// The name of the transport that the last marked send took, such as `posix` or `rc_mlx5`.
pub fn transport() -> Option<String> {
    let used = LAST_INTERFACE.load(Relaxed);
    registry().interfaces.iter().find(|known| known.0 == used).map(|known| known.1.clone())
}
