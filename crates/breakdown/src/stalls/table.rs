//! A CSV file as monitoring systems export it and spreadsheets save it.

use std::path::Path;

use crate::Error;
use crate::input::quoted;

/// The header must come within this many lines, which is more than any preamble.
const MAX_HEADER_LINE: usize = 1000;

/// The rows under a header. Cells are trimmed, and each row comes with its line.
pub struct CsvTable {
    pub header_line: usize,
    /// Lower case, with the words joined by `_`: `Run time (s)` is `run_time_s`.
    pub names: Vec<String>,
    pub rows: Vec<(usize, csv::StringRecord)>,
}

fn name_of(cell: &str) -> String {
    let cell = cell.to_lowercase().replace('%', " percent");
    let words = cell.split(|c: char| !c.is_alphanumeric()).filter(|word| !word.is_empty());
    words.collect::<Vec<_>>().join("_")
}

impl CsvTable {
    /// The header is the first line with the columns `needed`, and shows the separator.
    pub fn read(path: &Path, text: &str, needed: [&str; 2]) -> Result<CsvTable, Error> {
        let is_header = |line: &str, separator: u8| {
            let names: Vec<_> = line.split(char::from(separator)).map(name_of).collect();
            needed.iter().all(|name| names.iter().any(|known| known == name))
        };
        let mut start = 0;
        let found =
            (1..=MAX_HEADER_LINE).zip(text.split_inclusive('\n')).find_map(|(number, line)| {
                let separator = b",;\t|".iter().find(|&&separator| is_header(line, separator));
                start += if separator.is_none() { line.len() } else { 0 };
                Some((number, *separator?))
            });
        let Some((header_line, separator)) = found else {
            let [first, second] = needed;
            let cause = format!(
                "it has no header with the columns {first} and {second}, parted by commas, semicolons or tabs"
            );
            return Err(Error::in_file(path, cause));
        };
        let text = &text[start..];
        let mut builder = csv::ReaderBuilder::new();
        builder.delimiter(separator).has_headers(false).flexible(true).trim(csv::Trim::All);
        let mut table = CsvTable { header_line, names: Vec::new(), rows: Vec::new() };
        for record in builder.from_reader(text.as_bytes()).into_records() {
            let record = record.map_err(|error| Error::in_file(path, error))?;
            // A record's position is before the empty lines that precede it.
            let position = record.position().expect("a reader gives positions");
            let empty = text[position.byte() as usize..].bytes().take_while(|&byte| byte == b'\n');
            let line = header_line - 1 + position.line() as usize + empty.count();
            let names = || record.iter().map(name_of);
            if table.names.is_empty() {
                table.names = names().collect();
            } else if record.iter().all(str::is_empty)
                || record[0].starts_with('#')
                || names().zip(&table.names).all(|(name, known)| name == *known)
            {
                continue;
            } else if record.iter().skip(table.names.len()).any(|cell| !cell.is_empty()) {
                let cause =
                    "the row has more cells than the header; put quotes around a cell with a comma";
                return Err(Error::at(path, line, cause));
            } else {
                table.rows.push((line, record));
            }
        }
        Ok(table)
    }
}

/// How one file writes its numbers.
#[derive(Clone, Copy)]
pub struct Notation {
    decimal_mark: Option<char>,
}

/// A cell's number without the spaces and apostrophes that group digits, and its unit.
fn split(cell: &str) -> (String, &str) {
    let is_filler = |c: char| c.is_whitespace() || "'’".contains(c);
    let end = cell.find(|c: char| !c.is_ascii_digit() && !"+-.,eE".contains(c) && !is_filler(c));
    let (number, unit) = cell.split_at(end.unwrap_or(cell.len()));
    (number.replace(is_filler, ""), unit)
}

/// Whether the mark could be there to group thousands.
fn groups(number: &str, mark: char) -> bool {
    let whole = number.split(if mark == ',' { '.' } else { ',' }).next().unwrap_or_default();
    let mut parts = whole.split(mark);
    let first = parts.next().unwrap_or_default();
    let is_group = |part: &str| part.len() == 3 && part.bytes().all(|byte| byte.is_ascii_digit());
    whole.contains(mark) && first.len() <= 3 && !first.starts_with('0') && parts.all(is_group)
}

impl Notation {
    /// The first cell that can be read in one way only decides.
    pub fn of<'a>(mut cells: impl Iterator<Item = &'a str>) -> Notation {
        let decimal_mark = cells.find_map(|cell| {
            let number = split(cell).0;
            let mark = number.chars().rfind(|c| ".,".contains(*c))?;
            match number.matches(mark).count() {
                1 => (!groups(&number, mark)).then_some(mark),
                _ => Some(if mark == ',' { '.' } else { ',' }),
            }
        });
        Notation { decimal_mark }
    }

    /// A number of zero or more, and what follows it.
    pub fn number(self, cell: &str) -> Result<(f64, &str), String> {
        let (mut number, unit) = split(cell);
        let other = if self.decimal_mark == Some(',') { '.' } else { ',' };
        if number.contains(other) {
            if self.decimal_mark.is_none() || !groups(&number, other) {
                return Err(format!(
                    "the {other:?} in {} can be read in two ways; write numbers like 1234.5",
                    quoted(cell)
                ));
            }
            number = number.replace(other, "");
        }
        match number.replace(',', ".").parse() {
            Ok(value) if (0.0..1e30).contains(&value) => Ok((value, unit)),
            _ => Err(format!("{} is not a number of zero or more", quoted(cell))),
        }
    }
}
