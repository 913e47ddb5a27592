//! Turns the measurements of a run into typed findings. It has no sentences; those are `output`'s.
//!
//! ```text
//! Run ──> Measurements ──> evidence ──> rules ──> Candidates ──> explain ──> Conclusions
//! ```
//!
//! - `evidence` derives the facts that rules share, such as the causes of waiting and the busy
//!   threads of each host.
//! - Each of the [`rules`] is a function from the evidence to findings. It never sees another
//!   rule's findings.
//! - `explain` is the one place that says which finding explains which, and ranks them.
//!
//! Imports run in that order, with [`code`] below all, and `diagnosis` and [`comparison`] above.

pub mod code;
pub mod comparison;
mod diagnosis;
mod evidence;
mod explain;
mod gain;
mod notice;
pub mod rules;
mod stopped;
pub mod tables;

pub use diagnosis::{
    Diagnosis, Measurements, WaitingAccount, diagnose, diagnose_hang, diagnose_resources,
    diagnose_share,
};
pub use evidence::hosts::{GpuName, GpuUnknown, GpuVendor, JobSetup, Threading};
pub use evidence::impact::{Impact, Symptoms};
pub use evidence::memory::leaks::ObjectKind;
pub use evidence::memory::settings::Setting;
pub use evidence::memory::unbuffered::WithoutBuffering;
pub use evidence::nature::{Advice, Nature};
pub use evidence::pattern::Pattern;
pub use evidence::probe_cost::ProbeCost;
pub use evidence::stalls::divergence::{Divergence, Origin};
pub use evidence::stalls::picture::{Party, PartyState, Standstill};
pub use evidence::stalls::positions::{Awaited, BlockedCall, NearMiss, Whereabouts};
pub use evidence::when::When;
pub use explain::{Conclusion, NetworkCause, Remark};
pub use gain::Gain;
pub use notice::Notice;
pub use rules::Finding;
pub use stopped::StoppedGroup;
