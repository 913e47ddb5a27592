//! Turns an archive into one that the installed library can read but not write.
//!
//! A layout has one letter for each field: `c` for a compressed number, `*` for compressed numbers
//! up to the record's end, `n` for a count and that many compressed numbers, `s` for a string, and a
//! digit for that many plain bytes.

use std::fs;
use std::path::Path;

const CHUNK: usize = 256 << 10;

/// The kind that is given to every record whose layout is not listed here.
pub const UNKNOWN: u8 = 200;

#[derive(Clone, Copy, PartialEq)]
pub enum Rewrite {
    BigEndian,
    /// Drops the fields of regions and groups that came after OTF2 1.0.
    Version1,
}

#[derive(Clone, Copy, PartialEq)]
enum File {
    Events,
    Local,
    Global,
}

fn layout(file: File, kind: u8) -> Option<&'static str> {
    Some(match (file, kind) {
        (File::Events, 10) => "8",
        (File::Events, 14 | 15 | 18 | 19 | 22 | 39 | 46 | 55 | 56 | 66..=68 | 83..=85) => "*",
        (File::Events, 11 | 23 | 38 | 53 | 54 | 86) => "1*",
        (File::Local, 5) => "1c1*",
        (File::Local, 6) => "8c8",
        (File::Global, 5 | 12 | 22 | 24 | 34 | 43) => "*",
        (File::Global, 10) => "cs",
        (File::Global, 13 | 14) => "cc1*",
        (File::Global, 15) => "ccc1cccc11c",
        (File::Global, 18) => "cc1n11c",
        _ => return None,
    })
}

/// Passes the fields of a layout, reversing the bytes of each if `swap`, and gives their length.
fn pass(bytes: &mut [u8], layout: &str, swap: bool) -> usize {
    let mut at = 0;
    for field in layout.chars() {
        match field {
            'c' => {
                let width = if bytes[at] == u8::MAX { 0 } else { bytes[at] };
                at += 1 + pass(&mut bytes[at + 1..], &width.to_string(), swap);
            }
            '*' => {
                while at < bytes.len() {
                    at += pass(&mut bytes[at..], "c", swap);
                }
            }
            'n' => {
                let count = if bytes[at] == 0 { 0 } else { bytes[at + 1] };
                at += pass(&mut bytes[at..], &"c".repeat(1 + usize::from(count)), swap);
            }
            's' => at += 1 + bytes[at..].iter().position(|&byte| byte == 0).unwrap(),
            digit => {
                let width = digit.to_digit(10).unwrap() as usize;
                if swap {
                    bytes[at..at + width].reverse();
                }
                at += width;
            }
        }
    }
    at
}

fn swap_attributes(bytes: &mut [u8]) {
    let mut at = pass(bytes, "c", true);
    while at < bytes.len() {
        at += pass(&mut bytes[at..], "c1", true);
        let value = match bytes[at - 1] {
            1 | 5 => "1",
            2 | 6 => "2",
            9 => "4",
            10 => "8",
            _ => "c",
        };
        at += pass(&mut bytes[at..], value, true);
    }
}

impl Rewrite {
    pub fn archive(self, anchor: &Path) {
        let mut bytes = fs::read(anchor).unwrap();
        self.file(&anchor.with_extension("def"), File::Global);
        if self == Rewrite::Version1 {
            bytes[9] = 1;
        } else {
            bytes[1] = 0x23;
            pass(&mut bytes, "11s11111881188sss4844", true);
            for entry in fs::read_dir(anchor.with_extension("")).unwrap() {
                let path = entry.unwrap().path();
                let is_events = path.extension().unwrap() == "evt";
                self.file(&path, if is_events { File::Events } else { File::Local });
            }
        }
        fs::write(anchor, bytes).unwrap();
    }

    fn file(self, path: &Path, file: File) {
        let mut bytes = fs::read(path).unwrap();
        bytes.chunks_mut(CHUNK).for_each(|chunk| self.chunk(chunk, file));
        fs::write(path, bytes).unwrap();
    }

    fn chunk(self, chunk: &mut [u8], file: File) {
        let swap = self == Rewrite::BigEndian;
        chunk[1] = if swap { 0x23 } else { chunk[1] };
        let mut at = pass(chunk, "1188", swap);
        while let kind @ 5.. = chunk[at] {
            let bare = match (file, kind) {
                (File::Events, 5) => "18",
                (File::Events, 12 | 13 | 16 | 17 | 20 | 21 | 24 | 28..=30) => "1c",
                _ => "",
            };
            if !bare.is_empty() {
                at += pass(&mut chunk[at..], bare, swap);
                continue;
            }
            let (header, mut length) = match chunk[at + 1] {
                u8::MAX => {
                    ("118", usize::from_le_bytes(chunk[at + 2..at + 10].try_into().unwrap()))
                }
                short => ("11", short.into()),
            };
            let start = at + pass(&mut chunk[at..], header, swap);
            let fields = &mut chunk[start..start + length];
            match (self, layout(file, kind)) {
                (Rewrite::Version1, _) if kind == 15 || kind == 18 => {
                    let old = pass(fields, if kind == 15 { "ccc1ccc" } else { "cc1n" }, false);
                    chunk[start + old..].rotate_left(length - old);
                    (chunk[at + 1], length) = (old as u8, old);
                }
                (Rewrite::Version1, _) => {}
                _ if (file, kind) == (File::Events, 6) => swap_attributes(fields),
                (_, Some(layout)) => assert_eq!(pass(fields, layout, true), length),
                (_, None) => chunk[at] = UNKNOWN,
            }
            at = start + length;
        }
    }
}
