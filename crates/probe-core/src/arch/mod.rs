//! What depends on the processor. Each file gives the same names.

#[cfg(target_arch = "aarch64")]
mod aarch64;
#[cfg(target_arch = "aarch64")]
pub use aarch64::*;
#[cfg(target_arch = "x86_64")]
mod x86_64;
#[cfg(target_arch = "x86_64")]
pub use x86_64::*;

/// The registers that unwinding follows.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// A return address, or the interrupted instruction.
    pub instruction: u64,
    /// The stack pointer.
    pub stack: u64,
    /// The frame pointer, if it is known.
    pub frame: Option<u64>,
    /// The link register, if there is one and it is known.
    pub link: Option<u64>,
}

/// Where [`Registers`] are in a `ucontext_t`, as offsets in bytes.
pub struct SavedRegisters {
    instruction: usize,
    stack: usize,
    frame: usize,
    pub(crate) link: Option<usize>,
}

impl Registers {
    /// The registers of the code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Registers {
        let start = std::ptr::from_ref(context);
        // SAFETY: the offsets are those of the context's own words.
        let Ok(registers) = Registers::saved::<std::convert::Infallible>(|offset| unsafe {
            Ok(start.byte_add(offset).cast::<u64>().read())
        });
        registers
    }

    /// The registers in a `ucontext_t`, of which `word` reads what is at an offset.
    pub(crate) fn saved<E>(mut word: impl FnMut(usize) -> Result<u64, E>) -> Result<Registers, E> {
        Ok(Registers {
            instruction: word(SAVED_REGISTERS.instruction)?,
            stack: word(SAVED_REGISTERS.stack)?,
            frame: Some(word(SAVED_REGISTERS.frame)?),
            link: SAVED_REGISTERS.link.map(word).transpose()?,
        })
    }
}

/// Calls `work` on the stack that ends at `top`, or with 0 on the present one. `landing` gets the
/// value with which [`land`] can leave `work` early. Unwinding passes through.
///
/// # Safety
/// Nothing else uses that stack meanwhile, and `top` is aligned to 16 bytes.
#[inline(always)]
pub unsafe fn call_on_stack<F: FnMut()>(top: usize, landing: *mut usize, work: &mut F) {
    unsafe extern "C-unwind" fn call<F: FnMut()>(work: *mut ()) {
        // SAFETY: this is the closure below, which outlives the call.
        unsafe { (*work.cast::<F>())() }
    }
    // SAFETY: the caller's promise.
    unsafe { switch(std::ptr::from_mut(work).cast(), call::<F>, top, landing) }
}

/// Defines `fn $name() -> &$type` for a value of which each thread has its own.
///
/// It uses the initial-exec model of thread-local storage, as a preloaded library may. The standard
/// `thread_local!` calls the loader on every access, which takes time and may allocate. The value
/// has no constructor or destructor, so it is there from a thread's first instruction to its last.
///
/// By writing `unsafe`, the user promises that zeroes are a valid `$type`, that it needs no more
/// alignment than a word, and that it is not `Sync`, which keeps the reference on its thread.
#[macro_export]
macro_rules! per_thread {
    ($(#[$attribute:meta])* $visibility:vis unsafe fn $name:ident() -> &$type:ty = $symbol:literal) => {
        std::arch::global_asm!(
            concat!(".pushsection .tbss.", $symbol, ", \"awT\", %nobits"),
            concat!(".globl ", $symbol),
            concat!(".hidden ", $symbol),
            concat!(".type ", $symbol, ", %tls_object"),
            ".balign 8",
            concat!($symbol, ": .zero {size}"),
            ".popsection",
            size = const size_of::<$type>(),
        );

        $(#[$attribute])*
        #[inline(always)]
        $visibility fn $name() -> &'static $type {
            let address = $crate::thread_address!($symbol);
            // SAFETY: this is the calling thread's copy of the bytes above.
            unsafe { &*std::ptr::with_exposed_provenance(address) }
        }
    };
}
