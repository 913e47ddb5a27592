//! `laggard watch`

use std::fs::File;
use std::io::{self, IsTerminal};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Result, bail};
use laggard_format::chunk::{ReadError, Reader};

use crate::job::folder;
use crate::stdout::printed;
use crate::values::duration;
use crate::watch::{View, lines, prometheus, screen};

/// Show a running job: its ranks' calls, CPUs, memory, GPUs and findings
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard watch run1
  laggard watch run1 --json > samples.jsonl
  laggard watch run1 --prometheus run1.prom --interval 30s")]
pub struct WatchCommand {
    /// The folder that the job records in
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print one line of JSON for each sample of each rank, from the job's start on
    #[arg(long)]
    json: bool,
    /// Print nothing, and keep this file up to date in Prometheus's text format
    #[arg(long, value_name = "FILE", conflicts_with = "json")]
    prometheus: Option<PathBuf>,
    /// The time between updates
    #[arg(long, value_name = "TIME", default_value = "1s", value_parser = duration)]
    interval: Duration,
    /// How long to wait for the job to start
    #[arg(long, value_name = "TIME", default_value = "10s", value_parser = duration)]
    wait: Duration,
}

impl WatchCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let folder = &self.folder;
        let since = Instant::now();
        while folder::all_files(folder).next().is_none() {
            if since.elapsed() > self.wait || folder.is_file() {
                bail!(
                    "no job records in {}; give the folder that `laggard run` or `record` writes, or wait longer with --wait",
                    folder.display()
                );
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        refuse_newer(folder)?;
        let view = View::new(folder);
        if let Some(file) = &self.prometheus {
            return prometheus::keep(view, self.interval, file).map(|()| ExitCode::SUCCESS);
        }
        printed(match (self.json, io::stdout().is_terminal()) {
            (true, _) => lines::json(view, self.interval),
            (false, false) => lines::heartbeat(view, self.interval),
            (false, true) => screen::show(view, self.interval),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// The view passes over a file that it cannot read, since that may be still being written.
fn refuse_newer(folder: &Path) -> Result<()> {
    for path in folder::all_files(folder).map(|file| file.path).filter(|path| path.is_file()) {
        if let Ok(Err(error @ ReadError::Newer(_))) = File::open(&path).map(Reader::new) {
            bail!("cannot read {}: {error}", path.display());
        }
    }
    Ok(())
}
