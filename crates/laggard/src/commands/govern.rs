//! `laggard govern`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail};
use laggard_format::network::Governing;
use laggard_host::Launch;

use crate::job::program::{self, CannotStart};
use crate::job::{launchers, probe, sensitivity, sensitivity_folder};
use crate::say;

/// Hold a job's sending back while the network is congested; place this after any launcher
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  srun laggard govern --sensitivity 0 -- ./transfer\n  \
    laggard sensitivity run1 -o app.json\n  \
    mpirun -n 64 laggard govern --sensitivity app.json -- ./app\n  \
    srun laggard govern --sensitivity sensitivities -- ./app\n  \
    laggard run -- mpirun -n 64 laggard govern --sensitivity app.json -- ./app")]
pub struct GovernCommand {
    /// How much delay costs the job, from 0 (nothing) to 100 (ping-pong), or a file that `laggard
    /// sensitivity` saved, or a folder of those to pick from by program. The higher it is, the less the job is held back
    #[arg(long, value_name = "NUMBER|FILE|DIR", allow_negative_numbers = true)]
    sensitivity: OsString,
    /// On TCP too, only space the sends, and leave the sockets as they are
    #[arg(long)]
    no_socket_pacing: bool,
    /// The program and its arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "PROGRAM")]
    command: Vec<OsString>,
}

impl GovernCommand {
    pub fn execute(self) -> Result<ExitCode> {
        // A site's folder must not keep a user's job from starting.
        let sensitivity = match sensitivity::is_folder(&self.sensitivity) {
            true => sensitivity_folder::pick(self.sensitivity.as_ref(), &self.command),
            false => Ok(sensitivity::read(&self.sensitivity)?),
        };
        let mut command = program::command(&self.command)?;
        let governed = sensitivity.and_then(|sensitivity| self.govern(sensitivity, &mut command));
        if let Err(obstacle) = governed
            && Launch::current().rank.unwrap_or(0) == 0
        {
            say(format_args!("the job runs ungoverned: {obstacle:#}"));
        }
        // The program takes this process's place, so its signals and exit status are its own.
        Err(CannotStart::new(&self.command[0], command.exec()).into())
    }

    /// Has the command start with the probe and its settings.
    fn govern(&self, sensitivity: f64, command: &mut Command) -> Result<()> {
        if let Some(obstacle) = program::obstacle(&self.command[..1]) {
            bail!(obstacle);
        }
        probe::preload(None, command)?;
        let mut settings = Governing::new(sensitivity);
        settings.paces_sockets = !self.no_socket_pacing;
        command.envs(settings.to_environment());
        if Launch::current().rank.is_none() {
            launchers::reach_remote_ranks(command);
        }
        Ok(())
    }
}
