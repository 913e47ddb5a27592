//! How the library sent its messages, from what the run shows and what is usual.

use std::num::NonZeroU32;

use laggard_analysis::sample::Matches;
use laggard_model::launch::Provider;
use laggard_model::{Nanos, Run, Segment};
use laggard_mpi::Family;
use laggard_statistics::quantile;

use crate::collectives;
use crate::tcp::{PAYLOAD_SHARE, SEGMENT_BYTES};
use crate::threads::{CallRole, Threads};

/// Open MPI's eager limits, less its header: on TCP, and in shared memory.
const OPEN_MPI_TCP_EAGER_BYTES: u64 = 65_480;
const OPEN_MPI_SHARED_EAGER_BYTES: u64 = 4_040;
/// About that of UCX.
const USUAL_EAGER_BYTES: u64 = 8_192;

/// A send that goes through the kernel takes longer than this, and one that does not is quicker.
const MIN_KERNEL_SEND_NANOS: Nanos = 2_500;
/// A large send also takes time for its bytes, but less than this on any fast network.
const MAX_FAST_NANOS_PER_BYTE: f64 = 0.25;
/// As [`MIN_KERNEL_SEND_NANOS`], for a whole collective of a few ranks.
const MIN_KERNEL_COLLECTIVE_NANOS: Nanos = 12_000;
/// A send that lasted this long before its receive was posted did not just happen to be under way.
const MIN_HELD_NANOS: Nanos = 50_000;
/// Fewer sends than this may only have been preempted.
const MIN_HELD_SENDS: usize = 3;
/// This many messages, evenly spread, show the protocol as well as all.
const MAX_SURVEYED_MESSAGES: usize = 4_096;

/// Up to this many ranks, every message of a collective is replayed.
/// An all-to-all has their number squared.
const MAX_DETAILED_RANKS: usize = 8;
/// So it is among more ranks, if all collectives of the run have no more messages than this. They take
/// about 100 MB and a fifth of a second to replay.
const MAX_DETAILED_MESSAGES: u64 = 1_000_000;
/// A run on TCP is replayed frame by frame up to this many, which take about as long.
const MAX_FRAMES: u64 = 400_000;
/// Up to this size, a message's time is its latency and not its bytes.
pub(crate) const SMALL_MESSAGE_BYTES: u64 = 1_024;

/// What a replay would otherwise infer from the run.
#[derive(Clone, Debug, Default)]
#[non_exhaustive]
pub struct Assumptions {
    /// The largest message between hosts that goes without a handshake.
    pub eager_limit: Option<u64>,
    /// Whether messages between hosts go over TCP.
    pub is_tcp: Option<bool>,
    /// Which hosts share an uplink.
    pub switches: Option<Switches>,
    /// The rate of those uplinks in the run, in bytes a second. Without it they were never full.
    pub recorded_uplink: Option<f64>,
}

/// Which hosts hang on the same switch.
#[derive(Clone, Debug, PartialEq)]
pub enum Switches {
    /// Each has this many, in the order of their first ranks.
    OfSize(NonZeroU32),
    /// The names of the hosts on each. All other hosts are on one more.
    Named(Vec<Vec<String>>),
}

/// The largest message that goes without a handshake.
#[derive(Clone, Copy, Debug)]
pub(crate) struct EagerLimits {
    pub within_host: u64,
    pub between_hosts: u64,
}

#[derive(Clone, Copy, Debug)]
pub(crate) struct Protocol {
    pub eager_limits: EagerLimits,
    pub is_tcp: bool,
    pub family: Option<Family>,
    /// The usual time in a call that starts a small send.
    pub overhead: Option<Nanos>,
    /// Half the quickest round trip of a usual TCP connection, where the recording has that.
    pub kernel_latency: Option<Nanos>,
    /// Up to this many ranks, every message of a collective is replayed.
    pub max_detailed_ranks: usize,
    /// Whether flights are replayed frame by frame.
    pub goes_by_frames: bool,
}

#[derive(Default)]
struct EagerEvidence {
    /// The largest send that ended before its receive was posted.
    largest_eager: u64,
    /// The sizes of the blocking sends that lasted until their receive was posted.
    held: Vec<u64>,
}

impl EagerEvidence {
    fn limit(mut self, usual: u64) -> u64 {
        self.held.retain(|&bytes| bytes > self.largest_eager);
        self.held.sort_unstable();
        let below_held = self.held.get(MIN_HELD_SENDS - 1).map_or(u64::MAX, |bytes| bytes - 1);
        usual.min(below_held).max(self.largest_eager)
    }
}

/// What a sample of the messages shows.
#[derive(Default)]
struct SendSurvey {
    within_host: EagerEvidence,
    between_hosts: EagerEvidence,
    /// The times in the calls that start a send between hosts, less what a fast network needs for
    /// the bytes of a blocking one.
    start_times: Vec<Nanos>,
    /// The whole times for small messages, where the call does nothing else.
    small_start_times: Vec<Nanos>,
}

impl SendSurvey {
    fn take(threads: &Threads, matches: &Matches) -> SendSurvey {
        let mut survey = SendSurvey::default();
        // An odd stride does not fall into step with messages that come in pairs.
        let stride = (matches.messages.len() / MAX_SURVEYED_MESSAGES) | 1;
        for pair in matches.messages.iter().step_by(stride) {
            let from = threads.get(pair.source.thread);
            let to = threads.get(pair.target.thread);
            let send = &from.timeline.sends[pair.source.index as usize];
            let role = threads.role(from.timeline, send.start.0);
            if send.is_buffered || role == CallRole::SynchronousSend {
                continue;
            }
            let enter = from.timeline.enter(send.start);
            let posted = to.timeline.enter(to.timeline.receives[pair.target.index as usize].start);
            let crosses = from.host != to.host;
            let evidence =
                if crosses { &mut survey.between_hosts } else { &mut survey.within_host };
            if send.completion != Segment::NONE && from.timeline.leave(send.completion) < posted {
                evidence.largest_eager = evidence.largest_eager.max(send.bytes);
            } else if send.blocks
                && send.start == send.completion
                && enter + MIN_HELD_NANOS < posted
            {
                evidence.held.push(send.bytes);
            }
            if crosses {
                let time = from.timeline.leave(send.start) - enter;
                let bytes = if send.start == send.completion { send.bytes } else { 0 };
                survey.start_times.push(time - (bytes as f64 * MAX_FAST_NANOS_PER_BYTE) as Nanos);
                if send.bytes <= SMALL_MESSAGE_BYTES
                    && (send.blocks || send.start != send.completion)
                {
                    survey.small_start_times.push(time);
                }
            }
        }
        survey
    }
}

impl Protocol {
    pub fn infer(threads: &Threads, matches: &Matches, assumptions: &Assumptions) -> Self {
        let mut survey = SendSurvey::take(threads, matches);
        let goes_through_kernel = match quantile(&mut survey.start_times, 0.1) {
            // Large sends can be as quick over TCP, but then the library's connections show it.
            Some(time) => {
                time > MIN_KERNEL_SEND_NANOS
                    || survey.small_start_times.is_empty() && kernel_latency(threads.run).is_some()
            }
            None => quickest_collectives(threads, matches)
                .is_some_and(|time| time > MIN_KERNEL_COLLECTIVE_NANOS),
        };
        let is_tcp = assumptions.is_tcp.unwrap_or(goes_through_kernel && !threads.is_one_host);
        let library = threads.run.mpi_library.as_deref();
        let family = library.and_then(Family::of_version);
        let is_open_mpi = family == Some(Family::OpenMpi);
        let usual_within =
            if is_open_mpi { OPEN_MPI_SHARED_EAGER_BYTES } else { USUAL_EAGER_BYTES };
        let usual_between = if is_tcp && (is_open_mpi || library.is_none()) {
            OPEN_MPI_TCP_EAGER_BYTES
        } else if threads.is_one_host {
            usual_within
        } else {
            let provider = threads.run.resources.first().and_then(|rank| rank.provider());
            provider.map_or(USUAL_EAGER_BYTES, default_eager_bytes)
        };
        let inferred_between = survey.between_hosts.limit(usual_between);
        Protocol {
            eager_limits: EagerLimits {
                within_host: survey.within_host.limit(usual_within),
                between_hosts: assumptions.eager_limit.unwrap_or(inferred_between),
            },
            is_tcp,
            family,
            overhead: quantile(&mut survey.small_start_times, 0.5),
            kernel_latency: kernel_latency(threads.run).filter(|_| is_tcp),
            max_detailed_ranks: MAX_DETAILED_RANKS,
            goes_by_frames: false,
        }
    }

    /// The nanoseconds of a byte of payload, on a link that carries so many bytes a second.
    pub fn per_byte(self, link_rate: f64) -> f64 {
        1e9 / (link_rate * if self.is_tcp { PAYLOAD_SHARE } else { 1.0 })
    }

    /// The same, replayed in as much detail as the size of the run allows.
    pub fn in_most_detail(mut self, threads: &Threads, matches: &Matches) -> Self {
        let mut messages = 0u64;
        let mut frames = 0u64;
        let mut most_ranks = 0;
        for members in matches.collectives() {
            let operation = collectives::operation(threads, self, members);
            let ranks = members.len() as u64;
            let own: u64 = operation.stages().iter().map(|stage| stage.message_count(ranks)).sum();
            // No algorithm has a rank send much more than twice what it gives or gets.
            let bytes = operation.sent.max(operation.received).saturating_mul(2 * ranks);
            messages = messages.saturating_add(own);
            frames = frames.saturating_add(own).saturating_add(bytes / u64::from(SEGMENT_BYTES));
            most_ranks = most_ranks.max(members.len());
        }
        // With several ranks on a host, libraries go by hosts, as the rounds do.
        if messages <= MAX_DETAILED_MESSAGES && threads.hosts == threads.run.processes.len() {
            self.max_detailed_ranks = usize::MAX;
        }
        if self.is_tcp && most_ranks <= self.max_detailed_ranks {
            let sends = threads.all.iter().flat_map(|thread| &thread.timeline.sends);
            let of_sends = sends.map(|send| 1 + send.bytes / u64::from(SEGMENT_BYTES));
            self.goes_by_frames = of_sends.fold(frames, u64::saturating_add) <= MAX_FRAMES;
        }
        self
    }
}

/// From the providers' manuals: `FI_CXI_RDZV_THRESHOLD` and its like.
fn default_eager_bytes(provider: Provider) -> u64 {
    match provider {
        Provider::Cxi | Provider::Rxm => 16_384,
        Provider::Psm2 | Provider::Psm3 => 64_000,
        Provider::Efa => 65_536,
    }
}

fn kernel_latency(run: &Run) -> Option<Nanos> {
    let quickest = run.resources.iter().filter_map(|rank| {
        let connections = rank.signals.iter().flat_map(|signals| &signals.connections);
        let busiest = connections.clone().max_by_key(|connection| connection.delivered)?;
        let own = connections.filter(|connection| connection.id == busiest.id);
        own.map(|connection| connection.least_round_trip)
            .filter(|&time| (1..u32::MAX).contains(&time))
            .min()
    });
    let mut halves: Vec<_> = quickest.map(|microseconds| 500 * Nanos::from(microseconds)).collect();
    quantile(&mut halves, 0.5)
}

/// The time in the quicker of the blocking collectives among a few ranks.
fn quickest_collectives(threads: &Threads, matches: &Matches) -> Option<Nanos> {
    let operations = matches.collectives();
    let members = operations.filter(|members| members.len() <= MAX_DETAILED_RANKS).flatten();
    let times = members.take(MAX_SURVEYED_MESSAGES).filter_map(|member| {
        let timeline = threads.get(member.id.thread).timeline;
        let collective = &timeline.collectives[member.id.index as usize];
        (collective.start == collective.completion)
            .then(|| timeline.leave(collective.start) - timeline.enter(collective.start))
    });
    quantile(&mut times.collect::<Vec<_>>(), 0.25)
}
