//! The stubs for AArch64, with its standard calling convention. The names are explained in `x86_64.rs`.

use std::arch::naked_asm;
use std::ffi::c_int;
use std::mem::transmute;

use super::Frame;

pub const REGISTER_ARGUMENTS: usize = 8;
pub const BELOW_FRAME: u64 = 16;

/// # Safety
/// The arguments are good for the function. In this convention it ignores those past its own.
#[inline(always)]
pub unsafe fn call(next: usize, frame: &Frame) -> c_int {
    type W = usize;
    type Eight = extern "C-unwind" fn(W, W, W, W, W, W, W, W) -> c_int;
    type All = extern "C-unwind" fn(W, W, W, W, W, W, W, W, W, W, W, W, W) -> c_int;
    let [a, b, c, d, e, f, g, h] = frame.registers;
    // SAFETY: the caller's promise.
    unsafe {
        if frame.function.arity <= REGISTER_ARGUMENTS {
            return transmute::<W, Eight>(next)(a, b, c, d, e, f, g, h);
        }
        let [i, j, k, l, m] = frame.words_on_stack();
        transmute::<W, All>(next)(a, b, c, d, e, f, g, h, i, j, k, l, m)
    }
}

/// The function is in x9 and the symbol in x10. No call puts a return address on the stack here, so
/// this puts the wrapper's under the frame itself.
#[unsafe(naked)]
pub unsafe extern "C" fn entry() {
    naked_asm!(
        ".cfi_startproc",
        "sub sp, sp, #112",
        ".cfi_def_cfa_offset 112",
        "stp x29, x30, [sp, #96]",
        ".cfi_offset x29, -16",
        ".cfi_offset x30, -8",
        "stp x0, x1, [sp, #16]",
        "stp x2, x3, [sp, #32]",
        "stp x4, x5, [sp, #48]",
        "stp x6, x7, [sp, #64]",
        "stp x9, x10, [sp, #80]",
        "adr x10, 2f",
        "str x10, [sp, #8]",
        "add x29, sp, #96",
        "add x0, sp, #16",
        "ldr x9, [x9]",
        "blr x9",
        "2: ldp x29, x30, [sp, #96]",
        ".cfi_restore x29",
        ".cfi_restore x30",
        "add sp, sp, #112",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc",
    )
}

macro_rules! stub {
    (enter $function:path, $symbol:literal) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "adrp x9, {function}",
            "add x9, x9, :lo12:{function}",
            concat!("mov x10, #", $symbol),
            "b {entry}",
            ".cfi_endproc",
            function = sym $function,
            entry = sym $crate::entry::entry,
        )
    };
    (jump $target:path) => { $crate::entry::stub!(@jump "", $target) };
    (jump $target:path, with the caller as argument 4) => { $crate::entry::stub!(@jump "mov x3, x30", $target) };
    (jump $target:path, with the caller as argument 5) => { $crate::entry::stub!(@jump "mov x4, x30", $target) };
    (jump $target:path, with room for a patch) => { $crate::entry::stub!(@jump ".rept 8\nnop\n.endr", $target) };
    (@jump $first:literal, $target:path) => {
        std::arch::naked_asm!(".cfi_startproc", $first, "b {}", ".cfi_endproc", sym $target)
    };
    (ask $decide:path) => {
        std::arch::naked_asm!(
            ".cfi_startproc",
            "stp x29, x30, [sp, #-32]!",
            ".cfi_def_cfa_offset 32",
            ".cfi_offset x29, -32",
            ".cfi_offset x30, -24",
            "mov x29, sp",
            "stp x0, x1, [sp, #16]",
            "mov x2, x30",
            "bl {}",
            "mov x9, x0",
            "mov x16, x1",
            "ldp x0, x1, [sp, #16]",
            "ldp x29, x30, [sp], #32",
            ".cfi_restore x29",
            ".cfi_restore x30",
            ".cfi_def_cfa_offset 0",
            "cbz x9, 2f",
            "mov x0, x9",
            "ret",
            "2: br x16",
            ".cfi_endproc",
            sym $decide,
        )
    };
}

pub(crate) use stub;
