//! `laggard doctor`

use std::ffi::OsString;
use std::process::ExitCode;

use anyhow::{Result, anyhow};

use super::mpi::MpiOptions;
use crate::doctor;
use crate::job::program;
use crate::stdout::TextOrJson;

/// Tell what works on this machine, and why the rest does not
///
/// It starts no job. On a cluster, run it on a compute node.
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard doctor
  srun -n 1 laggard doctor ./app
  laggard doctor --launcher mpirun.mpich --json")]
pub struct DoctorCommand {
    /// Also tell whether this program's MPI calls can be seen
    program: Option<OsString>,
    #[command(flatten)]
    mpi: MpiOptions,
    #[command(flatten)]
    form: TextOrJson,
}

impl DoctorCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let words = self.program.as_slice();
        if !words.is_empty() {
            // Nothing was to be started, so the exit code is not a shell's.
            program::command(words).map_err(|error| anyhow!("{error}"))?;
        }
        let checkup = doctor::examine(self.mpi.library()?.as_deref(), words);
        self.form.print(&checkup, laggard_output::write_checkup)?;
        Ok(ExitCode::SUCCESS)
    }
}
