//! The runs that a CSV file of stall counters and paths describes.

use std::collections::{BTreeMap, HashMap};
use std::path::{Path, PathBuf};

use laggard_units::parse_seconds;

use super::strays;
use super::table::{CsvTable, Notation};
use crate::Error;
use crate::input::{quoted, read_text};

/// A link that is always stalled would delay a message for ever.
pub const MAX_STALLED_SHARE: f64 = 0.99;

#[derive(Default)]
struct LinkSamples {
    kind: String,
    /// That of its last row.
    line: usize,
    /// The sum of Q over its samples.
    delays: f64,
    samples: f64,
}

#[derive(Default)]
pub struct CountedPath {
    pub name: String,
    /// That of its first row.
    pub line: usize,
    pub rows: usize,
    messages: Option<f64>,
    links: BTreeMap<String, LinkSamples>,
}

/// A ping-pong has a delivery time, and any other run is the job's.
#[derive(Default)]
pub struct CountedRun {
    pub name: String,
    /// Where its first row is.
    pub file: PathBuf,
    pub line: usize,
    pub delivery_seconds: Option<f64>,
    pub run_seconds: Option<f64>,
    pub is_clamped: bool,
    pub paths: BTreeMap<String, CountedPath>,
}

/// What is left of a name for comparing it: letter case and spaces make no difference.
pub fn name_key(name: &str) -> String {
    name.to_lowercase().split_whitespace().collect()
}

impl CountedRun {
    /// The keys of each path and each link on it.
    pub fn links(&self) -> impl Iterator<Item = (&str, &str)> {
        let paths = self.paths.iter();
        paths.flat_map(|(name, path)| path.links.keys().map(move |link| (&**name, &**link)))
    }

    /// The line of a link of this type, if it has one.
    pub fn line_of_type(&self, kind: &str) -> Option<usize> {
        let mut links = self.paths.values().flat_map(|path| path.links.values());
        links.find(|link| link.kind == kind).map(|link| link.line)
    }

    /// Whether none of its times contradicts the other's.
    pub fn may_be(&self, other: &CountedRun) -> bool {
        let is_alike = |a: Option<f64>, b: Option<f64>| a.is_none() || b.is_none() || a == b;
        is_alike(self.time(), other.time())
    }

    pub fn has_time_of(&self, other: &CountedRun) -> bool {
        self.time().is_some() && self.time() == other.time()
    }

    fn time(&self) -> Option<f64> {
        self.delivery_seconds.or(self.run_seconds)
    }

    /// For each type of link, the sum of Q along a path, as a mean over the run's messages.
    pub fn load(&self) -> Result<BTreeMap<&str, f64>, Error> {
        let counts: Vec<_> = self.paths.values().filter_map(|path| path.messages).collect();
        let total = if counts.is_empty() { self.paths.len() as f64 } else { counts.iter().sum() };
        if total == 0.0 || (1..self.paths.len()).contains(&counts.len()) {
            let cause = format!(
                "run {} has no messages, or no count for some paths; give all paths one, or none",
                quoted(&self.name)
            );
            return Err(Error::at(&self.file, self.line, cause));
        }
        let mut load = BTreeMap::new();
        for path in self.paths.values() {
            for link in path.links.values() {
                let weight = path.messages.unwrap_or(1.0) / total;
                *load.entry(link.kind.as_str()).or_default() += weight * link.delays / link.samples;
            }
        }
        Ok(load)
    }
}

/// A column, if the file has it.
type Column<'a> = Option<FoundColumn<'a>>;

#[derive(Clone, Copy)]
struct FoundColumn<'a> {
    index: usize,
    /// The unit in its name.
    unit: &'a str,
}

struct Columns<'a> {
    run: Column<'a>,
    path: Column<'a>,
    link: Column<'a>,
    kind: Column<'a>,
    messages: Column<'a>,
    fraction: Column<'a>,
    stalled: Column<'a>,
    total: Column<'a>,
    delivery: Column<'a>,
    run_time: Column<'a>,
}

impl<'a> Columns<'a> {
    fn find(names: &'a [String]) -> Result<Columns<'a>, String> {
        let find = |stems: &[&str], is_unit: fn(&str) -> bool| {
            let unit = |name: &'a String| {
                let rests = stems.iter().filter_map(|stem| name.strip_prefix(stem));
                rests.map(|rest| rest.trim_start_matches('_')).find(|unit| is_unit(unit))
            };
            let mut found = names
                .iter()
                .enumerate()
                .filter_map(|(index, name)| Some(FoundColumn { index, unit: unit(name)? }));
            match (found.next(), found.next()) {
                (_, Some(_)) => Err(format!("two columns give {}; keep one", stems[0])),
                (first, _) => Ok(first),
            }
        };
        let plain = |name| find(&[name], str::is_empty);
        let time = |unit: &str| unit.is_empty() || parse_seconds(&format!("1{unit}")).is_ok();
        let columns = Columns {
            run: plain("run")?,
            path: plain("path")?,
            link: plain("link")?,
            kind: plain("link_type")?,
            messages: plain("messages")?,
            fraction: find(&["stall"], |unit| matches!(unit, "fraction" | "percent"))?,
            stalled: plain("stalled_cycles")?,
            total: plain("total_cycles")?,
            delivery: find(&["delivery_time", "delivery"], time)?,
            run_time: find(&["run_time", "runtime"], time)?,
        };
        match columns.fraction.or(columns.stalled.and(columns.total)) {
            Some(_) => Ok(columns),
            None => Err("no column gives the stalls; add stall_fraction, stall_percent, or stalled_cycles with total_cycles".into()),
        }
    }

    fn figures(&self) -> [Column<'a>; 6] {
        [self.fraction, self.stalled, self.total, self.messages, self.delivery, self.run_time]
    }
}

/// Empty cells, and what programs write for them, give `None`.
fn cell<'a>(row: &'a csv::StringRecord, column: Column) -> Option<&'a str> {
    let is_missing = |cell: &str| {
        ["", "-", "na", "n/a", "nan", "null"].iter().any(|word| cell.eq_ignore_ascii_case(word))
    };
    row.get(column?.index).filter(|cell| !is_missing(cell))
}

/// Keeps a figure of a run or a path, which may be on one of its rows or on all.
fn agree(known: &mut Option<f64>, new: Option<f64>, what: &str) -> Result<(), String> {
    *known = known.or(new);
    match known.zip(new) {
        Some((old, new)) if (old - new).abs() > 1e-9 * old => Err(format!(
            "the {what} differs from that on an earlier row; give each run and path a name of its own"
        )),
        _ => Ok(()),
    }
}

/// One row, with the way in which its file writes numbers.
#[derive(Clone, Copy)]
struct CounterRow<'a> {
    cells: &'a csv::StringRecord,
    line: usize,
    notation: Notation,
}

impl<'a> CounterRow<'a> {
    /// A number, and the unit that follows it.
    fn number(self, column: Column) -> Result<Option<(f64, &'a str)>, String> {
        cell(self.cells, column).map(|cell| self.notation.number(cell)).transpose()
    }

    fn count(self, column: Column) -> Result<Option<f64>, String> {
        match self.number(column)? {
            Some((_, unit)) if !unit.is_empty() => Err(format!("{} follows a count", quoted(unit))),
            number => Ok(number.map(|(count, _)| count)),
        }
    }

    /// A time whose unit is in the cell, or else in the column's name.
    fn seconds(self, column: Column) -> Result<Option<f64>, String> {
        let Some(((value, unit), column)) = self.number(column)?.zip(column) else {
            return Ok(None);
        };
        let unit = if unit.is_empty() { column.unit } else { unit };
        parse_seconds(&format!("{value}{unit}"))
            .map(Some)
            .map_err(|cause| format!("{cause}, or end the column's name in a unit, like _us"))
    }

    /// A name, which is empty if the file has no such column.
    fn name(self, column: Column, what: &str) -> Result<String, String> {
        match cell(self.cells, column) {
            None if column.is_some() => {
                Err(format!("the row names no {what}; fill it in on every row"))
            }
            name => Ok(name.unwrap_or_default().to_owned()),
        }
    }

    /// p, the share of the time in which the link was stalled.
    fn stalled_share(self, columns: &Columns) -> Result<f64, String> {
        const MISSING: &str =
            "the row does not say how long the link was stalled; fill it in or delete it";
        let is_percent = columns.fraction.is_some_and(|column| column.unit == "percent");
        let fraction = self.number(columns.fraction)?;
        let stalled_cycles = self.count(columns.stalled)?;
        let total_cycles = self.count(columns.total)?;
        let share = match (fraction, stalled_cycles, total_cycles) {
            (Some((value, "")), ..) if !is_percent => value,
            (Some((value, "" | "%")), ..) => value / 100.0,
            (Some((_, unit)), ..) => {
                return Err(format!("{} is no unit for a share of the time", quoted(unit)));
            }
            (None, Some(stalled), Some(total)) if total > 0.0 => stalled / total,
            _ => return Err(MISSING.into()),
        };
        if share > 1.0 {
            return Err(format!(
                "the link is stalled {:.0}% of the time; name a column of percentages stall_percent, and give counters as increases in one unit",
                100.0 * share
            ));
        }
        Ok(share)
    }
}

fn add_row(run: &mut CountedRun, row: CounterRow, columns: &Columns) -> Result<(), String> {
    let stalled = row.stalled_share(columns)?;
    agree(&mut run.delivery_seconds, row.seconds(columns.delivery)?, "delivery time")?;
    agree(&mut run.run_seconds, row.seconds(columns.run_time)?, "run time")?;
    run.is_clamped |= stalled > MAX_STALLED_SHARE;
    let name = row.name(columns.path, "path")?;
    let path = run.paths.entry(name_key(&name)).or_insert_with(|| CountedPath {
        name,
        line: row.line,
        ..CountedPath::default()
    });
    path.rows += 1;
    agree(&mut path.messages, row.count(columns.messages)?, "number of messages")?;
    let kind = name_key(&row.name(columns.kind, "link type")?);
    let link = path.links.entry(name_key(&row.name(columns.link, "link")?));
    let link = link.or_insert_with(|| LinkSamples { kind: kind.clone(), ..LinkSamples::default() });
    if link.kind != kind {
        return Err(format!("the link has the type {} on an earlier row", quoted(&link.kind)));
    }
    link.line = row.line;
    link.delays += 1.0 / (1.0 - stalled.min(MAX_STALLED_SHARE));
    link.samples += 1.0;
    Ok(())
}

/// The runs of one file, in the order of their first rows.
pub fn read(path: &Path) -> Result<Vec<CountedRun>, Error> {
    let table = CsvTable::read(path, &read_text(path, 256)?, ["run", "link"])?;
    let columns =
        Columns::find(&table.names).map_err(|cause| Error::at(path, table.header_line, cause))?;
    let figures =
        table.rows.iter().flat_map(|(_, row)| columns.figures().map(|column| cell(row, column)));
    let notation = Notation::of(figures.flatten());
    let mut runs = Vec::new();
    let mut known = HashMap::new();
    for (line, row) in &table.rows {
        let refuse = |cause| Error::at(path, *line, cause);
        let name = cell(row, columns.run)
            .ok_or_else(|| refuse("the row names no run; fill it in on every row".into()))?;
        let at = *known.entry(name_key(name)).or_insert_with(|| {
            let name = name.to_owned();
            runs.push(CountedRun { name, file: path.into(), line: *line, ..CountedRun::default() });
            runs.len() - 1
        });
        let row = CounterRow { cells: row, line: *line, notation };
        add_row(&mut runs[at], row, &columns).map_err(refuse)?;
    }
    match strays::find(&runs) {
        Some(stray) => Err(Error::at(path, stray.line, stray.cause)),
        None => Ok(runs),
    }
}
