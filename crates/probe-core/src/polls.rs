//! Folds a run of polls that find nothing into one call with counts.

use laggard_format::Ticks;

/// A loop may poll at this many sites in turn and still be one run.
const MAX_SITES: usize = 16;

/// The polls at one site.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Tally {
    /// The site.
    pub site: u32,
    /// How many there were.
    pub count: u64,
    /// The time inside them.
    pub ticks: u64,
}

/// The run of polls that is not written yet. Nothing here allocates or panics.
#[derive(Default)]
pub struct Polls {
    sites: usize,
    tallies: [Tally; MAX_SITES],
    /// When the first poll was entered.
    pub first: Ticks,
    /// When the last one was left.
    pub last: Ticks,
}

impl Polls {
    /// Whether there is a run.
    #[inline(always)]
    pub fn is_open(&self) -> bool {
        self.sites > 0
    }

    /// Whether the run must be [taken](Polls::take) before another poll is added.
    #[inline(always)]
    pub fn is_full(&self) -> bool {
        self.sites == MAX_SITES
    }

    /// Adds a poll to the run, or begins one.
    #[inline]
    pub fn add(&mut self, site: u32, entered: Ticks, left: Ticks) {
        if !self.is_open() {
            self.first = entered;
        }
        self.last = left;
        let ticks = left.0.saturating_sub(entered.0);
        if let Some(tally) =
            self.tallies.iter_mut().take(self.sites).find(|tally| tally.site == site)
        {
            tally.count += 1;
            tally.ticks += ticks;
        } else if let Some(free) = self.tallies.get_mut(self.sites) {
            *free = Tally { site, count: 1, ticks };
            self.sites += 1;
        }
    }

    /// Ends the run, and gives its sites in the order of their first polls.
    #[inline]
    pub fn take(&mut self) -> &[Tally] {
        self.tallies.get(..std::mem::take(&mut self.sites)).unwrap_or_default()
    }
}

#[cfg(test)]
proptest::proptest! {
    #![proptest_config(crate::testing::seeded())]

    #[test]
    fn folding_keeps_each_sites_count_and_time(calls in proptest::collection::vec((0..40usize, 0..99u64), 0..300)) {
        let mut polls = Polls::default();
        let mut expected = [(0, 0); 40];
        let mut written = Vec::new();
        for (site, ticks) in calls {
            polls.add(site as u32, Ticks(100), Ticks(100 + ticks));
            expected[site] = (expected[site].0 + 1, expected[site].1 + ticks);
            if polls.is_full() {
                written.extend_from_slice(polls.take());
            }
        }
        written.extend_from_slice(polls.take());
        let mut found = [(0, 0); 40];
        for Tally { site, count, ticks } in written {
            found[site as usize] = (found[site as usize].0 + count, found[site as usize].1 + ticks);
        }
        proptest::prop_assert_eq!(found, expected);
    }
}
