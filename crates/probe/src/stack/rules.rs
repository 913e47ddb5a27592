//! Reads, from a loaded module's `.eh_frame`, how to find the caller of the code at an address.

use std::sync::atomic::Ordering::Acquire;

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameHdr, EndianSlice, FrameDescriptionEntry, NativeEndian,
    Operation, Register, RegisterRule, UnwindContext, UnwindExpression, UnwindSection,
    UnwindTableRow,
};

use crate::arch::{self, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::modules::{self, UNLOADS};

/// The register that a frame's top is found from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Base {
    Stack,
    Frame,
}

/// Where the return address is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Return {
    BelowTop(i32),
    /// Still in the link register.
    InLink,
}

/// Where the caller's frame pointer is.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SavedFrame {
    Unchanged,
    BelowTop(i32),
    AtFrame(i16),
    Unknown,
}

/// How to get from a frame to its caller's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Rule {
    Unknown,
    /// There is no caller.
    Root,
    /// This is the return from a signal handler.
    Signal,
    /// The frame's top, which is its caller's stack pointer, is `base + offset`, or the word there.
    Call {
        base: Base,
        offset: i32,
        indirect: bool,
        saved: SavedFrame,
        returns: Return,
    },
}

/// Room for the rules of all general registers, without the heap.
struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

const REMEMBERED: usize = 1024;

/// The rules last met, by address.
pub struct Rules {
    remembered: Box<[(u64, Rule)]>,
    unloads: u32,
    context: Box<UnwindContext<usize, Storage>>,
}

impl Default for Rules {
    fn default() -> Self {
        let remembered = vec![(0, Rule::Unknown); REMEMBERED].into();
        Rules { remembered, unloads: 0, context: Box::new(UnwindContext::new_in()) }
    }
}

type Bytes = EndianSlice<'static, NativeEndian>;

/// The entry of `.eh_frame` for one function.
struct Entry {
    section: EhFrame<Bytes>,
    bases: BaseAddresses,
    description: FrameDescriptionEntry<Bytes>,
}

impl Rules {
    pub fn at(&mut self, address: u64) -> Rule {
        self.in_module(address, || modules::find(address))
    }

    pub fn forget(&mut self, addresses: std::ops::Range<u64>) {
        let known = self.remembered.iter_mut().filter(|known| addresses.contains(&known.0));
        known.for_each(|known| *known = (0, Rule::Unknown));
    }

    /// The rule at an address, whose module `find` gives if it is needed.
    #[inline]
    pub fn in_module(
        &mut self,
        address: u64,
        find: impl FnOnce() -> Option<modules::Code>,
    ) -> Rule {
        let unloads = UNLOADS.load(Acquire);
        if std::mem::replace(&mut self.unloads, unloads) != unloads {
            self.remembered.fill((0, Rule::Unknown));
        }
        let slot = (address ^ address >> 10) as usize % REMEMBERED;
        if self.remembered[slot].0 != address {
            let Some(code) = find() else {
                modules::mark_stale();
                return Rule::Unknown;
            };
            let rule = match arch::is_signal_return(&code, address) {
                true => Some(Rule::Signal),
                false => Entry::find(&code, address)
                    .and_then(|entry| entry.rule(&mut self.context, address)),
            };
            self.remembered[slot] = (address, rule.unwrap_or(Rule::Unknown));
        }
        self.remembered[slot].1
    }
}

/// The first address of the function that holds this one.
pub fn function_start(address: u64) -> Option<u64> {
    Some(Entry::find(&modules::find(address)?, address)?.description.initial_address())
}

impl Entry {
    fn find(code: &modules::Code, address: u64) -> Option<Entry> {
        // Neither section's length is in memory. The index leads only to bytes that are there.
        let from = |start: u64| {
            // SAFETY: a module is not unloaded while its code is on a stack.
            (1..code.end).contains(&start).then(|| unsafe { modules::bytes(start..code.end) })
        };
        let bases = BaseAddresses::default().set_eh_frame_hdr(code.unwind_index);
        let index =
            EhFrameHdr::new(from(code.unwind_index)?, NativeEndian).parse(&bases, 8).ok()?;
        let start = index.eh_frame_ptr().direct().ok()?;
        let (mut section, bases) =
            (EhFrame::new(from(start)?, NativeEndian), bases.set_eh_frame(start));
        section.set_vendor(arch::VENDOR);
        let description = index
            .table()?
            .fde_for_address(&section, &bases, address, EhFrame::cie_from_offset)
            .ok()?;
        Some(Entry { section, bases, description })
    }

    fn rule(&self, context: &mut UnwindContext<usize, Storage>, address: u64) -> Option<Rule> {
        if self.description.is_signal_trampoline() {
            return Some(Rule::Signal);
        }
        let row = self
            .description
            .unwind_info_for_address(&self.section, &self.bases, context, address)
            .ok()?;
        let has_link = arch::SAVED_REGISTERS.1.is_some();
        let returns = match row.register(RETURN_ADDRESS) {
            None | Some(RegisterRule::SameValue) if has_link => Return::InLink,
            None | Some(RegisterRule::Undefined) => return Some(Rule::Root),
            Some(RegisterRule::Offset(offset @ ..0)) => Return::BelowTop(offset.try_into().ok()?),
            _ => return None,
        };
        let (register, offset, indirect) = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => (register, offset, false),
            CfaRule::Expression(expression) => self.simplify(expression, address)?,
        };
        let base = match register {
            STACK_POINTER => Base::Stack,
            FRAME_POINTER => Base::Frame,
            _ => return None,
        };
        let saved = match row.register(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue) => Some(SavedFrame::Unchanged),
            Some(RegisterRule::Offset(offset)) => offset.try_into().ok().map(SavedFrame::BelowTop),
            Some(RegisterRule::Expression(expression)) => match self.simplify(&expression, address)
            {
                Some((FRAME_POINTER, offset, false)) => {
                    offset.try_into().ok().map(SavedFrame::AtFrame)
                }
                _ => None,
            },
            _ => None,
        };
        let saved = saved.unwrap_or(SavedFrame::Unknown);
        Some(Rule::Call { base, offset: offset.try_into().ok()?, indirect, saved, returns })
    }

    /// An expression as a register, an offset and whether the word there is meant. That covers the
    /// two kinds that compilers and linkers write: for realigned stacks, and for x86-64's PLT.
    fn simplify(
        &self,
        expression: &UnwindExpression<usize>,
        address: u64,
    ) -> Option<(Register, i64, bool)> {
        let encoding = self.description.cie().encoding();
        let mut operations = expression.get(&self.section).ok()?.operations(encoding);
        let mut next = || operations.next().ok();
        let Operation::RegisterOffset { register, offset, .. } = next()?? else { return None };
        match (next()?, next()?) {
            (None, _) => Some((register, offset, false)),
            (Some(Operation::Deref { .. }), None) => Some((register, offset, true)),
            (Some(Operation::RegisterOffset { register: RETURN_ADDRESS, .. }), _) => {
                // `& 15 >= n`: from byte n of its 16, a PLT entry has pushed a word.
                let (_and, bound) = (next()?, next()??);
                let Operation::UnsignedConstant { value } = bound else { return None };
                Some((register, offset + if address & 15 >= value { 8 } else { 0 }, false))
            }
            _ => None,
        }
    }
}
