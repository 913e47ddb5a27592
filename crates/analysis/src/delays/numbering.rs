//! Chooses the waits for the [graph](super::graph), and numbers them through the whole run.
//!
//! Only a wait in the interval of some cause can have later waiting, and only the last wait before a
//! cause can be on the critical path. In many programs those are few, and the others are left out.

use laggard_model::column;

use super::causes::Causes;
use super::critical_path::ThreadPosition;
use super::waiting::Propagation;
use crate::partition::Partition;
use crate::waits::Waits;

/// The numbers of this partition's waits and threads in the graph. They rise with thread and time,
/// so a range of waits is a range of numbers.
pub(super) struct WaitNumbers {
    /// For each wait, and for the end of the list: the first number from there on.
    next_numbers: Vec<u32>,
    first_thread: u32,
}

impl WaitNumbers {
    /// All workers must call this together.
    pub fn new(
        partition: &Partition,
        waits: &Waits,
        causes: &Causes,
        ends: &[ThreadPosition],
        to_idle_gpus: &[Propagation],
    ) -> Self {
        let workers = partition.workers;
        // For each wait, the furthest end of the needed ranges that begin with it.
        let mut range_ends = column::filled(0, waits.all.len() + 1);
        let mut need = |thread: u32, first_wait: u32, end_wait: u32| {
            if end_wait as usize > waits.of(thread).start {
                // Even an empty range needs the wait before it, for the critical path.
                let range_end = &mut range_ends[first_wait.min(end_wait - 1) as usize];
                *range_end = end_wait.max(*range_end);
            }
        };
        for (wait, interval) in causes.waits.iter().zip(&causes.intervals) {
            need(wait.cause_thread, interval.first_wait, interval.end_wait);
        }
        for &Propagation { first_wait, end_wait, .. } in to_idle_gpus {
            need(waits.all[first_wait as usize].thread, first_wait, end_wait);
        }
        for end in ends {
            need(end.thread, end.end_wait, end.end_wait);
        }

        // The same list becomes that of the numbers, since it is as long as all the waits.
        let mut next_numbers = range_ends;
        let mut count = 0;
        let mut needed_until = 0;
        for (entry, wait) in next_numbers.iter_mut().zip(0..) {
            needed_until = needed_until.max(*entry);
            *entry = count;
            count += u32::from(wait < needed_until);
        }
        let first_number = workers.offset(count as usize) as u32;
        for number in &mut next_numbers {
            *number += first_number;
        }
        WaitNumbers { next_numbers, first_thread: workers.offset(partition.threads().len()) as u32 }
    }

    /// The number of a wait, if it is in the graph.
    #[inline]
    pub fn of(&self, wait: usize) -> Option<u32> {
        let number = self.next_numbers[wait];
        (number < self.next_numbers[wait + 1]).then_some(number)
    }

    /// The first number from this wait on, which turns a bound of waits into a bound of numbers.
    #[inline]
    pub fn bound(&self, wait: u32) -> u32 {
        self.next_numbers[wait as usize]
    }

    /// How many of this partition's waits before this one are in the graph.
    #[inline]
    pub fn count_before(&self, wait: u32) -> usize {
        (self.bound(wait) - self.bound(0)) as usize
    }

    /// How many of this partition's waits are in the graph.
    pub fn count(&self) -> usize {
        self.count_before(self.next_numbers.len() as u32 - 1)
    }

    /// The number in the whole run of one of this partition's threads.
    #[inline]
    pub fn of_thread(&self, thread: u32) -> u32 {
        self.first_thread + thread
    }
}
