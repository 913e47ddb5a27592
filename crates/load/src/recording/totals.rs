//! What a rank did in sum: its calls, and its time while only totals were kept.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_format::meta::Total;
use laggard_model::{CallTotal, PathId, RegionKind};

use super::clocks::LONGEST;
use super::samples::{Sampled, Samples};
use super::sites::Site;
use super::stacks::SharedTree;

fn ticks(total: &Total) -> i64 {
    total.ticks.min(LONGEST as u64) as i64
}

/// The calls in the streams and those that were only counted, by function.
pub(super) fn of_calls(
    tree: &mut SharedTree,
    sites: &[Site],
    counted: &BTreeMap<String, Total>,
) -> Vec<CallTotal> {
    let mut sums = BTreeMap::new();
    let mut add = |function, count: u64, time: i64, bytes_sent: u64| {
        let sum = sums.entry(function).or_insert(CallTotal {
            function,
            count: 0,
            time: 0,
            bytes_sent: 0,
        });
        sum.count = sum.count.saturating_add(count);
        sum.time = (sum.time + time).min(LONGEST);
        sum.bytes_sent = sum.bytes_sent.saturating_add(bytes_sent);
    };
    for site in sites.iter().filter(|site| site.count > 0) {
        tree.weigh_call_site(site.path, &site.stack, site.ticks as u64);
        // The governor's holds have sites too.
        if tree.tree.kind(site.path) == RegionKind::Mpi {
            add(tree.tree.region_of(site.path), site.count, site.ticks, site.bytes_sent);
        }
    }
    for total in counted.values() {
        add(
            tree.tree.region(&total.function, RegionKind::Mpi),
            total.count,
            ticks(total),
            total.bytes_sent,
        );
    }
    sums.into_values().collect()
}

/// Divides a span without detail: MPI calls get their exact time, and samples share the rest.
pub(super) fn profile(
    tree: &mut SharedTree,
    span: Range<i64>,
    counted: &BTreeMap<String, Total>,
    sampled: &[Sampled],
    samples: &mut Samples,
) -> Vec<(PathId, i64)> {
    let length = (span.end - span.start) as f64;
    let in_mpi: f64 = counted.values().map(|total| ticks(total) as f64).sum();
    // Several threads can be in MPI at once.
    let fit = (length / in_mpi.max(1.0)).min(1.0);
    let mut times = BTreeMap::<PathId, f64>::new();
    for total in counted.values() {
        times.insert(tree.child(None, &total.function, RegionKind::Mpi), ticks(total) as f64 * fit);
    }
    let (rest, within) =
        (length - in_mpi * fit, || sampled.iter().filter(|sample| span.contains(&sample.time)));
    let weight: f64 = within().map(|sample| f64::from(sample.weight)).sum();
    for sample in within().filter(|sample| sample.weight > 0) {
        let path = samples.path_in_state(tree, sample.stack, sample.state, None);
        *times.entry(path).or_default() += rest * f64::from(sample.weight) / weight;
    }
    if weight == 0.0 {
        times.insert(tree.child(None, "the code between MPI calls", RegionKind::Unsampled), rest);
    }
    times.into_iter().map(|(path, time)| (path, time as i64)).collect()
}
