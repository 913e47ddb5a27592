//! `laggard compare`

use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result, bail};
use laggard_analysis::Options;
use laggard_diagnose::comparison::{Digest, compare};
use laggard_output::ComparisonReport;
use laggard_units::{Refusal, parse_share};

use super::input::{InputOptions, with_progress};
use crate::stdout::TextOrJson;

/// Tell what got better or worse between runs, and how they scale
///
/// The last run is compared with the first. With several rank counts, all are fitted.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard compare before after
  laggard compare baseline nightly --fail-above 5%
  laggard compare run-16 run-64 run-256 --extrapolate 4096")]
pub struct CompareCommand {
    /// Recordings or OTF2 traces
    #[arg(required = true, num_args = 2.., value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Exit with 1 if the last run is slower than the first by more than this, or is incomplete
    #[arg(long, value_name = "PERCENT", value_parser = percent)]
    fail_above: Option<f64>,
    /// Estimate MPI memory at these rank counts [default: 8 and 64 times the most that ran, if it grows by much]
    #[arg(long, value_name = "RANKS", value_delimiter = ',', value_parser = clap::value_parser!(u32).range(1..))]
    extrapolate: Vec<u32>,
    #[command(flatten)]
    form: TextOrJson,
    #[command(flatten)]
    reading: InputOptions,
}

/// The option's name gives the unit, so the sign may be left out.
fn percent(text: &str) -> Result<f64, Refusal> {
    let share = parse_share(&format!("{text}%")).or_else(|_| parse_share(text))?;
    Ok(100.0 * share)
}

impl CompareCommand {
    pub fn execute(mut self) -> Result<ExitCode> {
        let mut runs = Vec::new();
        let mut most_ranks = 0;
        for input in &self.inputs {
            let name = input.display().to_string();
            let mut run = self.reading.load(input)?;
            most_ranks = run.world_size.max(most_ranks);
            runs.push(with_progress("Analysing", |progress| {
                Digest::of(name, &mut run, &Options::default(), progress)
            }));
        }
        let is_asked_for = !self.extrapolate.is_empty();
        if !is_asked_for {
            self.extrapolate = [8, 64].map(|factor| most_ranks.saturating_mul(factor)).into();
        }
        let mut comparison =
            compare(&runs, &self.extrapolate).context("give at least two inputs")?;
        comparison.memory.iter_mut().for_each(|fit| fit.is_notable |= is_asked_for);
        let comparison = ComparisonReport::from(comparison);
        self.form.print(&comparison, laggard_output::write_comparison)?;
        self.fail_above.map_or(Ok(()), |limit| judge(&comparison, limit))?;
        Ok(ExitCode::SUCCESS)
    }
}

fn judge(comparison: &ComparisonReport, limit: f64) -> Result<()> {
    let [before, .., after] = &comparison.runs[..] else { return Ok(()) };
    if let Some(run) = [before, after].into_iter().find(|run| !run.complete) {
        bail!("{} is incomplete, so its time cannot be judged; record it again", run.input);
    }
    match comparison.change_percent {
        None => bail!("{} took no time, so nothing can be judged against it", before.input),
        Some(change) if change > limit => bail!(
            "{} is {change:.1}% slower than {}, and --fail-above allows {limit:.1}%",
            after.input,
            before.input
        ),
        Some(_) => Ok(()),
    }
}
