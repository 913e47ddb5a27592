//! The recorded signals as one series for each connection and port. Times are seconds.

use std::collections::BTreeMap;

use laggard_model::network::Connection;
use laggard_model::resources::Resources;

/// One connection's readings, of which there is at least one.
pub(super) struct Series {
    pub rank: u32,
    pub readings: Vec<(f64, Connection)>,
    /// Its least round trip.
    pub least: f64,
}

pub(super) fn connections(rank: &Resources) -> impl Iterator<Item = Series> {
    let mut by_id = BTreeMap::<u64, Vec<_>>::new();
    for signals in &rank.signals {
        for &connection in &signals.connections {
            let (time, readings) =
                (signals.time as f64 / 1e6, by_id.entry(connection.id).or_default());
            // The wall clock may have been set back.
            if readings.last().is_none_or(|last: &(f64, _)| last.0 < time) {
                readings.push((time, connection));
            }
        }
    }
    by_id.into_values().map(|readings| {
        let least = readings.iter().map(|reading| reading.1.least_round_trip).min().unwrap_or(0);
        Series { rank: rank.rank, least: f64::from(least) / 1e6, readings }
    })
}

impl Series {
    /// The time that a reading's round trip is above the least.
    pub fn excess(&self, reading: &Connection) -> f64 {
        (f64::from(reading.round_trip) / 1e6 - self.least).max(0.0)
    }

    /// All bytes that it delivered.
    pub fn bytes(&self) -> f64 {
        self.readings.last().map_or(0.0, |last| last.1.delivered as f64)
    }

    /// The bytes delivered up to a time, between readings in proportion.
    pub fn bytes_at(&self, time: f64) -> f64 {
        let next = self.readings.partition_point(|reading| reading.0 <= time);
        let [(from, before), (to, after)] =
            [next.saturating_sub(1), next.min(self.readings.len() - 1)].map(|at| self.readings[at]);
        let share = if to > from { (time - from) / (to - from) } else { 0.0 };
        before.delivered as f64 + share * after.delivered.saturating_sub(before.delivered) as f64
    }

    /// The spans between readings, each with the readings at its ends.
    pub fn spans(&self) -> impl Iterator<Item = (f64, f64, [Connection; 2])> {
        self.readings.windows(2).map(|pair| (pair[0].0, pair[1].0, [pair[0].1, pair[1].1]))
    }

    /// Whether it sent without pause around a time.
    pub fn streams_at(&self, time: f64) -> bool {
        let next = self.readings.partition_point(|reading| reading.0 <= time);
        let pair = next.checked_sub(1).and_then(|previous| self.readings.get(previous..=next));
        pair.is_some_and(|pair| {
            let busy = pair[1].1.busy.saturating_sub(pair[0].1.busy) as f64 / 1e6;
            busy >= 0.9 * (pair[1].0 - pair[0].0) && pair.iter().all(|end| end.1.in_flight >= 4)
        })
    }
}

/// The port of a node that was stalled longest, and for how long.
pub(super) fn most_stalled(rank: &Resources) -> Option<(&str, f64)> {
    let mut ports = BTreeMap::<&str, (u64, f64)>::new();
    for (name, count) in rank.signals.iter().flat_map(|signals| &signals.ports) {
        let (last, sum) = ports.entry(name).or_insert((*count, 0.0));
        // A site's monitoring may reset the counter.
        *sum += count.saturating_sub(std::mem::replace(last, *count)) as f64 / 1e6;
    }
    ports.into_iter().map(|(name, (_, sum))| (name, sum)).max_by(|a, b| a.1.total_cmp(&b.1))
}
