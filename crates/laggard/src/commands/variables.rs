//! `laggard variables`

use std::process::ExitCode;

use anyhow::{Context, Result};

use super::mpi::MpiOptions;
use crate::stdout::TextOrJson;
use crate::variables;

/// List and search the MPI library's control and performance variables (MPI_T)
#[derive(clap::Args)]
#[command(after_help = "Examples:\n  laggard variables eager limit\n  \
                        laggard variables --performance --launcher mpirun.openmpi")]
pub struct VariablesCommand {
    /// Show only variables that have all these words in their name or description
    #[arg(value_name = "WORD")]
    words: Vec<String>,
    /// Show only control variables, which are the library's settings
    #[arg(long, conflicts_with = "performance")]
    control: bool,
    /// Show only performance variables
    #[arg(long)]
    performance: bool,
    #[command(flatten)]
    form: TextOrJson,
    #[command(flatten)]
    mpi: MpiOptions,
}

impl VariablesCommand {
    pub fn execute(self) -> Result<ExitCode> {
        const NO_MPI: &str =
            "no mpirun is on the PATH; load your MPI, or name it with --mpi-library";
        let mut found = variables::search(&self.mpi.library()?.context(NO_MPI)?, &self.words)?;
        found.control.retain(|_| !self.performance);
        found.performance.retain(|_| !self.control);
        self.form.print(&found, laggard_output::write_variables)?;
        Ok(ExitCode::SUCCESS)
    }
}
