//! How the library sent its messages, from what the run shows and what is usual.

use laggard_analysis::sample::Matches;
use laggard_model::{Nanos, Run, Segment};

use super::Assumptions;
use super::lanes::{Sort, Threads};

/// Open MPI's eager limits, less its header: on TCP, and in shared memory.
const OPEN_MPI_TCP: u64 = 65_480;
const OPEN_MPI_SHARED: u64 = 4_040;
/// About that of UCX and libfabric.
const USUAL: u64 = 8_192;

/// A send that goes through the kernel takes longer than this, and one that does not is quicker.
const SYSTEM_CALL: Nanos = 2_500;
/// The same for a whole collective of a few ranks.
const KERNEL_ROUND: Nanos = 12_000;
/// A send that lasted this long before its receive was posted did not just happen to be under way.
const HELD: Nanos = 50_000;
/// So many sends must have been held, lest they were only preempted.
const LEAST_HELD: usize = 3;
/// So many messages, evenly spread, are looked at.
const MOST_MESSAGES: usize = 4_096;

#[derive(Clone, Copy, Debug)]
pub(super) struct Protocol {
    /// The largest message that goes without a handshake: within a host, and between hosts.
    pub eager_limits: [u64; 2],

    pub is_tcp: bool,
    pub is_open_mpi: bool,
    /// The usual time in a call that starts a small send.
    pub overhead: Option<Nanos>,
    /// Half the quickest round trip of a usual TCP connection, where the recording has that.
    pub kernel_latency: Option<Nanos>,
}

#[derive(Default)]
struct Evidence {
    /// The largest send that ended before its receive was posted.
    largest_eager: u64,
    /// The sizes of the blocking sends that lasted until their receive was posted.
    held: Vec<u64>,
}

impl Evidence {
    fn limit(mut self, usual: u64) -> u64 {
        self.held.retain(|&bytes| bytes > self.largest_eager);
        self.held.sort_unstable();
        let below_held = self.held.get(LEAST_HELD - 1).map_or(u64::MAX, |bytes| bytes - 1);
        usual.min(below_held).max(self.largest_eager)
    }
}

/// The value below which this share of the values lie.
pub(super) fn quantile(values: &mut [Nanos], share: f64) -> Option<Nanos> {
    let at = (values.len().checked_sub(1)? as f64 * share) as usize;
    Some(*values.select_nth_unstable(at).1)
}

impl Protocol {
    pub fn infer(threads: &Threads, matches: &Matches, assumptions: &Assumptions) -> Self {
        let mut evidence = [Evidence::default(), Evidence::default()];
        let (mut starts, mut small_starts) = (Vec::new(), Vec::new());
        // An odd stride does not fall into step with messages that come in pairs.
        for pair in matches.messages.iter().step_by((matches.messages.len() / MOST_MESSAGES) | 1) {
            let (from, to) = (threads.get(pair.source.thread), threads.get(pair.sink.thread));
            let (own, send) = (from.timeline, &from.timeline.sends[pair.source.index as usize]);
            if [Sort::BufferedSend, Sort::SynchronousSend]
                .contains(&threads.sort(own, send.start.0))
            {
                continue;
            }
            let (enter, leave) = (own.enter(send.start), own.leave(send.start));
            let posted = to.timeline.enter(to.timeline.receives[pair.sink.index as usize].start);
            let evidence = &mut evidence[usize::from(from.host != to.host)];
            if send.completion != Segment::NONE && own.leave(send.completion) < posted {
                evidence.largest_eager = evidence.largest_eager.max(send.bytes);
            } else if send.blocks && send.start == send.completion && enter + HELD < posted {
                evidence.held.push(send.bytes);
            }
            if from.host != to.host {
                starts.push(leave - enter);
                if send.bytes <= 1024 && (send.blocks || send.start != send.completion) {
                    small_starts.push(leave - enter);
                }
            }
        }

        let is_slow = match quantile(&mut starts, 0.1) {
            Some(time) => time > SYSTEM_CALL,
            None => quickest_collectives(threads, matches).is_some_and(|time| time > KERNEL_ROUND),
        };
        let is_tcp = assumptions.is_tcp.unwrap_or(is_slow && !threads.is_one_host);
        let library = threads.run.mpi_library.as_deref();
        let is_open_mpi = library.is_some_and(|name| name.contains("Open MPI"));
        let shared = if is_open_mpi { OPEN_MPI_SHARED } else { USUAL };
        let between = match (is_tcp, threads.is_one_host) {
            (true, _) if is_open_mpi || library.is_none() => OPEN_MPI_TCP,
            (_, true) => shared,
            _ => USUAL,
        };
        let [within, across] = evidence;
        let limit = assumptions.eager_limit.unwrap_or_else(|| across.limit(between));
        Protocol {
            eager_limits: [within.limit(shared), limit],

            is_tcp,
            is_open_mpi,
            overhead: quantile(&mut small_starts, 0.5),
            kernel_latency: kernel_latency(threads.run).filter(|_| is_tcp),
        }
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
    let operations = matches.members.chunk_by(|a, b| a.operation == b.operation);
    let members = operations.filter(|members| members.len() <= super::collectives::FEW).flatten();
    let times = members.take(MOST_MESSAGES).filter_map(|member| {
        let timeline = threads.get(member.place.thread).timeline;
        let collective = &timeline.collectives[member.place.index as usize];
        (collective.start == collective.completion)
            .then(|| timeline.leave(collective.start) - timeline.enter(collective.start))
    });
    quantile(&mut times.collect::<Vec<_>>(), 0.25)
}
