//! Renders a [`Report`](laggard_analysis::Report) and the other results for people and for scripts.

mod breakdown;
mod checkup;
mod comparison;
mod json;
mod layout;
mod mpi_memory;
mod page;
mod placement;
mod prediction;
mod sanitise;
mod sensitivity;
mod text;
mod variables;

pub use breakdown::write_breakdown;
pub use checkup::{Check, CheckStatus, Checkup, write_checkup};
pub use comparison::write_comparison;
pub use json::{write_json, write_json_line};
pub use mpi_memory::write_mpi_memory;
pub use page::{PAGE_START, write_page};
pub use placement::write_placement;
pub use prediction::write_prediction;
pub use sanitise::sanitise;
pub use sensitivity::write_sensitivity;
pub use text::write_text;
pub use variables::{ControlVariable, PerformanceVariable, Variables, write_variables};
