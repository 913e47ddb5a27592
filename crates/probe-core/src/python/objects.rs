//! Reads the few kinds of Python object that are needed.

use super::Interpreter;
use super::memory::{Copies, Memory};

/// After an object's head, a string has its length, its hash and its state.
pub const TEXT_HASH: u64 = 8;
pub const TEXT_STATE: u64 = 16;

/// UTF-8 in a fixed amount of room. What does not fit is left off.
#[derive(Clone, Copy)]
pub struct Text<const CAPACITY: usize> {
    bytes: [u8; CAPACITY],
    length: usize,
}

impl<const CAPACITY: usize> Text<CAPACITY> {
    pub const EMPTY: Self = Text { bytes: [0; CAPACITY], length: 0 };

    pub fn bytes(&self) -> &[u8] {
        &self.bytes[..self.length]
    }

    /// `None` if there is no room.
    fn push(&mut self, character: char) -> Option<()> {
        let room = self.bytes.get_mut(self.length..self.length + character.len_utf8())?;
        self.length += character.encode_utf8(room).len();
        Some(())
    }

    /// The C string at an address.
    pub fn of_c_string(memory: &mut Copies, address: u64) -> Option<Self> {
        let mut text = Self::EMPTY;
        for byte in &mut text.bytes {
            memory.bytes(address.wrapping_add(text.length as u64), std::slice::from_mut(byte))?;
            if *byte == 0 {
                break;
            }
            text.length += 1;
        }
        Some(text)
    }
}

/// Where the characters of a string are.
pub struct Characters {
    pub address: u64,
    pub count: u64,
    /// The bytes of each.
    pub width: u64,
    pub is_ascii: bool,
}

impl Interpreter {
    /// The address of an object's type.
    pub(super) fn type_of(&self, memory: &mut Copies, object: u64) -> Option<u64> {
        memory.field(object, self.layout.object_head.wrapping_sub(8))
    }

    /// The word at an offset from the end of an object's head.
    pub(super) fn own_field(&self, memory: &mut Copies, object: u64, offset: u64) -> Option<u64> {
        memory.field(object, self.layout.object_head.wrapping_add(offset))
    }

    /// `None` unless the object is a string that holds its characters itself, as all do but those of
    /// subclasses.
    pub(super) fn characters(&self, memory: &mut Copies, object: u64) -> Option<Characters> {
        const KIND: u64 = 0b111;
        const COMPACT: u64 = 1 << 3;
        const ASCII: u64 = 1 << 4;
        self.type_of(memory, object).filter(|&own| own == self.text_type)?;
        let state = self.own_field(memory, object, TEXT_STATE)? >> self.layout.text_kind_bit;
        let width = state & KIND;
        let is_ascii = state & ASCII != 0;
        let head = if is_ascii { self.layout.ascii_head } else { self.layout.unicode_head };
        let count = self.own_field(memory, object, 0)?;
        let characters = Characters { address: object.wrapping_add(head), count, width, is_ascii };
        (state & COMPACT != 0 && matches!(width, 1 | 2 | 4)).then_some(characters)
    }

    /// The start of a string.
    pub(super) fn text<const CAPACITY: usize>(
        &self,
        memory: &mut Copies,
        object: u64,
    ) -> Option<Text<CAPACITY>> {
        let Characters { address, count, width, is_ascii } = self.characters(memory, object)?;
        let mut text = Text::EMPTY;
        if is_ascii {
            text.length = CAPACITY.min(count as usize);
            memory.bytes(address, &mut text.bytes[..text.length])?;
            return Some(text);
        }
        for index in 0..count {
            let mut bytes = [0; 4];
            memory.bytes(address.wrapping_add(index * width), &mut bytes[..width as usize])?;
            let character = char::from_u32(u32::from_le_bytes(bytes));
            if text.push(character.unwrap_or(char::REPLACEMENT_CHARACTER)).is_none() {
                break;
            }
        }
        Some(text)
    }
}
