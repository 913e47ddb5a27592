//! The C library's functions of files, which are [counted](crate::files).
//!
//! A thread may also [block](super::blocking) in any of them. `open` and `openat` take their last
//! argument only sometimes, but on both processors it is in a register either way.

use std::ffi::{c_char, c_int, c_long, c_uint, c_void};

use laggard_format::files::Operation;
use laggard_probe_core::loader;
use libc::{AT_FDCWD, AT_SYMLINK_NOFOLLOW, DIR, FILE, aiocb, iovec, mode_t, off_t};

use super::blocking::Wait;
use super::loader::Decision;
use crate::entry;
use crate::files::{self, Name, descriptors, streams};
use crate::next::Next;
use crate::sampling::phase;

type Path = *const c_char;
type Buffer = *mut c_void;

/// Defines functions of one type that are counted alike. `$count` has the real call as `$forward`.
/// Where some glibc lacks a function, `else` gives the system call to make then.
macro_rules! counted {
    ($($($name:ident $symbol:literal),+: $arguments:tt -> $result:ty $(, else $fallback:expr)? => |$forward:ident| $count:expr;)*) => {
        $(counted!(@each [$($name $symbol),+] $arguments -> $result, [$($fallback)?], $forward, $count);)*
    };
    (@each [$($name:ident $symbol:literal),+] $arguments:tt -> $result:ty, $fallback:tt, $forward:ident, $count:expr) => {
        $(counted!(@one $name $symbol $arguments -> $result, $fallback, $forward, $count);)+
    };
    (@one $name:ident $symbol:literal ($($argument:ident: $type:ty),*) -> $result:ty, [$($fallback:expr)?], $forward:ident, $count:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name($($argument: $type),*) -> $result {
            // SAFETY: the C library has it with this type, unless there is a fallback.
            static NEXT: Next<unsafe extern "C-unwind" fn($($type),*) -> $result> = unsafe { Next::new($symbol) };

            /// All but the usual case, which is thus left with one frame, or none if it is not counted.
            /// Against speculation, the kernel makes each return after a system call cost about 10 ns.
            #[cold]
            #[inline(never)]
            unsafe extern "C-unwind" fn unusual($($argument: $type),*) -> $result {
                // SAFETY: as below.
                unsafe {
                    $(if !NEXT.exists() {
                        let $forward = move || $fallback as $result;
                        return $count;
                    })?
                    let next = NEXT.get();
                    let $forward = move || next($($argument),*);
                    Wait::File.around(next as usize, move || $count)
                }
            }

            // SAFETY: the arguments are the application's, and the real function passes them to the kernel.
            unsafe {
                let Some(next) = NEXT.known().filter(|_| !phase::is_sampled()) else {
                    return unusual($($argument),*);
                };
                let $forward = move || next($($argument),*);
                $count
            }
        }
    };
}

counted! {
    read c"read": (file: c_int, buffer: Buffer, bytes: usize) -> isize
        => |call| files::transfer(Operation::READS, file, Some(bytes), None, call);
    __read_chk c"__read_chk": (file: c_int, buffer: Buffer, bytes: usize, room: usize) -> isize
        => |call| files::transfer(Operation::READS, file, Some(bytes), None, call);
    readv c"readv": (file: c_int, buffers: *const iovec, count: c_int) -> isize
        => |call| files::transfer(Operation::READS, file, None, None, call);
    pread c"pread", pread64 c"pread64": (file: c_int, buffer: Buffer, bytes: usize, offset: off_t) -> isize
        => |call| files::transfer(Operation::READS, file, Some(bytes), Some(offset), call);
    __pread_chk c"__pread_chk", __pread64_chk c"__pread64_chk":
        (file: c_int, buffer: Buffer, bytes: usize, offset: off_t, room: usize) -> isize
        => |call| files::transfer(Operation::READS, file, Some(bytes), Some(offset), call);
    preadv c"preadv", preadv64 c"preadv64": (file: c_int, buffers: *const iovec, count: c_int, offset: off_t) -> isize
        => |call| files::transfer(Operation::READS, file, None, Some(offset), call);
    preadv2 c"preadv2", preadv64v2 c"preadv64v2":
        (file: c_int, buffers: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize,
        else libc::syscall(libc::SYS_preadv2, file, buffers, count, offset, 0, flags)
        => |call| files::transfer(Operation::READS, file, None, Some(offset), call);

    write c"write": (file: c_int, buffer: *const c_void, bytes: usize) -> isize
        => |call| {
            super::python::before_write(file);
            files::transfer(Operation::WRITES, file, Some(bytes), None, call)
        };
    writev c"writev": (file: c_int, buffers: *const iovec, count: c_int) -> isize
        => |call| files::transfer(Operation::WRITES, file, None, None, call);
    pwrite c"pwrite", pwrite64 c"pwrite64": (file: c_int, buffer: *const c_void, bytes: usize, offset: off_t) -> isize
        => |call| files::transfer(Operation::WRITES, file, Some(bytes), Some(offset), call);
    pwritev c"pwritev", pwritev64 c"pwritev64": (file: c_int, buffers: *const iovec, count: c_int, offset: off_t) -> isize
        => |call| files::transfer(Operation::WRITES, file, None, Some(offset), call);
    pwritev2 c"pwritev2", pwritev64v2 c"pwritev64v2":
        (file: c_int, buffers: *const iovec, count: c_int, offset: off_t, flags: c_int) -> isize,
        else libc::syscall(libc::SYS_pwritev2, file, buffers, count, offset, 0, flags)
        => |call| files::transfer(Operation::WRITES, file, None, Some(offset), call);

    lseek c"lseek", lseek64 c"lseek64": (file: c_int, offset: off_t, whence: c_int) -> off_t
        => |call| files::seek(file, call);
    fsync c"fsync", fdatasync c"fdatasync": (file: c_int) -> c_int => |call| files::sync(file, call);
    close c"close": (file: c_int) -> c_int => |call| files::close(file, call);
    closedir c"closedir": (folder: *mut DIR) -> c_int
        => |call| files::close(descriptor_of_folder(folder), call);
    dup c"dup": (file: c_int) -> c_int => |call| duplicated(file, call());
    dup2 c"dup2": (file: c_int, copy: c_int) -> c_int => |call| duplicated(file, call());
    dup3 c"dup3": (file: c_int, copy: c_int, flags: c_int) -> c_int => |call| duplicated(file, call());
    chdir c"chdir": (path: Path) -> c_int => |call| changed_directory(call());
    fchdir c"fchdir": (folder: c_int) -> c_int => |call| changed_directory(call());

    open c"open", open64 c"open64": (path: Path, flags: c_int, mode: mode_t) -> c_int
        => |call| open_with(Name::here(path), flags, call);
    __open_2 c"__open_2", __open64_2 c"__open64_2": (path: Path, flags: c_int) -> c_int
        => |call| open_with(Name::here(path), flags, call);
    openat c"openat", openat64 c"openat64": (folder: c_int, text: Path, flags: c_int, mode: mode_t) -> c_int
        => |call| open_with(Name { folder, text }, flags, call);
    __openat_2 c"__openat_2", __openat64_2 c"__openat64_2": (folder: c_int, text: Path, flags: c_int) -> c_int
        => |call| open_with(Name { folder, text }, flags, call);
    creat c"creat", creat64 c"creat64": (path: Path, mode: mode_t) -> c_int
        => |call| open_with(Name::here(path), libc::O_WRONLY, call);
    mkstemp c"mkstemp", mkstemp64 c"mkstemp64": (path: *mut c_char) -> c_int
        => |call| open_with(Name::here(path), libc::O_RDWR, call);
    mkostemp c"mkostemp", mkostemp64 c"mkostemp64": (path: *mut c_char, flags: c_int) -> c_int
        => |call| open_with(Name::here(path), libc::O_RDWR, call);
    opendir c"opendir": (path: Path) -> *mut DIR
        => |call| files::open(Name::here(path), false, |folder| descriptor_of_folder(folder), call);
    fopen c"fopen", fopen64 c"fopen64": (path: Path, mode: Path) -> *mut FILE
        => |call| open_stream(path, mode, call);
    freopen c"freopen", freopen64 c"freopen64": (path: Path, mode: Path, stream: *mut FILE) -> *mut FILE
        => |call| open_stream(path, mode, call);

    access c"access": (path: Path, mode: c_int) -> c_int => |call| files::stat(Name::here(path), call);
    faccessat c"faccessat": (folder: c_int, text: Path, mode: c_int, flags: c_int) -> c_int
        => |call| files::stat(Name { folder, text }, call);
    stat c"stat", stat64 c"stat64": (path: Path, status: Buffer) -> c_int,
        else stat_by_kernel(AT_FDCWD, path, status, 0) => |call| files::stat(Name::here(path), call);
    lstat c"lstat", lstat64 c"lstat64": (path: Path, status: Buffer) -> c_int,
        else stat_by_kernel(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
        => |call| files::stat(Name::here(path), call);
    fstatat c"fstatat", fstatat64 c"fstatat64": (folder: c_int, text: Path, status: Buffer, flags: c_int) -> c_int,
        else stat_by_kernel(folder, text, status, flags) => |call| files::stat(Name { folder, text }, call);
    statx c"statx": (folder: c_int, text: Path, flags: c_int, mask: c_uint, status: Buffer) -> c_int,
        else libc::syscall(libc::SYS_statx, folder, text, flags, mask, status)
        => |call| files::stat(Name { folder, text }, call);

    // What programs call that were built for glibc before 2.33.
    __xstat c"__xstat", __xstat64 c"__xstat64": (version: c_int, path: Path, status: Buffer) -> c_int,
        else stat_by_kernel(AT_FDCWD, path, status, 0) => |call| files::stat(Name::here(path), call);
    __lxstat c"__lxstat", __lxstat64 c"__lxstat64": (version: c_int, path: Path, status: Buffer) -> c_int,
        else stat_by_kernel(AT_FDCWD, path, status, AT_SYMLINK_NOFOLLOW)
        => |call| files::stat(Name::here(path), call);
    __fxstatat c"__fxstatat", __fxstatat64 c"__fxstatat64":
        (version: c_int, folder: c_int, text: Path, status: Buffer, flags: c_int) -> c_int,
        else stat_by_kernel(folder, text, status, flags) => |call| files::stat(Name { folder, text }, call);
}

/// On both processors the kernel's structure is also the C library's.
unsafe fn stat_by_kernel(folder: c_int, path: Path, status: Buffer, flags: c_int) -> c_long {
    // SAFETY: the arguments are the application's.
    unsafe { libc::syscall(libc::SYS_newfstatat, folder, path, status, flags) }
}

#[inline(always)]
unsafe fn open_with(name: Name, flags: c_int, forward: impl FnOnce() -> c_int) -> c_int {
    // Such a file has no name, and the one that is given is its folder's.
    let is_unnamed = flags & libc::O_TMPFILE == libc::O_TMPFILE;
    let name = if is_unnamed { Name::here(std::ptr::null()) } else { name };
    let is_for_writing = flags & libc::O_ACCMODE != libc::O_RDONLY;
    // SAFETY: the real function passes the name to the kernel.
    unsafe { files::open(name, is_for_writing, |descriptor| descriptor, forward) }
}

#[inline(always)]
unsafe fn open_stream(path: Path, mode: Path, forward: impl FnOnce() -> *mut FILE) -> *mut FILE {
    // SAFETY: the real function reads the mode, passes the name to the kernel, and gives a stream or null.
    unsafe {
        let is_for_writing = mode.cast::<u8>().as_ref() != Some(&b'r');
        let descriptor_of = |stream| streams::descriptor_of(stream);
        files::open(Name::here(path), is_for_writing, descriptor_of, forward)
    }
}

#[inline(always)]
unsafe fn descriptor_of_folder(folder: *mut DIR) -> c_int {
    // SAFETY: it is the application's, or the real function's result.
    if folder.is_null() { -1 } else { unsafe { libc::dirfd(folder) } }
}

#[inline(always)]
fn duplicated(original: c_int, copy: c_int) -> c_int {
    descriptors::duplicate(original, copy);
    copy
}

#[inline(always)]
fn changed_directory(result: c_int) -> c_int {
    descriptors::forget_working_directory();
    result
}

/// Defines the functions that start a read or write on a thread of glibc's, as MPI-IO does for its
/// non-blocking calls. Each counts with the bytes that it asks for and the time to start it.
macro_rules! asynchronous {
    ($($name:ident $symbol:literal $classes:ident;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(request: *mut aiocb) -> c_int {
            // SAFETY: a program that calls it has it, with this type.
            static NEXT: Next<unsafe extern "C-unwind" fn(*mut aiocb) -> c_int> = unsafe { Next::new($symbol) };
            if NEXT.known().is_none() {
                // Before glibc 2.34 it is in a library that `dlopen` may have brought, so the loader is held.
                loader::find(|_| Some(NEXT.get()));
            }
            // SAFETY: the real function reads the request too. It may be gone once that has returned.
            unsafe {
                let aiocb { aio_fildes, aio_offset, aio_nbytes, .. } = *request;
                let mut result = 0;
                files::transfer(Operation::$classes, aio_fildes, None, Some(aio_offset), || {
                    result = NEXT.get()(request);
                    if result == 0 { aio_nbytes as isize } else { -1 }
                });
                result
            }
        }
    )*};
}

asynchronous! {
    aio_read c"aio_read" READS;
    aio_read64 c"aio_read64" READS;
    aio_write c"aio_write" WRITES;
    aio_write64 c"aio_write64" WRITES;
}

/// The real function is jumped to, since the child returns through its parent's stack.
#[unsafe(naked)]
#[unsafe(no_mangle)]
unsafe extern "C" fn vfork() -> libc::pid_t {
    entry::stub!(ask before_vfork)
}

extern "C-unwind" fn before_vfork() -> Decision {
    // SAFETY: the C library has it, with this type.
    static NEXT: Next<unsafe extern "C" fn() -> libc::pid_t> = unsafe { Next::new(c"vfork") };
    files::before_vfork();
    Decision { wrapper: 0, real: NEXT.get() as usize }
}
