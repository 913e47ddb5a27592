//! x86-64, with the System V calling convention.

use std::arch::{asm, naked_asm};
use std::ffi::{c_int, c_long};
use std::mem::offset_of;
use std::ops::Range;

use gimli::{Register, Vendor, X86_64};

use super::{Registers, SavedRegisters};

/// The bits of an address that the kernel gives out unasked.
pub const ADDRESS_BITS: usize = 47;
/// How many bytes below its stack pointer a function may use.
pub const RED_ZONE: u64 = 128;
/// The system calls for files that newer processors lack.
pub const OLD_FILE_CALLS: &[c_long] = {
    use libc::*;
    &[SYS_open, SYS_creat, SYS_stat, SYS_unlink, SYS_rename, SYS_mkdir]
};
/// The system calls for sleeping that newer processors lack.
pub const OLD_SLEEP_CALLS: &[c_long] = &[libc::SYS_pause];

/// `R_X86_64_64`, `R_X86_64_GLOB_DAT` and `R_X86_64_JUMP_SLOT`.
pub(crate) const RELOCATIONS: [u32; 3] = [1, 6, 7];

pub(crate) const STACK_POINTER: Register = X86_64::RSP;
pub(crate) const FRAME_POINTER: Register = X86_64::RBP;
pub(crate) const RETURN_ADDRESS: Register = X86_64::RA;
/// The dialect of unwind tables.
pub(crate) const VENDOR: Vendor = Vendor::Default;

pub(crate) const SAVED_REGISTERS: SavedRegisters = {
    const fn offset(name: c_int) -> usize {
        offset_of!(libc::ucontext_t, uc_mcontext.gregs) + 8 * name as usize
    }
    SavedRegisters {
        instruction: offset(libc::REG_RIP),
        stack: offset(libc::REG_RSP),
        frame: offset(libc::REG_RBP),
        link: None,
    }
};
/// How far above the stack pointer of a signal's return the `ucontext_t` is.
pub(crate) const SIGNAL_CONTEXT: u64 = 0;

/// The size of a page.
#[inline(always)]
pub fn page() -> usize {
    4096
}

/// The cycle counter in units of 16: still finer than it can be read, and shorter to store.
#[inline(always)]
pub fn counter() -> u64 {
    // SAFETY: every x86-64 processor has the instruction.
    unsafe { std::arch::x86_64::_rdtsc() >> 4 }
}

/// Adds to a counter that no other thread writes, though a signal handler of this one may.
#[inline(always)]
pub fn add_alone(counter: &std::sync::atomic::AtomicU64, amount: u64) {
    // SAFETY: it is a load and a store of the counter, and no signal comes within one instruction.
    unsafe {
        std::arch::asm!("add qword ptr [{}], {}", in(reg) counter.as_ptr(), in(reg) amount, options(nostack))
    };
}

/// The address in a return address as it was saved.
#[inline(always)]
pub(crate) fn code_address(saved: u64) -> u64 {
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

/// A thread's rounding mode, traps and exception flags.
#[derive(Clone, Copy)]
pub struct FloatState(u32);

impl FloatState {
    /// Rounding to nearest, with no traps and no flags.
    pub const DEFAULT: FloatState = FloatState(0x1f80);

    /// Makes this the calling thread's state, and gives the one before.
    #[inline]
    pub fn install(self) -> FloatState {
        let mut before = 0;
        // SAFETY: the value is the default, or came from the register.
        unsafe {
            asm!("stmxcsr [{}]", "ldmxcsr [{}]", in(reg) &mut before, in(reg) &self.0, options(nostack))
        };
        FloatState(before)
    }
}

/// Copies code from an address, if it can be read.
pub type ReadCode = fn(u64, &mut [u8]) -> Option<()>;

/// Whether a signal came on the way back from a system call, which leaves its return address in rcx.
pub fn is_after_system_call(context: &libc::ucontext_t, _: ReadCode) -> bool {
    let registers = &context.uc_mcontext.gregs;
    registers[libc::REG_RCX as usize] == registers[libc::REG_RIP as usize]
}

/// Whether a signal came on the way back from a fault, which sets the resume flag. An interrupted
/// string instruction may set it too.
pub fn may_be_after_fault(context: &libc::ucontext_t) -> bool {
    const RESUME_FLAG: i64 = 1 << 16;
    context.uc_mcontext.gregs[libc::REG_EFL as usize] & RESUME_FLAG != 0
}

/// What a handler that is installed past the C library returns to, if the kernel has no such code.
pub const SIGNAL_RETURN: Option<unsafe extern "C" fn()> = Some(return_from_signal);

/// Debuggers know a signal's frame by these very instructions.
#[unsafe(naked)]
unsafe extern "C" fn return_from_signal() {
    naked_asm!("mov rax, {}", "syscall", const libc::SYS_rt_sigreturn)
}

/// Whether a handler returns to an address whose tables do not say so. The C library's always do.
pub(crate) fn is_signal_return(_: u64, _: ReadCode) -> bool {
    false
}

/// Whether the instruction before `return_address`, in `module`, is a call that can lead to `function`.
pub(crate) fn may_have_called(
    module: &Range<u64>,
    return_address: u64,
    function: u64,
    read: ReadCode,
) -> bool {
    const CALL: u8 = 0xe8;
    const INDIRECT: u8 = 0xff;
    let mut before = [0; 7];
    if read(return_address.wrapping_sub(7), &mut before).is_none() {
        return false;
    }
    if let [_, _, CALL, distance @ ..] = before {
        // A call into another module goes to a stub in this one.
        let target = return_address.wrapping_add_signed(i32::from_le_bytes(distance).into());
        return target == function || !module.contains(&function);
    }
    before.windows(2).any(|pair| pair[0] == INDIRECT && pair[1] & 0x38 == 0x10)
}

/// The work of [`call_on_stack`](super::call_on_stack). It saves every register that a call must
/// keep, so that [`land`] can restore them.
#[unsafe(naked)]
pub(super) unsafe extern "C-unwind" fn switch(
    argument: *mut (),
    function: unsafe extern "C-unwind" fn(*mut ()),
    top: usize,
    landing: *mut usize,
) {
    naked_asm!(
        ".cfi_startproc",
        "push rbp",
        ".cfi_def_cfa_offset 16",
        ".cfi_offset rbp, -16",
        "mov rbp, rsp",
        ".cfi_def_cfa_register rbp",
        "push rbx",
        "push r12",
        "push r13",
        "push r14",
        "push r15",
        "sub rsp, 8",
        "mov [rcx], rbp",
        "test rdx, rdx",
        "cmovnz rsp, rdx",
        "call rsi",
        "leave",
        ".cfi_def_cfa rsp, 8",
        ".cfi_restore rbp",
        "ret",
        ".cfi_endproc",
    )
}

/// Returns at once from the [`call_on_stack`](super::call_on_stack) that gave `landing`.
///
/// # Safety
/// That call is still open on this thread. No destructor runs on the way.
#[unsafe(naked)]
pub unsafe extern "C" fn land(landing: usize) -> ! {
    naked_asm!(
        "lea rsp, [rdi - 40]",
        "pop r15",
        "pop r14",
        "pop r13",
        "pop r12",
        "pop rbx",
        "pop rbp",
        "ret",
    )
}

/// The address of the calling thread's copy of a thread-local symbol.
#[doc(hidden)]
#[macro_export]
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
