//! What a network does to a message, wherever that was learnt.

/// A network between two ranks. Times are seconds.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Network {
    /// Where the figures come from, in a few words.
    pub origin: String,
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
    pub notes: Vec<String>,
    curve: Vec<(u64, f64)>,
}

impl Network {
    /// `curve` has the one-way times of rising sizes, and is not empty.
    pub(crate) fn new(origin: String, curve: Vec<(u64, f64)>) -> Network {
        Network {
            origin,
            latency: curve[0].1,
            send_overhead: None,
            receive_overhead: None,
            gap: None,
            bytes_per_second: rate_of(&curve),
            eager_limit: None,
            notes: Vec::new(),
            curve,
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

/// The slope at the end of a curve, if the sizes there are large enough to show one.
pub(crate) fn rate_of(curve: &[(u64, f64)]) -> Option<f64> {
    let &(largest, longest) = curve.last()?;
    let &(size, seconds) = curve.iter().rfind(|point| point.0 <= largest / 4)?;
    let shows = longest > 1.1 * seconds && (largest >= 1 << 14 || longest > 10.0 * curve[0].1);
    shows.then(|| (largest - size) as f64 / (longest - seconds))
}

#[test]
fn times_are_interpolated_and_extended() {
    let network = Network::new(String::new(), vec![(8, 1.0), (1 << 18, 3.0), (1 << 20, 9.0)]);
    assert_eq!(network.bytes_per_second, Some(131072.0));
    let sizes = [0, 8, 1 << 18, 1 << 19, 1 << 21];
    assert_eq!(sizes.map(|bytes| network.seconds(bytes)), [1.0, 1.0, 3.0, 5.0, 17.0]);
    assert_eq!(rate_of(&[(1, 1.0), (64, 1.2)]), None);
}
