//! Times by size, the eager limit, and the round trips from which LogGP's parameters come.

use laggard_mpi::Requests;

use laggard_statistics::interquartile_mean;

use super::link::{Link, PING, SMALL, STREAM};
use super::marks::{self, now};
use crate::{Notice, SizeTime};

const LARGEST: usize = 4 << 20;
const TRAIN: usize = 32;

/// The gap and the sender's overhead, on rank 0.
///
/// A train of messages with one answer takes a gap longer for each further message. With pauses
/// longer than the gap nothing queues, and a send takes its overhead alone.
pub fn gap_and_overhead(link: &Link, share: f64) -> (f64, f64) {
    let train = |length: usize, pause_ns: f64| {
        let (start, mut message, mut sending) = (now(), [0; SMALL], 0.0);
        if !link.leads {
            (0..length).for_each(|_| link.channel.receive(&mut message, STREAM));
            link.channel.send(&message, PING);
            return (0.0, 0.0);
        }
        for _ in 0..length {
            let before = (pause_ns > 0.0).then(now);
            link.channel.send(&message, STREAM);
            if let Some(before) = before {
                sending += link.ns_since(before);
                while link.ns_since(before) < pause_ns {}
            }
        }
        link.channel.receive(&mut message, PING);
        (link.ns_since(start), sending / length as f64)
    };
    let rounds = link.repeat(200, share, |_| {
        let timer_ns = marks::timer_ticks() * link.tick_ns;
        let [_, one, many] = [1, 1, TRAIN].map(|length| train(length, 0.0).0);
        let gap = (many - one) / (TRAIN - 1) as f64;
        (gap, train(TRAIN, (2.0 * gap).clamp(500.0, 1e6)).1 - timer_ns)
    });
    let (gaps, overheads): (Vec<_>, Vec<_>) = rounds.into_iter().unzip();
    (interquartile_mean(&gaps).max(0.0), interquartile_mean(&overheads).max(0.0))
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
        Sizes { link, out: vec![1; LARGEST], back: vec![2; LARGEST], times: Vec::new() }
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

    /// False if there is no time for it.
    fn add(&mut self, bytes: usize, share: f64) -> bool {
        let link = self.link;
        if !link.has_time(3.0 * self.guess_ns(bytes), share) {
            return false;
        }
        let mut trips =
            |count| link.round_trips(&self.out[..bytes], &mut self.back[..bytes], count);
        // The first trip registers memory and opens TCP's window.
        let first_ns = trips(1);
        let count = link.decide(((100e3 / first_ns) as u64).clamp(1, 64)) as usize;
        let affordable = (link.ns_left(share) / 8.0 / (first_ns * count as f64)) as u64;
        let batches = link.decide(affordable.clamp(1, 15));
        let ns = interquartile_mean(&(0..batches).map(|_| trips(count)).collect::<Vec<_>>()) / 2.0;
        self.times.retain(|time| time.bytes != bytes as u64);
        self.times.push(SizeTime { bytes: bytes as u64, ns });
        self.times.sort_by_key(|time| time.bytes);
        true
    }

    pub fn sweep(&mut self, share: f64) -> Option<Notice> {
        let step = if self.link.trip_ns > 1e6 { 2 } else { 1 };
        let mut sizes = (4..=LARGEST.ilog2()).step_by(step).map(|power| 1 << power);
        let missed = sizes.find(|&bytes| !self.add(bytes, share))?;
        let message = format!(
            "There was no time for messages of {missed} bytes and more; a higher --time-limit gives it."
        );
        Some(Notice::new("sizes_cut_short", message))
    }

    /// Whether a send ends although its receive is not posted. No timing is involved: the small
    /// messages that follow it keep both ranks' libraries working until it has had its chance.
    fn is_eager(&mut self, bytes: usize) -> bool {
        let (link, mut request) = (self.link, Requests::default());
        if link.leads {
            // SAFETY: the request is finished below.
            unsafe { link.channel.start_send(&self.out[..bytes], STREAM, &mut request) };
        }
        link.small_trips(((2e6 / link.trip_ns) as usize).clamp(2, 64));
        let is_eager = link.decide(link.channel.test(&mut request).into()) != 0;
        match link.leads {
            true => link.channel.wait_all(&mut request),
            false => link.channel.receive(&mut self.back[..bytes], STREAM),
        }
        is_eager
    }

    /// The largest eager size. The times on both sides of it are added.
    pub fn eager_limit(&mut self, share: f64) -> (Option<u64>, Option<Notice>) {
        let (mut eager, mut waits) = (0, None);
        while eager < LARGEST && waits != Some(eager + 1) {
            let bytes = waits.map_or((4 * eager).max(1024), |waits| (eager + waits) / 2);
            if !self.link.has_time(self.guess_ns(bytes) + 2.0 * self.link.trip_ns, share) {
                break;
            }
            if self.is_eager(bytes) { eager = bytes } else { waits = Some(bytes) }
        }
        let (limit, message) = match waits {
            Some(waits) if waits == eager + 1 => {
                let _ = eager > SMALL && self.add(eager, 1.0) && self.add(waits, 1.0);
                return (Some(eager as u64), None);
            }
            Some(waits) => (
                (waits - eager <= eager / 4).then_some(eager as u64),
                format!(
                    "There was time only to place the eager limit between {eager} and {waits} bytes."
                ),
            ),
            None if eager == LARGEST => {
                (None, format!("No eager limit was found: even {eager} bytes are sent at once."))
            }
            None => {
                (None, format!("There was no time to seek the eager limit above {eager} bytes."))
            }
        };
        (limit, Some(Notice::new("eager_limit", message)))
    }
}
