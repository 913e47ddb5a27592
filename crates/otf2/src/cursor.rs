//! The encodings of numbers, strings and record lengths.
//!
//! Most numbers are *compressed*: a byte that gives a width, then that many bytes in the writer's
//! byte order. Width 0 is the number 0, and width 255 is all ones, which means "undefined".

const LITTLE_ENDIAN: u8 = 0x42;
const BIG_ENDIAN: u8 = 0x23;
const HEADER: u8 = 3;

/// A position in a chunk. Every read gives `None` where the bytes run out or make no sense.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Cursor<'a> {
    bytes: &'a [u8],
    pub(crate) at: usize,
    big_endian: bool,
}

impl<'a> Cursor<'a> {
    /// Reads the two bytes that open a chunk or an anchor file and give its byte order.
    pub(crate) fn after_header(bytes: &'a [u8]) -> Option<Self> {
        match bytes {
            [HEADER, order @ (LITTLE_ENDIAN | BIG_ENDIAN), ..] => {
                Some(Cursor { bytes, at: 2, big_endian: *order == BIG_ENDIAN })
            }
            _ => None,
        }
    }

    pub(crate) fn remaining(&self) -> usize {
        self.bytes.len().saturating_sub(self.at)
    }

    #[inline(always)]
    pub(crate) fn u8(&mut self) -> Option<u8> {
        let byte = *self.bytes.get(self.at)?;
        self.at += 1;
        Some(byte)
    }

    /// An uncompressed number of at most eight bytes.
    #[inline(always)]
    pub(crate) fn fixed(&mut self, width: usize) -> Option<u64> {
        let rest = self.bytes.get(self.at..)?;
        self.at += width;
        match rest.first_chunk() {
            // One load and a mask cost less than a branch on the width.
            Some(word) if !self.big_endian => {
                const MASKS: [u64; 9] = {
                    let (mut masks, mut width) = ([u64::MAX; 9], 0);
                    while width < 8 {
                        masks[width] = (1 << (8 * width)) - 1;
                        width += 1;
                    }
                    masks
                };
                Some(u64::from_le_bytes(*word) & MASKS[width])
            }
            _ => Some(assemble(rest.get(..width)?, self.big_endian)),
        }
    }

    #[inline(always)]
    fn compressed(&mut self, widest: u8) -> Option<u64> {
        match self.u8()? {
            width if width <= widest => self.fixed(width.into()),
            u8::MAX => Some(u64::MAX),
            _ => None,
        }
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
        let rest = self.bytes.get(self.at..)?;
        let length = rest.iter().position(|&byte| byte == 0)?;
        self.at += length + 1;
        Some(&rest[..length])
    }

    /// Reads a record's length, and gives the position at which the record ends.
    #[inline(always)]
    pub(crate) fn record_end(&mut self) -> Option<usize> {
        let length = match self.u8()? {
            u8::MAX => usize::try_from(self.fixed(8)?).ok()?,
            short => short.into(),
        };
        self.at.checked_add(length).filter(|&end| end <= self.bytes.len())
    }

    /// Passes a record, and gives a cursor that is confined to its fields.
    pub(crate) fn record(&mut self) -> Option<Cursor<'a>> {
        let end = self.record_end()?;
        let fields = Cursor { bytes: &self.bytes[..end], ..*self };
        self.at = end;
        Some(fields)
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

#[inline(never)]
fn assemble(bytes: &[u8], big_endian: bool) -> u64 {
    let append = |value: u64, byte: &u8| value << 8 | u64::from(*byte);
    if big_endian { bytes.iter().fold(0, append) } else { bytes.iter().rev().fold(0, append) }
}
