//! Follows the critical path forwards, through slices whose future is not known.
//!
//! The path runs back from the finish, which may be on any thread. So each slice follows it back from
//! the end of every thread. Those paths soon meet, and form a tree of [branches](Branches). Only the sums
//! along each branch are kept, and a branch that no path uses any more is dropped.

use super::sums::merge_times;
use crate::delays::{BranchOrigin, Branches};
use crate::profile::PathTime;

#[derive(Default)]
struct Branch {
    times: Vec<PathTime>,
    /// The index of the one before it in time.
    earlier: Option<usize>,
}

#[derive(Default)]
pub(super) struct Lineage {
    branches: Vec<Branch>,
    /// The first this many end the last slice: one for each thread, or only the finish.
    ends: usize,
}

impl Lineage {
    /// Adds the branches of the next slice.
    pub fn add(&mut self, new: Branches, weight: f64) {
        let added = new.origins.len();
        let earlier = |origin| match origin {
            BranchOrigin::Branch(branch) => Some(branch as usize),
            BranchOrigin::Thread(thread) => {
                ((thread as usize) < self.ends).then(|| added + thread as usize)
            }
        };
        let mut all: Vec<Branch> = new
            .origins
            .into_iter()
            .map(|origin| Branch { times: Vec::new(), earlier: earlier(origin) })
            .collect();
        for row in new.times {
            let time = (weight * row.time as f64) as i64;
            all[row.branch as usize].times.push(PathTime { time, rank: row.rank, path: row.path });
        }
        let former = self.branches.drain(..);
        all.extend(
            former.map(|own| Branch { earlier: own.earlier.map(|index| added + index), ..own }),
        );
        // Only the first worker has any branches.
        self.ends = new.ends.min(added);
        self.keep_joined(all);
    }

    /// Keeps what the ends lead back to, with each row of branches that does not fork as one.
    fn keep_joined(&mut self, mut all: Vec<Branch>) {
        let mut followers = vec![0; all.len()];
        for end in &all[..self.ends] {
            let mut next = end.earlier;
            while let Some(index) = next {
                followers[index] += 1;
                next = all[index].earlier.filter(|_| followers[index] == 1);
            }
        }
        let is_kept = |&index: &usize| index < self.ends || followers[index] > 1;
        let kept: Vec<usize> = (0..all.len()).filter(is_kept).collect();
        for &index in &kept {
            let mut branch = std::mem::take(&mut all[index]);
            while let Some(earlier) = branch.earlier.filter(|&earlier| followers[earlier] == 1) {
                branch.times.append(&mut all[earlier].times);
                branch.earlier = all[earlier].earlier;
            }
            merge_times(&mut branch.times);
            branch.earlier = branch.earlier.and_then(|earlier| kept.binary_search(&earlier).ok());
            self.branches.push(branch);
        }
    }

    /// After the last slice, there is only one path.
    pub fn into_path(self) -> Vec<PathTime> {
        self.branches
            .into_iter()
            .flat_map(|branch| branch.times)
            .filter(|row| row.time > 0)
            .collect()
    }
}
