//! The stubs for x86-64, with the System V calling convention.

use std::arch::naked_asm;
use std::ffi::c_int;
use std::mem::transmute;

use super::{Frame, MAX_ARGUMENTS};

/// How many arguments travel in registers.
pub const REGISTER_ARGUMENTS: usize = 6;
/// How far the stack pointer of [`entry`] is below its [`Frame`].
pub const BELOW_FRAME: u64 = 0;

/// Calls the function at `next` with the arguments of a frame.
///
/// # Safety
/// They are good for it. In this convention a function ignores arguments past its own.
#[inline(always)]
pub unsafe fn call(next: usize, frame: &Frame) -> c_int {
    type W = usize;
    /// Too large for registers, so it is passed as the arguments on the stack are.
    #[repr(C)]
    struct Rest([W; MAX_ARGUMENTS - 6]);
    type Six = extern "C-unwind" fn(W, W, W, W, W, W) -> c_int;
    type With<T> = extern "C-unwind" fn(W, W, W, W, W, W, T) -> c_int;
    let [a, b, c, d, e, f] = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        match frame.function.arity {
            ..=6 => transmute::<W, Six>(next)(a, b, c, d, e, f),
            7 => transmute::<W, With<W>>(next)(a, b, c, d, e, f, frame.word(6)),
            _ => transmute::<W, With<Rest>>(next)(a, b, c, d, e, f, Rest(frame.words_on_stack())),
        }
    }
}

/// Builds the [`Frame`] from the argument registers, the function in r11 and the symbol in r10, and
/// calls the function's wrapper. The word under the frame is the address that this returns to.
#[unsafe(naked)]
pub unsafe extern "C" fn entry() {
    naked_asm!(
        ".cfi_startproc",
        "sub rsp, 72",
        ".cfi_adjust_cfa_offset 72",
        "mov [rsp], rdi",
        "mov [rsp + 8], rsi",
        "mov [rsp + 16], rdx",
        "mov [rsp + 24], rcx",
        "mov [rsp + 32], r8",
        "mov [rsp + 40], r9",
        "mov [rsp + 48], r11",
        "mov [rsp + 56], r10",
        "mov [rsp + 64], rbp",
        "mov rdi, rsp",
        "call [r11]",
        "add rsp, 72",
        ".cfi_adjust_cfa_offset -72",
        "ret",
        ".cfi_endproc",
    )
}

/// The body of a naked function.
macro_rules! stub {
    // Goes to `entry` for one of a function's symbols.
    (enter $function:path, $symbol:literal) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "lea r11, [rip + {function}]",
            concat!("mov r10d, ", $symbol),
            "jmp {entry}",
            ".cfi_endproc",
            function = sym $function,
            entry = sym $crate::entry::entry,
        )
    };
    (jump $target:path) => { $crate::entry::stub!(@jump "", $target) };
    (jump $target:path, with the caller as argument 4) => { $crate::entry::stub!(@jump "mov rcx, [rsp]", $target) };
    (jump $target:path, with the caller as argument 5) => { $crate::entry::stub!(@jump "mov r8, [rsp]", $target) };
    (jump $target:path, with room for a patch) => { $crate::entry::stub!(@jump ".nops 16", $target) };
    (@jump $first:literal, $target:path) => {
        std::arch::naked_asm!(".cfi_startproc", $first, "jmp {}", ".cfi_endproc", sym $target)
    };
    // Calls `decide` with two arguments and the caller. That gives two words: the result, or 0 and a
    // function to jump to with the same arguments.
    (ask $decide:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "sub rsp, 24",
            ".cfi_adjust_cfa_offset 24",
            "mov [rsp], rdi",
            "mov [rsp + 8], rsi",
            "mov rdx, [rsp + 24]",
            "call {}",
            "mov rdi, [rsp]",
            "mov rsi, [rsp + 8]",
            "add rsp, 24",
            ".cfi_adjust_cfa_offset -24",
            "test rax, rax",
            "jz 2f",
            "ret",
            "2: jmp rdx",
            ".cfi_endproc",
            sym $decide,
        )
    };
}

pub(crate) use stub;
