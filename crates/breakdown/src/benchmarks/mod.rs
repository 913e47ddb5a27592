//! The network that the output of the OSU or Intel benchmarks describes.

mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use crate::input::read_text;
use crate::{Error, Network};
use tables::{Kind, Table};

const REMEDY: &str = "give the output of osu_latency (also with osu_bw's) or of IMB's PingPong";

/// Reads the output of `osu_latency` or IMB's PingPong, and any of `osu_bw` or `osu_mbw_mr`.
/// Tables may be in one file or several, among the other lines of a job's log.
pub fn read_benchmarks(paths: &[impl AsRef<Path>]) -> Result<Network, Error> {
    read(paths, None)
}

/// As [`read_benchmarks`], but files that give only a bandwidth will do: `latency` is then kept.
pub fn read_benchmarks_with_latency(
    paths: &[impl AsRef<Path>],
    latency: f64,
) -> Result<Network, Error> {
    read(paths, Some(latency))
}

fn read(paths: &[impl AsRef<Path>], latency: Option<f64>) -> Result<Network, Error> {
    let mut tables = Vec::new();
    for path in paths.iter().map(AsRef::as_ref) {
        let found = tables::find(path, &read_text(path, 256)?)?;
        if found.is_empty() {
            let cause = "it has no table under a heading like `# Size  Latency (us)` or `#bytes #repetitions t[usec]`";
            return Err(Error::in_file(path, format!("{cause}; {REMEDY}")));
        }
        tables.extend(found);
    }
    let mut notes = Vec::new();
    let times = best(&tables, [Kind::PingPong, Kind::BusyPingPong], &mut notes)?;
    let rates = best(&tables, [Kind::Stream, Kind::Streams], &mut notes)?;
    let peak = rates.as_ref().and_then(|table| {
        let peak = table.rows.iter().map(|row| row.1).fold(0.0, f64::max);
        (peak > 0.0 && table.rows.last()?.0 >= 1 << 14).then_some(peak)
    });
    let titles: Vec<_> = times.iter().chain(&rates).map(|table| table.title.as_str()).collect();
    let curve = match (&times, latency.filter(|_| peak.is_some())) {
        (Some(table), _) => table.rows.clone(),
        (None, Some(latency)) => {
            notes.push("The benchmark gives no latency, so that is left as it was.".to_owned());
            vec![(0, latency)]
        }
        (None, None) => return Err(no_latency(&tables)),
    };
    let mut network = Network::new(titles.join(" and "), curve.clone());
    network.bytes_per_second = peak.or(network.bytes_per_second);
    network.gap = rates.filter(|table| table.kind == Kind::Stream).and_then(|table| {
        // Two decimals say little of a low rate, so the largest of the small sizes is taken.
        let &(size, rate) = table.rows.iter().rfind(|row| (1..=8).contains(&row.0))?;
        (rate > 0.0).then(|| size as f64 / rate)
    });
    let (smallest, largest) = (curve[0].0, curve[curve.len() - 1].0);
    if smallest > 64 {
        notes.push(format!(
            "The benchmark starts at {smallest} bytes, so smaller messages are taken to be as slow."
        ));
    }
    if network.bytes_per_second.is_none() {
        notes.push(format!("The benchmark stops at {largest} bytes, and shows no bandwidth."));
    } else if peak.is_none() && largest < 1 << 18 {
        notes.push(format!("The benchmark stops at {largest} bytes, so its bandwidth is rough."));
    }
    network.notes = notes;
    Ok(network)
}

fn no_latency(tables: &[Table]) -> Error {
    let is_ping_pong = |table: &&Table| matches!(table.kind, Kind::PingPong | Kind::BusyPingPong);
    let Some(table) = tables.iter().find(is_ping_pong).or(tables.first()) else {
        return Error(format!("no file was named; {REMEDY}"));
    };
    let cause = match table.kind {
        Kind::Other => "does not time messages between two ranks",
        _ if table.rows.is_empty() => "has no rows",
        _ => "gives no latency",
    };
    Error::at(table.path, table.line, format!("the table of {} {cause}; {REMEDY}", table.title))
}

fn median(mut values: Vec<f64>) -> f64 {
    values.sort_by(f64::total_cmp);
    (values[(values.len() - 1) / 2] + values[values.len() / 2]) / 2.0
}

/// The tables of the first of these kinds that has any, as one. Repeated runs give their median.
fn best<'a>(
    tables: &[Table<'a>],
    kinds: [Kind; 2],
    notes: &mut Vec<String>,
) -> Result<Option<Table<'a>>, Error> {
    let of = |kind| tables.iter().filter(move |table| table.kind == kind && !table.rows.is_empty());
    let Some(first) = kinds.into_iter().find_map(|kind| of(kind).next()) else { return Ok(None) };
    let mut by_size: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for table in of(first.kind) {
        let ratio = |&(size, value): &(u64, f64)| {
            let at = first.rows.binary_search_by_key(&size, |row| row.0).ok()?;
            Some(value / first.rows[at].1).filter(|ratio| ratio.is_normal())
        };
        let ratios: Vec<_> = table.rows.iter().filter_map(ratio).collect();
        let ratio = if ratios.is_empty() { 1.0 } else { median(ratios) };
        if ratio.max(ratio.recip()) > 1.5 {
            let (path, line) = (first.path.display(), first.line);
            let cause = format!(
                "this table's figures are {ratio:.2} times those of {path}, line {line}, so they describe different networks; keep the one that you mean"
            );
            return Err(Error::at(table.path, table.line, cause));
        }
        notes.extend(table.notes.iter().map(|note| format!("{}: {note}", table.path.display())));
        table.rows.iter().for_each(|&(size, value)| by_size.entry(size).or_default().push(value));
    }
    let count = of(first.kind).count();
    if count > 1 {
        notes.push(format!("There are {count} tables of {}; their median is used.", first.title));
    }
    if first.kind == kinds[1] {
        notes.push(format!("{} was measured with several pairs of ranks at once.", first.title));
    }
    let mut merged = first.clone();
    merged.rows = by_size.into_iter().map(|(size, values)| (size, median(values))).collect();
    Ok(Some(merged))
}
