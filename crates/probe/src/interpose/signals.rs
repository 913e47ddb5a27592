//! The functions that would show the application the probe's [handlers and stacks](crate::signals).

use std::ffi::c_int;

use libc::{sighandler_t, stack_t};

use crate::next::Next;
use crate::signals::{actions, alternate};

macro_rules! action_setters {
    ($($name:ident)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(signal: c_int, new: *const libc::sigaction, old: *mut libc::sigaction) -> c_int {
            super::python::before_action(signal);
            // SAFETY: the arguments are the application's.
            unsafe { actions::answer(signal, new, old) }
        }
    )*};
}

action_setters!(sigaction __sigaction);

/// The older ways to set a handler, which do not go through the exported `sigaction`. None of them
/// sets `SA_ONSTACK`, so only their result needs changing.
macro_rules! handler_setters {
    ($($name:ident $symbol:literal;)*) => {$(
        #[unsafe(no_mangle)]
        unsafe extern "C-unwind" fn $name(number: c_int, handler: sighandler_t) -> sighandler_t {
            // SAFETY: the C library has it, with this type.
            static NEXT: Next<unsafe extern "C-unwind" fn(c_int, sighandler_t) -> sighandler_t> = unsafe { Next::new($symbol) };
            // SAFETY: the arguments are the application's.
            actions::handler_behind(number, unsafe { NEXT.get()(number, handler) })
        }
    )*};
}

handler_setters! {
    signal c"signal";
    bsd_signal c"bsd_signal";
    ssignal c"ssignal";
    sysv_signal c"sysv_signal";
    __sysv_signal c"__sysv_signal";
    sigset c"sigset";
}

#[unsafe(no_mangle)]
unsafe extern "C-unwind" fn sigaltstack(new: *const stack_t, old: *mut stack_t) -> c_int {
    // SAFETY: the C library has it, with this type.
    static NEXT: Next<unsafe extern "C-unwind" fn(*const stack_t, *mut stack_t) -> c_int> =
        unsafe { Next::new(c"sigaltstack") };
    // SAFETY: the arguments are the application's, and every thread has an `errno`.
    unsafe {
        match alternate::answer(new, old) {
            None => NEXT.get()(new, old),
            Some(Ok(())) => 0,
            Some(Err(code)) => {
                *libc::__errno_location() = code;
                -1
            }
        }
    }
}
