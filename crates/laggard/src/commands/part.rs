//! The options that choose a part of a run.

use laggard_model::{Nanos, Selection};
use laggard_units::{RankList, Refusal, parse_seconds};

#[derive(clap::Args, Clone)]
#[command(next_help_heading = "A part of the run")]
pub struct PartOptions {
    /// From this time after the run's start, such as 1.5s or 300ms
    #[arg(long, value_name = "TIME", value_parser = nanos, allow_hyphen_values = true)]
    from: Option<Nanos>,
    /// Until this time after the run's start
    #[arg(long, value_name = "TIME", value_parser = nanos, allow_hyphen_values = true)]
    to: Option<Nanos>,
    /// Only these ranks, such as 0-7,12
    #[arg(long, value_name = "LIST")]
    ranks: Option<RankList>,
}

fn nanos(text: &str) -> Result<Nanos, Refusal> {
    // The start needs no unit.
    if text == "0" { Ok(0) } else { Ok((parse_seconds(text)? * 1e9).round() as Nanos) }
}

impl From<PartOptions> for Selection {
    fn from(options: PartOptions) -> Selection {
        let mut selection = Selection::default();
        selection.from = options.from;
        selection.to = options.to;
        selection.ranks = options.ranks;
        selection
    }
}
