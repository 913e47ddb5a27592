//! The exported MPI symbols, and the way from one of them to the library's own function.
//!
//! Every symbol is a stub that lays the call out as a [`Frame`] and runs its function's wrapper.
//! All arguments of the wrapped functions are integers, handles or pointers, so they can be read by
//! position and passed on as words.

#[cfg_attr(target_arch = "aarch64", path = "aarch64.rs")]
#[cfg_attr(target_arch = "x86_64", path = "x86_64.rs")]
mod arch;
mod frame;

use std::ffi::{CStr, c_int};
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering::Relaxed};

pub(crate) use self::arch::{BELOW_FRAME, entry, stub};
pub use self::frame::{Frame, frame_at};
use crate::{library, next};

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

/// One wrapped MPI function.
#[repr(C)]
pub struct Function {
    /// What a call runs: `wrapper`, unless it was diverted. First, for [`entry`] to find.
    target: AtomicPtr<()>,
    wrapper: Wrapper,
    /// The next definitions of the `PMPI_` and the `MPI_` name, or 0 until they are first needed.
    next: [AtomicUsize; 2],
    profiling_name: &'static CStr,
    pub arity: usize,
    pub form: Form,
    /// Counts are `MPI_Count`, not `int`.
    pub large: bool,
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
        assert!(arity <= MAX_ARGUMENTS);
        let Ok(profiling_name) = CStr::from_bytes_with_nul(profiling_name.as_bytes()) else {
            panic!()
        };
        let next = [const { AtomicUsize::new(0) }; 2];
        let target = AtomicPtr::new(wrapper as *mut ());
        Function { target, wrapper, next, profiling_name, arity, form, large }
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
        // SAFETY: it was made from a `str` whose first letter is ASCII.
        unsafe { str::from_utf8_unchecked(self.symbols()[1].to_bytes()) }
    }

    /// The `PMPI_` and the `MPI_` symbol.
    pub fn symbols(&self) -> [&'static CStr; 2] {
        let ordinary = self.profiling_name.to_bytes_with_nul().get(1..).unwrap_or(&[0]);
        // SAFETY: it ends in the name's only NUL.
        [self.profiling_name, unsafe { CStr::from_bytes_with_nul_unchecked(ordinary) }]
    }

    /// Sets where calls of one of the [symbols](Function::symbols) are passed on to.
    pub fn bind(&self, symbol: usize, address: usize) {
        self.next[symbol & 1].store(address, Relaxed);
        HAS_NEW_BINDINGS.store(true, Relaxed);
    }

    /// Where its calls are passed on to, or 0 where that is not known yet.
    pub fn bindings(&self) -> [usize; 2] {
        self.next.each_ref().map(|address| address.load(Relaxed))
    }

    #[cold]
    fn resolve(&self, symbol: usize) -> usize {
        let name = self.symbols()[symbol & 1];
        let address = library::next_function(name).unwrap_or_else(|| next::undefined(name));
        self.bind(symbol, address);
        address
    }
}

static HAS_NEW_BINDINGS: AtomicBool = AtomicBool::new(false);

/// Whether any function has been bound since this was last asked.
pub fn take_new_bindings() -> bool {
    HAS_NEW_BINDINGS.swap(false, Relaxed)
}

/// The arity of `MPI_Rget_accumulate`.
pub const MAX_ARGUMENTS: usize = 13;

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
            $crate::entry::stub!(enter FUNCTION, $symbol)
        }
    };
}

pub(crate) use export;
