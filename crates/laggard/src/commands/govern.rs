//! `laggard govern`

use std::ffi::OsString;
use std::os::unix::process::CommandExt;
use std::process::ExitCode;

use anyhow::Result;
use laggard_format::network::Governing;
use laggard_host::Launch;

use crate::job::program::{self, CannotStart};
use crate::job::{launchers, probe, sensitivity};
use crate::say;

/// Hold a job's sending back while the network is congested; place this after any launcher
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  srun laggard govern --sensitivity 0 -- ./transfer\n  \
    laggard sensitivity run1 -o app.json\n  \
    mpirun -n 64 laggard govern --sensitivity app.json -- ./app\n  \
    laggard run -- mpirun -n 64 laggard govern --sensitivity app.json -- ./app")]
pub struct GovernCommand {
    /// How much delay costs the job, from 0 (nothing) to 100 (ping-pong), or a file that `laggard
    /// sensitivity` saved. The higher it is, the less the job is held back
    #[arg(long, value_name = "NUMBER|FILE", allow_negative_numbers = true)]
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
        let mut settings = Governing::new(sensitivity::read(&self.sensitivity)?);
        settings.paces_sockets = !self.no_socket_pacing;
        let mut command = program::command(&self.command)?;
        let launch = Launch::current();
        let obstacle = program::obstacle(&self.command[..1])
            .or_else(|| probe::preload(None, &mut command).err().map(|error| format!("{error:#}")));
        match obstacle {
            Some(obstacle) if launch.rank.unwrap_or(0) == 0 => {
                say(format_args!("the job runs ungoverned: {obstacle}"));
            }
            Some(_) => {}
            None => {
                command.envs(settings.to_environment());
                if launch.rank.is_none() {
                    launchers::reach_remote_ranks(&mut command);
                }
            }
        }
        // The program takes this process's place, so its signals and exit status are its own.
        Err(CannotStart::new(&self.command[0], command.exec()).into())
    }
}
