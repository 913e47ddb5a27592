//! What follows from comparing the ranks' local definitions. All of it is collective.

use laggard_model::{Clock, TraceProblem};
use laggard_otf2::{Anchor, Fault};
use laggard_workers::Workers;

use super::loaded_rank::LoadedRank;
use super::tables::{Tables, is_from_score_p};

/// Local definitions are optional, so only the other ranks show whether they should be there. A rank
/// that lacks mapping tables which the others need would call the wrong functions, and is dropped.
pub(super) fn distrust_ranks_without(ranks: &mut [LoadedRank], anchor: &Anchor, workers: &Workers) {
    let any = |holds: fn(&LoadedRank) -> bool| workers.any(ranks.iter().any(holds));
    let need_mappings = any(|rank| rank.has_mappings && rank.local_fault.is_none());
    let expected =
        is_from_score_p(anchor) || any(|rank| rank.has_mappings || rank.clock_offsets > 0);
    for rank in ranks {
        let Some(fault) = rank.local_fault.take() else { continue };
        if need_mappings {
            *rank = LoadedRank { fault: Some(fault), ..LoadedRank::new(rank.process.rank) };
            rank.problems.add(TraceProblem::MissingRank, 1);
        } else if expected || !matches!(fault.fault, Fault::Missing) {
            rank.problems.add(TraceProblem::NoLocalDefinitions, 1);
            rank.fault.get_or_insert(fault);
        }
    }
}

/// With offsets, each rank has a clock of its own that was measured. Without, the ranks of a node
/// share one, except that EZTrace counts from a different moment in every process.
pub(super) fn identify_clocks(ranks: &mut [LoadedRank], tables: &Tables, workers: &Workers) {
    let measured = workers.any(ranks.iter().any(|rank| rank.clock_offsets > 0));
    let several_nodes = tables.ranks.iter().any(|rank| rank.node != tables.ranks[0].node);
    for rank in ranks {
        let own = rank.process.rank.0;
        let place = &tables.ranks[rank.process.rank.index()];
        rank.process.host = place.node;
        rank.process.clock = if measured {
            let lost = rank.problems.has(TraceProblem::NoLocalDefinitions);
            Clock { id: own, unaligned: lost || rank.clock_offsets == 1 }
        } else if tables.regions.eztrace_end.is_some() {
            Clock { id: own, unaligned: true }
        } else {
            Clock { id: if several_nodes { place.node } else { 0 }, unaligned: several_nodes }
        };
    }
}
