//! Loads a recording or an OTF2 archive as a [`Run`](laggard_model::Run).
//!
//! Broken input gives a run and notices. Only input that gives no run at all is an error.

mod budget;
mod lock;
mod otf2;
mod readers;
mod recording;
mod scope;
mod shared_ids;
mod symbols;
mod window;

pub use budget::OverBudget;
pub use otf2::{Otf2LoadError, conventions, find_otf2_anchor, load_otf2, load_otf2_within};
pub use recording::{
    Live, LiveRank, RecordingError, RecordingOptions, find_inputs, load_recording,
    load_recording_within, recording_files,
};
pub use scope::{Scope, Slicing};
