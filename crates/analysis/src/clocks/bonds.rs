//! The order that a collective operation is certain to impose.

use laggard_model::CollectiveOp;

use crate::matching::Instance;

/// A part's place in that order. No part that takes from a join can end before every part that
/// gives to it has begun. Joins are numbered within the operation.
pub(super) struct Bond {
    pub gives: Option<usize>,
    pub takes: Option<usize>,
}

/// The numbers of an operation's joins are below this.
pub(super) fn joins(instance: &Instance) -> usize {
    match instance.op {
        CollectiveOp::Scan => instance.parts.len(),
        _ => 1 + usize::from(instance.second_group.is_some()),
    }
}

/// Hands over the index and the bond of each part that may have one.
pub(super) fn visit(instance: &Instance, mut take: impl FnMut(usize, Bond)) {
    let mut latest = 0;
    for (index, part) in instance.parts.iter().enumerate() {
        let is_root = instance.root == Some(index);
        let (gives, takes) = match instance.op {
            CollectiveOp::Barrier => (true, true),
            CollectiveOp::AllToAll => (part.sends(), part.receives()),
            CollectiveOp::OneToAll => (is_root, !is_root && part.receives()),
            CollectiveOp::AllToOne => (!is_root && part.sends(), is_root),
            CollectiveOp::Scan => {
                // Of all the lower ranks, the latest stands for the rest.
                if part.begin() > instance.parts[latest].begin() {
                    latest = index;
                }
                let gives = (latest == index).then_some(index);
                take(
                    index,
                    Bond { gives, takes: (latest < index && part.receives()).then_some(latest) },
                );
                continue;
            }
            _ => return,
        };
        let own = instance.second_group.map_or(0, |second| usize::from(index >= second));
        let remote = instance.second_group.map_or(0, |_| 1 - own);
        let takes = takes && part.end != i64::MAX;
        take(index, Bond { gives: gives.then_some(own), takes: takes.then_some(remote) });
    }
}
