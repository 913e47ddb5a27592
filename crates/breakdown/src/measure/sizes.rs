//! Times by size, the eager limit, and the round trips from which LogGP's parameters come.

use laggard_mpi::Requests;

use laggard_statistics::interquartile_mean;

use super::link::{Link, PING_TAG, SMALL_MESSAGE_BYTES, STREAM_TAG};
use super::marks::{self, now};
use crate::{Notice, SizeTime};

/// Networks reach their full bandwidth well below this size.
const MAX_MESSAGE_BYTES: usize = 4 << 20;
/// The messages of a long train. They fit in the queues of shared memory transports.
const TRAIN_LENGTH: usize = 32;
/// More rounds of trains would not change their mean noticeably.
const MAX_TRAIN_ROUNDS: usize = 200;
/// A paused train's sends are two gaps apart, within these bounds.
const MIN_PAUSE_NS: f64 = 500.0;
const MAX_PAUSE_NS: f64 = 1e6;
/// The round trips of one size are timed in batches that are short enough to miss most interrupts.
const BATCH_NS: f64 = 100e3;
const MAX_BATCH_TRIPS: u64 = 64;
const MAX_BATCHES: u64 = 15;
/// One size may take the time that is left over this, which leaves enough for the larger ones.
const TIME_LEFT_TO_SIZE_RATIO: f64 = 8.0;
/// With a longer round trip than this, every other power of two is left out to save time.
const SLOW_TRIP_NS: f64 = 1e6;
/// An eager send has long ended after this time, or after the most round trips.
const EAGER_WAIT_NS: f64 = 2e6;
const MAX_EAGER_WAIT_TRIPS: usize = 64;
/// The search for the eager limit starts below those of the usual transports.
const FIRST_EAGER_GUESS_BYTES: usize = 1024;

/// LogGP's g, and its o of the sender.
pub struct SendCosts {
    pub gap_ns: f64,
    pub overhead_ns: f64,
}

/// The times of a train: small messages one after another, with one answer.
#[derive(Default)]
struct TrainTimes {
    total_ns: f64,
    /// The mean time in a send. It is measured only in a train with pauses.
    send_ns: f64,
}

/// Only rank 0 gets the times.
fn train(link: &Link, length: usize, pause_ns: f64) -> TrainTimes {
    let start = now();
    let mut message = [0; SMALL_MESSAGE_BYTES];
    let mut sending_ns = 0.0;
    if !link.leads {
        (0..length).for_each(|_| link.channel.receive(&mut message, STREAM_TAG));
        link.channel.send(&message, PING_TAG);
        return TrainTimes::default();
    }
    for _ in 0..length {
        let before = (pause_ns > 0.0).then(now);
        link.channel.send(&message, STREAM_TAG);
        if let Some(before) = before {
            sending_ns += link.ns_since(before);
            while link.ns_since(before) < pause_ns {}
        }
    }
    link.channel.receive(&mut message, PING_TAG);
    TrainTimes { total_ns: link.ns_since(start), send_ns: sending_ns / length as f64 }
}

/// Only rank 0 gets the costs.
///
/// A train takes a gap longer for each further message. With pauses longer than the gap nothing
/// queues, and a send takes its overhead alone.
pub fn send_costs(link: &Link, deadline: f64) -> SendCosts {
    let rounds = link.repeat(MAX_TRAIN_ROUNDS, deadline, |_| {
        let timer_ns = marks::timer_ticks() * link.tick_ns;
        let [_warm_up, one, many] =
            [1, 1, TRAIN_LENGTH].map(|length| train(link, length, 0.0).total_ns);
        let gap_ns = (many - one) / (TRAIN_LENGTH - 1) as f64;
        let paused = train(link, TRAIN_LENGTH, (2.0 * gap_ns).clamp(MIN_PAUSE_NS, MAX_PAUSE_NS));
        SendCosts { gap_ns, overhead_ns: paused.send_ns - timer_ns }
    });
    let gaps: Vec<f64> = rounds.iter().map(|round| round.gap_ns).collect();
    let overheads: Vec<f64> = rounds.iter().map(|round| round.overhead_ns).collect();
    SendCosts {
        gap_ns: interquartile_mean(&gaps).max(0.0),
        overhead_ns: interquartile_mean(&overheads).max(0.0),
    }
}

/// Ping-pongs of any size. Only rank 0 knows the times.
pub struct Sizes<'a> {
    link: &'a Link<'a>,
    out: Vec<u8>,
    back: Vec<u8>,
    pub times: Vec<SizeTime>,
}

impl<'a> Sizes<'a> {
    pub fn new(link: &'a Link<'a>) -> Sizes<'a> {
        // Untouched pages would all be the one page of zeros, and stay in the cache.
        Sizes {
            link,
            out: vec![1; MAX_MESSAGE_BYTES],
            back: vec![2; MAX_MESSAGE_BYTES],
            times: Vec::new(),
        }
    }

    /// A cautious guess at a round trip.
    fn guess_ns(&self, bytes: usize) -> f64 {
        let above = self.times.iter().find(|time| time.bytes >= bytes as u64);
        let trip_ns = self.link.trip_ns;
        above.or(self.times.last()).map_or(trip_ns, |time| {
            let growth = (bytes as f64 / time.bytes as f64).max(1.0);
            trip_ns + (2.0 * time.ns - trip_ns).max(0.0) * growth
        })
    }

    /// Measures one size, or gives false if there is no time for it.
    fn add(&mut self, bytes: usize, deadline: f64) -> bool {
        let link = self.link;
        if !link.has_time(3.0 * self.guess_ns(bytes), deadline) {
            return false;
        }
        let mut trips =
            |count| link.round_trips(&self.out[..bytes], &mut self.back[..bytes], count);
        // The first trip registers memory and opens TCP's window.
        let first_ns = trips(1);
        let count = link.decide(((BATCH_NS / first_ns) as u64).clamp(1, MAX_BATCH_TRIPS)) as usize;
        let affordable =
            (link.ns_left(deadline) / TIME_LEFT_TO_SIZE_RATIO / (first_ns * count as f64)) as u64;
        let batches = link.decide(affordable.clamp(1, MAX_BATCHES));
        let ns = interquartile_mean(&(0..batches).map(|_| trips(count)).collect::<Vec<_>>()) / 2.0;
        self.times.retain(|time| time.bytes != bytes as u64);
        self.times.push(SizeTime { bytes: bytes as u64, ns });
        self.times.sort_by_key(|time| time.bytes);
        true
    }

    /// Measures the powers of two from 16 bytes on.
    pub fn sweep(&mut self, deadline: f64) -> Option<Notice> {
        let step = if self.link.trip_ns > SLOW_TRIP_NS { 2 } else { 1 };
        let mut sizes = (4..=MAX_MESSAGE_BYTES.ilog2()).step_by(step).map(|power| 1 << power);
        let missed = sizes.find(|&bytes| !self.add(bytes, deadline))?;
        let message = format!(
            "There was no time for messages of {missed} bytes and more; a higher --time-limit gives it."
        );
        Some(Notice::new("sizes_cut_short", message))
    }

    /// Whether a send ends although its receive is not posted. No timing is involved: the small
    /// messages that follow it keep both ranks' libraries working until it has had its chance.
    fn is_eager(&mut self, bytes: usize) -> bool {
        let link = self.link;
        let mut request = Requests::default();
        if link.leads {
            // SAFETY: the request is finished below.
            unsafe { link.channel.start_send(&self.out[..bytes], STREAM_TAG, &mut request) };
        }
        link.small_trips(((EAGER_WAIT_NS / link.trip_ns) as usize).clamp(2, MAX_EAGER_WAIT_TRIPS));
        let is_eager = link.decide(link.channel.test(&mut request).into()) != 0;
        match link.leads {
            true => link.channel.wait_all(&mut request),
            false => link.channel.receive(&mut self.back[..bytes], STREAM_TAG),
        }
        is_eager
    }

    /// The largest eager size. The times on both sides of it are added.
    pub fn eager_limit(&mut self, deadline: f64) -> (Option<u64>, Option<Notice>) {
        // A bisection between the largest size that is known to be eager and the smallest that waits.
        let mut eager = 0;
        let mut waits = None;
        while eager < MAX_MESSAGE_BYTES && waits != Some(eager + 1) {
            let bytes =
                waits.map_or((4 * eager).max(FIRST_EAGER_GUESS_BYTES), |waits| (eager + waits) / 2);
            if !self.link.has_time(self.guess_ns(bytes) + 2.0 * self.link.trip_ns, deadline) {
                break;
            }
            if self.is_eager(bytes) { eager = bytes } else { waits = Some(bytes) }
        }
        let (limit, message) = match waits {
            Some(waits) if waits == eager + 1 => {
                if eager > SMALL_MESSAGE_BYTES && self.add(eager, 1.0) {
                    self.add(waits, 1.0);
                }
                return (Some(eager as u64), None);
            }
            Some(waits) => (
                (waits - eager <= eager / 4).then_some(eager as u64),
                format!(
                    "There was time only to place the eager limit between {eager} and {waits} bytes."
                ),
            ),
            None if eager == MAX_MESSAGE_BYTES => {
                (None, format!("No eager limit was found: even {eager} bytes are sent at once."))
            }
            None => {
                (None, format!("There was no time to seek the eager limit above {eager} bytes."))
            }
        };
        (limit, Some(Notice::new("eager_limit", message)))
    }
}
