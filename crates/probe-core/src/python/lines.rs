//! Decodes the tables that give each instruction its line. CPython has had three formats.
//!
//! A table may have been copied while it was freed, so any bytes give some result.

/// The offsets at which the line changes, each with the new line. Instructions without a line count
/// as part of the one before.
pub fn decode(minor: u8, table: &[u8], first_line: u32) -> Vec<(u32, u32)> {
    let mut lines = Lines { offset: 0, line: first_line, changes: Vec::new() };
    match minor {
        9 => lines.read_steps(table),
        10 => lines.read_ranges(table),
        _ => _ = lines.read_locations(table),
    }
    lines.changes
}

struct Lines {
    offset: u32,
    line: u32,
    changes: Vec<(u32, u32)>,
}

impl Lines {
    fn skip(&mut self, bytes: u8) {
        self.offset = self.offset.saturating_add(bytes.into());
    }

    fn move_line(&mut self, change: i32) {
        self.line = self.line.wrapping_add_signed(change);
        self.changes.pop_if(|&mut (offset, _)| offset == self.offset);
        // A module's first instruction is on line 0.
        if self.line != 0 && self.changes.last().is_none_or(|&(_, line)| line != self.line) {
            self.changes.push((self.offset, self.line));
        }
    }

    /// 3.9: pairs of a step in bytes, and the change of line after it.
    fn read_steps(&mut self, table: &[u8]) {
        for &[bytes, change] in table.as_chunks().0 {
            self.skip(bytes);
            self.move_line((change as i8).into());
        }
    }

    /// 3.10: pairs of a length in bytes, and the change of line before it.
    fn read_ranges(&mut self, table: &[u8]) {
        const NO_LINE: i8 = -128;
        for &[bytes, change] in table.as_chunks().0 {
            if change as i8 != NO_LINE {
                self.move_line((change as i8).into());
            }
            self.skip(bytes);
        }
    }

    /// From 3.11 on: entries whose first byte alone has the top bit. Its next four bits are the form,
    /// and the last three one less than the number of two-byte units that the entry is for.
    fn read_locations(&mut self, table: &[u8]) -> Option<()> {
        for entry in table.chunk_by(|_, next| next & 0x80 == 0) {
            let (first, rest) = entry.split_first()?;
            match first >> 3 & 0xf {
                0..=9 => self.move_line(0),
                form @ 10..=12 => self.move_line(i32::from(form) - 10),
                13 | 14 => self.move_line(signed_number(rest)?),
                _ => {}
            }
            self.skip(2 * ((first & 0b111) + 1));
        }
        Some(())
    }
}

/// Six bits a byte, the lowest first, with a seventh that says that more follow. The lowest bit of
/// all is the sign.
fn signed_number(bytes: &[u8]) -> Option<i32> {
    let last = bytes.iter().position(|byte| byte & 0x40 == 0)?;
    let digits = bytes[..=last].iter().rev();
    let number = digits.fold(0u32, |number, byte| number << 6 | u32::from(byte & 0x3f));
    let size = (number >> 1) as i32;
    Some(if number & 1 == 0 { size } else { -size })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    #[test]
    fn each_format_gives_long_steps_and_steps_back() {
        let expected = [(0, 11), (4, 211), (10, 12)];
        assert_eq!(decode(9, &[0, 1, 4, 127, 0, 73, 6, 0x80, 0, 0xb9], 10), expected);
        assert_eq!(decode(10, &[2, 1, 2, 0x80, 0, 127, 6, 73, 0, 0x81, 2, 0xb8], 10), expected);
        let table = [0xd8, 4, 9, 0xf8, 0xe9, 0x50, 6, 0x80, 0x12, 0xf0, 0x4f, 6, 0, 1, 1];
        assert_eq!(decode(11, &table, 10), expected);
    }

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn any_bytes_give_ascending_offsets(minor in 9..12u8, table: Vec<u8>, first_line: u32) {
            prop_assert!(decode(minor, &table, first_line).is_sorted_by(|a, b| a.0 < b.0));
        }
    }
}
