//! `laggard record`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use laggard_host::Launch;

use crate::job::program::{self, CannotStart};
use crate::job::{RecordingArguments, folder, sidecar};
use crate::say;

/// Record one rank; place this after any launcher
#[derive(clap::Args)]
#[command(after_help = "Examples:
  srun laggard record -o run1 -- ./app
  laggard report run1")]
pub struct RecordCommand {
    #[command(flatten)]
    recording: RecordingArguments,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl RecordCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let mut command = program::command(&self.command)?;
        let launch = Launch::current();
        let is_first_rank = launch.rank.unwrap_or(0) == 0;
        let folder = self
            .recording
            .output
            .clone()
            .unwrap_or_else(|| folder::for_launch(&self.command, &launch));
        // Launchers reuse the names of jobs. That must not fail a job, so a default folder is shared.
        if self.recording.output.is_some() {
            folder::claim_for_rank(&folder, &launch, self.recording.overwrite)?;
        }
        let obstacle = match program::obstacle(&self.command[..1]) {
            Some(obstacle) => {
                folder::leave_reason(&folder, &obstacle);
                Some(obstacle)
            }
            None => self
                .recording
                .prepare(&folder, &mut command)
                .err()
                .map(|error| format!("{error:#}")),
        };
        if obstacle.is_none()
            && let Err(error) =
                sidecar::start(&folder, &self.command, &launch, &self.recording.guard)
        {
            say(format_args!(
                "cannot follow the program from outside, for hangs or without MPI: {error}"
            ));
        }
        match obstacle {
            Some(obstacle) if is_first_rank => {
                say(format_args!("the job runs unrecorded: {obstacle}"))
            }
            None if is_first_rank && self.recording.output.is_none() => {
                say(format_args!("recording in {}", folder.display()));
            }
            _ => {}
        }
        // The program takes this process's place, so its signals and exit status are its own.
        Err(CannotStart::new(&self.command[0], command.exec()).into())
    }
}
