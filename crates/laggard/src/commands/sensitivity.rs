//! `laggard sensitivity`

use std::path::{Path, PathBuf};
use std::process::ExitCode;

use anyhow::{Context, Result};
use laggard_analysis::Options;
use laggard_predict::{Assumptions, Observation, Replay, regress};

use super::input::InputOptions;
use crate::stdout::TextOrJson;
use crate::{destination, job};

/// Tell how much network delay costs a job, from 0 to ping-pong's 100
///
/// One run is replayed. Three or more, under different load, give a regression.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard sensitivity laggard-app -o app.json
  laggard sensitivity idle busy busier --json
  laggard sensitivity --counters stalls.csv")]
pub struct SensitivityCommand {
    /// Recordings or OTF2 traces of one job
    #[arg(required_unless_present = "counters", value_name = "INPUT")]
    inputs: Vec<PathBuf>,
    /// Take delivery times from this CSV file of link stall counters, not from the messages
    #[arg(long, value_name = "FILE")]
    counters: Vec<PathBuf>,
    /// Also save the result in this file, for `laggard govern`
    #[arg(short, long, visible_alias = "save", value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file even if it is no saved sensitivity
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    form: TextOrJson,
    #[command(flatten)]
    reading: InputOptions,
}

impl SensitivityCommand {
    pub fn execute(self) -> Result<ExitCode> {
        if let Some(file) = &self.output {
            let overwrite = self.overwrite || job::sensitivity::is_saved(file);
            destination::check_saving(
                file,
                &[&self.inputs[..], &self.counters].concat(),
                overwrite,
            )?;
        }
        let result = match &self.inputs[..] {
            inputs if !self.counters.is_empty() => {
                let run_seconds =
                    |input: &Path| self.replayed(input, |run| Ok(run.recorded_seconds()));
                crate::breakdown::counters::sensitivity(&self.counters, inputs, run_seconds)?
            }
            [input] => {
                self.replayed(input, |replay| Ok(laggard_predict::Sensitivity::of(replay)))?.into()
            }
            inputs => {
                let observe =
                    |input: &PathBuf| self.replayed(input, |replay| Ok(Observation::of(replay)?));
                regress(&inputs.iter().map(observe).collect::<Result<Vec<_>>>()?)?.into()
            }
        };
        self.form.print(&result, laggard_output::write_sensitivity)?;
        self.output.iter().try_for_each(|file| destination::save(file, &result))?;
        Ok(ExitCode::SUCCESS)
    }

    fn replayed<T>(&self, input: &Path, ask: impl FnOnce(&Replay) -> Result<T>) -> Result<T> {
        let mut run = self.reading.load_whole(input)?;
        let replay = Replay::new(&mut run, &Options::default(), &Assumptions::default());
        replay
            .map_err(Into::into)
            .and_then(|replay| ask(&replay))
            .with_context(|| input.display().to_string())
    }
}
