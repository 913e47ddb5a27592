//! The findings on the MPI library's memory among themselves.

use std::cmp::Reverse;

use super::Conclusion;
use crate::evidence::amounts::sorted_ranks;
use crate::rules::Finding;
use crate::rules::memory::MemoryUse;
use crate::rules::memory::large_allocation::LargeAllocation;

/// The order of these findings, none of which has seconds to be ranked by. A known cause comes
/// before growth that has none, and then more bytes before fewer.
pub(super) fn order(finding: &Finding) -> Option<(u8, Reverse<u64>)> {
    let Finding::Memory(finding) = finding else { return None };
    let place = match &finding.usage {
        MemoryUse::Queue(_) => 0,
        MemoryUse::QueueByCounter(_) => 1,
        MemoryUse::Leak(_) => 2,
        MemoryUse::LargeAllocation(_) => 3,
        MemoryUse::SharedBuffers(_) => 4,
        MemoryUse::PeerState(_) => 5,
    };
    Some((place, Reverse(finding.bytes())))
}

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    // The recorded messages say all that the library's counter does, and more.
    if conclusions.iter().any(|own| matches!(usage(own), Some(MemoryUse::Queue(_)))) {
        conclusions.retain(|own| !matches!(usage(own), Some(MemoryUse::QueueByCounter(_))));
    }
    let mut large: Vec<Conclusion> =
        conclusions.extract_if(.., |own| large_allocation(own).is_some()).collect();
    let causes: Vec<&Conclusion> = conclusions.iter().filter(|own| explains_growth(own)).collect();
    large.retain(|own| !causes.iter().any(|cause| cause.has_rank(own.ranks[0])));
    conclusions.extend(merge_with_largest(&large));
}

/// The largest allocation, on all ranks that have theirs in the same call path. `large` are ranked.
fn merge_with_largest(large: &[Conclusion]) -> Option<Conclusion> {
    let largest = large.first()?;
    let path_of = |own| large_allocation(own).map(|allocation| allocation.path);
    let alike = large.iter().filter(|&own| path_of(own) == path_of(largest));
    Some(Conclusion { ranks: sorted_ranks(alike.map(|own| own.ranks[0])), ..largest.clone() })
}

fn usage(conclusion: &Conclusion) -> Option<&MemoryUse> {
    match &conclusion.finding {
        Finding::Memory(finding) => Some(&finding.usage),
        _ => None,
    }
}

fn large_allocation(conclusion: &Conclusion) -> Option<&LargeAllocation> {
    match usage(conclusion)? {
        MemoryUse::LargeAllocation(allocation) => Some(allocation),
        _ => None,
    }
}

/// Whether it says why the library grew after `MPI_Init`.
fn explains_growth(conclusion: &Conclusion) -> bool {
    matches!(
        usage(conclusion),
        Some(MemoryUse::Queue(_) | MemoryUse::QueueByCounter(_) | MemoryUse::Leak(_))
    )
}
