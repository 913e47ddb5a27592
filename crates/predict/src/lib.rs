//! Replays a run on another network, or with other work. `docs/prediction.md` gives the method.
//!
//! `build` makes a graph of what the analysis has matched, `fit` finds the
//! recorded network, and `engine` walks the graph with the lengths that `timing` gives.

mod algorithms;
mod balance;
mod build;
mod collectives;
mod crowding;
mod curve;
mod doubts;
mod engine;
mod fit;
mod graph;
mod lanes;
mod messages;
mod network;
mod notice;
mod protocol;
mod replay;
mod result;
mod savings;
mod scenario;
mod sensitivity;
mod timing;
mod work;

pub use curve::{CurvePoint, LatencyCurve, Tolerance};
pub use notice::Notice;
pub use replay::Replay;
pub use result::{Delivery, IdealNetwork, PredictError, Prediction, RecordedNetwork};
pub use savings::{Saving, SavingBasis, Savings};
pub use scenario::{Assumptions, Bandwidth, Scenario};
pub use sensitivity::{Observation, Regression, Sensitivity, SensitivityError, regress};
