//! Why an archive cannot be loaded.

use std::path::PathBuf;

use laggard_model::EmptySelection;

use crate::budget::OverBudget;

/// Why an OTF2 archive gives no result at all.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Otf2LoadError {
    /// A file without which nothing can be done is unreadable.
    #[error(transparent)]
    File(#[from] laggard_otf2::Error),
    /// The input cannot be searched for an anchor file.
    #[error("{}: {error}", path.display())]
    Search {
        /// The input.
        path: PathBuf,
        /// What the system said.
        error: std::io::Error,
    },
    /// A folder holds more than one archive.
    #[error("{} and {} are both traces; give one of them", .0.display(), .1.display())]
    Ambiguous(PathBuf, PathBuf),
    /// The definitions or the events lack something essential.
    #[error("the trace cannot be used: {0}; copy or record it again")]
    Unusable(&'static str),
    /// The trace is past one of the stated limits.
    #[error("the trace has more than {limit} {what}; record less, with a filter or a shorter run")]
    TooLarge {
        /// What there is too much of.
        what: &'static str,
        /// The most that is accepted.
        limit: u64,
    },
    /// It does not fit in the memory at hand.
    #[error(transparent)]
    OverBudget(#[from] OverBudget),
    /// The window that was asked for holds nothing.
    #[error(transparent)]
    Window(#[from] EmptySelection),
    /// What another of the processes met.
    #[error("{0}")]
    Elsewhere(String),
}
