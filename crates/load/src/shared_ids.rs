//! Gives the call paths of all workers one numbering.

use laggard_model::{CallTree, Renaming};
use laggard_workers::Workers;

/// Makes `tree` the tree of all workers. Gives the new ids, unless they are the old. This is
/// collective.
pub(crate) fn unite_trees(tree: &mut CallTree, workers: &Workers) -> Option<Renaming> {
    if workers.count() == 1 {
        return None;
    }
    let own = std::mem::take(tree);
    let mut all = CallTree::default();
    workers.gather_each([own.clone()], |other| drop(all.absorb(&other)));
    tree.absorb(&workers.broadcast(all));
    Some(tree.absorb(&own))
}
