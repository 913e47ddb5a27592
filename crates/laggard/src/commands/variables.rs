//! `laggard variables`

use std::io::BufWriter;
use std::path::PathBuf;
use std::process::ExitCode;

use anyhow::{Context, Result};

use super::report::to_stdout;
use crate::demo::installed::Installed;
use crate::variables::Listing;

/// List and search the MPI library's control and performance variables (MPI_T)
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  laggard variables eager limit\n  \
                        laggard variables --performance --launcher mpirun.openmpi")]
pub struct Variables {
    /// Show only variables that have all these words in their name or description
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// Show only control variables, which are the library's settings
    #[arg(long, conflicts_with = "performance")]
    control: bool,
    /// Show only performance variables
    #[arg(long)]
    performance: bool,
    /// Print one JSON document instead of text
    #[arg(long)]
    json: bool,
    /// Ask the library that belongs to this launcher [default: mpirun or mpiexec]
    #[arg(long, value_name = "PROGRAM", conflicts_with = "mpi_library")]
    launcher: Option<PathBuf>,
    /// Ask this shared library
    #[arg(long, value_name = "FILE")]
    mpi_library: Option<PathBuf>,
}

impl Variables {
    pub fn execute(self) -> Result<ExitCode> {
        const NO_MPI: &str =
            "no mpirun is on the PATH; load your MPI, or name it with --mpi-library";
        let library = match self.mpi_library {
            Some(library) => library,
            None => Installed::find(self.launcher.as_deref(), None)?.context(NO_MPI)?.library,
        };
        let mut listing = Listing::of(&library)?;
        listing.search(&self.words, !self.performance, !self.control);
        to_stdout(|out| match self.json {
            true => laggard_output::write_json_line(&listing.to_json(), out),
            false => listing.write_text(&mut BufWriter::new(out)),
        })?;
        Ok(ExitCode::SUCCESS)
    }
}
