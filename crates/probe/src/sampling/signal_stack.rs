//! An alternate stack for each thread that is sampled.

use std::ffi::c_void;

/// A stack for signal handlers, so that a sample cannot overflow a small stack of the application,
/// and so that a crash by overflow can be recorded.
pub struct SignalStack(usize);

impl SignalStack {
    /// Handlers of the application that ask for such a stack get this one too, so it is roomy.
    const SIZE: usize = 1 << 20;

    fn current() -> libc::stack_t {
        let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
        // SAFETY: this only reads the setting.
        unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
        stack
    }

    /// Gives the calling thread one, unless it has its own.
    pub fn install() -> Option<SignalStack> {
        if Self::current().ss_flags & libc::SS_DISABLE == 0 {
            return None;
        }
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the memory is new, and stays until `remove`.
        unsafe {
            let memory = libc::mmap(std::ptr::null_mut(), Self::SIZE, access, flags, -1, 0);
            if memory == libc::MAP_FAILED {
                return None;
            }
            let stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: Self::SIZE };
            libc::sigaltstack(&stack, std::ptr::null_mut());
            Some(SignalStack(memory.expose_provenance()))
        }
    }

    /// Frees it, once, on its own thread.
    pub fn remove(&self) {
        let off =
            libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: the memory is unmapped only once no handler can run on it.
        unsafe {
            if Self::current().ss_sp.addr() != self.0
                || libc::sigaltstack(&off, std::ptr::null_mut()) == 0
            {
                libc::munmap(self.0 as *mut c_void, Self::SIZE);
            }
        }
    }
}
