//! The exported MPI symbols, and the way from one of them to the library's own function.
//!
//! Every symbol is a stub that lays the call out as a [`Frame`] and runs its function's wrapper.
//! All arguments of the wrapped functions are integers, handles or pointers, so they can be read by
//! position and passed on as words.

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicPtr, AtomicU64, AtomicUsize, Ordering::Relaxed};

use crate::arch::{self, REGISTER_ARGUMENTS, entry};
use crate::interpose::next;
use crate::recorder;
use crate::stack::Registers;

/// Records a call and passes it on. An exception from the application's callback may cross it.
pub type Wrapper = unsafe extern "C-unwind" fn(&mut Frame) -> c_int;

/// When a function's operation happens.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Form {
    /// Within the call.
    Blocking,
    /// Until the request in the last argument completes.
    Immediate,
    /// At each start of the request in the last argument.
    Persistent,
}

/// Calls that are counted but in no stream.
pub struct Totals {
    pub count: AtomicU64,
    pub ticks: AtomicU64,
    pub bytes_sent: AtomicU64,
}

/// One wrapped MPI function.
#[repr(C)]
pub struct Function {
    /// What a call runs: `wrapper`, unless it was diverted. First, for [`entry`] to find.
    target: AtomicPtr<()>,
    wrapper: Wrapper,
    /// The next definitions of the `PMPI_` and the `MPI_` name, or 0 until they are first needed.
    next: [AtomicUsize; 2],
    profiling_name: &'static str,
    pub arity: usize,
    pub form: Form,
    /// Counts are `MPI_Count`, not `int`.
    pub large: bool,
    pub totals: Totals,
}

impl Function {
    /// `profiling_name` ends in a NUL.
    pub const fn new(
        profiling_name: &'static str,
        wrapper: Wrapper,
        arity: usize,
        form: Form,
        large: bool,
    ) -> Function {
        assert!(arity <= MOST_ARGUMENTS);
        let [count, ticks, bytes_sent] = [const { AtomicU64::new(0) }; 3];
        let next = [const { AtomicUsize::new(0) }; 2];
        let totals = Totals { count, ticks, bytes_sent };
        let target = AtomicPtr::new(wrapper as *mut ());
        Function { target, wrapper, next, profiling_name, arity, form, large, totals }
    }

    /// Every function of the table.
    pub fn all() -> &'static [Function] {
        unsafe extern "C" {
            static __start_laggard_functions: u8;
            static __stop_laggard_functions: u8;
        }
        let start = (&raw const __start_laggard_functions).cast::<Function>();
        let length = (&raw const __stop_laggard_functions).addr() - start.addr();
        // SAFETY: the linker defines both symbols around a section that holds only `Function`s.
        unsafe { std::slice::from_raw_parts(start, length / size_of::<Function>()) }
    }

    /// Its place in [`Function::all`].
    pub fn index(&self) -> usize {
        std::ptr::from_ref(self).addr().wrapping_sub(Function::all().as_ptr().addr())
            / size_of::<Function>()
    }

    /// Has all later calls run `wrapper`, which passes them on to [`Function::record`].
    pub fn divert(&self, wrapper: Wrapper) {
        self.target.store(wrapper as *mut (), std::sync::atomic::Ordering::Release);
    }

    /// Runs the function's own wrapper.
    ///
    /// # Safety
    /// The frame is a call of this function.
    pub unsafe fn record(&self, frame: &mut Frame) -> c_int {
        // SAFETY: the caller's promise.
        unsafe { (self.wrapper)(frame) }
    }

    /// The C name, such as `MPI_Send`.
    pub fn name(&self) -> &'static str {
        &self.profiling_name[1..self.profiling_name.len() - 1]
    }

    /// The `PMPI_` and the `MPI_` symbol.
    pub fn symbols(&self) -> [&'static CStr; 2] {
        let bytes = self.profiling_name.as_bytes();
        [bytes, &bytes[1..]].map(|name| CStr::from_bytes_with_nul(name).unwrap_or_default())
    }

    #[cold]
    fn resolve(&self, symbol: usize) -> usize {
        let name = self.symbols()[symbol];
        let Some(address) = recorder::guarded(|| next::mpi_function(name)).flatten() else {
            // Without the probe, the dynamic loader would have ended the process in the same way.
            recorder::say(format_args!("undefined symbol {name:?}: no MPI library has it"));
            // SAFETY: ending the process has no precondition.
            unsafe { libc::_exit(127) }
        };
        self.next[symbol].store(address, Relaxed);
        address
    }
}

/// A call as it lies on the stack. The arguments that are in no register follow it.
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

    #[inline(always)]
    fn on_stack(&self, index: usize) -> *mut usize {
        debug_assert!(index < self.function.arity);
        (self.address() + size_of::<Frame>() + 8 * (index - REGISTER_ARGUMENTS)) as *mut usize
    }

    /// An argument's word. `index` is below the function's arity.
    #[inline(always)]
    pub fn word(&self, index: usize) -> usize {
        // SAFETY: the caller of the MPI function put this argument there.
        self.registers.get(index).copied().unwrap_or_else(|| unsafe { *self.on_stack(index) })
    }

    /// The arguments that are in no register, and zeroes after them.
    #[inline(always)]
    pub fn words_on_stack(&self) -> [usize; MOST_ARGUMENTS - REGISTER_ARGUMENTS] {
        let word = |index| if index < self.function.arity { self.word(index) } else { 0 };
        std::array::from_fn(|index| word(index + REGISTER_ARGUMENTS))
    }

    /// Replaces an argument. Those on the stack belong to the callee too.
    #[inline(always)]
    pub fn set(&mut self, index: usize, word: usize) {
        match self.registers.get_mut(index) {
            Some(register) => *register = word,
            // SAFETY: as in `word`.
            None => unsafe { *self.on_stack(index) = word },
        }
    }

    /// The last argument's word.
    #[inline(always)]
    pub fn last(&self) -> usize {
        self.word(self.function.arity - 1)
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

/// The arity of `MPI_Rget_accumulate`.
pub const MOST_ARGUMENTS: usize = 13;

/// Defines one function, and exports it as `MPI_name` and `PMPI_name`. Fortran bindings call the
/// second, and so does a tool that was preloaded before the probe.
macro_rules! export {
    ([$($name:tt)*], $wrapper:expr, $arity:expr, $form:ident, $large:expr) => {
        const _: () = {
            use $crate::entry::{Form, Function};
            #[unsafe(link_section = "laggard_functions")]
            static FUNCTION: Function = Function::new(
                concat!("PMPI_", $(stringify!($name),)* "\0"), $wrapper, $arity, Form::$form, $large,
            );
            $crate::entry::export!(@stub profiling, 0, "PMPI_", $($name)*);
            $crate::entry::export!(@stub ordinary, 1, "MPI_", $($name)*);
        };
    };
    (@stub $stub:ident, $symbol:literal, $prefix:literal, $($name:tt)*) => {
        #[unsafe(naked)]
        #[unsafe(export_name = concat!($prefix, $(stringify!($name)),*))]
        unsafe extern "C" fn $stub() {
            $crate::arch::stub!(enter FUNCTION, $symbol)
        }
    };
}

pub(crate) use export;
