//! A followed thread's alternate signal stack.
//!
//! The kernel has the probe's. The one that the application sets is only noted: a sample must not be
//! written to it, since it may be too small, or long since be in other use.

use std::cell::Cell;
use std::ffi::c_int;
use std::ops::Range;
use std::ptr::{null, null_mut};

use laggard_probe_core::arch::{self, Registers};
use laggard_probe_core::guard::Stack;
use laggard_probe_core::sys::{self, Signals};
use libc::{SS_DISABLE, SS_ONSTACK, stack_t};

/// The kernel's frames take one to three pages, and only those count. The rest is for handlers that
/// are installed past the C library, and so get no relay.
const STACK_BYTES: usize = 256 << 10;
/// Room for the kernel's largest frame, several times over.
const MIN_FREE_BYTES: usize = 64 << 10;
/// More than a relay keeps on the stack below its own frame.
const RELAY_BYTES: usize = 1 << 10;
/// The stack is disabled while a handler runs on it.
const SS_AUTODISARM: c_int = 1 << 31;

const DISABLED: stack_t = stack_t { ss_sp: null_mut(), ss_flags: SS_DISABLE, ss_size: 0 };

struct Stacks {
    is_installed: Cell<bool>,
    own: Cell<Stack>,
    /// What the kernel would have without the probe.
    applications: Cell<stack_t>,
}

laggard_probe_core::per_thread!(unsafe fn stacks() -> &Stacks = "laggard_signal_stacks");

/// The system call.
///
/// # Safety
/// A new stack stays mapped for as long as a signal can come.
unsafe fn exchange(new: *const stack_t, old: *mut stack_t) -> Result<usize, c_int> {
    // SAFETY: the caller's promise. The kernel checks the pointers.
    unsafe { sys::call(libc::SYS_sigaltstack, [sys::pointer(new), sys::pointer(old)]) }
}

fn in_kernel() -> stack_t {
    let mut stack = DISABLED;
    // SAFETY: this only reads the setting.
    let _ = unsafe { exchange(null(), &mut stack) };
    stack
}

fn setting(addresses: Range<usize>) -> stack_t {
    stack_t {
        ss_sp: std::ptr::with_exposed_provenance_mut(addresses.start),
        ss_flags: 0,
        ss_size: addresses.len(),
    }
}

/// Whether a stack pointer is on a stack, as the kernel judges it.
fn holds(stack: &stack_t, pointer: u64) -> bool {
    let offset = (pointer as usize).wrapping_sub(stack.ss_sp.addr());
    stack.ss_flags & (SS_DISABLE | SS_AUTODISARM) == 0 && offset > 0 && offset <= stack.ss_size
}

/// The addresses of the probe's stack, if the calling thread has one.
fn own() -> Option<Range<usize>> {
    stacks().is_installed.get().then(|| stacks().own.get().addresses())
}

/// Gives the calling thread the probe's stack. The caller is shielded. `None` if there is no memory.
pub fn install() -> Option<()> {
    // The thread may have one from the start-up, and may since have set another past the C library.
    remove();
    if own().is_some() {
        return Some(());
    }
    let stack = Stack::map(STACK_BYTES)?;
    let mut applications = DISABLED;
    // SAFETY: the stack stays until `remove`.
    let _ = unsafe { exchange(&setting(stack.addresses()), &mut applications) };
    stacks().own.set(stack);
    stacks().applications.set(applications);
    stacks().is_installed.set(true);
    Some(())
}

/// Frees it, as its thread ends. The caller is shielded.
pub fn remove() {
    let Some(own) = own() else { return };
    // SAFETY: the memory is freed only once the kernel no longer has it, and no handler is running.
    unsafe {
        if in_kernel().ss_sp.addr() != own.start
            || exchange(&stacks().applications.get(), null_mut()).is_ok()
        {
            stacks().is_installed.set(false);
            stacks().own.get().free();
        }
    }
}

/// Runs a handler of the application that has `SA_ONSTACK`, on the stack that it would have had, and
/// with this mask.
///
/// # Safety
/// The caller is a signal handler with all signals blocked, and `context` is the kernel's.
pub unsafe fn run_handler(
    context: *mut libc::ucontext_t,
    mask: Signals,
    handler: &mut impl FnMut(),
) {
    // SAFETY: the caller's promise.
    let interrupted = Registers::interrupted(unsafe { &*context }).stack;
    let here = arch::registers_here().stack as usize;
    let has_switched =
        |own: &Range<usize>| own.contains(&here) && !own.contains(&(interrupted as usize));
    let Some(own) = own().filter(has_switched) else {
        mask.set_mask();
        return handler();
    };

    let applications = stacks().applications.get();
    let top = match applications.ss_flags & SS_DISABLE != 0 || holds(&applications, interrupted) {
        true => (interrupted - arch::RED_ZONE) as usize,
        false => applications.ss_sp.addr() + applications.ss_size,
    };
    if applications.ss_flags & SS_AUTODISARM != 0 {
        stacks().applications.set(DISABLED);
    }
    // Further signals must keep clear of this one's frame. The return from the signal gives the kernel
    // the whole stack back. Handlers that never return use it up, and then it is given up.
    let free = own.start..here.saturating_sub(RELAY_BYTES);
    let meanwhile =
        if free.len() >= MIN_FREE_BYTES { setting(free) } else { stacks().applications.get() };
    // SAFETY: the caller's promise, and the kernel would have used the same stack.
    unsafe {
        let whole = (&raw mut (*context).uc_stack).replace(applications);
        arch::call_on_stack(top & !15, &mut 0, &mut || {
            let _ = exchange(&meanwhile, null_mut());
            mask.set_mask();
            handler();
            Signals::ALL.block();
        });
        stacks().applications.set((&raw mut (*context).uc_stack).replace(whole));
    }
}

/// The application's `sigaltstack`. `None` if the kernel can answer it as it is.
///
/// # Safety
/// The arguments are the application's.
pub unsafe fn answer(new: *const stack_t, old: *mut stack_t) -> Option<Result<(), c_int>> {
    let own = own()?;
    let kernels = in_kernel();
    if kernels.ss_sp.addr() != own.start || kernels.ss_flags & SS_ONSTACK != 0 {
        return None;
    }
    let applications = stacks().applications.get();
    // SAFETY: the pointers are null or valid, and no signal comes while the kernel has another stack.
    unsafe {
        if holds(&applications, arch::registers_here().stack) {
            if !new.is_null() {
                return Some(Err(libc::EPERM));
            }
            if let Some(old) = old.as_mut() {
                *old = stack_t { ss_flags: SS_ONSTACK, ..applications };
            }
            return Some(Ok(()));
        }
        // For a moment the kernel has the application's stack, so that its checks and answers are exact.
        let mask = Signals::ALL.block();
        let _ = exchange(&applications, null_mut());
        let result = exchange(new, old);
        stacks().applications.set(in_kernel());
        let _ = exchange(&kernels, null_mut());
        mask.set_mask();
        Some(result.map(drop))
    }
}
