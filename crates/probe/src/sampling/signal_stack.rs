//! Stacks for the probe's signal handlers, so that they cannot overflow one of the application's.

use std::ffi::c_void;

/// The application's handlers that ask for an alternate stack get this one too, so it is roomy.
const ALTERNATE: usize = 1 << 20;
/// For the handlers' own work. It lies above the alternate stack.
const WORK: usize = 128 << 10;

/// One thread's memory for both. Only the pages that are touched count.
pub struct SignalStack(usize);

fn alternate_stack() -> libc::stack_t {
    let mut stack = libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: 0, ss_size: 0 };
    // SAFETY: this only reads the setting.
    unsafe { libc::sigaltstack(std::ptr::null(), &mut stack) };
    stack
}

impl SignalStack {
    /// Maps the memory. Unless the calling thread has an alternate stack it gets one, so that a
    /// signal fits beside a small coroutine stack and a crash by overflow can be recorded.
    pub fn install() -> Option<SignalStack> {
        let access = libc::PROT_READ | libc::PROT_WRITE;
        let flags = libc::MAP_PRIVATE | libc::MAP_ANONYMOUS | libc::MAP_NORESERVE | libc::MAP_STACK;
        // SAFETY: the memory is new, and stays until `remove`.
        unsafe {
            let memory = libc::mmap(std::ptr::null_mut(), ALTERNATE + WORK, access, flags, -1, 0);
            if memory == libc::MAP_FAILED {
                return None;
            }
            if alternate_stack().ss_flags & libc::SS_DISABLE != 0 {
                let stack = libc::stack_t { ss_sp: memory, ss_flags: 0, ss_size: ALTERNATE };
                libc::sigaltstack(&stack, std::ptr::null_mut());
            }
            Some(SignalStack(memory.expose_provenance()))
        }
    }

    /// Frees it, once, on its own thread.
    pub fn remove(&self) {
        let off =
            libc::stack_t { ss_sp: std::ptr::null_mut(), ss_flags: libc::SS_DISABLE, ss_size: 0 };
        // SAFETY: the memory is unmapped only once no handler can run on it.
        unsafe {
            if alternate_stack().ss_sp.addr() != self.0
                || libc::sigaltstack(&off, std::ptr::null_mut()) == 0
            {
                libc::munmap(self.0 as *mut c_void, ALTERNATE + WORK);
            }
        }
    }

    /// Runs `work` on the work stack. An alternate stack of the application may hold little more
    /// than the kernel's own frame. `work` must not unwind.
    ///
    /// # Safety
    /// The caller is a handler on this stack's thread, with all signals blocked.
    pub unsafe fn run(&self, mut work: &mut dyn FnMut()) {
        extern "C" fn call(work: &mut &mut dyn FnMut()) {
            work();
        }
        // SAFETY: nothing else uses the stack meanwhile, and its top is aligned.
        unsafe { crate::arch::call_on_stack(self.0 + ALTERNATE + WORK, call, &mut work) };
    }
}
