//! Control groups whose CPU quota ran out.

use std::collections::BTreeMap;

use laggard_model::resources::Metric;

use super::{BusyThread, Host, from_micros, observed_seconds};

/// A quota counts as exhausted if it ran out in this share of its periods…
const MIN_THROTTLED_PERIOD_SHARE: f64 = 0.2;
/// …and held CPUs back for this share of the time…
const MIN_THROTTLED_TIME_SHARE: f64 = 0.15;
/// …and for longer than the burst at a job's start does.
const MIN_THROTTLED_SECONDS: f64 = 0.2;

/// The busy threads of a control group whose quota kept running out.
pub(crate) struct ThrottledGroup<'a> {
    pub threads: Vec<&'a BusyThread<'a>>,
    /// How many CPUs the quota is worth.
    pub quota_cpus: f64,
    /// The share of its periods in which it ran out.
    pub period_share: f64,
    /// For how long it held CPUs back.
    pub throttled_seconds: f64,
}

impl Host<'_> {
    pub fn throttled_groups(&self) -> Vec<ThrottledGroup<'_>> {
        let mut by_cgroup = BTreeMap::<&str, Vec<&BusyThread>>::new();
        for thread in &self.busy {
            if let Some((cgroup, _)) = &thread.rank.setup.cpu_quota {
                by_cgroup.entry(cgroup).or_default().push(thread);
            }
        }
        by_cgroup.into_values().filter_map(if_throttled).collect()
    }
}

fn if_throttled<'a>(threads: Vec<&'a BusyThread<'a>>) -> Option<ThrottledGroup<'a>> {
    let rank = threads[0].rank;
    let (_, quota_cpus) = *rank.setup.cpu_quota.as_ref()?;
    let throttled_periods = rank.growth(Metric::ThrottledPeriods, 0u32)?;
    let periods = rank.growth(Metric::QuotaPeriods, 0u32)?;
    let period_share = throttled_periods as f64 / periods.max(1) as f64;
    let throttled_seconds = from_micros(rank.growth(Metric::Throttled, 0u32));
    let is_throttled = period_share >= MIN_THROTTLED_PERIOD_SHARE
        && throttled_seconds >= MIN_THROTTLED_SECONDS
        && throttled_seconds >= MIN_THROTTLED_TIME_SHARE * observed_seconds(rank);
    is_throttled.then_some(ThrottledGroup { threads, quota_cpus, period_share, throttled_seconds })
}
