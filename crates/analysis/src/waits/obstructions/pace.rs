//! Tells a transfer that stood still from one that was merely long.
//!
//! A long transfer that needs no help may happen to end soon after its other side's next call. So a call
//! stood still only if it took twice as long as its bytes should. The measure is the run's own blocking
//! receives of about that size which no absence held up. Without any, it is:
//!
//! - between hosts, and for one-sided calls, whose pace may be anything: several times the *rest*, which
//!   is the part of the call after the other side's return. Ending so soon after that is no chance.
//! - within a host, that or the time of a slow copy, whichever is less.

use bytemuck::{Pod, Zeroable};
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

use super::absence::Absence;
use super::suspects::LongCall;
use crate::partition::Partition;
use crate::transfers::MIN_LARGE_BYTES;

/// A call that stood still took at least this many times as long as it should.
const MIN_SLOWDOWN: f64 = 2.0;
/// No transfer is expected to be quicker than 4 GB/s, which is one core's copy out of the cache.
const QUICK_NANOS_PER_BYTE: f64 = 0.25;
/// A copy between two processes of a busy host, at 2.5 GB/s.
const SLOW_COPY_NANOS_PER_BYTE: f64 = 0.4;
/// With [`MIN_SLOWDOWN`], it asks that the rest is at most a fifth of the call.
const EXPECTED_TO_REST_RATIO: f64 = 2.5;
/// The paces are counted in steps of a quarter of a power of two.
const STEPS_PER_DOUBLING: f64 = 4.0;

/// Transfers that should be about equally fast.
#[derive(Clone, Copy, PartialEq, Eq, Hash, PartialOrd, Ord, Pod, Zeroable)]
#[repr(C)]
struct TransferClass {
    /// The size's logarithm to the base 4.
    magnitude: u32,
    is_within_host: u32,
}

impl TransferClass {
    fn new(bytes: u64, is_within_host: bool) -> Self {
        TransferClass { magnitude: bytes.max(1).ilog(4), is_within_host: is_within_host.into() }
    }
}

/// How many transfers of a class had about one pace.
#[derive(Clone, Copy, Pod, Zeroable)]
#[repr(C)]
struct PaceCount {
    class: TransferClass,
    /// The nanoseconds a byte, on the scale of [`STEPS_PER_DOUBLING`].
    step: i64,
    count: u64,
}

/// The usual pace of the run's transfers.
pub(super) struct Paces<'a> {
    partition: &'a Partition<'a>,
    /// The median nanoseconds a byte.
    medians: FxHashMap<TransferClass, f64>,
}

impl<'a> Paces<'a> {
    /// `absences` has one entry for each of `calls`. All workers must call this together.
    pub fn measure(
        partition: &'a Partition<'a>,
        calls: &[LongCall],
        absences: &[Option<Absence>],
    ) -> Self {
        let unhindered = calls.iter().zip(absences).filter_map(|(long, absence)| {
            let is_fit = absence.is_none() && long.bytes >= MIN_LARGE_BYTES && !long.has_gaps;
            Some((long.only_sender.filter(|_| is_fit)?, long))
        });
        let senders = unhindered.clone().map(|(sender, _)| (sender, sender));
        let hosts = partition.ask(senders, |sender| {
            partition.process_of_rank(sender).map_or(u32::MAX, |(process, _)| process.host)
        });
        let mut counts = FxHashMap::<(TransferClass, i64), u64>::default();
        for ((_, long), host) in unhindered.zip(hosts) {
            let class = TransferClass::new(long.bytes, host == host_of(partition, long));
            let pace = (long.call.leave - long.since).max(1) as f64 / long.bytes as f64;
            let step = (pace.log2() * STEPS_PER_DOUBLING).round() as i64;
            *counts.entry((class, step)).or_default() += 1;
        }

        let own: Vec<_> = counts
            .into_iter()
            .map(|((class, step), count)| PaceCount { class, step, count })
            .collect();
        let mut all = partition.workers.all_gather_lists(&own);
        all.sort_unstable_by_key(|row| (row.class, row.step));
        let classes = all.chunk_by(|a, b| a.class == b.class);
        Paces { partition, medians: classes.map(|rows| (rows[0].class, median(rows))).collect() }
    }

    /// Whether a call took so long that it must have waited for the end of an absence.
    pub fn stood_still(&self, long: &LongCall, absence: &Absence) -> bool {
        let is_within_host = absence.host == host_of(self.partition, long);
        let bytes = long.bytes as f64;
        let rest: Nanos = long.call.leave - absence.reentry.enter;
        let by_chance = EXPECTED_TO_REST_RATIO * rest as f64;
        let measured = self.medians.get(&TransferClass::new(long.bytes, is_within_host));
        let expected = match measured {
            _ if long.is_one_sided => by_chance,
            // Within a host, no network card could do the absent side's part.
            _ if is_within_host && (absence.needs_its_cpu() || long.has_gaps) => return true,
            Some(pace) => pace * bytes,
            None if is_within_host => by_chance.min(SLOW_COPY_NANOS_PER_BYTE * bytes),
            None => by_chance,
        };
        let expected = expected.max(QUICK_NANOS_PER_BYTE * bytes);
        (long.call.leave - long.since) as f64 >= MIN_SLOWDOWN * expected
    }
}

fn host_of(partition: &Partition, long: &LongCall) -> u32 {
    partition.process(long.call.thread).host
}

/// Of one class's rows, which are in the order of their paces.
fn median(rows: &[PaceCount]) -> f64 {
    let total: u64 = rows.iter().map(|row| row.count).sum();
    let mut passed = 0;
    let middle = rows.iter().find(|row| {
        passed += row.count;
        2 * passed >= total
    });
    (middle.map_or(0, |row| row.step) as f64 / STEPS_PER_DOUBLING).exp2()
}
