//! What a rank did in sum: its calls, and its time while only totals were kept.

use std::collections::BTreeMap;
use std::ops::Range;

use laggard_format::meta::Total;
use laggard_model::{CallTotal, Label, PathId, RegionKind, Timeline};

use super::samples::{Sample, SampledStacks};
use super::scale::{MAX_TICKS, Ticks, bounded};
use super::sites::Sites;
use super::stacks::SharedTree;

/// The calls in the streams and those that were only `counted`, by function.
pub(super) fn of_calls(
    tree: &mut SharedTree,
    sites: &Sites,
    counted: &BTreeMap<String, Total>,
) -> Vec<CallTotal> {
    let mut sums = BTreeMap::new();
    let mut add = |function, count, ticks, bytes_sent| {
        let sum = sums.entry(function).or_insert(CallTotal::none(function));
        sum.add(count, ticks, bytes_sent);
        sum.time = sum.time.min(MAX_TICKS);
    };
    for site in sites.iter().filter(|site| site.count > 0) {
        tree.weigh_call_site(site.path, &site.stack, site.ticks as u64);
        // The governor's holds have sites too.
        if tree.tree.kind(site.path) == RegionKind::Mpi {
            add(tree.tree.region_of(site.path), site.count, site.ticks, site.bytes_sent);
        }
    }
    for total in counted.values() {
        let function = tree.tree.region(&total.function, RegionKind::Mpi);
        add(function, total.count, bounded(total.ticks), total.bytes_sent);
    }
    sums.into_values().collect()
}

/// Divides the main thread's time in which only totals were kept: MPI calls get their exact time, and samples share the rest.
pub(super) fn profile(
    tree: &mut SharedTree,
    main: &Timeline,
    counted: &BTreeMap<String, Total>,
    probe: f64,
    samples: &[Sample],
    stacks: &mut SampledStacks,
) -> Vec<(PathId, Ticks)> {
    let segments = main.activities.iter().zip(main.times.windows(2));
    let is_counted = |path| tree.tree.label(path) == Some(Label::OnlyTotals);
    let spans = segments.filter(|(activity, _)| activity.path().is_ok_and(is_counted));
    let spans: Vec<Range<Ticks>> = spans.map(|(_, times)| times[0]..times[1]).collect();
    if spans.is_empty() {
        return Vec::new();
    }
    let is_within = |time| {
        spans
            .get(spans.partition_point(|span| span.end <= time))
            .is_some_and(|span| span.start <= time)
    };
    let length: f64 = spans.iter().map(|span| (span.end - span.start) as f64).sum();
    let in_mpi: f64 = counted.values().map(|total| bounded(total.ticks) as f64).sum();
    // Several threads can be in MPI at once, so that their sum must be scaled down to fit.
    let factor = (length / in_mpi.max(1.0)).min(1.0);
    let mut times = BTreeMap::<PathId, f64>::new();
    for total in counted.values() {
        let path = tree.child(None, &total.function, RegionKind::Mpi);
        times.insert(path, bounded(total.ticks) as f64 * factor);
    }

    let probe = probe.min(length - in_mpi * factor);
    if probe > 0.0 {
        times.insert(tree.labelled(None, Label::Probe), probe);
    }

    let outside_mpi = length - in_mpi * factor - probe;
    let samples = samples.iter().filter(|sample| is_within(sample.time) && sample.weight > 0);
    let total_weight: f64 = samples.clone().map(|sample| f64::from(sample.weight)).sum();
    for sample in samples {
        let path = stacks.path_in_state(tree, sample.stack, sample.state, None);
        *times.entry(path).or_default() += outside_mpi * f64::from(sample.weight) / total_weight;
    }
    if total_weight == 0.0 {
        let path = tree.child(None, "the code between MPI calls", RegionKind::Unsampled);
        times.insert(path, outside_mpi);
    }
    times.into_iter().map(|(path, time)| (path, time as Ticks)).collect()
}
