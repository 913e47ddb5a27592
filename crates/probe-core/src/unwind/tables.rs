//! Reads, from a module's `.eh_frame`, how to find the caller of the code at an address.
//!
//! Another thread may unload the module at any moment. So its tables are never used in place: the
//! two records that describe a function are copied, and the copy is parsed.

use gimli::{
    BaseAddresses, CfaRule, EhFrame, EhFrameOffset, EndianSlice, FrameDescriptionEntry,
    NativeEndian, Operation, Register, RegisterRule, UnwindContext, UnwindExpression,
    UnwindSection, UnwindTableRow,
};

use super::rule::{Base, Kind, Rule, Saved};
use crate::arch::{self, FRAME_POINTER, RETURN_ADDRESS, STACK_POINTER};
use crate::modules::Code;
use crate::sys;

/// The records of nearly all functions fit in this many bytes…
const USUAL_RECORD_BYTES: usize = 1 << 10;
/// …and those of the largest, with thousands of exits, in this many.
const MAX_RECORD_BYTES: usize = 64 << 10;
/// Once a search of the index is down to this many entries, they are copied at once.
const INDEX_BLOCK: usize = 256;

/// The rule at an address. It needs a large stack.
pub fn rule_at(code: &Code, address: u64) -> Rule {
    if arch::is_signal_return(address, sys::read_memory) {
        return Rule::only(Kind::Signal);
    }
    with_function(code, address, &mut |function| function.rule(address))
        .unwrap_or(Rule::only(Kind::Unknown))
}

/// The first address of the function that holds this one.
pub fn function_start(code: &Code, address: u64) -> Option<u64> {
    with_function(code, address, &mut |function| Some(function.description.initial_address()))
}

/// A record of `.eh_frame`: a length, and that many bytes after it.
#[derive(Clone, Copy)]
struct EhFrameRecord {
    address: u64,
    bytes: usize,
    /// For a function's record, how far before this field the record of common information is.
    distance: u32,
}

impl EhFrameRecord {
    fn at(code: &Code, address: u64) -> Option<EhFrameRecord> {
        let mut head = [[0; 4]; 2];
        code.read_tables(address, head.as_flattened_mut())?;
        let [length, distance] = head.map(u32::from_ne_bytes);
        Some(EhFrameRecord { address, bytes: 4 + length as usize, distance })
    }
}

fn with_function<T>(
    code: &Code,
    address: u64,
    read: &mut dyn FnMut(&FunctionTables) -> Option<T>,
) -> Option<T> {
    let own = EhFrameRecord::at(code, search_index(code, address)?)?;
    let common =
        EhFrameRecord::at(code, own.address.wrapping_add(4).wrapping_sub(own.distance.into()))?;
    let mut parse = |function: &FunctionTables| {
        read(function).filter(|_| function.description.contains(address))
    };
    match common.bytes + own.bytes <= USUAL_RECORD_BYTES {
        true => with_copy::<USUAL_RECORD_BYTES, T>(code, common, own, &mut parse),
        false => with_copy::<MAX_RECORD_BYTES, T>(code, common, own, &mut parse),
    }
}

/// Copies the two records into a section of their own, and parses that.
#[inline(never)]
fn with_copy<const CAPACITY: usize, T>(
    code: &Code,
    common: EhFrameRecord,
    own: EhFrameRecord,
    read: &mut dyn FnMut(&FunctionTables) -> Option<T>,
) -> Option<T> {
    let mut buffer = [0; CAPACITY];
    let copy = buffer.get_mut(..common.bytes + own.bytes)?;
    let (first, second) = copy.split_at_mut_checked(common.bytes)?;
    code.read_tables(common.address, first)?;
    code.read_tables(own.address, second)?;
    second.get_mut(4..8)?.copy_from_slice(&(common.bytes as u32 + 4).to_ne_bytes());

    // The function's address is relative to its record, so the section is said to lie around that.
    let bases =
        BaseAddresses::default().set_eh_frame(own.address.wrapping_sub(common.bytes as u64));
    let mut section = EhFrame::new(copy, NativeEndian);
    section.set_vendor(arch::VENDOR);
    let offset = EhFrameOffset(common.bytes);
    let description = section.fde_from_offset(&bases, offset, EhFrame::cie_from_offset).ok()?;
    read(&FunctionTables { section, bases, description })
}

/// The address of the record of the last function that starts at or before `address`.
fn search_index(code: &Code, address: u64) -> Option<u64> {
    /// The version and encodings of `.eh_frame_hdr` that every linker writes. A count follows in
    /// the third word, and then pairs of a function and its record, as offsets from the header.
    const FORM: [u8; 4] = [1, 0x1b, 0x03, 0x3b];
    let index = code.unwind_index;
    let mut header = [[0; 4]; 3];
    code.read_tables(index, header.as_flattened_mut()).filter(|()| header[0] == FORM)?;
    let resolve = |offset: [u8; 4]| index.wrapping_add_signed(i32::from_ne_bytes(offset).into());
    let read = |first: usize, entries: &mut [[[u8; 4]; 2]]| {
        code.read_tables(
            index.wrapping_add(12 + 8 * first as u64),
            entries.as_flattened_mut().as_flattened_mut(),
        )
    };

    let mut candidates = 0..u32::from_ne_bytes(header[2]) as usize;
    while candidates.len() > INDEX_BLOCK {
        let middle = candidates.start.midpoint(candidates.end);
        let mut entry = [[[0; 4]; 2]];
        read(middle, &mut entry)?;
        let [[function, _]] = entry;
        match resolve(function) <= address {
            true => candidates.start = middle,
            false => candidates.end = middle,
        }
    }
    let mut block = [[[0; 4]; 2]; INDEX_BLOCK];
    let block = block.get_mut(..candidates.len())?;
    read(candidates.start, block)?;
    let after = block.partition_point(|&[function, _]| resolve(function) <= address);
    block.get(after.checked_sub(1)?).map(|&[_, record]| resolve(record))
}

/// Room for the rules of all general registers, without the heap.
struct Storage;

impl gimli::UnwindContextStorage<usize> for Storage {
    type Rules = [(Register, RegisterRule<usize>); 32];
    type Stack = [UnwindTableRow<usize, Self>; 4];
}

type Bytes<'a> = EndianSlice<'a, NativeEndian>;

/// What `.eh_frame` says of one function.
struct FunctionTables<'a> {
    section: EhFrame<Bytes<'a>>,
    bases: BaseAddresses,
    description: FrameDescriptionEntry<Bytes<'a>>,
}

/// A register plus an offset, or the word at that sum.
struct Location {
    register: Register,
    offset: i64,
    is_indirect: bool,
}

impl FunctionTables<'_> {
    fn rule(&self, address: u64) -> Option<Rule> {
        if self.description.is_signal_trampoline() {
            return Some(Rule::only(Kind::Signal));
        }
        let mut context = UnwindContext::<usize, Storage>::new_in();
        let row = self
            .description
            .unwind_info_for_address(&self.section, &self.bases, &mut context, address)
            .ok()?;
        let has_link = arch::SAVED_REGISTERS.link.is_some();
        let (kind, return_offset) = match row.register(RETURN_ADDRESS) {
            None | Some(RegisterRule::SameValue) if has_link => (Kind::ReturnInLink, 0),
            None | Some(RegisterRule::Undefined) => return Some(Rule::only(Kind::Root)),
            Some(RegisterRule::Offset(offset @ ..0)) => (Kind::ReturnOnStack, offset),
            _ => return None,
        };
        let top = match row.cfa() {
            &CfaRule::RegisterAndOffset { register, offset } => {
                Location { register, offset, is_indirect: false }
            }
            CfaRule::Expression(expression) => self.simplify(expression, address)?,
        };
        let base = match top.register {
            STACK_POINTER => Base::StackPointer,
            FRAME_POINTER => Base::FramePointer,
            _ => return None,
        };
        let (saved, saved_offset) = match row.register(FRAME_POINTER) {
            None | Some(RegisterRule::SameValue) => (Saved::Unchanged, 0),
            Some(RegisterRule::Offset(offset)) => (Saved::FromTop, offset),
            Some(RegisterRule::Expression(expression)) => match self.simplify(&expression, address)
            {
                Some(Location { register: FRAME_POINTER, offset, is_indirect: false }) => {
                    (Saved::FromFramePointer, offset)
                }
                _ => (Saved::Unknown, 0),
            },
            _ => (Saved::Unknown, 0),
        };
        Some(Rule {
            kind,
            base,
            is_indirect: top.is_indirect,
            saved,
            top_offset: top.offset.try_into().ok()?,
            return_offset: return_offset.try_into().ok()?,
            saved_offset: saved_offset.try_into().ok()?,
        })
    }

    /// Understands the two kinds of expression that compilers and linkers write: for realigned
    /// stacks, and for x86-64's PLT.
    fn simplify(&self, expression: &UnwindExpression<usize>, address: u64) -> Option<Location> {
        let encoding = self.description.cie().encoding();
        let mut operations = expression.get(&self.section).ok()?.operations(encoding);
        let mut next = || operations.next().ok();
        let Operation::RegisterOffset { register, offset, .. } = next()?? else { return None };
        match (next()?, next()?) {
            (None, _) => Some(Location { register, offset, is_indirect: false }),
            (Some(Operation::Deref { .. }), None) => {
                Some(Location { register, offset, is_indirect: true })
            }
            (Some(Operation::RegisterOffset { register: RETURN_ADDRESS, .. }), _) => {
                // `& 15 >= n`: from byte n of its 16, a PLT entry has pushed a word.
                let _and = next()?;
                let Operation::UnsignedConstant { value } = next()?? else { return None };
                let pushed = if address & 15 >= value { 8 } else { 0 };
                Some(Location { register, offset: offset.wrapping_add(pushed), is_indirect: false })
            }
            _ => None,
        }
    }
}
