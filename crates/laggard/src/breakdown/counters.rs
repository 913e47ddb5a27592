//! A job's delay sensitivity, with delivery times from link stall counters.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail, ensure};
use laggard_breakdown::stalls::{self, Estimate, RunEstimate, name_key};
use laggard_output::SensitivityReport;
use laggard_predict::{Observation, regress};

/// Regresses the runs of `inputs`, or with none of those, all that the files give a run time for.
pub fn sensitivity(
    files: &[PathBuf],
    inputs: &[PathBuf],
    run_seconds: impl Fn(&Path) -> Result<f64>,
) -> Result<SensitivityReport> {
    let estimate = stalls::estimate(files)?;
    let mut runs = Vec::new();
    for input in inputs {
        runs.push(Observation::new(
            run_of(input, &estimate)?.delivery_seconds,
            run_seconds(input)?,
        ));
    }
    for run in estimate.runs.iter().filter(|_| inputs.is_empty()) {
        let seconds = run.run_seconds.with_context(|| {
            format!(
                "run {:?} of the counters has no time; give it a run_time, or a delivery_time if it is a ping-pong, or name the job's recordings",
                run.name
            )
        })?;
        runs.push(Observation::new(run.delivery_seconds, seconds));
    }
    ensure!(
        runs.len() >= 3,
        "the regression needs three or more runs of the job under different load, and has {}; add runs, with their counters",
        runs.len()
    );
    let mut report = SensitivityReport::from(regress(&runs)?);
    report.name_stall_model(&estimate);
    Ok(report)
}

/// The run that is named after this recording, or after the folder of this anchor file.
fn run_of<'a>(input: &Path, estimate: &'a Estimate) -> Result<&'a RunEstimate> {
    let folder = input.parent().filter(|_| input.is_file()).unwrap_or(input);
    let keys = [input, folder].map(|path| PathBuf::from(name_key(&path.to_string_lossy())));
    let is_it = |run: &&RunEstimate| keys.iter().any(|key| key.ends_with(name_key(&run.name)));
    match estimate.runs.iter().filter(is_it).collect::<Vec<_>>()[..] {
        [run] => Ok(run),
        ref found => bail!(
            "{} runs of the counters are named after {}; put that name in the run column of one",
            found.len(),
            input.display()
        ),
    }
}
