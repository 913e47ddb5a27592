//! What a network does to a message, wherever that was learnt.

use std::path::PathBuf;

use crate::Notice;

/// A run and a network whose latencies differ by more than this factor are not of one machine.
const MAX_SAME_MACHINE_RATIO: f64 = 4.0;
/// From this size on, a message's time is mostly that of its bytes.
pub(crate) const MIN_BANDWIDTH_BYTES: u64 = 1 << 14;

/// Where the figures of a [`Network`] come from.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are explained with their variants")]
pub enum NetworkSource {
    /// A breakdown, with what carried its messages if that was seen.
    Breakdown { transport: Option<String> },
    /// The tables with these titles.
    Benchmarks { titles: Vec<String> },
}

/// What is doubtful in a [`Network`], or was left out. Sizes are bytes, and times seconds.
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are explained with their variants")]
pub enum NetworkCaveat {
    /// The breakdown was saved with this reason not to trust it.
    Untrusted(Notice),
    /// Its latency is far from that of the run which it is said to describe.
    OtherMachine { run_latency: f64, latency: f64 },
    /// The benchmarks give only a bandwidth.
    NoLatency,
    /// They start at this size.
    NoSmallSizes { smallest: u64 },
    /// They stop at this size, which shows no bandwidth.
    NoBandwidth { largest: u64 },
    /// They stop at this size, below that of the full bandwidth.
    RoughBandwidth { largest: u64 },
    /// There are this many tables of one benchmark, and their median is used.
    RepeatedTables { title: String, count: usize },
    /// This benchmark ran on several pairs of ranks at once.
    SeveralPairs { title: String },
    /// Something about a table in this file.
    InTable(PathBuf, TableCaveat),
}

/// What is doubtful at a line of a benchmark's output.
#[derive(Clone, Copy, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are explained with their variants")]
pub enum TableCaveat {
    /// The table has no title, and its heading suggests this one.
    NoTitle { line: usize, taken_as: &'static str },
    /// The row is cut off, and left out.
    UnfinishedRow { line: usize },
}

/// A network between two ranks. Times are seconds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Network {
    /// Where the figures come from.
    pub source: NetworkSource,
    /// The smallest message, from the start of its send to the end of its receive.
    pub latency: f64,
    /// The part of the latency that is the sender's CPU time.
    pub send_overhead: Option<f64>,
    /// The part of the latency that is the receiver's CPU time.
    pub receive_overhead: Option<f64>,
    /// The time between the small messages of a stream.
    pub gap: Option<f64>,
    /// The rate of large messages. It is unknown if only small ones were measured.
    pub bytes_per_second: Option<f64>,
    /// The largest message that is sent before its receive is posted.
    pub eager_limit: Option<u64>,
    /// What is doubtful or was left out.
    pub caveats: Vec<NetworkCaveat>,
    curve: Vec<(u64, f64)>,
}

impl Network {
    /// `curve` has the one-way times of rising sizes, and is not empty.
    pub(crate) fn new(source: NetworkSource, curve: Vec<(u64, f64)>) -> Network {
        Network {
            source,
            latency: curve[0].1,
            send_overhead: None,
            receive_overhead: None,
            gap: None,
            bytes_per_second: rate_of(&curve),
            eager_limit: None,
            caveats: Vec::new(),
            curve,
        }
    }

    /// Adds a caveat if a run that is said to be on this network shows a far other latency.
    pub fn check_against_run(&mut self, run_latency: f64) {
        let latency = self.latency;
        if run_latency.max(latency) > MAX_SAME_MACHINE_RATIO * run_latency.min(latency) {
            self.caveats.push(NetworkCaveat::OtherMachine { run_latency, latency });
        }
    }

    /// The one-way time of a message, with its overheads and any handshake. It is interpolated
    /// between the measured sizes, and grows at [`Network::bytes_per_second`] beyond them.
    pub fn seconds(&self, bytes: u64) -> f64 {
        let next = self.curve.partition_point(|&(size, _)| size <= bytes);
        let Some(&(size, seconds)) = self.curve[..next].last() else { return self.curve[0].1 };
        let per_byte = match self.curve.get(next) {
            Some(&(above, later)) => (later - seconds) / (above - size) as f64,
            None => self.bytes_per_second.map_or(0.0, f64::recip),
        };
        seconds + per_byte * (bytes - size) as f64
    }
}

/// The bytes a second at the end of a curve, if the sizes there are large enough to show one.
pub(crate) fn rate_of(curve: &[(u64, f64)]) -> Option<f64> {
    let &(largest, longest) = curve.last()?;
    let &(size, seconds) = curve.iter().rfind(|point| point.0 <= largest / 4)?;
    // The time must rise clearly, and on a slow link even small sizes show the rate.
    let shows_rate =
        longest > 1.1 * seconds && (largest >= MIN_BANDWIDTH_BYTES || longest > 10.0 * curve[0].1);
    shows_rate.then(|| (largest - size) as f64 / (longest - seconds))
}

#[test]
fn times_are_interpolated_and_extended() {
    let network = Network::new(
        NetworkSource::Breakdown { transport: None },
        vec![(8, 1.0), (1 << 18, 3.0), (1 << 20, 9.0)],
    );
    assert_eq!(network.bytes_per_second, Some(131072.0));
    let sizes = [0, 8, 1 << 18, 1 << 19, 1 << 21];
    assert_eq!(sizes.map(|bytes| network.seconds(bytes)), [1.0, 1.0, 3.0, 5.0, 17.0]);
    assert_eq!(rate_of(&[(1, 1.0), (64, 1.2)]), None);
}
