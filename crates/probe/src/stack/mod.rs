//! Walks stacks by the `.eh_frame` tables that every binary has.
//!
//! Walking neither allocates nor locks, and reads only the thread's own stack, so a signal handler
//! may do it whatever the tables say. General unwinders do not tell which values a walk depended on,
//! which is what lets [`paths`] check a known path instead of walking it again.

pub mod paths;
mod rules;

use std::convert::Infallible;
use std::ops::Range;

use laggard_format::sample::MOST_FRAMES;

use crate::{arch, modules};
use rules::{Base, Return, Rule, Rules, SavedFrame};

/// The registers that unwinding follows.
#[derive(Clone, Copy, Debug)]
pub struct Registers {
    /// A return address, or the interrupted instruction.
    pub instruction: u64,
    pub stack: u64,
    /// The frame pointer, if it is known.
    pub frame: Option<u64>,
    /// The link register, if there is one and it is known.
    pub link: Option<u64>,
}

impl Registers {
    /// The registers of the code that a signal interrupted.
    pub fn interrupted(context: &libc::ucontext_t) -> Registers {
        let start = std::ptr::from_ref(context);
        // SAFETY: the offsets are those of the context's own words.
        let Ok(registers) = Registers::saved::<Infallible>(|offset| unsafe {
            Ok(start.byte_add(offset).cast::<u64>().read())
        });
        registers
    }

    /// The registers in a `ucontext_t`, of which `word` reads what is at an offset.
    fn saved<E>(mut word: impl FnMut(usize) -> Result<u64, E>) -> Result<Registers, E> {
        let ([instruction, stack, frame], link) = arch::SAVED_REGISTERS;
        Ok(Registers {
            instruction: word(instruction)?,
            stack: word(stack)?,
            frame: Some(word(frame)?),
            link: link.map(word).transpose()?,
        })
    }

    /// The registers of the calling function.
    #[inline(always)]
    pub fn here() -> Registers {
        arch::registers_here()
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
    /// The frame is found from the frame pointer, which is not known.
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
        let Registers { stack, frame, link, .. } = self.registers;
        let (base, offset, indirect, saved, returns) = match rule {
            Rule::Root => return Err(Stop::Root),
            Rule::Unknown => return Err(Stop::Lost),
            Rule::Signal => return self.leave_signal_handler(depends),
            Rule::Call { base, offset, indirect, saved, returns } => {
                (base, offset, indirect, saved, returns)
            }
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
        let instruction = arch::code_address(match returns {
            Return::BelowTop(offset) if top > stack => {
                let address = top.wrapping_add_signed(offset.into());
                self.read(address).inspect(|&word| depends(Dependency::Word(address, word)))?
            }
            // The caller's link register is not known, so a walk cannot go round in a circle.
            Return::InLink if top >= stack => link.ok_or(Stop::Lost)?,
            _ => return Err(Stop::Lost),
        });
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
        self.registers = Registers { instruction, stack: top, frame, link: None };
        self.interrupted = false;
        if instruction == 0 { Err(Stop::Root) } else { Ok(()) }
    }

    /// The stack pointer of a signal's return leads to the interrupted code's `ucontext_t`.
    fn leave_signal_handler(&mut self, depends: &mut impl FnMut(Dependency)) -> Result<(), Stop> {
        let registers = Registers::saved(|offset| {
            let address = self.registers.stack + arch::SIGNAL_CONTEXT + offset as u64;
            self.read(address).inspect(|&word| depends(Dependency::Word(address, word)))
        })?;
        if registers.stack <= self.registers.stack {
            return Err(Stop::Lost);
        }
        (self.registers, self.interrupted) = (registers, true);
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

    /// Like [`collect`](Self::collect), for a blocked thread, whose frame pointer the kernel does not tell.
    ///
    /// Where that is needed, it is taken to be the first place above the stack pointer which holds
    /// the return address of a call to this function and from which the root can be reached.
    pub fn collect_blocked(&mut self, walk: &mut Walk, frames: &mut Frames) -> (usize, Stop) {
        const SEARCHED_BYTES: u64 = 64 << 10;
        let (depth, stop) = self.collect(walk, frames, &mut |_| {});
        if stop != Stop::NoFramePointer {
            return (depth, stop);
        }
        let (stack, function) = (walk.registers.stack, rules::function_start(walk.address()));
        for frame in (stack..stack + SEARCHED_BYTES).step_by(16) {
            let Ok(return_address) = walk.read(frame + 8).map(arch::code_address) else { break };
            let has_called =
                |(function, code)| arch::may_have_called(&code, return_address, function);
            if !function.zip(modules::find(return_address)).is_some_and(has_called) {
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
