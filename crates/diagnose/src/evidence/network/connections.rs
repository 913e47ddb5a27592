//! The recorded signals as one history for each TCP connection. Times are seconds.

use std::collections::BTreeMap;

use laggard_model::Run;
use laggard_model::network::Connection;
use laggard_model::resources::Resources;

/// A connection streams if it has data to send for this share of the time…
const MIN_STREAMING_SHARE: f64 = 0.9;
/// …and more packets in flight than an exchange of small messages has.
const MIN_STREAMING_PACKETS: u32 = 4;

/// A connection at one time.
#[derive(Clone, Copy)]
pub(crate) struct Reading {
    pub time: f64,
    pub state: Connection,
}

/// Two readings that follow one another.
#[derive(Clone, Copy)]
pub(crate) struct Interval {
    pub start: Reading,
    pub end: Reading,
}

impl Interval {
    pub fn seconds(&self) -> f64 {
        self.end.time - self.start.time
    }

    pub fn delivered_bytes(&self) -> f64 {
        self.end.state.delivered.saturating_sub(self.start.state.delivered) as f64
    }
}

/// One connection's readings, of which there is at least one.
pub(crate) struct History {
    pub rank: u32,
    pub readings: Vec<Reading>,
    pub least_round_trip: f64,
}

/// The connections of all ranks, rank by rank.
pub(crate) fn of_run(run: &Run) -> Vec<History> {
    run.resources.iter().flat_map(of_rank).collect()
}

fn of_rank(rank: &Resources) -> impl Iterator<Item = History> {
    let mut by_id = BTreeMap::<u64, Vec<Reading>>::new();
    for signals in &rank.signals {
        let time = signals.time as f64 / 1e6;
        for &state in &signals.connections {
            let readings = by_id.entry(state.id).or_default();
            // The wall clock may have been set back.
            if readings.last().is_none_or(|last| last.time < time) {
                readings.push(Reading { time, state });
            }
        }
    }
    by_id.into_values().map(|readings| {
        let least = readings.iter().map(|reading| reading.state.least_round_trip).min();
        History { rank: rank.rank, least_round_trip: f64::from(least.unwrap_or(0)) / 1e6, readings }
    })
}

impl History {
    /// By how much a reading's round trip is above the least, which is the time spent in queues.
    pub fn queueing_delay(&self, reading: &Reading) -> f64 {
        (f64::from(reading.state.round_trip) / 1e6 - self.least_round_trip).max(0.0)
    }

    /// The mean over time of the [queueing delay](Self::queueing_delay). It needs two readings.
    pub fn mean_queueing_delay(&self) -> f64 {
        let weighted = self.intervals().map(|own| own.seconds() * self.queueing_delay(&own.end));
        weighted.sum::<f64>() / self.intervals().map(|own| own.seconds()).sum::<f64>()
    }

    /// All bytes that it delivered.
    pub fn bytes(&self) -> f64 {
        self.readings.last().map_or(0.0, |last| last.state.delivered as f64)
    }

    /// The bytes delivered up to a time, interpolated between readings.
    pub fn bytes_at(&self, time: f64) -> f64 {
        let next = self.first_after(time);
        let around = Interval {
            start: self.readings[next.saturating_sub(1)],
            end: self.readings[next.min(self.readings.len() - 1)],
        };
        let share = match around.seconds() > 0.0 {
            true => (time - around.start.time) / around.seconds(),
            false => 0.0,
        };
        around.start.state.delivered as f64 + share * around.delivered_bytes()
    }

    pub fn intervals(&self) -> impl Iterator<Item = Interval> {
        self.readings.windows(2).map(|pair| Interval { start: pair[0], end: pair[1] })
    }

    /// Whether it sent without pause around a time.
    pub fn streams_at(&self, time: f64) -> bool {
        let next = self.first_after(time);
        let around = next.checked_sub(1).and_then(|previous| self.readings.get(previous..=next));
        let Some([start, end]) = around else { return false };
        let busy = end.state.busy.saturating_sub(start.state.busy) as f64 / 1e6;
        busy >= MIN_STREAMING_SHARE * (end.time - start.time)
            && start.state.in_flight.min(end.state.in_flight) >= MIN_STREAMING_PACKETS
    }

    fn first_after(&self, time: f64) -> usize {
        self.readings.partition_point(|reading| reading.time <= time)
    }
}
