//! A call's arguments, as its stub has laid them out.

use std::ffi::c_int;
use std::sync::atomic::Ordering::Relaxed;

use laggard_probe_core::arch::Registers;
use laggard_probe_core::paths::Entered;

use super::arch::{self, REGISTER_ARGUMENTS, entry};
use super::{Function, MAX_ARGUMENTS};

/// A call as it lies on the stack. The arguments that are in no register follow it.
///
/// Only a stub makes one, and it is never moved or copied.
#[repr(C)]
pub struct Frame {
    pub registers: [usize; REGISTER_ARGUMENTS],
    pub function: &'static Function,
    /// Which of [`Function::symbols`] was called.
    symbol: usize,
    frame_pointer: u64,
    return_address: u64,
}

impl Frame {
    #[inline(always)]
    pub fn address(&self) -> usize {
        (self as *const Frame).expose_provenance()
    }

    /// Where an argument that is in no register lies, if the function has it.
    #[inline(always)]
    fn on_stack(&self, index: usize) -> Option<*mut usize> {
        let offset = size_of::<Frame>() + 8 * index.checked_sub(REGISTER_ARGUMENTS)?;
        (index < self.function.arity).then(|| (self.address() + offset) as *mut usize)
    }

    /// An argument's word. Past the function's last it is meaningless.
    #[inline(always)]
    pub fn word(&self, index: usize) -> usize {
        match self.registers.get(index) {
            Some(&word) => word,
            // SAFETY: the caller of the MPI function put this argument there.
            None => self.on_stack(index).map_or(0, |word| unsafe { *word }),
        }
    }

    /// The arguments that are in no register, and zeroes after them.
    #[inline(always)]
    pub fn words_on_stack(&self) -> [usize; MAX_ARGUMENTS - REGISTER_ARGUMENTS] {
        std::array::from_fn(|index| self.word(index + REGISTER_ARGUMENTS))
    }

    /// Replaces an argument. Those on the stack belong to the callee too.
    ///
    /// # Safety
    /// The word is good for that argument until the library has returned.
    #[inline(always)]
    pub unsafe fn set(&mut self, index: usize, word: usize) {
        if let Some(register) = self.registers.get_mut(index) {
            *register = word;
        } else if let Some(argument) = self.on_stack(index) {
            // SAFETY: as in `word`.
            unsafe { *argument = word };
        }
    }

    /// The last argument's word.
    #[inline(always)]
    pub fn last(&self) -> usize {
        self.word(self.function.arity.wrapping_sub(1))
    }

    /// An `int` argument.
    #[inline(always)]
    pub fn int(&self, index: usize) -> c_int {
        self.word(index) as c_int
    }

    /// A count argument, of the width that the function has.
    #[inline(always)]
    pub fn count(&self, index: usize) -> i64 {
        if self.function.large { self.word(index) as i64 } else { self.int(index).into() }
    }

    /// The application's registers as they will be when the call has returned.
    #[inline(always)]
    pub fn caller(&self) -> Registers {
        let stack = (self.address() + size_of::<Frame>()) as u64;
        Registers {
            instruction: self.return_address,
            stack,
            frame: Some(self.frame_pointer),
            link: None,
        }
    }

    /// The call as the path cache knows it.
    #[inline(always)]
    pub fn entered(&self) -> Entered {
        Entered { function: std::ptr::from_ref(self.function).addr(), caller: self.caller() }
    }

    /// Makes the call to the next definition of its symbol: another tool's or the library's.
    ///
    /// # Safety
    /// The arguments are the application's, or as good.
    #[inline(always)]
    pub unsafe fn forward(&self) -> c_int {
        let next = match self.function.next[self.symbol & 1].load(Relaxed) {
            0 => self.function.resolve(self.symbol),
            next => next,
        };
        // SAFETY: the caller's promise.
        unsafe { arch::call(next, self) }
    }
}

/// The frame at an address where one has been, unless the stack has since been put to other use.
///
/// # Safety
/// The memory of that frame, and the word under it, are mapped.
pub unsafe fn frame_at<'a>(address: usize) -> Option<&'a Frame> {
    /// More than the length of [`entry`].
    const ENTRY_BYTES: usize = 128;
    // SAFETY: the caller's promise. The function is checked before the frame is taken for one.
    unsafe {
        let word = |address: usize| (address as *const usize).read_volatile();
        let into_entry = word(address - 8).wrapping_sub(entry as unsafe extern "C" fn() as usize);
        let function = word(address + std::mem::offset_of!(Frame, function));
        let offset = function.wrapping_sub(Function::all().as_ptr().addr());
        let is_function =
            offset < size_of_val(Function::all()) && offset.is_multiple_of(size_of::<Function>());
        (into_entry < ENTRY_BYTES && is_function).then(|| &*(address as *const Frame))
    }
}
