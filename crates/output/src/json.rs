//! JSON that cannot act on a terminal.

use std::io::{self, BufWriter, Write};

use serde::Serialize;

use crate::Report;
use crate::sanitise::is_active;

/// Writes the report as one JSON document and a line break.
pub fn write_json(report: &Report, out: &mut impl Write) -> io::Result<()> {
    write_json_line(report, out)
}

/// Writes any value as one line of JSON that cannot act on a terminal.
pub fn write_json_line(value: &impl Serialize, out: &mut impl Write) -> io::Result<()> {
    let mut out = BufWriter::with_capacity(1 << 16, out);
    value.serialize(&mut serde_json::Serializer::with_formatter(&mut out, Inert))?;
    out.write_all(b"\n")?;
    out.flush()
}

/// Also escapes the characters that JSON allows in a string but a terminal would act on.
struct Inert;

impl serde_json::ser::Formatter for Inert {
    fn write_string_fragment<W: ?Sized + Write>(
        &mut self,
        out: &mut W,
        text: &str,
    ) -> io::Result<()> {
        if text.bytes().all(|byte| byte < 0x7f) {
            return out.write_all(text.as_bytes());
        }
        text.chars().try_for_each(|c| match is_active(c) {
            true => write!(out, "\\u{:04x}", u32::from(c)),
            false => write!(out, "{c}"),
        })
    }
}
