//! What is doubtful in a breakdown, or could not be measured.

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

/// Something that the reader of a breakdown should know.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
#[non_exhaustive]
pub struct Notice {
    /// A fixed name for scripts.
    pub code: String,
    /// For people.
    pub message: String,
    /// Whether it is a reason not to trust the figures.
    #[serde(default)]
    pub distrust: bool,
}

impl Notice {
    pub(crate) fn new(code: &str, message: impl Into<String>) -> Notice {
        Notice { code: code.to_owned(), message: message.into(), distrust: false }
    }

    pub(crate) fn doubt(code: &str, message: impl Into<String>) -> Notice {
        Notice { distrust: true, ..Notice::new(code, message) }
    }
}
