//! `laggard sensitivity`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use laggard_analysis::{Assumptions, Observation, Options, Replay, regress};

use super::input::InputOptions;
use super::report::to_stdout;

/// Tell how much network delay costs a job, from 0 to ping-pong's 100
///
/// One run is replayed. Three or more, under different load, give a regression.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard sensitivity laggard-app -o app.sensitivity
  laggard sensitivity idle-run busy-run busier-run --json
  laggard sensitivity --counters stalls.csv")]
pub struct Sensitivity {
    /// Recordings or OTF2 traces of one job
    #[arg(required_unless_present = "counters", value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Take delivery times from this CSV file of link stall counters, not from the messages
    #[arg(long, value_name = "FILE")]
    counters: Vec<PathBuf>,
    /// Also save the result in this file, for `laggard govern`
    #[arg(short, long, visible_alias = "save", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
}

impl Sensitivity {
    pub fn execute(self) -> Result<ExitCode> {
        let result = match &self.inputs[..] {
            inputs if !self.counters.is_empty() => {
                let run_seconds = |input: &Path| replayed(input, |run| Ok(run.recorded_seconds()));
                crate::breakdown::counters::sensitivity(&self.counters, inputs, run_seconds)?
            }
            [input] => replayed(input, |replay| Ok(laggard_analysis::Sensitivity::of(replay)))?,
            inputs => {
                let observe =
                    |input: &PathBuf| replayed(input, |replay| Ok(Observation::of(replay)?));
                regress(&inputs.iter().map(observe).collect::<Result<Vec<_>>>()?)?
            }
        };
        to_stdout(|out| match self.json {
            true => laggard_output::write_json_line(&result, out),
            false => laggard_output::write_sensitivity(&result, out),
        })?;
        if let Some(path) = &self.output {
            let save =
                || laggard_output::write_json_line(&result, &mut std::fs::File::create(path)?);
            save().with_context(|| format!("cannot write {}", path.display()))?;
        }
        Ok(ExitCode::SUCCESS)
    }
}

fn replayed<T>(input: &Path, ask: impl FnOnce(&Replay) -> Result<T>) -> Result<T> {
    let mut run = InputOptions::default().load(input)?;
    let replay = Replay::new(&mut run, &Options::default(), &Assumptions::default());
    replay
        .map_err(Into::into)
        .and_then(|replay| ask(&replay))
        .with_context(|| input.display().to_string())
}
