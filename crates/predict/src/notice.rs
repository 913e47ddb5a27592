//! Where a prediction is unsound.

/// Something that the user must be told of a prediction or a sensitivity.
#[derive(Clone, Debug, PartialEq)]
pub enum Notice {
    /// What loading found.
    Input(laggard_model::Notice),
    /// What matching found.
    Analysis(laggard_analysis::Notice),
    /// What the replay found.
    Worded {
        /// A stable name for scripts.
        code: &'static str,
        /// What happened, and what it means for the result.
        message: String,
    },
}
