//! `mmap` and its relatives.
//!
//! UCX, Open MPI and libfabric must hear of every page that is unmapped, or they send from stale
//! ones. So they look these functions up and overwrite their code. They have to find the C
//! library's, which the allocator calls directly: see [`behind`].

use std::ffi::{c_char, c_int, c_void};

use laggard_format::memory::Stock;
use laggard_probe_core::arch::page;
use laggard_probe_core::ledger::{Calls, Mapping};
use laggard_probe_core::sys::keeping_errno;

use super::context::{self, local};
use super::routines::{Routine, Signature};
use super::{is_on, owners, with_books};
use crate::entry::stub;
use crate::next::{DLSYM, Next};

const FAILED: usize = usize::MAX;

/// What `dlsym` would have found without the probe, where it would find one of these functions.
/// It runs before allocators and sanitizers work, and so calls little but the loader.
///
/// # Safety
/// `name` is a C string, and `caller` is the address that `dlsym` returns to.
pub unsafe fn behind(scope: *mut c_void, name: *const c_char, caller: usize) -> Option<usize> {
    let is_named = |known: &&Next<Signature>| {
        let mut bytes = (0..).zip(known.name().to_bytes_with_nul());
        // SAFETY: the name is read no further than its first difference.
        bytes.all(|(i, &byte)| unsafe { name.cast::<u8>().add(i).read_volatile() } == byte)
    };
    let next = Routine::of_mappings().iter().find(is_named)?;
    let own = link_map(behind as unsafe fn(_, _, _) -> _ as usize)?;
    let scope = match scope {
        libc::RTLD_NEXT => {
            // SAFETY: the loader's list is sound, and never loses a module from before the probe.
            let earlier = |map: &*const LinkMap| unsafe { (**map).previous.as_ref() };
            let mut before = std::iter::successors(Some(own), |map| Some(earlier(map)?)).skip(1);
            let caller = link_map(caller)?;
            before.any(|map| map == caller).then_some(libc::RTLD_DEFAULT)?
        }
        scope => scope,
    };
    // SAFETY: the scope is the application's, or the global one.
    let found = unsafe { DLSYM.get()(scope, name) };
    (link_map(found.addr()) == Some(own)).then(|| next.get() as usize)
}

/// The public part of the loader's description of a module.
#[repr(C)]
struct LinkMap {
    _address_name_dynamic_next: [usize; 4],
    previous: *const LinkMap,
}

fn link_map(address: usize) -> Option<*const LinkMap> {
    const RTLD_DL_LINKMAP: c_int = 2;
    let mut map = std::ptr::null::<LinkMap>();
    let mut info = std::mem::MaybeUninit::uninit();
    // SAFETY: both results have room.
    let found = unsafe {
        libc::dladdr1(address as _, info.as_mut_ptr(), (&raw mut map).cast(), RTLD_DL_LINKMAP)
    };
    (found != 0).then_some(map)
}

/// Exports a function as a stub, which the compiler cannot bind the probe's own calls to.
macro_rules! stubs {
    ($($name:ident => $function:expr;)*) => {$(
        #[unsafe(naked)]
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name() {
            unsafe extern "C-unwind" fn run(a: usize, b: usize, c: usize, d: usize, e: usize, f: usize) -> usize {
                // SAFETY: the arguments are the caller's.
                unsafe { $function([a, b, c, d, e, f]) }
            }
            // The padding is for a patcher that has the address from elsewhere.
            stub!(jump run, with room for a patch)
        }
    )*};
}

stubs! {
    mmap => map::<false>;
    mmap64 => map::<true>;
    munmap => unmap;
    mremap => remap;
    shmat => attach;
    shmdt => detach;
}

/// # Safety
/// The arguments are good for the function.
unsafe fn call(routine: Routine, [a, b, c, d, e, f]: [usize; 6]) -> usize {
    // SAFETY: the caller's promise.
    unsafe { routine.next().get()(a, b, c, d, e, f) }
}

fn is_booked() -> bool {
    context::is_in_library() && !local().is_in_allocator.get()
}

fn book(mapping: Mapping, stock: Stock) {
    owners::book(None, |ledger, requester| {
        ledger.count(Calls::Map);
        if let Some(origin) = ledger.origin(requester, requester.stock_of_mapping(stock)) {
            ledger.add_mapping(Mapping { origin, ..mapping });
        }
    });
}

/// Takes addresses off the books, and gives the first mapping that had any of them.
fn cut(start: usize, length: usize) -> Option<Mapping> {
    let end = start.checked_add(length.checked_next_multiple_of(page())?)?;
    let is_valid = is_on() && start.is_multiple_of(page()) && length > 0;
    is_valid.then(|| with_books(|books| books.ledger.cut(start..end)))??
}

/// `(address, length, access, flags, file, offset)`. Addresses that are only reserved, and private
/// views of files, are no memory that is held.
unsafe fn map<const LARGE: bool>(arguments: [usize; 6]) -> usize {
    // SAFETY: the arguments are the caller's.
    let start = unsafe { call(if LARGE { Routine::Mmap64 } else { Routine::Mmap }, arguments) };
    let [_, length, access, flags, file, _] = arguments;
    let has = |flag| flags as c_int & flag != 0;
    if start == FAILED {
        return start;
    }
    if has(libc::MAP_FIXED) {
        cut(start, length);
    }
    let is_held = access as c_int != libc::PROT_NONE && has(libc::MAP_SHARED | libc::MAP_ANONYMOUS);
    if is_held && is_booked() {
        let identity = || {
            // SAFETY: a status is plain data, which the call fills in.
            unsafe {
                let mut status: libc::stat = std::mem::zeroed();
                libc::fstat(file as c_int, &mut status);
                // Each mapping of a device is another part of it.
                let is_file = status.st_mode & libc::S_IFMT == libc::S_IFREG;
                if is_file { (status.st_dev, status.st_ino) } else { (0, 0) }
            }
        };
        let segment = if has(libc::MAP_ANONYMOUS) { (0, 0) } else { keeping_errno(identity) };
        let stock = if has(libc::MAP_SHARED) { Stock::Shared } else { Stock::Anonymous };
        let end = start + length.next_multiple_of(page());
        book(Mapping { start, end, segment, origin: 0 }, stock);
    }
    start
}

/// `(address, length)`. Once the kernel has the addresses back, another thread may get them.
unsafe fn unmap(arguments: [usize; 6]) -> usize {
    cut(arguments[0], arguments[1]);
    // SAFETY: the arguments are the caller's.
    unsafe { call(Routine::Munmap, arguments) }
}

/// `(address, length, new length, flags, new address)`. A mapping keeps its owner.
unsafe fn remap(arguments: [usize; 6]) -> usize {
    let [old, old_length, new_length, ..] = arguments;
    let taken = cut(old, old_length);
    // SAFETY: the arguments are the caller's.
    let new = unsafe { call(Routine::Mremap, arguments) };
    if let Some(mapping) = taken {
        let (start, length) = if new == FAILED { (old, old_length) } else { (new, new_length) };
        let end = start + length.next_multiple_of(page());
        with_books(|books| books.ledger.add_mapping(Mapping { start, end, ..mapping }));
    }
    new
}

/// `(id, address, flags)`
unsafe fn attach(arguments: [usize; 6]) -> usize {
    let id = arguments[0] as c_int;
    // SAFETY: the arguments are the caller's.
    let start = unsafe { call(Routine::Shmat, arguments) };
    if start != FAILED && is_booked() {
        // SAFETY: a status is plain data, which the call fills in.
        let length = keeping_errno(|| unsafe {
            let mut status: libc::shmid_ds = std::mem::zeroed();
            libc::shmctl(id, libc::IPC_STAT, &mut status);
            status.shm_segsz
        });
        let end = start + length.next_multiple_of(page());
        book(Mapping { start, end, segment: (0, id as u64 + 1), origin: 0 }, Stock::Shared);
    }
    start
}

/// `(address)`
unsafe fn detach(arguments: [usize; 6]) -> usize {
    if is_on() {
        with_books(|books| books.ledger.detach(arguments[0]));
    }
    // SAFETY: the arguments are the caller's.
    unsafe { call(Routine::Shmdt, arguments) }
}
