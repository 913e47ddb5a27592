//! What an address is named.

use laggard_model::{SourceLine, offset_name};
use serde::{Deserialize, Serialize};

/// A function that an address is in. Inlining can put it in several.
///
/// This is also its form in the file of names beside a recording.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(crate) struct CodeLocation {
    pub function: String,
    /// The file and the line.
    #[serde(default, skip_serializing_if = "Option::is_none")]
    pub source: Option<(String, u32)>,
    /// The compiler made it from a parallel region of `function`.
    #[serde(default, skip_serializing_if = "std::ops::Not::not")]
    pub outlined: bool,
}

impl CodeLocation {
    pub fn named(function: impl Into<String>) -> CodeLocation {
        CodeLocation { function: function.into(), source: None, outlined: false }
    }

    pub(super) fn unnamed(module: &str, offset: u64) -> CodeLocation {
        CodeLocation::named(offset_name(module, offset))
    }

    /// Whether it is a region's body whose name does not say which function that is from, as with Clang
    /// before version 17.
    pub fn is_nameless_region(&self) -> bool {
        self.outlined && self.function.starts_with('.')
    }

    pub fn source_line(&self) -> Option<SourceLine> {
        self.source.clone().map(|(file, line)| SourceLine { file, line })
    }
}
