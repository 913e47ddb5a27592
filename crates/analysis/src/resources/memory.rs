//! Memory that is close to a limit, or past it.

use std::collections::BTreeMap;

use laggard_model::describe_ranks;
use laggard_model::resources::{Metric, Resources};

use super::Case;
use super::node::{Host, seconds};
use crate::words::describe_bytes;
use crate::{describe_seconds, describe_share};

/// The share of a control group's limit from which memory is near it.
const NEAR_LIMIT: f64 = 0.8;
/// The same for the node, part of whose memory is never the job's.
const NEAR_FULL: f64 = 0.93;

fn peak(rank: &Resources) -> u64 {
    let peaks = [Metric::PeakResident, Metric::Resident]
        .map(|metric| Some(rank.series(metric, 0u32)?.peak));
    peaks.into_iter().flatten().max().unwrap_or(0)
}

pub(super) fn find(host: &Host) -> Vec<Case> {
    let mut groups = BTreeMap::<&(String, u64), Vec<&Resources>>::new();
    for &rank in &host.ranks {
        rank.setup
            .memory_limit
            .iter()
            .for_each(|limit| groups.entry(limit).or_default().push(rank));
    }
    let in_group = |(&(_, limit), ranks): (&(String, u64), Vec<&Resources>)| {
        let seen = ranks
            .iter()
            .filter_map(|rank| Some(rank.series(Metric::GroupMemory, 0u32)?.peak))
            .max()?;
        // A single rank's exact peak also shows what fell between two readings.
        let used = ranks.iter().map(|rank| peak(rank)).fold(seen, u64::max).min(limit);
        let kills = ranks.iter().filter_map(|rank| rank.growth(Metric::GroupKills, 0u32)).max();
        let advice = "Ask for more (`sbatch --mem`, or the container's memory limit), or spread the ranks over more nodes.";
        case(host, &ranks, (used, limit, NEAR_LIMIT), kills, "the cgroup's limit", advice)
    };
    let mut cases: Vec<Case> = groups.into_iter().filter_map(in_group).collect();
    let total = host.reader.node.as_ref().and_then(|node| node.memory);
    if let (Some(total), Some(available), true) =
        (total, host.reader.series(Metric::Available, 0u32), cases.is_empty())
    {
        let used = total.saturating_sub(available.least);
        // A kill at some other group's limit counts for the node too, so it needs a full node.
        let kills = host
            .reader
            .growth(Metric::NodeKills, 0u32)
            .filter(|_| used as f64 >= NEAR_LIMIT * total as f64);
        let advice =
            "Start fewer ranks a node, use nodes with more memory, or check what else runs there.";
        cases.extend(case(
            host,
            &host.ranks,
            (used, total, NEAR_FULL),
            kills,
            "the node's memory",
            advice,
        ));
    }
    cases
}

fn case(
    host: &Host,
    ranks: &[&Resources],
    (used, limit, near): (u64, u64, f64),
    kills: Option<u64>,
    what: &str,
    advice: &str,
) -> Option<Case> {
    let (share, kills) = (used as f64 / limit.max(1) as f64, kills.unwrap_or(0));
    if share < near && kills == 0 {
        return None;
    }
    let largest = ranks.iter().max_by_key(|rank| peak(rank))?;
    let numbers: Vec<u32> = ranks.iter().map(|rank| rank.rank).collect();
    let stalled = seconds(host.reader.growth(Metric::MemoryPressure, 0u32));
    let mut message = format!(
        "Memory reached {} of {what} for {} on {}: {} of {}. The largest is rank {}, with {}.",
        describe_share(share),
        describe_ranks(&numbers),
        host.name,
        describe_bytes(used),
        describe_bytes(limit),
        largest.rank,
        describe_bytes(peak(largest)),
    );
    if kills > 0 {
        message += &format!(" Processes killed for lack of memory: {kills}.");
    }
    if stalled >= 0.01 {
        message +=
            &format!(" Tasks on the node stalled on memory for {}.", describe_seconds(stalled));
    }
    Some(Case {
        kind: "memory_limit",
        message,
        advice: advice.into(),
        ranks: numbers,
        seconds: stalled,
    })
}
