//! AArch64, with its standard calling convention. The names are explained in `x86_64.rs`.

use std::arch::{asm, naked_asm};
use std::ffi::{CStr, c_int, c_long};
use std::mem::{offset_of, transmute};

use gimli::{AArch64, Register, Vendor};

use crate::entry::Frame;
use crate::modules::{self, Code};
use crate::stack::Registers;

pub const REGISTER_ARGUMENTS: usize = 8;
pub const BELOW_FRAME: u64 = 16;
pub const ADDRESS_BITS: usize = 48;
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.17";
/// `R_AARCH64_ABS64` and `R_AARCH64_GLOB_DAT`.
pub const ADDRESS_RELOCATIONS: [u64; 2] = [257, 1025];
pub const OLD_FILE_CALLS: &[c_long] = &[];
pub const OLD_SLEEP_CALLS: &[c_long] = &[];

pub const STACK_POINTER: Register = AArch64::SP;
pub const FRAME_POINTER: Register = AArch64::X29;
pub const RETURN_ADDRESS: Register = AArch64::X30;
pub const VENDOR: Vendor = Vendor::AArch64;

pub const SAVED_REGISTERS: ([usize; 3], Option<usize>) = {
    type Context = libc::ucontext_t;
    let general = offset_of!(Context, uc_mcontext.regs);
    let (pc, sp) = (offset_of!(Context, uc_mcontext.pc), offset_of!(Context, uc_mcontext.sp));
    ([pc, sp, general + 8 * 29], Some(general + 8 * 30))
};
pub const SIGNAL_CONTEXT: u64 = size_of::<libc::siginfo_t>() as u64;

/// `svc #0`
const SYSTEM_CALL: u32 = 0xd400_0001;

/// Kernels are built for 4, 16 or 64 KiB.
pub fn page() -> usize {
    // SAFETY: the call only reads what the kernel gave the process.
    unsafe { libc::getauxval(libc::AT_PAGESZ) as usize }
}

/// The generic timer, which counts at 1 GHz or less.
#[inline(always)]
pub fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read it.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}

/// Takes off the signature of pointer authentication.
#[inline(always)]
pub fn code_address(mut saved: u64) -> u64 {
    // SAFETY: this is `xpaclri`, which changes only x30, and nothing on processors that lack it.
    unsafe { asm!("hint #7", inout("x30") saved, options(pure, nomem, nostack, preserves_flags)) };
    saved
}

#[inline(always)]
pub fn registers_here() -> Registers {
    let (instruction, stack, frame, link): (u64, u64, u64, u64);
    // SAFETY: this only copies registers.
    unsafe {
        asm!(
            "mov x12, x30", "mov x11, x29", "mov x10, sp", "adr x9, .",
            out("x9") instruction, out("x10") stack, out("x11") frame, out("x12") link,
            options(nomem, nostack, preserves_flags),
        );
    }
    Registers { instruction, stack, frame: Some(frame), link: Some(link) }
}

fn instruction_at(code: &Code, address: u64) -> Option<u32> {
    modules::code_bytes(code, address).map(u32::from_le_bytes)
}

pub fn is_after_system_call(context: &libc::ucontext_t) -> bool {
    let before = context.uc_mcontext.pc.wrapping_sub(4);
    modules::find(before).and_then(|code| instruction_at(&code, before)) == Some(SYSTEM_CALL)
}

/// Handlers return into the vDSO, which has no tables for that.
pub fn is_signal_return(code: &Code, address: u64) -> bool {
    /// `mov x8, #139`, the number of `rt_sigreturn`.
    const NUMBER: u32 = 0xd280_1168;
    let start = address.next_multiple_of(4);
    [start, start + 4].map(|at| instruction_at(code, at)) == [NUMBER, SYSTEM_CALL].map(Some)
}

pub fn may_have_called(code: &Code, return_address: u64, function: u64) -> bool {
    const BL: u32 = 0b10_0101;
    /// `blr` and its forms that authenticate, with the bits that they have in common.
    const BLR: (u32, u32) = (0xd63f_0000, 0xfeff_f000);
    let place = return_address.wrapping_sub(4);
    match instruction_at(code, place) {
        Some(call) if call >> 26 == BL => {
            // A call into another module goes to a stub in this one.
            let target = place.wrapping_add_signed(((call << 6) as i32 >> 4).into());
            target == function || !code.addresses.contains(&function)
        }
        other => other.is_some_and(|call| call & BLR.1 == BLR.0),
    }
}

/// # Safety
/// Nothing else uses that stack meanwhile, and `top` is aligned to 16 bytes.
pub unsafe fn call_on_stack<T>(top: usize, function: extern "C" fn(&mut T), argument: &mut T) {
    // SAFETY: the caller's promise, and x20 survives a call.
    unsafe {
        asm!(
            "mov x20, sp", "mov sp, x1", "blr x2", "mov sp, x20",
            in("x0") argument, in("x1") top, in("x2") function, out("x20") _, clobber_abi("C"),
        );
    }
}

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
            entry = sym $crate::arch::entry,
        )
    };
    (jump $target:path) => { $crate::arch::stub!(@jump "", $target) };
    (jump $target:path, with the caller as argument 4) => { $crate::arch::stub!(@jump "mov x3, x30", $target) };
    (jump $target:path, with the caller as argument 5) => { $crate::arch::stub!(@jump "mov x4, x30", $target) };
    (jump $target:path, with room for a patch) => { $crate::arch::stub!(@jump ".rept 8\nnop\n.endr", $target) };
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

macro_rules! thread_address {
    ($name:literal) => {{
        let (thread, offset): (usize, usize);
        // SAFETY: this only reads the thread pointer and the loader's offset.
        unsafe {
            std::arch::asm!(
                "mrs {0}, tpidr_el0",
                concat!("adrp {1}, :gottprel:", $name),
                concat!("ldr {1}, [{1}, #:gottprel_lo12:", $name, "]"),
                out(reg) thread, out(reg) offset, options(readonly, nostack, preserves_flags),
            );
        }
        thread.wrapping_add(offset)
    }};
}

macro_rules! thread_word {
    ($name:literal) => {{
        let address =
            std::ptr::with_exposed_provenance::<usize>($crate::arch::thread_address!($name));
        // SAFETY: this reads the calling thread's own copy.
        unsafe { address.read() }
    }};
}

pub(crate) use {stub, thread_address, thread_word};
