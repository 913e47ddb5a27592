//! Replays a run on another network, or with other work. It gives numbers and typed notices.
//! `docs/prediction.md` has the method and its accuracy.
//!
//! # The graph
//!
//! Each thread is a row of *steps*, its calls, with *work* between them. What a step waits for is a
//! *hop*, mostly one flight of a packet over the network. With `L` the latency and `G` the time of a
//! byte, a replay computes for each step `i` and each hop `h`:
//!
//! ```text
//! enter(i) = leave(i − 1) + work(i)
//! start(h) = the latest enter or end among the steps and hops that h follows
//! end(h)   = start(h) + queueing on the links + bytes·G + L − r(h)
//! leave(i) = max(enter(i), end(h) of each hop h that i waits for) + r(i)
//! ```
//!
//! # Residuals
//!
//! No model of a network is exact. So a first pass, the *calibration*, is forced to the recorded times,
//! and notes the *residuals* `r` that make the formulas give them. `r(i)` is a call's own time, and
//! `r(h)` is by how much the model would have delivered too late. A replay keeps the residuals and
//! changes `L`, `G` or the work. With no change, it gives the recorded times exactly.
//!
//! # The modules
//!
//! A *lane* is one thread's row of steps. *Crowding* is the time that a call spent behind other messages.
//!
//! | Job | Modules |
//! |---|---|
//! | Make the `graph` | `threads`, `protocol`, `lanes`, and `build` with `messages`, `collectives`, `selection` and `algorithms` |
//! | Walk it | `engine`, with the lengths that `timing` takes from `links` or `tcp` on a `network`, and from `crowding` |
//! | Find the recorded `L` and `G` | `fit`, `bandwidth` |
//! | Change the work | `work`, `phases`, `functions` |
//! | Go through a run in slices | [`LongRun`] |
//! | Answer questions | [`Replay`] with a [`Scenario`] and its `range`, [`LatencyCurve`], [`Sensitivity`], [`Savings`] with [`Farm`], and `caveats` |

mod algorithms;
mod bandwidth;
mod build;
mod caveats;
mod collectives;
mod crowding;
mod curve;
mod engine;
mod farm;
mod fit;
mod functions;
mod graph;
mod lanes;
mod links;
mod long;
mod messages;
mod network;
mod notice;
mod phases;
mod protocol;
mod range;
mod replay;
mod result;
mod savings;
mod scenario;
mod selection;
mod sensitivity;
mod tcp;
mod threads;
mod timing;
mod work;

pub use curve::{CurvePoint, LatencyCurve, Tolerance};
pub use farm::Farm;
pub use long::LongRun;
pub use notice::Notice;
pub use protocol::{Assumptions, Switches};
pub use range::PredictedRange;
pub use replay::Replay;
pub use result::{CollectiveModel, Delivery, IdealNetwork, PredictError, RecordedNetwork};
pub use savings::{Remedy, Rhythm, Saving, SavingBasis, Savings, Totals, Work};
pub use scenario::{AppliedChange, Bandwidth, Prediction, Scenario};
pub use sensitivity::{Observation, Regression, Sensitivity, SensitivityError, regress};
