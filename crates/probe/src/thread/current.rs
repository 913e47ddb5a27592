//! The calling thread's state. A preloaded library may use the initial-exec model of thread-local
//! storage, which saves the call that `thread_local!` makes on every access.

use std::arch::{asm, global_asm};

use super::Thread;

global_asm!(
    ".pushsection .tbss.laggard_current, \"awT\", @nobits",
    ".globl laggard_current",
    ".hidden laggard_current",
    ".type laggard_current, @tls_object",
    ".balign 8",
    "laggard_current: .zero 8",
    ".popsection",
);

/// Null until the thread has called MPI.
#[inline(always)]
pub fn get() -> *mut Thread {
    let address: usize;
    // SAFETY: this reads the calling thread's copy of the word above.
    unsafe {
        asm!(
            "mov {0}, [rip + laggard_current@GOTTPOFF]", "mov {0}, fs:[{0}]",
            out(reg) address, options(readonly, nostack, preserves_flags),
        );
    }
    std::ptr::with_exposed_provenance_mut(address)
}

pub fn set(thread: *mut Thread) {
    // SAFETY: this writes the calling thread's copy of the word above.
    unsafe {
        asm!(
            "mov {0}, [rip + laggard_current@GOTTPOFF]", "mov fs:[{0}], {1}",
            out(reg) _, in(reg) thread.expose_provenance(), options(nostack, preserves_flags),
        );
    }
}
