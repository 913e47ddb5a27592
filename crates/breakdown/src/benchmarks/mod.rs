//! The network that the output of the OSU or Intel benchmarks describes.

mod tables;
#[cfg(test)]
mod tests;

use std::collections::BTreeMap;
use std::path::Path;

use laggard_statistics::median;

use crate::input::read_text;
use crate::network::MIN_BANDWIDTH_BYTES;
use crate::{Error, Network, NetworkCaveat, NetworkSource};
use tables::{BenchmarkTable, TableKind};

/// Up to this size, a message takes no longer than an empty one.
const MAX_LATENCY_BYTES: u64 = 64;
/// Networks reach their full bandwidth at about this size.
const FULL_BANDWIDTH_BYTES: u64 = 1 << 18;
/// Tables whose figures differ by more than this factor are not of one network.
const MAX_SAME_NETWORK_RATIO: f64 = 1.5;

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
    let mut caveats = Vec::new();
    let times = best(&tables, [TableKind::PingPong, TableKind::BusyPingPong], &mut caveats)?;
    let rates = best(&tables, [TableKind::Stream, TableKind::Streams], &mut caveats)?;
    let peak = rates.as_ref().and_then(|table| {
        let peak = table.rows.iter().map(|row| row.1).fold(0.0, f64::max);
        (peak > 0.0 && table.rows.last()?.0 >= MIN_BANDWIDTH_BYTES).then_some(peak)
    });
    let titles: Vec<_> = times.iter().chain(&rates).map(|table| table.title.clone()).collect();
    let curve = match (&times, latency.filter(|_| peak.is_some())) {
        (Some(table), _) => table.rows.clone(),
        (None, Some(latency)) => {
            caveats.push(NetworkCaveat::NoLatency);
            vec![(0, latency)]
        }
        (None, None) => return Err(no_latency(&tables)),
    };
    let mut network = Network::new(NetworkSource::Benchmarks { titles }, curve.clone());
    network.bytes_per_second = peak.or(network.bytes_per_second);
    network.gap = rates.filter(|table| table.kind == TableKind::Stream).and_then(|table| {
        // Two decimals say little of a low rate, so the largest of the small sizes is taken.
        let &(size, rate) = table.rows.iter().rfind(|row| (1..=8).contains(&row.0))?;
        (rate > 0.0).then(|| size as f64 / rate)
    });
    let (smallest, _) = curve[0];
    let (largest, _) = curve[curve.len() - 1];
    if smallest > MAX_LATENCY_BYTES {
        caveats.push(NetworkCaveat::NoSmallSizes { smallest });
    }
    if network.bytes_per_second.is_none() {
        caveats.push(NetworkCaveat::NoBandwidth { largest });
    } else if peak.is_none() && largest < FULL_BANDWIDTH_BYTES {
        caveats.push(NetworkCaveat::RoughBandwidth { largest });
    }
    network.caveats = caveats;
    Ok(network)
}

fn no_latency(tables: &[BenchmarkTable]) -> Error {
    let is_ping_pong = |table: &&BenchmarkTable| {
        matches!(table.kind, TableKind::PingPong | TableKind::BusyPingPong)
    };
    let Some(table) = tables.iter().find(is_ping_pong).or(tables.first()) else {
        return Error(format!("no file was named; {REMEDY}"));
    };
    let cause = match table.kind {
        TableKind::Other => "does not time messages between two ranks",
        _ if table.rows.is_empty() => "has no rows",
        _ => "gives no latency",
    };
    Error::at(table.path, table.line, format!("the table of {} {cause}; {REMEDY}", table.title))
}

/// The tables of the first of these kinds that has any, as one. Repeated runs give their median.
fn best<'a>(
    tables: &[BenchmarkTable<'a>],
    kinds: [TableKind; 2],
    caveats: &mut Vec<NetworkCaveat>,
) -> Result<Option<BenchmarkTable<'a>>, Error> {
    let of = |kind| tables.iter().filter(move |table| table.kind == kind && !table.rows.is_empty());
    let Some(first) = kinds.into_iter().find_map(|kind| of(kind).next()) else { return Ok(None) };
    let mut by_size: BTreeMap<u64, Vec<f64>> = BTreeMap::new();
    for table in of(first.kind) {
        let ratio = |&(size, value): &(u64, f64)| {
            let at = first.rows.binary_search_by_key(&size, |row| row.0).ok()?;
            Some(value / first.rows[at].1).filter(|ratio| ratio.is_normal())
        };
        let ratio = median(table.rows.iter().filter_map(ratio)).unwrap_or(1.0);
        if ratio.max(ratio.recip()) > MAX_SAME_NETWORK_RATIO {
            let path = first.path.display();
            let line = first.line;
            let cause = format!(
                "this table's figures are {ratio:.2} times those of {path}, line {line}, so they describe different networks; keep the one that you mean"
            );
            return Err(Error::at(table.path, table.line, cause));
        }
        caveats.extend(
            table
                .caveats
                .iter()
                .map(|&caveat| NetworkCaveat::InTable(table.path.to_owned(), caveat)),
        );
        table.rows.iter().for_each(|&(size, value)| by_size.entry(size).or_default().push(value));
    }
    let count = of(first.kind).count();
    if count > 1 {
        caveats.push(NetworkCaveat::RepeatedTables { title: first.title.clone(), count });
    }
    if first.kind == kinds[1] {
        caveats.push(NetworkCaveat::SeveralPairs { title: first.title.clone() });
    }
    let mut merged = first.clone();
    merged.rows =
        by_size.into_iter().filter_map(|(size, values)| Some((size, median(values)?))).collect();
    Ok(Some(merged))
}
