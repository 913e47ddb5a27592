//! Counts the violations of the clock condition.

use laggard_model::Nanos;
use laggard_workers::Workers;

use super::happens_before;
use crate::matching::CollectiveInstance;

/// Operations that seem to end before what they depend on begins.
#[derive(Default)]
pub(crate) struct Violations {
    pub count: u64,
    /// By how much, at most.
    pub worst: Nanos,
    /// Room for the latest begin at each edge of a collective, kept to save allocations.
    latest_begins: Vec<Nanos>,
}

impl Violations {
    /// Checks that a source began no later than its target ended.
    #[inline]
    pub fn check(&mut self, source_begin: Nanos, target_end: Nanos) {
        if source_begin > target_end {
            self.count += 1;
            self.worst = source_begin.saturating_sub(target_end).max(self.worst);
        }
    }

    pub fn check_collective(&mut self, instance: &CollectiveInstance) {
        self.latest_begins.clear();
        self.latest_begins.resize(happens_before::edge_count(instance), Nanos::MIN);
        happens_before::for_each_role(instance, |index, role| {
            if let Some(edge) = role.source_of {
                let begin = instance.participants[index].begin();
                self.latest_begins[edge] = self.latest_begins[edge].max(begin);
            }
        });
        happens_before::for_each_role(instance, |index, role| {
            if let Some(edge) = role.target_of {
                self.check(self.latest_begins[edge], instance.participants[index].end);
            }
        });
    }

    pub fn add(&mut self, others: &Violations) {
        self.count += others.count;
        self.worst = self.worst.max(others.worst);
    }

    /// Those of all workers, which must call this together.
    pub fn of_all_workers(&self, workers: &Workers) -> Self {
        Violations {
            count: workers.sum(self.count),
            worst: workers.max(self.worst),
            latest_begins: Vec::new(),
        }
    }
}
