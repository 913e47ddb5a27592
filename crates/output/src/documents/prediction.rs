//! The document of `predict --json`.

use laggard_breakdown::{Change, Network, NetworkCaveat, NetworkSource};
use laggard_predict::{
    AppliedChange, Bandwidth, CollectiveModel, IdealNetwork, LatencyCurve, PredictedRange,
    Prediction, RecordedNetwork,
};
use laggard_units::{describe_bytes, describe_rate, describe_seconds, describe_share};
use schemars::JsonSchema;
use serde::Serialize;

use crate::notices::{self, ReportNotice};

/// The run time in one scenario. Run times are from the end of `MPI_Init` to `MPI_Finalize`.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[schemars(rename = "Prediction")]
pub struct PredictionReport {
    /// As it was.
    pub recorded_seconds: f64,
    /// As it would be.
    pub predicted_seconds: f64,
    /// The run times that the recording allows with these changes.
    pub predicted_range: PredictedRange,
    /// What was changed, in words.
    pub changes: Vec<String>,
    /// The network that the changes start from.
    pub recorded_network: RecordedNetwork,
    /// What the replay takes for granted, in words.
    pub assumptions: Vec<String>,
    /// Where the prediction is unsound.
    pub notices: Vec<ReportNotice>,
    /// For the caller to fill in from [`Replay::ideal_network`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub ideal_network: Option<IdealNetwork>,
    /// For the caller to fill in from [`Replay::latency_curve`].
    #[serde(skip_serializing_if = "Option::is_none")]
    pub latency_curve: Option<LatencyCurve>,
}

impl From<Prediction> for PredictionReport {
    fn from(prediction: Prediction) -> PredictionReport {
        PredictionReport {
            recorded_seconds: prediction.recorded_seconds,
            predicted_seconds: prediction.predicted_seconds,
            predicted_range: prediction.range,
            changes: prediction.changes.iter().map(describe_change).collect(),
            assumptions: assumptions(&prediction),
            recorded_network: prediction.recorded_network,
            notices: prediction.notices.iter().map(notices::predict::word).collect(),
            ideal_network: None,
            latency_curve: None,
        }
    }
}

impl PredictionReport {
    /// Says that the changes are those to a network that files describe.
    pub fn name_network(&mut self, network: &Network) {
        let source = match &network.source {
            NetworkSource::Breakdown { transport: None } => "a breakdown".to_owned(),
            NetworkSource::Breakdown { transport: Some(name) } => format!("a breakdown of {name}"),
            NetworkSource::Benchmarks { titles } => titles.join(" and "),
        };
        self.changes.insert(0, format!("the network of {source}"));
        self.add_caveats(&network.caveats);
    }

    /// Says that they follow from these changes to a breakdown.
    pub fn name_breakdown_changes(&mut self, changes: &[Change], caveats: &[NetworkCaveat]) {
        self.changes.splice(..0, changes.iter().map(Change::to_string));
        self.add_caveats(caveats);
    }

    fn add_caveats(&mut self, caveats: &[NetworkCaveat]) {
        self.notices.extend(caveats.iter().map(notices::breakdown::of_network));
    }
}

fn more_or_less(seconds: f64) -> String {
    format!("{} {}", describe_seconds(seconds.abs()), if seconds < 0.0 { "less" } else { "more" })
}

fn describe_change(change: &AppliedChange) -> String {
    match *change {
        AppliedChange::Bandwidth(Bandwidth::Link(rate) | Bandwidth::Payload(rate)) => {
            format!("a bandwidth of {}", describe_rate(rate))
        }
        AppliedChange::Bandwidth(Bandwidth::Times(factor)) => {
            format!("{} of the bandwidth", describe_share(factor))
        }
        AppliedChange::Uplink(rate) => format!("uplinks of {}", describe_rate(rate)),
        AppliedChange::Latency(seconds) => format!("a latency of {}", describe_seconds(seconds)),
        AppliedChange::AddedLatency(seconds) => format!("{} latency", more_or_less(seconds)),
        AppliedChange::Overhead(seconds) => {
            format!("an overhead of {} a call", describe_seconds(seconds))
        }
        AppliedChange::AddedOverhead(seconds) => {
            format!("{} overhead a call", more_or_less(seconds))
        }
        AppliedChange::IdealNetwork => "an ideal network".to_owned(),
        AppliedChange::Balanced(ref function) => format!("{function} balanced"),
        AppliedChange::SpedUp(ref function, speedup) => {
            format!("{function} taking {} of its time", describe_share(1.0 / speedup))
        }
    }
}

fn assumptions(prediction: &Prediction) -> Vec<String> {
    let network = &prediction.recorded_network;
    let scope = match network.hosts {
        1 => "The run was on one host, so every message changes, and each rank has its own link.",
        _ => "Only messages between hosts change. Each host has one link out and one in.",
    };
    let handshakes = format!(
        "Messages above {} need a handshake{}.",
        describe_bytes(network.eager_limit_bytes),
        if network.is_tcp { " over TCP" } else { "" }
    );
    let collectives = prediction.collective_model.map(|model| {
        format!(
            "Collectives use the library's usual algorithms{}.",
            if model == CollectiveModel::AmongHosts { ", over the hosts" } else { "" }
        )
    });
    [scope.to_owned(), handshakes].into_iter().chain(collectives).collect()
}
