//! x86-64, with the System V calling convention.

use std::arch::{asm, naked_asm};
use std::ffi::{CStr, c_int, c_long};
use std::mem::{offset_of, transmute};

use gimli::{Register, Vendor, X86_64};

use crate::entry::{Frame, MOST_ARGUMENTS};
use crate::modules::{self, Code};
use crate::stack::Registers;

/// How many arguments travel in registers.
pub const REGISTER_ARGUMENTS: usize = 6;
/// How far the stack pointer of [`entry`] is below its [`Frame`].
pub const BELOW_FRAME: u64 = 0;
/// The bits of an address that the kernel gives out unasked.
pub const ADDRESS_BITS: usize = 47;
/// A version of `dlsym` that every glibc has.
pub const FIRST_GLIBC: &CStr = c"GLIBC_2.2.5";
/// `R_X86_64_64` and `R_X86_64_GLOB_DAT`.
pub const ADDRESS_RELOCATIONS: [u64; 2] = [1, 6];
/// System calls that newer processors lack: for files, and for sleeping.
pub const OLD_FILE_CALLS: &[c_long] = {
    use libc::*;
    &[SYS_open, SYS_creat, SYS_stat, SYS_unlink, SYS_rename, SYS_mkdir]
};
pub const OLD_SLEEP_CALLS: &[c_long] = &[libc::SYS_pause];

/// The registers and the dialect of unwind tables.
pub const STACK_POINTER: Register = X86_64::RSP;
pub const FRAME_POINTER: Register = X86_64::RBP;
pub const RETURN_ADDRESS: Register = X86_64::RA;
pub const VENDOR: Vendor = Vendor::Default;

/// Where the instruction, stack and frame pointers are in a `ucontext_t`, and the link register.
pub const SAVED_REGISTERS: ([usize; 3], Option<usize>) = {
    const fn place(name: c_int) -> usize {
        offset_of!(libc::ucontext_t, uc_mcontext.gregs) + 8 * name as usize
    }
    ([place(libc::REG_RIP), place(libc::REG_RSP), place(libc::REG_RBP)], None)
};
/// How far above the stack pointer of a signal's return the `ucontext_t` is.
pub const SIGNAL_CONTEXT: u64 = 0;

/// The size of a page.
#[inline(always)]
pub fn page() -> usize {
    4096
}

/// The cycle counter in units of four: still finer than it can be read, and shorter to store.
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() >> 2 }
}

/// The address in a return address as it was saved.
#[inline(always)]
pub fn code_address(saved: u64) -> u64 {
    saved
}

/// The registers of the calling function.
#[inline(always)]
pub fn registers_here() -> Registers {
    let (instruction, stack, frame): (u64, u64, u64);
    // SAFETY: this only copies registers.
    unsafe {
        asm!(
            "mov rdx, rbp", "mov rcx, rsp", "lea rax, [rip]",
            out("rax") instruction, out("rcx") stack, out("rdx") frame,
            options(nomem, nostack, preserves_flags),
        );
    }
    Registers { instruction, stack, frame: Some(frame), link: None }
}

/// Whether a signal came on the way back from a system call, which leaves its return address in rcx.
pub fn is_after_system_call(context: &libc::ucontext_t) -> bool {
    let registers = &context.uc_mcontext.gregs;
    registers[libc::REG_RCX as usize] == registers[libc::REG_RIP as usize]
}

/// Whether a handler returns to an address whose tables do not say so. The C library's always do.
pub fn is_signal_return(_: &Code, _: u64) -> bool {
    false
}

/// Whether the instruction before `return_address`, in `code`, is a call that can lead to `function`.
pub fn may_have_called(code: &Code, return_address: u64, function: u64) -> bool {
    const CALL: u8 = 0xe8;
    const INDIRECT: u8 = 0xff;
    let Some(before) = modules::code_bytes::<7>(code, return_address.wrapping_sub(7)) else {
        return false;
    };
    if let [_, _, CALL, distance @ ..] = before {
        // A call into another module goes to a stub in this one.
        let target = return_address.wrapping_add_signed(i32::from_le_bytes(distance).into());
        return target == function || !code.addresses.contains(&function);
    }
    before.windows(2).any(|pair| pair[0] == INDIRECT && pair[1] & 0x38 == 0x10)
}

/// Calls `function` with `argument` on another stack.
///
/// # Safety
/// Nothing else uses that stack meanwhile, and `top` is aligned to 16 bytes.
pub unsafe fn call_on_stack<T>(top: usize, function: extern "C" fn(&mut T), argument: &mut T) {
    // SAFETY: the caller's promise, and r12 survives a call.
    unsafe {
        asm!(
            "mov r12, rsp", "mov rsp, {top}", "call {function}", "mov rsp, r12",
            top = in(reg) top, function = in(reg) function,
            in("rdi") argument, out("r12") _, clobber_abi("C"),
        );
    }
}

/// Calls the function at `next` with the arguments of a frame.
///
/// # Safety
/// They are good for it. In this convention a function ignores arguments past its own.
#[inline(always)]
pub unsafe fn call(next: usize, frame: &Frame) -> c_int {
    type W = usize;
    /// Too large for registers, so it is passed as the arguments on the stack are.
    #[repr(C)]
    struct Rest([W; MOST_ARGUMENTS - 6]);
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
            entry = sym $crate::arch::entry,
        )
    };
    (jump $target:path) => { $crate::arch::stub!(@jump "", $target) };
    (jump $target:path, with the caller as argument 4) => { $crate::arch::stub!(@jump "mov rcx, [rsp]", $target) };
    (jump $target:path, with the caller as argument 5) => { $crate::arch::stub!(@jump "mov r8, [rsp]", $target) };
    (jump $target:path, with room for a patch) => { $crate::arch::stub!(@jump ".nops 16", $target) };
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

/// The address of the calling thread's copy of some `thread_bytes!`.
macro_rules! thread_address {
    ($name:literal) => {{
        let address: usize;
        // SAFETY: this only reads the thread pointer and the loader's offset.
        unsafe {
            std::arch::asm!(
                "mov {0}, fs:[0]", concat!("add {0}, [rip + ", $name, "@GOTTPOFF]"),
                out(reg) address, options(readonly, nostack),
            );
        }
        address
    }};
}

/// The first word there.
macro_rules! thread_word {
    ($name:literal) => {{
        let word: usize;
        // SAFETY: this reads the calling thread's own copy.
        unsafe {
            std::arch::asm!(
                concat!("mov {0}, [rip + ", $name, "@GOTTPOFF]"), "mov {0}, fs:[{0}]",
                out(reg) word, options(readonly, nostack, preserves_flags),
            );
        }
        word
    }};
}

pub(crate) use {stub, thread_address, thread_word};
