//! Finds the tables of the OSU and Intel benchmarks in a job's log.

use std::path::Path;

use crate::input::quoted;
use crate::{Error, TableCaveat};

/// What a table measures.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum TableKind {
    /// Half a round trip, in seconds.
    PingPong,
    /// The same while other pairs exchange messages too.
    BusyPingPong,
    /// The bytes a second of one stream.
    Stream,
    /// The bytes a second of several streams together.
    Streams,
    /// Something that does not describe the way between two ranks.
    Other,
}

#[derive(Clone, Debug)]
pub struct BenchmarkTable<'a> {
    pub path: &'a Path,
    pub line: usize,
    pub title: String,
    pub kind: TableKind,
    /// By rising size.
    pub rows: Vec<(u64, f64)>,
    pub caveats: Vec<TableCaveat>,
    /// The column of the values, and the factor from their unit to seconds or bytes a second.
    column: usize,
    unit: f64,
    separator: Option<char>,
    last_row: RowShape,
}

/// A last row that has fewer cells or decimals than the one before it was cut off.
#[derive(Clone, Copy, Debug, Default)]
struct RowShape {
    cells: usize,
    /// The decimals of its value.
    decimals: usize,
}

/// A line without a terminal's colour codes.
fn uncoloured(line: &str) -> String {
    let mut parts = line.split("\x1b[");
    let first = parts.next();
    let rests = parts.map(|part| part.split_once(char::is_alphabetic).map_or("", |both| both.1));
    first.into_iter().chain(rests).collect()
}

/// A line without the rank labels and time stamps that launchers and logs put before it.
fn unlabelled(mut line: &str) -> &str {
    loop {
        line = line.trim_start();
        let word = line.split_whitespace().next().unwrap_or_default();
        let is_date = word.len() == 10 && word.matches(['-', '/']).count() == 2;
        line = match line.strip_prefix('[').and_then(|rest| rest.split_once(']')) {
            Some((label, rest)) if !label.contains("pairs") => rest.trim_start_matches("<stdout>:"),
            _ if word.starts_with('#') => return line,
            _ if word.contains(':') || is_date => &line[word.len()..],
            _ => return line,
        };
    }
}

fn cells(line: &str, separator: Option<char>) -> Vec<&str> {
    let cells = line.split(|c: char| separator.map_or(c.is_whitespace(), |known| c == known));
    cells.map(|cell| cell.trim().trim_matches('"')).filter(|cell| !cell.is_empty()).collect()
}

/// The benchmarks print two decimals, so a comma before three digits is left unread.
fn number(cell: &str) -> Option<f64> {
    match cell.split_once(',') {
        Some((whole, decimals)) if decimals.len() < 3 => format!("{whole}.{decimals}").parse().ok(),
        _ => cell.parse().ok(),
    }
}

fn kind_of(title: &str) -> TableKind {
    let title = title.to_lowercase();
    let mut words = title.split_whitespace();
    if words.next() == Some("imb") {
        return match words.next().unwrap_or_default() {
            name if name.starts_with("pingpong") => TableKind::PingPong,
            name if name.starts_with("multi-pingpong") => TableKind::BusyPingPong,
            _ => TableKind::Other,
        };
    }
    // The second word is "MPI" or "MPI-CUDA", but "MPI_Put" for one-sided calls.
    let two_sided = words.next().is_some_and(|word| word == "mpi" || word.starts_with("mpi-"));
    match (words.next().filter(|_| two_sided), words.next()) {
        (Some("latency"), _) => TableKind::PingPong,
        (Some("multi" | "multi-threaded" | "multi-process"), Some("latency")) => {
            TableKind::BusyPingPong
        }
        (Some("bandwidth"), _) => TableKind::Stream,
        (Some("multiple"), Some("bandwidth")) => TableKind::Streams,
        _ => TableKind::Other,
    }
}

impl<'a> BenchmarkTable<'a> {
    /// The table that this line is the heading of, if it is one.
    fn from_heading(
        path: &'a Path,
        line: usize,
        text: &str,
        title: Option<&String>,
    ) -> Result<Option<BenchmarkTable<'a>>, Error> {
        let heading = text.to_lowercase();
        let separator = [';', ','].into_iter().find(|&c| heading.contains(c));
        let mut names = cells(heading.trim_start_matches(['#', '"']), separator);
        names.retain(|name| !matches!(*name, "(b)" | "(bytes)" | "[bytes]"));
        let has = |word: &str| names.iter().any(|name| name.contains(word));
        let is_imb = names.first() == Some(&"bytes") && has("repetitions");
        let is_rate = has("bandwidth") || has("b/s");
        let is_osu = names.first() == Some(&"size") && (is_rate || has("latency"));
        if !is_imb && !is_osu {
            return Ok(None);
        }
        // OSU repeats the heading for each datatype under one title.
        let known = title.filter(|title| title.starts_with("IMB") == is_imb).cloned();
        let mut caveats = Vec::new();
        let title = known.unwrap_or_else(|| {
            let guess = match (is_imb, is_rate) {
                (true, _) if has("t[") => "IMB PingPong",
                (false, true) if has("messages/s") => "OSU MPI Multiple Bandwidth",
                (false, true) => "OSU MPI Bandwidth",
                (false, false) if !has("avg") => "OSU MPI Latency",
                _ => return "a benchmark with no title".to_owned(),
            };
            caveats.push(TableCaveat::NoTitle { line, taken_as: guess });
            guess.to_owned()
        });
        let kind = kind_of(&title);
        let wants_rate = matches!(kind, TableKind::Stream | TableKind::Streams);
        let units: &[_] = match wants_rate {
            true => &[("mb/s", 1e6), ("gb/s", 1e9), ("kb/s", 1e3), ("mib/s", 1048576.0)],
            false => &[("us", 1e-6), ("usec", 1e-6), ("µs", 1e-6), ("ms", 1e-3), ("ns", 1e-9)],
        };
        let unit_of = |name: &str| {
            let mut words = name.split([' ', '(', ')', '[', ']']);
            words.find_map(|word| units.iter().find(|unit| unit.0 == word)).map(|unit| unit.1)
        };
        let found = if is_imb {
            let column = names.iter().position(|n| n.starts_with("t[") || n.starts_with("t_avg["));
            column.and_then(|column| Some((column, unit_of(names[column])?)))
        } else {
            // OSU's names have spaces in them, but its first figure is the mean.
            names.iter().find_map(|name| unit_of(name)).map(|unit| (1, unit))
        };
        let Some((column, unit)) = found.or((kind == TableKind::Other).then_some((1, 1.0))) else {
            let example = if wants_rate { "Bandwidth (MB/s)" } else { "Latency (us) or t[usec]" };
            let cause = format!("{} has no column with a known unit, like {example}", quoted(text));
            return Err(Error::at(path, line, cause));
        };
        Ok(Some(BenchmarkTable {
            path,
            line,
            title,
            kind,
            rows: Vec::new(),
            caveats,
            column,
            unit,
            separator,
            last_row: RowShape::default(),
        }))
    }

    /// Takes a line that is a row, passes over one of the log, and refuses a damaged row.
    fn read(&mut self, line: usize, text: &str, is_unfinished: bool) -> Result<(), String> {
        let cells = cells(text, self.separator);
        let Some(Ok(size)) = cells.first().map(|cell| cell.parse::<u64>()) else { return Ok(()) };
        let last = self.rows.last().map(|row| row.0);
        let is_next_size = last.is_some_and(|last| size == last.saturating_mul(2).max(1));
        let cell = cells.get(self.column).copied().unwrap_or_default();
        let decimals = cell.rsplit_once(['.', ',']).map_or(0, |(_, decimals)| decimals.len());
        let is_figures = cells.iter().take(self.column + 1).all(|cell| number(cell).is_some());
        let may_be_first_row = last.is_none() && cells.len() > 1;
        let is_row = is_next_size || is_figures && (decimals > 0 || may_be_first_row);
        if !is_row {
            return Ok(());
        }
        let is_cut = cells.len() < self.last_row.cells || decimals < self.last_row.decimals;
        if is_unfinished && is_cut || text.contains("time-out") || text.contains("out-of-mem") {
            self.caveats.push(TableCaveat::UnfinishedRow { line });
            return Ok(());
        }
        let value = number(cell).filter(|value| (0.0..1e12).contains(value));
        // A slow link's rate for the smallest sizes is printed as 0.00.
        let is_rate = matches!(self.kind, TableKind::Stream | TableKind::Streams);
        let Some(value) = value.filter(|&value| value > 0.0 || is_rate) else {
            return Err(format!(
                "the row {} has no clear figure above zero in column {}; fix or delete it",
                quoted(text),
                self.column + 1
            ));
        };
        if let Some(last) = last.filter(|&last| size <= last) {
            return Err(format!(
                "size {size} follows size {last}, as if two runs wrote into one table; keep one run's rows"
            ));
        }
        self.last_row = RowShape { cells: cells.len(), decimals };
        self.rows.push((size, value * self.unit));
        Ok(())
    }
}

/// All tables in a text. Those of [`TableKind::Other`] have no rows.
pub fn find<'a>(path: &'a Path, text: &str) -> Result<Vec<BenchmarkTable<'a>>, Error> {
    let mut tables: Vec<BenchmarkTable> = Vec::new();
    let mut title = None;
    // Whether rows of the last table may follow.
    let mut is_open = false;
    for (line, whole) in (1..).zip(text.split_inclusive('\n')) {
        let plain = uncoloured(whole).replace(char::is_whitespace, " ");
        let text = unlabelled(&plain);
        let mut words = text.trim_start_matches(['#', '"']).split([' ', ',', ';', '"']);
        let first = words.find(|word| !word.is_empty()).unwrap_or_default();
        let mut rest = words.filter(|word| !word.is_empty());
        if first == "OSU" && text.contains(" Test") {
            let name: Vec<_> = rest.take_while(|word| *word != "Test").take(8).collect();
            title = Some(format!("OSU {}", name.join(" ")));
            is_open = false;
        } else if first == "Benchmarking" && text.starts_with(['#', '"']) {
            title = Some(format!("IMB {}", rest.next().unwrap_or_default()));
            is_open = false;
        } else if let Some(table) = BenchmarkTable::from_heading(path, line, text, title.as_ref())?
        {
            is_open = table.kind != TableKind::Other;
            tables.push(table);
        } else if let Some(table) = tables.last_mut().filter(|_| is_open) {
            let is_unfinished = !whole.ends_with('\n');
            table.read(line, text, is_unfinished).map_err(|cause| Error::at(path, line, cause))?;
        }
    }
    Ok(tables)
}
