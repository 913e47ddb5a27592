//! The encodings of numbers, strings and record lengths.
//!
//! Most numbers are *compressed*: a byte that gives a width, then that many bytes in the writer's
//! byte order. Width 0 is the number 0, and width 255 is all ones, which means "undefined".

const LITTLE_ENDIAN: u8 = 0x42;
const BIG_ENDIAN: u8 = 0x23;
const HEADER: u8 = 3;

/// For each width, the bits of a number that has it.
pub(crate) const MASKS: [u64; 9] = {
    let (mut masks, mut width) = ([u64::MAX; 9], 0);
    while width < 8 {
        masks[width] = (1 << (8 * width)) - 1;
        width += 1;
    }
    masks
};

/// A position in a chunk. Every read gives `None` where the bytes run out or make no sense.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    /// The same bytes if they are little-endian, and otherwise none. One bounds check on these
    /// decides whether a number can be read with a single load.
    little_endian: &'a [u8],
    /// A chunk is at most 16 MiB, and in 32 bits adding to a position needs no check.
    pub(crate) at: u32,
}

impl<'a> Cursor<'a> {
    /// Reads the two bytes that open a chunk or an anchor file and give its byte order.
    pub(crate) fn after_header(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [HEADER, LITTLE_ENDIAN, ..] => Some(Cursor { bytes, little_endian: bytes, at: 2 }),
            [HEADER, BIG_ENDIAN, ..] => Some(Cursor { bytes, little_endian: &[], at: 2 }),
            _ => None,
        }
    }

    /// What is left, if it is little-endian.
    pub(crate) fn little_endian_rest(&self) -> &'a [u8] {
        self.little_endian.get(self.at as usize..).unwrap_or_default()
    }

    pub(crate) fn remaining(&self) -> usize {
        self.bytes.len().saturating_sub(self.at as usize)
    }

    #[inline(always)]
    pub(crate) fn u8(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at as usize)?;
        self.at += 1;
        Some(byte)
    }

    #[inline(always)]
    fn peek<const N: usize>(&self) -> Option<&'a [u8; N]> {
        self.little_endian.get(self.at as usize..self.at as usize + N)?.try_into().ok()
    }

    /// An uncompressed number of at most eight bytes.
    #[inline(always)]
    pub(crate) fn fixed(&mut self, width: u8) -> Option<u64> {
        let value = match self.peek() {
            Some(word) => u64::from_le_bytes(*word) & MASKS[usize::from(width)],
            None => assemble(self.bytes, self.at, width, self.little_endian.is_empty())?,
        };
        self.at += u32::from(width);
        Some(value)
    }

    #[inline(always)]
    fn compressed(&mut self, widest: u8) -> Option<u64> {
        if let Some(&[width, ref word @ ..]) = self.peek::<9>()
            && width <= widest
        {
            self.at += 1 + u32::from(width);
            return Some(u64::from_le_bytes(*word) & MASKS[usize::from(width)]);
        }
        let width = self.u8()?;
        let value = match width {
            u8::MAX => return Some(u64::MAX),
            _ if width > widest => return None,
            _ => assemble(self.bytes, self.at, width, self.little_endian.is_empty())?,
        };
        self.at += u32::from(width);
        Some(value)
    }

    #[inline(always)]
    pub(crate) fn u32(&mut self) -> Option<u32> {
        self.compressed(4).map(|value| value as u32)
    }

    #[inline(always)]
    pub(crate) fn u64(&mut self) -> Option<u64> {
        self.compressed(8)
    }

    /// Bytes up to a zero byte, which is passed.
    pub(crate) fn string(&mut self) -> Option<&'a [u8]> {
        let rest = self.bytes.get(self.at as usize..)?;
        let length = rest.iter().position(|&byte| byte == 0)?;
        self.at += length as u32 + 1;
        Some(&rest[..length])
    }

    /// Reads a record's length, and gives the position at which the record ends.
    #[inline(always)]
    pub(crate) fn record_end(&mut self) -> Option<u32> {
        let length = match self.u8()? {
            u8::MAX => u32::try_from(self.fixed(8)?).ok()?,
            short => short.into(),
        };
        let end = u64::from(self.at) + u64::from(length);
        (end <= self.bytes.len() as u64).then_some(end as u32)
    }

    /// Passes a record, and gives a cursor that is confined to its fields.
    #[inline(always)]
    pub(crate) fn record(&mut self) -> Option<Cursor<'a>> {
        let end = self.record_end()?;
        Some(Cursor {
            bytes: &self.bytes[..end as usize],
            little_endian: self.little_endian.get(..end as usize).unwrap_or_default(),
            at: std::mem::replace(&mut self.at, end),
        })
    }

    /// Reads `count` compressed numbers. Each takes a byte or more, which bounds the allocation.
    pub(crate) fn list(&mut self, count: u64) -> Option<Vec<u64>> {
        let count = usize::try_from(count).ok().filter(|&count| count <= self.remaining())?;
        let mut values = Vec::with_capacity(count);
        for _ in 0..count {
            values.push(self.u64()?);
        }
        Some(values)
    }
}

#[cold]
#[inline(never)]
fn assemble(bytes: &[u8], at: u32, width: u8, big_endian: bool) -> Option<u64> {
    let bytes = bytes.get(at as usize..)?.get(..width.into())?.iter();
    let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    Some(if big_endian { bytes.fold(0, append) } else { bytes.rev().fold(0, append) })
}
