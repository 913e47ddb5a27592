//! Which file is behind each descriptor.
//!
//! An open says so. Of a descriptor that came in any other way, such as from `dup` or the parent
//! process, the kernel is asked at its first use. So it is always safe to forget one.

use std::ffi::c_int;
use std::sync::atomic::AtomicU16;
use std::sync::atomic::Ordering::{Acquire, Relaxed, Release};

use laggard_probe_core::files::{FileId, Limits};
use laggard_probe_core::guard::shielded;
use laggard_probe_core::sys;

use super::TABLE;

/// The kernel is asked about a higher descriptor at each use.
const MAX_DESCRIPTORS: usize = 1 << 16;
const MAX_PATH_BYTES: usize = libc::PATH_MAX as usize;

static DESCRIPTORS: [Slot; MAX_DESCRIPTORS] = [const { Slot::new() }; _];
static WORKING_DIRECTORY: Slot = Slot::new();

/// What a descriptor or a name leads to.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Target {
    Unknown,
    /// A socket, a pipe, a device, or one of the kernel's files.
    Ignored,
    File(FileId),
}

/// A [`Target`] that threads share.
struct Slot(AtomicU16);

impl Slot {
    const FIRST_FILE: u16 = 2;

    const fn new() -> Slot {
        Slot(AtomicU16::new(0))
    }

    #[inline(always)]
    fn get(&self) -> Target {
        match self.0.load(Acquire) {
            0 => Target::Unknown,
            1 => Target::Ignored,
            code => Target::File(FileId(code - Slot::FIRST_FILE)),
        }
    }

    #[inline(always)]
    fn set(&self, target: Target) {
        let code = match target {
            Target::Unknown => 0,
            Target::Ignored => 1,
            Target::File(file) => file.0 + Slot::FIRST_FILE,
        };
        // A page that was only read takes no memory.
        if self.0.load(Relaxed) != code {
            self.0.store(code, Release);
        }
    }
}

/// What is known of a descriptor without asking the kernel.
#[inline(always)]
pub fn known(descriptor: c_int) -> Target {
    DESCRIPTORS.get(descriptor as usize).map_or(Target::Unknown, Slot::get)
}

#[inline(always)]
pub fn remember(descriptor: c_int, target: Target) {
    DESCRIPTORS.get(descriptor as usize).inspect(|slot| slot.set(target));
}

/// The descriptor is closed, or leads elsewhere now.
#[inline(always)]
pub fn forget(descriptor: c_int) {
    remember(descriptor, Target::Unknown);
}

/// `copy` now leads where `original` does.
#[inline(always)]
pub fn duplicate(original: c_int, copy: c_int) {
    remember(copy, if super::is_counted() { known(original) } else { Target::Unknown });
}

pub fn forget_working_directory() {
    WORKING_DIRECTORY.set(Target::Unknown);
}

/// For a forked child, which knows what its parent had. Any other process knows nothing yet.
pub fn forget_all() {
    if super::PID.load(Relaxed) != 0 {
        DESCRIPTORS.iter().for_each(|slot| slot.set(Target::Unknown));
        forget_working_directory();
    }
}

/// The regular file that is behind a descriptor, if one is.
#[inline(always)]
pub fn regular_file(descriptor: c_int) -> Option<FileId> {
    match known(descriptor) {
        Target::Ignored => None,
        Target::File(file) if TABLE.is_regular(file).load(Relaxed) => Some(file),
        Target::File(_) | Target::Unknown => learn_regular_file(descriptor),
    }
}

#[cold]
#[inline(never)]
fn learn_regular_file(descriptor: c_int) -> Option<FileId> {
    let target = match known(descriptor) {
        _ if file_type(descriptor)? != libc::S_IFREG => Target::Ignored,
        Target::Unknown => ask_kernel(descriptor),
        known => known,
    };
    remember(descriptor, target);
    let Target::File(file) = target else { return None };
    TABLE.is_regular(file).store(true, Relaxed);
    Some(file)
}

/// The folder that is behind a descriptor, or `AT_FDCWD`.
#[inline(always)]
pub fn folder(descriptor: c_int) -> Target {
    let slot = match descriptor {
        libc::AT_FDCWD => Some(&WORKING_DIRECTORY),
        _ => DESCRIPTORS.get(descriptor as usize),
    };
    match slot.map_or(Target::Unknown, Slot::get) {
        Target::Unknown => {
            let target = ask_kernel(descriptor);
            slot.inspect(|slot| slot.set(target));
            target
        }
        known => known,
    }
}

/// What an absolute path leads to, if it is one of the kernel's. A name under `/dev` may stand for a
/// regular file, as `/dev/stdout` can.
#[inline(always)]
pub fn special(path: &[u8]) -> Option<Target> {
    let is_in = |folder: &[u8]| matches!(path.strip_prefix(folder), Some([] | [b'/', ..]));
    if is_in(b"/proc") || is_in(b"/sys") {
        return Some(Target::Ignored);
    }
    (is_in(b"/dev") && !is_in(b"/dev/shm")).then_some(Target::Unknown)
}

/// `None` if the descriptor is not open.
fn file_type(descriptor: c_int) -> Option<libc::mode_t> {
    // SAFETY: the structure is plain data that the call fills.
    unsafe {
        let mut status: libc::stat = std::mem::zeroed();
        sys::call(libc::SYS_fstat, [descriptor as usize, sys::pointer(&raw mut status)]).ok()?;
        Some(status.st_mode & libc::S_IFMT)
    }
}

/// Finds the row of a descriptor's path, or with `AT_FDCWD` of the working directory.
#[cold]
#[inline(never)]
fn ask_kernel(descriptor: c_int) -> Target {
    // The path would not fit on a small stack.
    let found = shielded(|| {
        let mut buffer = [0; MAX_PATH_BYTES];
        match read_path(descriptor, &mut buffer) {
            Some(path @ [b'/', ..]) if special(path).is_some() => Target::Ignored,
            Some(path @ [b'/', ..]) => Target::File(TABLE.find(None, path, Limits::WRITING)),
            _ => Target::File(FileId::OTHER),
        }
    });
    found.unwrap_or(Target::Ignored)
}

fn read_path(descriptor: c_int, buffer: &mut [u8; MAX_PATH_BYTES]) -> Option<&[u8]> {
    let into = buffer.as_mut_ptr().expose_provenance();
    if descriptor == libc::AT_FDCWD {
        // SAFETY: only the buffer is written.
        let length = unsafe { sys::call(libc::SYS_getcwd, [into, MAX_PATH_BYTES]) }.ok()?;
        return buffer.get(..length.checked_sub(1)?);
    }
    let link = link_to(descriptor as u32);
    let arguments = [libc::AT_FDCWD as usize, sys::pointer(&link), into, MAX_PATH_BYTES];
    // SAFETY: the link's name ends with a zero, and only the buffer is written.
    buffer.get(..unsafe { sys::call(libc::SYS_readlinkat, arguments) }.ok()?)
}

/// `/proc/self/fd/NUMBER`, with zeroes after it.
fn link_to(descriptor: u32) -> [u8; 32] {
    let digits = descriptor.checked_ilog10().unwrap_or(0) + 1;
    let digit = |place: u32| b'0' + (descriptor / 10u32.saturating_pow(place).max(1) % 10) as u8;
    let text = b"/proc/self/fd/".iter().copied().chain((0..digits).rev().map(digit));
    let mut link = [0; 32];
    link.iter_mut().zip(text).for_each(|(slot, byte)| *slot = byte);
    link
}
