//! The order that a collective operation is certain to impose, whatever its algorithm.
//!
//! A happens-before *edge* has sources and targets: no target can end before all sources have begun. A
//! message is an edge with one of each. A barrier is one edge with every rank as both, which stands
//! for ranks × ranks messages.

use laggard_model::{CollectiveOp, Nanos};

use crate::matching::CollectiveInstance;

/// The edges that one participant is on. They are numbered within the operation.
pub(super) struct EdgeMembership {
    pub source_of: Option<usize>,
    pub target_of: Option<usize>,
}

/// The numbers of an operation's edges are below this.
pub(super) fn edge_count(instance: &CollectiveInstance) -> usize {
    match (instance.op, instance.second_group) {
        (CollectiveOp::Scan, _) => instance.participants.len(),
        // On an inter-communicator, each group is the source of an edge to the other.
        (_, Some(_)) => 2,
        (_, None) => 1,
    }
}

/// Hands over the index and the role of each participant, unless the operation imposes no order.
pub(super) fn for_each_role(
    instance: &CollectiveInstance,
    mut take: impl FnMut(usize, EdgeMembership),
) {
    if instance.op == CollectiveOp::Scan {
        return for_each_role_in_scan(instance, take);
    }
    for (index, participant) in instance.participants.iter().enumerate() {
        let is_root = instance.root == Some(index);
        let (is_source, is_target) = match instance.op {
            CollectiveOp::Barrier => (true, true),
            CollectiveOp::AllToAll => (participant.sends(), participant.receives()),
            CollectiveOp::OneToAll => (is_root, !is_root && participant.receives()),
            CollectiveOp::AllToOne => (!is_root && participant.sends(), is_root),
            _ => return,
        };
        let own_edge = instance.second_group.map_or(0, |second| usize::from(index >= second));
        let remote_edge = instance.second_group.map_or(0, |_| 1 - own_edge);
        let has_ended = participant.end != Nanos::MAX;
        let source_of = is_source.then_some(own_edge);
        let target_of = (is_target && has_ended).then_some(remote_edge);
        take(index, EdgeMembership { source_of, target_of });
    }
}

/// Each rank depends on all lower ones, and the one of them that began last stands for the rest. The
/// edge has the index of that source.
fn for_each_role_in_scan(
    instance: &CollectiveInstance,
    mut take: impl FnMut(usize, EdgeMembership),
) {
    let mut latest = 0;
    for (index, participant) in instance.participants.iter().enumerate() {
        if participant.begin() > instance.participants[latest].begin() {
            latest = index;
        }
        let source_of = (latest == index).then_some(index);
        let target_of = (latest < index && participant.receives()).then_some(latest);
        take(index, EdgeMembership { source_of, target_of });
    }
}
