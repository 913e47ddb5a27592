//! Walks stacks by the `.eh_frame` tables that every binary has.
//!
//! A walk neither allocates nor locks, so a signal handler may do it. Nor can it fault, whatever the
//! stack holds and whichever modules are unloaded meanwhile, since it reads memory in only two
//! places: [`StackMemory`] for the stack, and `Code::read_tables` for the tables.
//!
//! General unwinders do not tell which values a walk depended on. This one does, which is what lets
//! [`paths`](crate::paths) check a known path instead of walking it again.

mod rule;
mod stack;
mod tables;
#[cfg(test)]
mod tests;

use laggard_format::sample::MAX_FRAMES;

use self::rule::{Base, Kind, Rule, Saved};
pub use self::stack::{AnyStack, OwnStack, StackMemory, own_bounds};
use crate::arch::{self, Registers};
use crate::guard::shielded;
use crate::modules::{self, Code};
use crate::sys;

/// Room for one stack: an address inside each frame's present instruction, innermost first.
pub type Frames = [u64; MAX_FRAMES];

/// A value that a walk depended on.
#[derive(Clone, Copy, Debug)]
pub enum Dependency {
    /// A word of the stack.
    Word {
        /// Where it is.
        address: u64,
        /// What it held.
        value: u64,
    },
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

/// What a whole walk has found.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Walked {
    /// The number of frames.
    pub depth: usize,
    /// Why there are no more.
    pub stop: Stop,
}

impl Walked {
    /// Whether the frames reach the thread's first.
    pub fn is_whole(&self) -> bool {
        self.stop == Stop::Root
    }
}

/// A place on the way from a frame out to the root.
#[derive(Clone, Copy)]
pub struct Walk {
    /// The registers of the present frame.
    pub registers: Registers,
    /// Whether the walk has come out of a signal handler.
    pub has_left_handler: bool,
    /// The instruction is yet to run, rather than a return address.
    is_interrupted: bool,
    /// Where the present frame pointer came from.
    frame_source: Dependency,
    /// The number of unloads when the walk began.
    unloads: u32,
}

impl Walk {
    /// Begins at the registers that a function will have once its present call has returned.
    #[inline]
    pub fn from_return(registers: Registers) -> Walk {
        Walk {
            registers,
            has_left_handler: false,
            is_interrupted: false,
            frame_source: Dependency::FramePointer,
            unloads: modules::unloads(),
        }
    }

    /// Begins at an instruction that is yet to run.
    #[inline]
    pub fn from_instruction(registers: Registers) -> Walk {
        Walk { is_interrupted: true, ..Walk::from_return(registers) }
    }

    /// An address inside the instruction that this frame is at.
    #[inline]
    pub fn address(&self) -> u64 {
        self.registers.instruction.wrapping_sub(u64::from(!self.is_interrupted))
    }

    /// Moves out to the caller, and tells `depends` of each value that this depended on.
    #[inline]
    pub fn step(
        &mut self,
        stack: &mut impl StackMemory,
        depends: &mut impl FnMut(Dependency),
    ) -> Result<(), Stop> {
        let rule = self.rule(modules::find);
        self.follow(rule, stack, depends)
    }

    /// Like [`step`](Self::step), for one who keeps a table of modules of their own.
    #[inline]
    pub fn step_in(&mut self, code: &Code, stack: &mut impl StackMemory) -> Result<(), Stop> {
        let rule = self.rule(|_| Some(*code));
        self.follow(rule, stack, &mut |_| {})
    }

    /// Fills `frames` from the present one outwards.
    pub fn collect(
        &mut self,
        stack: &mut impl StackMemory,
        frames: &mut [u64],
        depends: &mut impl FnMut(Dependency),
    ) -> Walked {
        for (depth, frame) in frames.iter_mut().enumerate() {
            *frame = self.address();
            match self.step(stack, depends) {
                // Code without tables may have led to a word that is no address at all.
                Err(Stop::Lost) if depth > 0 && modules::find(*frame).is_none() => {
                    return Walked { depth, stop: Stop::Lost };
                }
                Err(stop) => return Walked { depth: depth + 1, stop },
                Ok(()) => {}
            }
        }
        Walked { depth: frames.len(), stop: Stop::Lost }
    }

    /// Like [`collect`](Self::collect), for a blocked thread, whose frame pointer the kernel does not tell.
    ///
    /// Where that is needed, it is taken to be the first place above the stack pointer which holds
    /// the return address of a call to this function and from which the root can be reached.
    pub fn collect_blocked(&mut self, stack: &mut AnyStack, frames: &mut Frames) -> Walked {
        /// The largest frame whose top is searched for.
        const MAX_FRAME_BYTES: u64 = 64 << 10;
        let known = self.collect(stack, frames, &mut |_| {});
        let here = self.address();
        let code = modules::find(here).filter(|_| known.stop == Stop::NoFramePointer);
        let Some(function) = code.and_then(|code| tables::function_start(&code, here)) else {
            return known;
        };
        let inner = known.depth - 1;
        let bottom = self.registers.stack;
        for frame in (bottom..bottom.saturating_add(MAX_FRAME_BYTES)).step_by(16) {
            let Ok(word) = read(stack, frame.wrapping_add(8), &mut |_| {}) else { break };
            let return_address = arch::code_address(word);
            let has_called = |caller: Code| {
                arch::may_have_called(
                    &(caller.start..caller.end),
                    return_address,
                    function,
                    sys::read_memory,
                )
            };
            if modules::find(return_address).is_some_and(has_called) {
                let mut attempt = *self;
                attempt.registers.frame = Some(frame);
                let outer = attempt.collect(stack, &mut frames[inner..], &mut |_| {});
                if outer.is_whole() {
                    return Walked { depth: inner + outer.depth, stop: Stop::Root };
                }
            }
        }
        known
    }

    #[inline(always)]
    fn rule(&self, module_at: impl FnOnce(u64) -> Option<Code>) -> Rule {
        let address = self.address();
        rule::cached(address, self.unloads)
            .unwrap_or_else(|| read_rule(module_at(address), address, self.unloads))
    }

    #[inline(always)]
    fn follow(
        &mut self,
        rule: Rule,
        memory: &mut impl StackMemory,
        depends: &mut impl FnMut(Dependency),
    ) -> Result<(), Stop> {
        match rule.kind {
            Kind::Root => return Err(Stop::Root),
            Kind::Unknown => return Err(Stop::Lost),
            Kind::Signal => return self.leave_signal_handler(memory, depends),
            Kind::ReturnOnStack | Kind::ReturnInLink => {}
        }
        let Registers { stack, frame, link, .. } = self.registers;
        let mut frame_pointer = 0;
        if rule.base == Base::FramePointer || rule.saved == Saved::FromFramePointer {
            depends(self.frame_source);
            frame_pointer = frame.ok_or(Stop::NoFramePointer)?;
        }
        let base = if rule.base == Base::StackPointer { stack } else { frame_pointer };
        let mut top = base.wrapping_add_signed(rule.top_offset.into());
        if rule.is_indirect {
            top = read(memory, top, depends)?;
        }
        let instruction = arch::code_address(match rule.kind {
            Kind::ReturnOnStack => {
                read(memory, top.wrapping_add_signed(rule.return_offset.into()), depends)?
            }
            _ => link.ok_or(Stop::Lost)?,
        });
        let saved_from = match rule.saved {
            Saved::FromTop => Some(top),
            Saved::FromFramePointer => Some(frame_pointer),
            Saved::Unchanged | Saved::Unknown => None,
        };
        let frame = match saved_from {
            // The walk depends on this word only if an outer frame is found from it.
            Some(start) => {
                let address = start.wrapping_add_signed(rule.saved_offset.into());
                Some(read(memory, address, &mut |word| self.frame_source = word)?)
            }
            None => frame.filter(|_| rule.saved == Saved::Unchanged),
        };
        self.registers = Registers { instruction, stack: top, frame, link: None };
        self.is_interrupted = false;
        if instruction == 0 { Err(Stop::Root) } else { Ok(()) }
    }

    /// The stack pointer of a signal's return leads to the interrupted code's `ucontext_t`.
    #[cold]
    fn leave_signal_handler(
        &mut self,
        memory: &mut impl StackMemory,
        depends: &mut impl FnMut(Dependency),
    ) -> Result<(), Stop> {
        self.has_left_handler = true;
        let context = self.registers.stack.wrapping_add(arch::SIGNAL_CONTEXT);
        self.registers =
            Registers::saved(|offset| read(memory, context.wrapping_add(offset as u64), depends))?;
        self.is_interrupted = true;
        Ok(())
    }
}

#[inline(always)]
fn read(
    memory: &mut impl StackMemory,
    address: u64,
    depends: &mut impl FnMut(Dependency),
) -> Result<u64, Stop> {
    let value =
        address.is_multiple_of(8).then(|| memory.word(address)).flatten().ok_or(Stop::Lost)?;
    depends(Dependency::Word { address, value });
    Ok(value)
}

/// Reads a rule from the tables, which takes more stack than the application may have to spare.
#[cold]
fn read_rule(code: Option<Code>, address: u64, unloads: u32) -> Rule {
    let Some(code) = code else {
        modules::mark_stale();
        return Rule::only(Kind::Unknown);
    };
    let rule = shielded(|| tables::rule_at(&code, address)).unwrap_or(Rule::only(Kind::Unknown));
    rule::remember(address, unloads, rule);
    rule
}
