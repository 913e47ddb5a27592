//! Messages go over TCP where something faster is at hand.
//!
//! The kernel's counts say how much of the traffic that is. The loss is that share of the time in which
//! calls move messages, less what the same calls and bytes usually take on the faster transport.

use laggard_analysis::seconds;
use laggard_model::launch::Launcher;
use laggard_model::network::{Transport, TransportSetting};
use laggard_model::{MpiClass, MpiFunction, PathId, Run};

use super::{Candidate, Finding};
use crate::Gain;
use crate::evidence::Evidence;
use crate::evidence::network::settings;
pub use crate::evidence::network::settings::FastPath;

/// With a smaller share of the traffic, TCP may only be setting up another transport.
const MIN_TRAFFIC_SHARE: f64 = 0.1;
/// A call that sends no data, such as a barrier, still sends a header of at least this size.
const MIN_BYTES_PER_CALL: u64 = 8;

/// Messages go over TCP where something faster is at hand.
#[derive(Clone, Debug, PartialEq)]
pub struct SlowTransport {
    /// What would be faster.
    pub unused: FastPath,
    /// The bytes that went over TCP instead, in the whole run.
    pub bytes: u64,
    /// The loss as a share of the time budget.
    pub share: f64,
    /// The settings that rule the faster transport out, on the first of the ranks.
    pub settings: Vec<TransportSetting>,
    /// The ports of a fast network that are up on that rank's host.
    pub fast_ports: Vec<String>,
    /// Whether the library is Open MPI.
    pub is_open_mpi: bool,
    /// What started the ranks.
    pub launcher: Launcher,
}

/// What all ranks asked MPI to move.
#[derive(Default)]
struct Demand {
    calls: u64,
    bytes: u64,
}

impl FastPath {
    /// What it usually takes on today's clusters, where a message makes two calls.
    fn seconds_for(self, demand: &Demand) -> f64 {
        let (seconds_per_call, bytes_per_second) = match self {
            FastPath::SharedMemory => (0.3e-6, 5e9),
            FastPath::FastNetwork => (1e-6, 5e9),
        };
        demand.calls as f64 * seconds_per_call + demand.bytes as f64 / bytes_per_second
    }

    /// The bytes that a rank could have sent this way.
    fn missed_bytes(self, transport: &Transport) -> u64 {
        match self {
            FastPath::SharedMemory => transport.local_bytes,
            FastPath::FastNetwork => transport.remote_bytes,
        }
    }
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let paths = [FastPath::SharedMemory, FastPath::FastNetwork];
    paths.into_iter().filter_map(|path| find_for(evidence, path)).collect()
}

fn find_for(evidence: &Evidence, unused: FastPath) -> Option<Candidate> {
    let Evidence { run, calls, .. } = evidence;
    let all = run.processes.iter().filter_map(|own| Some((own.rank.0, own.transport.as_deref()?)));
    let senders = all.clone().filter(|(_, own)| unused.missed_bytes(own) > 0);
    let (_, first) = senders.clone().next()?;
    // One host without the network is reason enough for TCP.
    let lacks_network = senders.clone().any(|(_, own)| own.fast_ports.is_empty());
    if !calls.is_long_enough() || unused == FastPath::FastNetwork && lacks_network {
        return None;
    }

    let demand = demand(run);
    let bytes: f64 = senders.clone().map(|(_, own)| unused.missed_bytes(own) as f64).sum();
    let over_tcp: f64 = all.map(|(_, own)| own.local_bytes as f64 + own.remote_bytes as f64).sum();
    let asked = demand.bytes as f64 + MIN_BYTES_PER_CALL as f64 * demand.calls as f64;
    let traffic_share = bytes / over_tcp.max(asked);

    let moves_messages = |&path: &PathId| run.tree.mpi_function(path).is_some_and(uses_transport);
    let paths: Vec<PathId> = calls.functions.paths().filter(moves_messages).collect();
    let transfer_seconds = seconds(calls.times.total(&paths));
    let lost = traffic_share * (transfer_seconds - unused.seconds_for(&demand));
    let on_critical_path = calls.gain_on_critical_path(&calls.functions.mask(&paths));
    let gain =
        Gain { seconds: on_critical_path.seconds * lost / transfer_seconds, ..on_critical_path };
    if traffic_share < MIN_TRAFFIC_SHARE || lost <= 0.0 || !gain.is_worthwhile() {
        return None;
    }
    Some(Candidate {
        finding: Finding::SlowTransport(SlowTransport {
            unused,
            bytes: bytes as u64,
            share: calls.share_of_all(lost),
            settings: settings::against(unused, first, run.uses_open_mpi()),
            fast_ports: first.fast_ports.clone(),
            launcher: run.launcher(),
            is_open_mpi: run.uses_open_mpi(),
        }),
        ranks: senders.map(|(rank, _)| rank).collect(),
        seconds: lost,
        gain: Some(gain),
    })
}

fn uses_transport(function: MpiFunction) -> bool {
    function.transfers_messages()
        || matches!(function.class, MpiClass::Send(_) | MpiClass::WindowSync(_))
}

fn demand(run: &Run) -> Demand {
    let mut demand = Demand::default();
    for total in run.processes.iter().flat_map(|process| &process.calls) {
        let function = MpiFunction::named(run.tree.region_name(total.function));
        if uses_transport(function) && !function.is_poll() {
            demand.calls = demand.calls.saturating_add(total.count);
            demand.bytes = demand.bytes.saturating_add(total.bytes_sent);
        }
    }
    demand
}
