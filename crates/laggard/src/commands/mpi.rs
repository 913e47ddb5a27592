//! The options that choose an MPI installation.

use std::path::PathBuf;

use anyhow::Result;

use crate::installed::MpiInstallation;

#[derive(clap::Args)]
pub struct MpiOptions {
    /// The launcher of the MPI to use [default: mpirun or mpiexec on the PATH]
    #[arg(long, value_name = "PROGRAM")]
    launcher: Option<PathBuf>,
    /// The MPI library to load [default: the launcher's own]
    #[arg(long, value_name = "FILE")]
    mpi_library: Option<PathBuf>,
}

impl MpiOptions {
    /// `None` if no launcher was named and none is on the PATH.
    pub fn installed(&self) -> Result<Option<MpiInstallation>> {
        MpiInstallation::find(self.launcher.as_deref(), self.mpi_library.clone())
    }

    /// The library alone, for what starts no job.
    pub fn library(&self) -> Result<Option<PathBuf>> {
        Ok(self.installed()?.map(|mpi| mpi.library).or_else(|| self.mpi_library.clone()))
    }
}
