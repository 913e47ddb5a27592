//! Memory that the library sets aside for each peer, and that grows with the job.

use std::cmp::Reverse;
use std::collections::{BTreeMap, BTreeSet};

use laggard_model::{CollectiveOp, Run};

use super::{Accounted, finding, remedies};
use crate::words::count;
use crate::{Finding, describe_bytes};

/// Shared buffers are worth a word once a node has this much for each of its ranks. Mapping the
/// others' costs a rank nothing but addresses.
const LEAST_SHARED: u64 = 24 << 20;
/// Private memory for peers is, once a rank has this much.
const LEAST_PRIVATE: u64 = 16 << 20;

/// The ranks that one exchanges messages with. `None` if that may be all.
fn partners(run: &Run, rank: Accounted) -> Option<BTreeSet<u32>> {
    let mut partners = BTreeSet::new();
    rank.process.undetailed.is_empty().then_some(())?;
    for thread in &rank.process.threads {
        let reaches_all = |segment: laggard_model::Segment, op| {
            let name = thread.activities[segment.index()].path().map(|path| run.tree.name(path));
            let has = |part| name.is_ok_and(|name| name.contains(part));
            op == CollectiveOp::Fence || ["lltoall", "atherv", "catterv"].into_iter().any(has)
        };
        if !thread.skipped.is_empty()
            || thread.collectives.iter().any(|own| reaches_all(own.start, own.op))
        {
            return None;
        }
        partners.extend(thread.sends.iter().chain(&thread.receives).map(|own| own.envelope.peer.0));
        partners.extend(thread.epochs.iter().flat_map(|epoch| &epoch.peers).map(|peer| peer.0));
    }
    partners.extend(rank.process.neighbours.iter().flat_map(|own| &own.1).map(|peer| peer.0));
    partners.remove(&rank.rank());
    Some(partners)
}

type Partners = BTreeMap<u32, BTreeSet<u32>>;

/// The partners of the first of these ranks on each host, and of the one with the most for peers.
pub(super) fn of_notable(run: &Run, ranks: &[Accounted]) -> Vec<(u32, BTreeSet<u32>)> {
    let mut hosts = BTreeSet::new();
    let maps_much = |rank: &&Accounted| {
        rank.memory.segments.iter().map(|own| own.bytes).sum::<u64>() >= LEAST_SHARED
    };
    let firsts = ranks.iter().filter(|rank| hosts.insert(&rank.memory.host)).filter(maps_much);
    let most = ranks.iter().rev().max_by_key(|rank| rank.memory.for_peers);
    let notable = firsts.chain(most.filter(|rank| rank.memory.for_peers >= Some(LEAST_PRIVATE)));
    notable.filter_map(|&rank| Some((rank.rank(), partners(run, rank)?))).collect()
}

pub(super) fn find(run: &Run, hosts: &[Vec<Accounted>], partners: &Partners) -> Vec<Finding> {
    [shared(hosts, partners), private(run, hosts, partners)].into_iter().flatten().collect()
}

/// What a rank maps for each rank of its node, and how much of all that is in memory: its segments
/// that every one of them maps.
fn shared_for_each(host: &[Accounted]) -> Option<(u64, u64)> {
    let mut users = BTreeMap::<(u64, u64), usize>::new();
    let all = host.iter().flat_map(|rank| &rank.memory.segments);
    all.filter(|segment| segment.id != (0, 0))
        .for_each(|own| *users.entry(own.id).or_default() += 1);
    let common =
        host[0].memory.segments.iter().filter(|own| users.get(&own.id) == Some(&host.len()));
    // Each rank makes one of the same size, or one segment has a part for each.
    let mut by_size = BTreeMap::<u64, (u64, u64)>::new();
    for segment in common {
        let sum = by_size.entry(segment.bytes).or_default();
        *sum = (sum.0.saturating_add(segment.bytes), sum.1.saturating_add(segment.resident));
    }
    let (bytes, resident) = by_size.into_values().max()?;
    let each = bytes / host.len() as u64;
    (host.len() > 1 && each >= LEAST_SHARED).then_some((each, resident))
}

fn shared(hosts: &[Vec<Accounted>], partners: &Partners) -> Option<Finding> {
    let cases: Vec<_> =
        hosts.iter().filter_map(|host| Some((host, shared_for_each(host)?))).collect();
    let &(host, (each, resident)) =
        cases.iter().rev().max_by_key(|case| case.1.0 * case.0.len() as u64)?;
    let (first, peers) = (host[0], host.len() as u64 - 1);
    let is_local = |partner: &&u32| host.iter().any(|rank| rank.rank() == **partner);
    let silent = partners
        .get(&first.rank())
        .map_or(0, |all| peers - all.iter().filter(is_local).count() as u64);
    let mut message = match silent > 0 && 2 * silent >= peers {
        true => format!(
            "The MPI library maps {} of buffers on rank {} for {} on its node that it never sends a \
             message to or gets one from.",
            describe_bytes(silent * each),
            first.rank(),
            count(silent, "peer"),
        ),
        false => "The MPI library's shared buffers grow with the number of ranks on a node.".into(),
    };
    message += &format!(
        " Each rank adds {}, which all the others map: {} on {}, of which {} was ever used.",
        describe_bytes(each),
        describe_bytes(each * (peers + 1)),
        first.memory.host,
        describe_bytes(resident),
    );
    let advice = match remedies::smaller_segments(first) {
        Some(setting) => format!("Make the buffers smaller with {setting}."),
        None => {
            "Start fewer ranks a node, with more threads each. `laggard variables shm` lists the \
                 library's settings for shared memory."
                .into()
        }
    };
    let ranks = cases.iter().flat_map(|case| case.0.iter().map(Accounted::rank)).collect();
    Some(finding((message, advice), first.rank(), ranks, None))
}

fn private(run: &Run, hosts: &[Vec<Accounted>], partners: &Partners) -> Option<Finding> {
    let size = Some(u64::from(run.world_size)).filter(|&size| size > 1)?;
    let cases = hosts.iter().flatten().filter_map(|&rank| Some((rank, rank.memory.for_peers?)));
    let cases: Vec<_> = cases.filter(|case| case.1 >= LEAST_PRIVATE).collect();
    let &(rank, bytes) = cases.iter().max_by_key(|case| (case.1, Reverse(case.0.rank())))?;
    let mut message = format!(
        "The MPI library sets {} aside on rank {} for its peers, which grows with the number of \
         ranks. It is in as many equal blocks as there are peers, {} a peer, so ten times the ranks would take {}.",
        describe_bytes(bytes),
        rank.rank(),
        describe_bytes(bytes / (size - 1)),
        describe_bytes(bytes.saturating_mul(10)),
    );
    if let Some(partners) = partners.get(&rank.rank()) {
        message +=
            &format!(" The rank exchanges messages with {} of {}.", partners.len(), size - 1);
    }
    let advice = match remedies::on_demand(rank, size) {
        Some(setting) => {
            format!("Have the library connect peers when they first talk, with {setting}.")
        }
        None => "Use fewer ranks with more threads each.".into(),
    } + " `laggard compare` on runs of several sizes measures the growth.";
    Some(finding(
        (message, advice),
        rank.rank(),
        cases.iter().map(|case| case.0.rank()).collect(),
        None,
    ))
}
