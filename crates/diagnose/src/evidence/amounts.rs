//! Sums by key, and the few keys that hold most of an amount.

use std::collections::BTreeMap;

/// The share of an amount that makes its bulk.
const BULK_SHARE: f64 = 0.8;
/// A rank with this share of the least in the bulk belongs to it too, so that ranks which are
/// nearly alike are not told apart.
const NEARLY_AS_MUCH_SHARE: f64 = 0.5;

/// Each key with the sum of its amounts, the largest first. In a tie, the lesser key is first.
pub(crate) fn ranked<K: Ord>(amounts: impl IntoIterator<Item = (K, f64)>) -> Vec<(K, f64)> {
    let mut sums = BTreeMap::<K, f64>::new();
    for (key, amount) in amounts {
        *sums.entry(key).or_default() += amount;
    }
    let mut sums: Vec<_> = sums.into_iter().collect();
    sums.sort_by(|a, b| b.1.total_cmp(&a.1));
    sums
}

/// The first of [`ranked`].
pub(crate) fn largest<K: Ord>(amounts: impl IntoIterator<Item = (K, f64)>) -> Option<(K, f64)> {
    ranked(amounts).into_iter().next()
}

/// The ranks that hold the bulk of an amount, in order.
pub(crate) fn bulk(amounts: impl IntoIterator<Item = (u32, f64)>) -> Vec<u32> {
    let amounts = ranked(amounts);
    let mut missing = BULK_SHARE * amounts.iter().map(|(_, amount)| amount).sum::<f64>();
    let mut least = 0.0;
    let mut ranks = Vec::new();
    for (rank, amount) in amounts {
        if missing > 0.0 {
            missing -= amount;
            least = amount;
        } else if amount < NEARLY_AS_MUCH_SHARE * least {
            break;
        }
        ranks.push(rank);
    }
    ranks.sort_unstable();
    ranks
}

/// The first of the items with the largest key. [`Iterator::max_by_key`] gives the last.
pub(crate) fn first_max_by_key<T, K: Ord>(
    items: impl IntoIterator<Item = T>,
    key: impl Fn(&T) -> K,
) -> Option<T> {
    items.into_iter().min_by_key(|item| std::cmp::Reverse(key(item)))
}

/// The ranks in order, each once.
pub(crate) fn sorted_ranks(ranks: impl IntoIterator<Item = u32>) -> Vec<u32> {
    let mut ranks = Vec::from_iter(ranks);
    ranks.sort_unstable();
    ranks.dedup();
    ranks
}
