//! `laggard demo`

use std::path::{Path, PathBuf};
use std::process::{ExitCode, Stdio};

use anyhow::{Context, Result, ensure};

use super::mpi::MpiOptions;
use super::{input, report};
use crate::demo;
use crate::installed::MpiInstallation;
use crate::job::{RecordingArguments, folder, supervise};
use crate::say;

/// Record a small built-in MPI program with a planted imbalance, and report on it
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard demo
  laggard demo -o demo1 --launcher mpirun.mpich")]
pub struct DemoCommand {
    /// Keep the recording in this folder
    #[arg(short, long, value_name = "DIR")]
    output: Option<PathBuf>,
    /// Replace a recording that is in the folder
    #[arg(long, requires = "output")]
    overwrite: bool,
    #[command(flatten)]
    mpi: MpiOptions,
}

impl DemoCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let scratch;
        let folder = match &self.output {
            Some(folder) => folder,
            None => {
                scratch = tempfile::tempdir()
                    .context("cannot make a temporary folder (set TMPDIR, or give -o)")?;
                scratch.path()
            }
        };
        folder::claim(folder, self.overwrite)?;
        match self.mpi.installed()? {
            Some(mpi) => record(&mpi, folder)?,
            None => {
                say(
                    "no MPI is installed (no mpirun or mpiexec on the PATH), so this is a recording of the demo that ships with Laggard",
                );
                demo::unpack_recording(folder)
                    .with_context(|| format!("cannot write in {}", folder.display()))?;
            }
        }
        let run = input::InputOptions::default().load(folder)?;
        report::print(run, report::ReportForm::Text, std::io::stdout().lock())?;
        Ok(ExitCode::SUCCESS)
    }
}

fn record(mpi: &MpiInstallation, folder: &Path) -> Result<()> {
    say(format_args!(
        "running the demo on 2 ranks with {}; rank 0 has more of the mesh to refine",
        mpi.launcher.display()
    ));
    let mut command = mpi.launch(2);
    command.arg(std::env::current_exe()?).arg("demo-rank").arg(&mpi.library).stdin(Stdio::null());
    RecordingArguments::default().prepare(folder, &mut command)?;
    let status = supervise::run(&mut command, drop)?;
    supervise::on_interrupt(|| 128 + libc::SIGINT as u8)?;
    ensure!(
        status.success(),
        "the demo job failed ({status}); choose another MPI with --launcher and --mpi-library"
    );
    Ok(())
}

/// Be one rank of the demo
#[derive(clap::Args)]
pub struct DemoRankCommand {
    library: PathBuf,
}

impl DemoRankCommand {
    pub fn execute(self) -> Result<ExitCode> {
        demo::simulate(&self.library)?;
        Ok(ExitCode::SUCCESS)
    }
}
