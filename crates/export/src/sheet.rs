//! One CSV file, in which text stays text.

use std::fmt::Write;
use std::fs::File;
use std::io;

use laggard_output::sanitise;

/// What a cell can hold.
pub(crate) trait Cell {
    fn write(&self, out: &mut String);
}

macro_rules! numbers {
    ($($number:ty)*) => {$(
        impl Cell for $number {
            fn write(&self, out: &mut String) {
                let _ = write!(out, "{self}");
            }
        }
    )*};
}
numbers!(u32 u64 usize f64 bool);

impl Cell for &str {
    /// A spreadsheet takes what begins with one of these signs for a formula.
    fn write(&self, out: &mut String) {
        let text = sanitise(self);
        if text.trim_start().starts_with(['=', '+', '-', '@', '＝', '＋', '－', '＠']) {
            out.push('\'');
        }
        // Where the semicolon separates cells, a formula could also begin after one.
        let mut is_start = false;
        for letter in text.chars() {
            if is_start && "=+-@".contains(letter) {
                out.push('\'');
            }
            is_start = letter == ';' || is_start && (letter == '"' || letter.is_whitespace());
            out.push(letter);
        }
    }
}

impl Cell for String {
    fn write(&self, out: &mut String) {
        self.as_str().write(out);
    }
}

impl<T: Cell> Cell for Option<T> {
    fn write(&self, out: &mut String) {
        self.iter().for_each(|value| value.write(out));
    }
}

pub(crate) struct Sheet<W: io::Write = File> {
    file: csv::Writer<W>,
    cell: String,
}

impl<W: io::Write> Sheet<W> {
    /// `columns` are separated by spaces.
    pub fn new(out: W, columns: &str) -> io::Result<Self> {
        let mut file = csv::Writer::from_writer(out);
        file.write_record(columns.split_whitespace())?;
        Ok(Sheet { file, cell: String::new() })
    }

    pub fn row(&mut self, cells: &[&dyn Cell]) -> io::Result<()> {
        for cell in cells {
            self.cell.clear();
            cell.write(&mut self.cell);
            self.file.write_field(&self.cell).map_err(unwrapped)?;
        }
        self.file.write_record(None::<&[u8]>).map_err(unwrapped)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
    }
}

/// Keeps the kind of an error in writing, by which a closed pipe is known.
fn unwrapped(error: csv::Error) -> io::Error {
    match error.kind() {
        csv::ErrorKind::Io(own) => io::Error::new(own.kind(), error),
        _ => error.into(),
    }
}

#[test]
fn text_cannot_become_a_formula() {
    let written = ["=1+1", " @SUM(A1)", "\t-2", "a; =b", "operator-", "a\nb"].map(|text| {
        let mut cell = String::new();
        text.write(&mut cell);
        cell
    });
    assert_eq!(written, ["'=1+1", "' @SUM(A1)", "\\t-2", "a; '=b", "operator-", "a\\nb"]);
}
