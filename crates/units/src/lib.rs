//! Quantities and rank lists as people type and read them. What could be read in two ways is refused.

mod describe;
mod quantity;
mod ranks;

pub use describe::{describe_bytes, describe_rate, describe_seconds, describe_share};
pub use quantity::{parse_bytes, parse_bytes_per_second, parse_seconds, parse_share};
pub use ranks::RankList;

/// Why a text was refused, with an example of what to write.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{cause}; write for example {example}")]
pub struct Refusal {
    cause: String,
    example: &'static str,
}

impl Refusal {
    fn new(cause: impl Into<String>, example: &'static str) -> Self {
        Refusal { cause: cause.into(), example }
    }
}
