//! AArch64, with its standard calling convention. The names are explained in `x86_64.rs`.

#![allow(missing_docs, clippy::missing_safety_doc, reason = "x86_64.rs documents them")]

use std::arch::{asm, naked_asm};
use std::ffi::c_long;
use std::mem::offset_of;
use std::ops::Range;

use gimli::{AArch64, Register, Vendor};

use super::{Registers, SavedRegisters};

pub const ADDRESS_BITS: usize = 48;
/// The convention has none, but a frame's words lie here just after its stack pointer was restored.
pub const RED_ZONE: u64 = 128;
pub const OLD_FILE_CALLS: &[c_long] = &[];
pub const OLD_SLEEP_CALLS: &[c_long] = &[];

/// `R_AARCH64_ABS64`, `R_AARCH64_GLOB_DAT` and `R_AARCH64_JUMP_SLOT`.
pub(crate) const RELOCATIONS: [u32; 3] = [257, 1025, 1026];

pub(crate) const STACK_POINTER: Register = AArch64::SP;
pub(crate) const FRAME_POINTER: Register = AArch64::X29;
pub(crate) const RETURN_ADDRESS: Register = AArch64::X30;
pub(crate) const VENDOR: Vendor = Vendor::AArch64;

pub(crate) const SAVED_REGISTERS: SavedRegisters = {
    let general = offset_of!(libc::ucontext_t, uc_mcontext.regs);
    SavedRegisters {
        instruction: offset_of!(libc::ucontext_t, uc_mcontext.pc),
        stack: offset_of!(libc::ucontext_t, uc_mcontext.sp),
        frame: general + 8 * 29,
        link: Some(general + 8 * 30),
    }
};
pub(crate) const SIGNAL_CONTEXT: u64 = size_of::<libc::siginfo_t>() as u64;

/// `svc #0`
const SYSTEM_CALL: u32 = 0xd400_0001;

/// Kernels are built for 4, 16 or 64 KiB.
pub fn page() -> usize {
    // SAFETY: the call only reads what the kernel gave the process.
    let size = unsafe { libc::getauxval(libc::AT_PAGESZ) as usize };
    size.max(4096)
}

/// The generic timer, which counts at 1 GHz or less.
#[inline(always)]
pub fn counter() -> u64 {
    let ticks;
    // SAFETY: Linux lets every process read it.
    unsafe { asm!("mrs {}, cntvct_el0", out(reg) ticks, options(nomem, nostack, preserves_flags)) };
    ticks
}

/// Adds to a counter that no other thread writes, though a signal handler of this one may.
#[inline(always)]
pub fn add_alone(counter: &std::sync::atomic::AtomicU64, amount: u64) {
    counter.fetch_add(amount, std::sync::atomic::Ordering::Release);
}

/// Takes off the signature of pointer authentication.
#[inline(always)]
pub(crate) fn code_address(mut saved: u64) -> u64 {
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

#[derive(Clone, Copy)]
pub struct FloatState {
    control: u64,
    status: u64,
}

impl FloatState {
    pub const DEFAULT: FloatState = FloatState { control: 0, status: 0 };

    #[inline]
    pub fn install(self) -> FloatState {
        let (control, status);
        // SAFETY: the values are the defaults, or came from the registers.
        unsafe {
            asm!(
                "mrs {}, fpcr", "mrs {}, fpsr", "msr fpcr, {}", "msr fpsr, {}",
                out(reg) control, out(reg) status, in(reg) self.control, in(reg) self.status,
                options(nostack),
            );
        }
        FloatState { control, status }
    }
}

pub type ReadCode = fn(u64, &mut [u8]) -> Option<()>;

fn instruction_at(address: u64, read: ReadCode) -> Option<u32> {
    let mut bytes = [0; 4];
    read(address, &mut bytes)?;
    Some(u32::from_le_bytes(bytes))
}

pub fn is_after_system_call(context: &libc::ucontext_t, read: ReadCode) -> bool {
    instruction_at(context.uc_mcontext.pc.wrapping_sub(4), read) == Some(SYSTEM_CALL)
}

/// A fault leaves no trace in the registers.
pub fn may_be_after_fault(_: &libc::ucontext_t) -> bool {
    false
}

/// The kernel has the code that a handler returns to.
pub const SIGNAL_RETURN: Option<unsafe extern "C" fn()> = None;

/// Handlers return into the vDSO, which has no tables for that.
pub(crate) fn is_signal_return(address: u64, read: ReadCode) -> bool {
    /// `mov x8, #139`, the number of `rt_sigreturn`.
    const NUMBER: u32 = 0xd280_1168;
    let start = address.next_multiple_of(4);
    instruction_at(start, read) == Some(NUMBER)
        && instruction_at(start + 4, read) == Some(SYSTEM_CALL)
}

pub(crate) fn may_have_called(
    module: &Range<u64>,
    return_address: u64,
    function: u64,
    read: ReadCode,
) -> bool {
    const BL: u32 = 0b10_0101;
    /// The bits that `blr` has in common with its forms that authenticate, and their values.
    const BLR_MASK: u32 = 0xfeff_f000;
    const BLR: u32 = 0xd63f_0000;
    let place = return_address.wrapping_sub(4);
    match instruction_at(place, read) {
        Some(call) if call >> 26 == BL => {
            // A call into another module goes to a stub in this one.
            let target = place.wrapping_add_signed(((call << 6) as i32 >> 4).into());
            target == function || !module.contains(&function)
        }
        other => other.is_some_and(|call| call & BLR_MASK == BLR),
    }
}

#[unsafe(naked)]
pub(super) unsafe extern "C-unwind" fn switch(
    argument: *mut (),
    function: unsafe extern "C-unwind" fn(*mut ()),
    top: usize,
    landing: *mut usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "stp x29, x30, [sp, #-160]!",
        ".cfi_def_cfa_offset 160",
        ".cfi_offset x29, -160",
        ".cfi_offset x30, -152",
        "mov x29, sp",
        ".cfi_def_cfa_register x29",
        "stp x19, x20, [sp, #16]",
        "stp x21, x22, [sp, #32]",
        "stp x23, x24, [sp, #48]",
        "stp x25, x26, [sp, #64]",
        "stp x27, x28, [sp, #80]",
        "stp d8, d9, [sp, #96]",
        "stp d10, d11, [sp, #112]",
        "stp d12, d13, [sp, #128]",
        "stp d14, d15, [sp, #144]",
        "str x29, [x3]",
        "cbz x2, 2f",
        "mov sp, x2",
        "2: blr x1",
        "mov sp, x29",
        ".cfi_def_cfa_register sp",
        "ldp x29, x30, [sp], #160",
        ".cfi_restore x29",
        ".cfi_restore x30",
        ".cfi_def_cfa_offset 0",
        "ret",
        ".cfi_endproc",
    )
}

#[unsafe(naked)]
pub unsafe extern "C" fn land(landing: usize) -> ! {
    naked_asm!(
        "mov sp, x0",
        "ldp x19, x20, [sp, #16]",
        "ldp x21, x22, [sp, #32]",
        "ldp x23, x24, [sp, #48]",
        "ldp x25, x26, [sp, #64]",
        "ldp x27, x28, [sp, #80]",
        "ldp d8, d9, [sp, #96]",
        "ldp d10, d11, [sp, #112]",
        "ldp d12, d13, [sp, #128]",
        "ldp d14, d15, [sp, #144]",
        "ldp x29, x30, [sp], #160",
        "ret",
    )
}

#[doc(hidden)]
#[macro_export]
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
