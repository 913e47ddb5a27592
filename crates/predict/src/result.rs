//! What a replay gives.

use schemars::JsonSchema;
use serde::Serialize;

/// How collectives are replayed.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum CollectiveModel {
    /// Message by message, among the ranks.
    AmongRanks,
    /// As rounds among the hosts, since the ranks are many.
    AmongHosts,
}

/// The network as a run's messages show it.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct RecordedNetwork {
    /// The number of hosts. With one, every message counts as crossing the network.
    pub hosts: u32,
    /// From the start of a small send to the end of its receive, if the run shows it.
    pub latency_seconds: Option<f64>,
    /// The payload that a host's link carries, if any large message was waited for.
    pub bytes_per_second: Option<f64>,
    /// The bytes that passed an idle link at once.
    pub burst_bytes: u64,
    /// The time in a call that starts a small send, if there is any.
    pub overhead_seconds: Option<f64>,
    /// The largest message that is taken to go without a handshake.
    pub eager_limit_bytes: u64,
    /// Whether the traffic is taken to go over TCP.
    pub is_tcp: bool,
}

/// The run on a network that takes no time. The product of the two efficiencies is POP's
/// communication efficiency.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct IdealNetwork {
    /// The run time.
    pub seconds: f64,
    /// The longest time outside MPI over that: what ranks lose by taking turns.
    pub serialisation_efficiency: f64,
    /// That over the recorded time: what the network costs.
    pub transfer_efficiency: f64,
}

impl IdealNetwork {
    /// From the nanoseconds on it, the most that a rank spends outside MPI, and the recorded ones.
    pub(crate) fn new(ideal: f64, outside_mpi: f64, recorded: f64) -> IdealNetwork {
        let share = |part: f64, whole: f64| if whole > part { part / whole } else { 1.0 };
        IdealNetwork {
            seconds: laggard_analysis::seconds(ideal),
            serialisation_efficiency: share(outside_mpi, ideal),
            transfer_efficiency: share(ideal, recorded),
        }
    }
}

/// How long the messages took that calls waited for. One with a handshake counts as three trips.
#[derive(Clone, Copy, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Delivery {
    /// The mean time of a trip.
    pub mean_seconds: f64,
    /// That of a quick trip with few bytes: the latency.
    pub least_seconds: f64,
    /// How many calls were measured. In a long run they are a sample.
    pub messages: u64,
}

/// Why there is no prediction.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum PredictError {
    /// The program made no MPI call.
    #[error("the input has no MPI calls, so there is nothing to replay")]
    NoCalls,
    /// Only totals were recorded.
    #[error(
        "the recording has only totals, and no single messages to replay; record the job in full detail"
    )]
    OnlyTotals,
    /// The graph would not fit.
    #[error("the input has over 250 million operations, too many to replay; record a shorter run")]
    TooLarge,
    /// The result does not fit.
    #[error("the run would take over 70 years; check the units of the change")]
    TooLong,
    /// No function has this name.
    #[error("the run spent no time in a function {name:?} outside MPI; {}", describe_suggestions(.suggestions))]
    UnknownFunction {
        /// The name that was asked for.
        name: String,
        /// Names that there are.
        suggestions: Vec<String>,
    },
    /// A switch was given a host that the run does not have.
    #[error("the run has no host {name:?}; {}", describe_hosts(.known))]
    UnknownHost {
        /// The name that was given.
        name: String,
        /// Names that there are.
        known: Vec<String>,
    },
    /// A host was put on two switches.
    #[error("the host {0:?} is named twice; put each on one switch")]
    RepeatedHost(String),
    /// An uplink was given, and no message could pass it.
    #[error(
        "all hosts of the run are on one switch, so nothing passes an uplink; put fewer on each"
    )]
    OneSwitch,
    /// A new overhead was given, and the recorded one is not known.
    #[error(
        "the run has no small send that shows its overhead; give the difference with --add-overhead"
    )]
    OverheadUnknown,
    /// A share of the recorded bandwidth was given, and that is not known.
    #[error(
        "no call waited for a large message, so the run does not show its bandwidth; give a rate such as 10Gbit/s"
    )]
    BandwidthUnknown,
}

fn describe_hosts(names: &[String]) -> String {
    match names {
        [] => "the input names none, so use --hosts-per-switch".to_owned(),
        _ => format!("it has for example {}", names.join(", ")),
    }
}

fn describe_suggestions(names: &[String]) -> String {
    match names {
        [] => "the input names no functions".to_owned(),
        _ => format!("it has for example {}", names.join(", ")),
    }
}
