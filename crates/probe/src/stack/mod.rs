//! Walks stacks by the `.eh_frame` tables that every x86-64 binary has.
//!
//! Walking neither allocates nor locks, and reads only the thread's own stack, so a signal handler
//! may do it whatever the tables say. General unwinders do not tell which values a walk depended on,
//! which is what lets [`paths`] check a known path instead of walking it again.

pub mod paths;
mod rules;

use std::ops::Range;

use laggard_format::sample::MOST_FRAMES;

use crate::modules;
use rules::{Base, Rule, Rules, SavedFrame};

/// The registers that unwinding follows.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// A return address, or the interrupted instruction.
    pub instruction: u64,
    pub stack: u64,
    /// rbp, if it is known.
    pub frame: Option<u64>,
}

impl Registers {
    /// The registers of the code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Registers {
        let register = |name: i32| context.uc_mcontext.gregs[name as usize] as u64;
        let (instruction, stack) = (register(libc::REG_RIP), register(libc::REG_RSP));
        Registers { instruction, stack, frame: Some(register(libc::REG_RBP)) }
    }

    /// The registers of the calling function.
    #[inline(always)]
    pub fn here() -> Registers {
        let (instruction, stack, frame): (u64, u64, u64);
        // SAFETY: this only copies registers.
        unsafe {
            std::arch::asm!(
                "mov rdx, rbp", "mov rcx, rsp", "lea rax, [rip]",
                out("rax") instruction, out("rcx") stack, out("rdx") frame,
                options(nomem, nostack, preserves_flags),
            );
        }
        Registers { instruction, stack, frame: Some(frame) }
    }
}

/// The addresses that the calling thread's stack may take.
pub fn own_bounds() -> Range<u64> {
    // Where the size is unlimited, the bounds that glibc gives reach down to the heap.
    const LARGEST: u64 = 1 << 38;
    let (mut low, mut size) = (std::ptr::null_mut(), 0);
    // SAFETY: the attributes are read only if they were filled in, and are then destroyed.
    unsafe {
        let mut attributes = std::mem::zeroed();
        if libc::pthread_getattr_np(libc::pthread_self(), &mut attributes) == 0 {
            libc::pthread_attr_getstack(&attributes, &mut low, &mut size);
            libc::pthread_attr_destroy(&mut attributes);
        }
    }
    let top = low as u64 + size as u64;
    top - (size as u64).min(LARGEST)..top
}

/// A value that a walk depended on.
#[derive(Clone, Copy, Debug)]
pub enum Dependency {
    /// The word at this address.
    Word(u64, u64),
    /// The frame pointer that the walk began with.
    FramePointer,
}

/// Why a walk cannot go further out.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Stop {
    /// The thread's first frame is reached.
    Root,
    /// The frame is found from rbp, which is not known.
    NoFramePointer,
    /// The tables or the stack give no caller.
    Lost,
}

/// A place on the way from a frame out to the root.
#[derive(Clone)]
pub struct Walk {
    pub registers: Registers,
    /// The instruction is yet to run, rather than a return address.
    interrupted: bool,
    /// Where the present frame pointer came from.
    frame_source: Dependency,
    readable: Range<u64>,
}

impl Walk {
    /// Begins at these registers, on a thread whose stack has these bounds.
    pub fn new(registers: Registers, interrupted: bool, bounds: &Range<u64>) -> Walk {
        const RED_ZONE: u64 = 128;
        // On another stack, such as a coroutine's, nothing is known to be mapped.
        let readable = match bounds.contains(&registers.stack) {
            true => bounds.start.max(registers.stack.saturating_sub(RED_ZONE))..bounds.end,
            false => 0..0,
        };
        Walk { registers, interrupted, frame_source: Dependency::FramePointer, readable }
    }

    /// An address inside the instruction that this frame is at.
    pub fn address(&self) -> u64 {
        self.registers.instruction.wrapping_sub(u64::from(!self.interrupted))
    }

    fn read(&self, address: u64) -> Result<u64, Stop> {
        if !self.readable.contains(&address) || !address.is_multiple_of(8) {
            return Err(Stop::Lost);
        }
        // SAFETY: a stack is mapped from its pointer to its top.
        Ok(unsafe { (address as *const u64).read_volatile() })
    }

    fn step(&mut self, rule: Rule, depends: &mut impl FnMut(Dependency)) -> Result<(), Stop> {
        let Registers { stack, frame, .. } = self.registers;
        let (base, offset, indirect, saved) = match rule {
            Rule::Root => return Err(Stop::Root),
            Rule::Unknown => return Err(Stop::Lost),
            Rule::Signal => return self.leave_signal_handler(depends),
            Rule::Call { base, offset, indirect, saved } => (base, offset, indirect, saved),
        };
        let mut frame_pointer = || {
            depends(self.frame_source);
            frame.ok_or(Stop::NoFramePointer)
        };
        let base = if base == Base::Stack { stack } else { frame_pointer()? };
        let saved_at = match saved {
            SavedFrame::AtFrame(offset) => {
                Some(frame_pointer()?.wrapping_add_signed(offset.into()))
            }
            _ => None,
        };
        let mut top = base.wrapping_add_signed(offset.into());
        if indirect {
            let word = self.read(top)?;
            depends(Dependency::Word(top, word));
            top = word;
        }
        if top <= stack {
            return Err(Stop::Lost);
        }
        let instruction = self.read(top - 8)?;
        depends(Dependency::Word(top - 8, instruction));
        let saved_at = match saved {
            SavedFrame::BelowTop(offset) => Some(top.wrapping_add_signed(offset.into())),
            _ => saved_at,
        };
        let frame = match saved_at {
            Some(address) => {
                let word = self.read(address)?;
                self.frame_source = Dependency::Word(address, word);
                Some(word)
            }
            None => frame.filter(|_| saved == SavedFrame::Unchanged),
        };
        (self.registers, self.interrupted) = (Registers { instruction, stack: top, frame }, false);
        if instruction == 0 { Err(Stop::Root) } else { Ok(()) }
    }

    /// The stack pointer of a signal's return is at the interrupted code's `ucontext_t`.
    fn leave_signal_handler(&mut self, depends: &mut impl FnMut(Dependency)) -> Result<(), Stop> {
        let registers =
            self.registers.stack + std::mem::offset_of!(libc::ucontext_t, uc_mcontext) as u64;
        let mut register = |name: i32| {
            let address = registers + 8 * name as u64;
            self.read(address).inspect(|&word| depends(Dependency::Word(address, word)))
        };
        let (instruction, stack) = (register(libc::REG_RIP)?, register(libc::REG_RSP)?);
        let frame = Some(register(libc::REG_RBP)?);
        if stack <= self.registers.stack {
            return Err(Stop::Lost);
        }
        (self.registers, self.interrupted) = (Registers { instruction, stack, frame }, true);
        Ok(())
    }
}

/// Walks stacks, remembering the rule for each address that it has met.
#[derive(Default)]
pub struct Unwinder {
    rules: Rules,
}

/// Room for one stack.
pub type Frames = [u64; MOST_FRAMES];

impl Unwinder {
    /// Moves out to the caller.
    pub fn step(
        &mut self,
        walk: &mut Walk,
        depends: &mut impl FnMut(Dependency),
    ) -> Result<(), Stop> {
        walk.step(self.rules.at(walk.address()), depends)
    }

    /// Like [`step`](Self::step), for one who keeps a table of modules of their own.
    pub fn step_in(&mut self, walk: &mut Walk, code: modules::Code) -> Result<(), Stop> {
        walk.step(self.rules.in_module(walk.address(), || Some(code)), &mut |_| {})
    }

    /// Forgets what it knows of these addresses.
    pub fn forget(&mut self, addresses: Range<u64>) {
        self.rules.forget(addresses);
    }

    /// Fills `frames`, innermost first, and gives their number and why there are no more.
    pub fn collect(
        &mut self,
        walk: &mut Walk,
        frames: &mut [u64],
        depends: &mut impl FnMut(Dependency),
    ) -> (usize, Stop) {
        for (depth, frame) in frames.iter_mut().enumerate() {
            *frame = walk.address();
            match self.step(walk, depends) {
                // Code without tables may have led to a word that is no address at all.
                Err(Stop::Lost) if depth > 0 && modules::find(*frame).is_none() => {
                    return (depth, Stop::Lost);
                }
                Err(stop) => return (depth + 1, stop),
                Ok(()) => {}
            }
        }
        (frames.len(), Stop::Lost)
    }

    /// Like [`collect`](Self::collect), for a blocked thread, whose rbp the kernel does not tell.
    ///
    /// Where rbp is needed, it is taken to be the first place above the stack pointer which holds
    /// the return address of a call to this function and from which the root can be reached.
    pub fn collect_blocked(&mut self, walk: &mut Walk, frames: &mut Frames) -> (usize, Stop) {
        const SEARCHED_BYTES: u64 = 64 << 10;
        let (depth, stop) = self.collect(walk, frames, &mut |_| {});
        if stop != Stop::NoFramePointer {
            return (depth, stop);
        }
        let (stack, function) = (walk.registers.stack, rules::function_start(walk.address()));
        for frame in (stack..stack + SEARCHED_BYTES).step_by(16) {
            let Ok(return_address) = walk.read(frame + 8) else { break };
            if !function.is_some_and(|function| may_have_called(return_address, function)) {
                continue;
            }
            let mut attempt = walk.clone();
            attempt.registers.frame = Some(frame);
            let rest = &mut frames[depth - 1..];
            if let (outer, Stop::Root) = self.collect(&mut attempt, rest, &mut |_| {}) {
                return (depth - 1 + outer, Stop::Root);
            }
        }
        (depth, stop)
    }
}

/// Whether the instruction before `return_address` is a call that can lead to `function`.
fn may_have_called(return_address: u64, function: u64) -> bool {
    const CALL: u8 = 0xe8;
    const INDIRECT: u8 = 0xff;
    let Some(code) =
        modules::find(return_address).filter(|code| code.addresses.start + 7 < return_address)
    else {
        return false;
    };
    // SAFETY: these bytes lie in the module's code.
    let before = unsafe { modules::bytes(return_address - 7..return_address) };
    if before[2] == CALL {
        let distance = i32::from_le_bytes([before[3], before[4], before[5], before[6]]);
        // A call into another module goes to a stub in this one.
        let target = return_address.wrapping_add_signed(distance.into());
        return target == function || !code.addresses.contains(&function);
    }
    before.windows(2).any(|pair| pair[0] == INDIRECT && pair[1] & 0x38 == 0x10)
}
