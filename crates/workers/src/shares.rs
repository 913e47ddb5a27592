//! Which worker has which ranks.

use std::ops::Range;

use crate::Workers;

/// The first worker also gathers the results. That counts as a load of the whole input over this.
const INPUT_TO_GATHERING_RATIO: u128 = 10;

impl Workers {
    /// Who owns which rank, given the lowest that this worker has. This is collective.
    pub fn owners(&self, lowest: Option<u32>) -> Owners {
        Owners::new(self.all_gather(lowest.unwrap_or(u32::MAX)))
    }

    /// Divides items of these sizes into a consecutive share for each worker, so that the largest
    /// load is least.
    pub fn shares(&self, sizes: &[u64]) -> Vec<Range<usize>> {
        divide(sizes, self.count())
    }
}

/// Searches for the least capacity at which the shares take all items.
fn divide(sizes: &[u64], count: usize) -> Vec<Range<usize>> {
    let total: u128 = sizes.iter().map(|&size| u128::from(size)).sum();
    let gathering = total / INPUT_TO_GATHERING_RATIO;
    let mut low = 0;
    let mut high = total + gathering;
    while low < high && count > 1 {
        let middle = low.midpoint(high);
        if fill(sizes, count, middle, gathering)[count - 1].end == sizes.len() {
            high = middle;
        } else {
            low = middle + 1;
        }
    }
    fill(sizes, count, high, gathering)
}

/// Gives each of `count` shares in turn as many items as fit in its capacity.
fn fill(sizes: &[u64], count: usize, capacity: u128, load_of_first: u128) -> Vec<Range<usize>> {
    let mut shares = Vec::with_capacity(count);
    let mut end = 0;
    let mut load = load_of_first;
    for _ in 0..count {
        let start = end;
        while end < sizes.len() && load + u128::from(sizes[end]) <= capacity {
            load += u128::from(sizes[end]);
            end += 1;
        }
        shares.push(start..end);
        load = 0;
    }
    shares
}

/// Which worker owns a rank, where each has consecutive ones. It holds the lowest rank of each
/// but the first.
#[derive(Clone, Debug)]
pub struct Owners(Vec<u32>);

impl Owners {
    /// From each owner's lowest rank, which is `u32::MAX` for one that has none.
    pub fn new(mut lowest: Vec<u32>) -> Owners {
        for owner in (1..lowest.len()).rev() {
            lowest[owner - 1] = lowest[owner - 1].min(lowest[owner]);
        }
        Owners(lowest.split_off(1))
    }

    /// The owner of a rank, or the one that would be if the input held it.
    #[inline]
    pub fn of(&self, rank: u32) -> usize {
        self.0.partition_point(|&lowest| lowest <= rank)
    }
}

#[cfg(test)]
mod tests {
    use super::{Owners, divide};

    #[test]
    fn the_first_share_is_smaller_unless_that_makes_another_larger() {
        assert_eq!(divide(&[10; 100], 4), [0..18, 18..46, 46..74, 74..100]);
        assert_eq!(divide(&[10; 8], 4), [0..2, 2..4, 4..6, 6..8]);
        assert_eq!(divide(&[10; 2], 4), [0..0, 0..1, 1..2, 2..2]);
        assert_eq!(divide(&[90, 1, 1, 1], 3), [0..0, 0..1, 1..4]);
        assert_eq!(divide(&[u64::MAX; 3], 1).pop(), Some(0..3));
    }

    #[test]
    fn an_owner_of_nothing_is_passed_over() {
        let owners = Owners::new(vec![u32::MAX, 0, u32::MAX, 5, u32::MAX]);
        assert_eq!([0, 4, 5, 99].map(|rank| owners.of(rank)), [1, 1, 3, 3]);
    }
}
