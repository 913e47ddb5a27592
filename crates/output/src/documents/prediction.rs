//! The document of `predict --json`.

use laggard_predict::{IdealNetwork, LatencyCurve, Prediction, RecordedNetwork};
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
            changes: prediction.changes,
            recorded_network: prediction.recorded_network,
            assumptions: prediction.assumptions,
            notices: prediction.notices.iter().map(notices::predict::word).collect(),
            ideal_network: prediction.ideal_network,
            latency_curve: prediction.latency_curve,
        }
    }
}
