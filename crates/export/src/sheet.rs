//! One CSV file, in which text stays text.

use std::fmt::Write;
use std::fs::File;
use std::io;
use std::path::Path;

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

pub(crate) struct Sheet {
    file: csv::Writer<File>,
    cell: String,
}

impl Sheet {
    /// `columns` are separated by spaces.
    pub fn create(path: &Path, columns: &str) -> io::Result<Sheet> {
        let mut file = csv::Writer::from_path(path)?;
        file.write_record(columns.split_whitespace())?;
        Ok(Sheet { file, cell: String::new() })
    }

    pub fn row(&mut self, cells: &[&dyn Cell]) -> io::Result<()> {
        for cell in cells {
            self.cell.clear();
            cell.write(&mut self.cell);
            self.file.write_field(&self.cell)?;
        }
        Ok(self.file.write_record(None::<&[u8]>)?)
    }

    pub fn finish(mut self) -> io::Result<()> {
        self.file.flush()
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
