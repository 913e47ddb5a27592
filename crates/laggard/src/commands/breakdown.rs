//! `laggard breakdown`

use std::io::Write;
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::Duration;

use anyhow::{Context, Result};
use laggard_breakdown::MachineFile;

use crate::breakdown::job;
use crate::destination;
use crate::stdout::{TextOrJson, printed};
use crate::values::duration;

/// Measure where a small message's time goes; place this after a launcher, on two ranks
#[derive(clap::Args)]
#[command(after_help = "Examples:
  mpirun -n 2 laggard breakdown
  srun -N 2 -n 2 laggard breakdown -o network.json
  laggard breakdown --from network.json --machine analyser.toml")]
pub struct BreakdownCommand {
    #[command(flatten)]
    form: TextOrJson,
    /// Also save the result in this file, for `laggard predict`
    #[arg(short, long, value_name = "FILE")]
    output: Option<PathBuf>,
    /// Replace that file if it is there
    #[arg(long, requires = "output")]
    overwrite: bool,
    /// A TOML file of measured PCIe, wire and switch times, with lines like wire = "275ns"
    #[arg(long, value_name = "FILE")]
    machine: Option<PathBuf>,
    /// Show a saved breakdown instead of measuring; it needs no launcher
    #[arg(long, value_name = "FILE", conflicts_with_all = ["mpi_library", "time_limit"])]
    from: Option<PathBuf>,
    /// Measure for at most about this long
    #[arg(long, value_name = "TIME", default_value = "13s", value_parser = duration)]
    time_limit: Duration,
    /// The MPI library to load [default: the launcher's own]
    #[arg(long, value_name = "FILE")]
    mpi_library: Option<PathBuf>,
}

impl BreakdownCommand {
    pub fn execute(self) -> Result<ExitCode> {
        if let Some(saved) = &self.from {
            let machine = self.prepare()?;
            let breakdown = laggard_breakdown::Breakdown::read(saved)?;
            self.deliver(breakdown, machine, std::io::stdout().lock())?;
            return Ok(ExitCode::SUCCESS);
        }
        let out = crate::launched::take_stdout().context("cannot use standard output")?;
        let pair = match job::join(self.mpi_library.clone())? {
            Ok(pair) => pair,
            Err(exit_code) => return Ok(exit_code),
        };
        // The files may be on rank 0's host alone.
        let machine = if pair.rank() == 0 { self.prepare() } else { Ok(None) };
        let measured = pair.measure(machine.is_ok().then_some(self.time_limit));
        let delivered = machine.and_then(|machine| {
            measured?.map_or(Ok(()), |breakdown| self.deliver(breakdown, machine, out))
        });
        pair.leave()?;
        delivered.map(|()| ExitCode::SUCCESS)
    }

    /// Finds what is wrong with the files before anything is measured.
    fn prepare(&self) -> Result<Option<MachineFile>> {
        if let Some(path) = &self.output {
            destination::check_saving(path, self.machine.as_slice(), self.overwrite)?;
        }
        Ok(self.machine.as_deref().map(MachineFile::read).transpose()?)
    }

    fn deliver(
        &self,
        mut breakdown: laggard_breakdown::Breakdown,
        machine: Option<MachineFile>,
        mut out: impl Write,
    ) -> Result<()> {
        machine.inspect(|machine| machine.apply(&mut breakdown));
        let shown = match self.form.json {
            true => laggard_output::write_json_line(&breakdown, &mut out),
            false => laggard_output::write_breakdown(&breakdown, &mut out),
        };
        self.output.iter().try_for_each(|file| destination::save(file, &breakdown))?;
        printed(shown)
    }
}
