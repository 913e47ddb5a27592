//! `laggard watch`

use std::io::{self, ErrorKind, IsTerminal};
use std::path::PathBuf;
use std::process::ExitCode;
use std::time::{Duration, Instant};

use anyhow::{Context, Result, bail};
use laggard_format::folder::{plain_files, rank_files};

use crate::job::hangs::seconds;
use crate::watch::{View, lines, screen};

/// Show a running job: its ranks' calls, CPUs, memory, GPUs and findings
#[derive(clap::Args)]
#[command(
    after_help = "Examples:\n  laggard watch run1\n  laggard watch run1 --json | my-collector"
)]
pub struct Watch {
    /// The folder that the job records in
    #[arg(value_name = "DIR")]
    folder: PathBuf,
    /// Print one line of JSON for each sample of each rank, from the job's start on
    #[arg(long)]
    json: bool,
    /// The time between updates
    #[arg(long, value_name = "SECONDS", default_value = "1", value_parser = seconds)]
    interval: Duration,
    /// How long to wait for the job to start
    #[arg(long, value_name = "SECONDS", default_value = "10", value_parser = seconds)]
    wait: Duration,
}

impl Watch {
    pub fn execute(self) -> Result<ExitCode> {
        let (folder, since) = (&self.folder, Instant::now());
        while [rank_files(folder), plain_files(folder)].iter().flatten().all(Vec::is_empty) {
            if since.elapsed() > self.wait || folder.is_file() {
                bail!(
                    "no job records in {}; give the folder that `laggard run` or `record` writes, or wait longer with --wait",
                    folder.display()
                );
            }
            std::thread::sleep(Duration::from_millis(100));
        }
        let view = View::new(folder);
        let result = match (self.json, io::stdout().is_terminal()) {
            (true, _) => lines::json(view, self.interval),
            (false, false) => lines::heartbeat(view, self.interval),
            (false, true) => screen::show(view, self.interval),
        };
        match result {
            Err(error) if error.kind() == ErrorKind::BrokenPipe => {}
            result => result.context("cannot show the job")?,
        }
        Ok(ExitCode::SUCCESS)
    }
}
