//! What a replay gives.

use laggard_units::describe_bytes;
use schemars::JsonSchema;
use serde::Serialize;

use super::collectives::FEW;
use super::{LatencyCurve, Replay};
use crate::Notice;

/// The run time in one scenario. Run times are from the end of `MPI_Init` to `MPI_Finalize`.
#[derive(Clone, Debug, PartialEq)]
pub struct Prediction {
    /// As it was.
    pub recorded_seconds: f64,
    /// As it would be.
    pub predicted_seconds: f64,
    /// What was changed, in words.
    pub changes: Vec<String>,
    /// The network that the changes start from.
    pub recorded_network: RecordedNetwork,
    /// What the replay takes for granted, in words.
    pub assumptions: Vec<String>,
    /// Where the prediction is unsound.
    pub notices: Vec<Notice>,
    /// For the caller to fill in from [`Replay::ideal_network`].
    pub ideal_network: Option<IdealNetwork>,
    /// For the caller to fill in from [`Replay::latency_curve`].
    pub latency_curve: Option<LatencyCurve>,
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
    /// So many bytes passed an idle link at once.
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
    #[error("the run spent no time in a function {name:?} outside MPI; {hint}")]
    UnknownFunction {
        /// The name that was asked for.
        name: String,
        /// Names that there are.
        hint: String,
    },
    /// A change is relative to something that the run does not show.
    #[error("{0}")]
    Unmeasured(&'static str),
}

impl Prediction {
    pub(super) fn new(replay: &Replay) -> Self {
        let network = replay.network();
        let scope = match network.hosts {
            1 => {
                "The run was on one host, so every message changes, and each rank has its own link."
            }
            _ => "Only messages between hosts change. Each host has one link out and one in.",
        };
        let transport = if network.is_tcp { " over TCP" } else { "" };
        let mut assumptions = vec![
            scope.to_owned(),
            format!(
                "Messages above {} need a handshake{transport}.",
                describe_bytes(network.eager_limit_bytes)
            ),
        ];
        if replay.graph.has_collectives {
            let many = replay.threads.run.processes.len() > FEW;
            assumptions.push(format!(
                "Collectives use recursive doubling and binomial trees{}; a large allreduce is a \
                 reduce-scatter and an allgather.",
                if many { " over the hosts" } else { "" }
            ));
        }
        Prediction {
            recorded_seconds: replay.recorded_seconds(),
            predicted_seconds: replay.recorded_seconds(),
            changes: Vec::new(),
            recorded_network: network,
            assumptions,
            notices: replay.notices(),
            ideal_network: None,
            latency_curve: None,
        }
    }
}
