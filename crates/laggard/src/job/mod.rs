//! Setting a job up to be recorded.

pub mod folder;
pub mod hang_detector;
pub mod hangs;
pub mod launchers;
pub mod outside;
mod parameters;
pub mod probe;
pub mod program;
pub mod sensitivity;
pub mod sensitivity_folder;
pub mod sidecar;
mod stop;
pub mod supervise;

use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use laggard_format::settings::{self, Settings};

/// The options that `run` and `record` share.
#[derive(clap::Args, Default)]
pub struct RecordingArguments {
    /// The folder for the recording [default: laggard-PROGRAM, or after a launcher laggard-JOB]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Replace a recording that is in the folder
    #[arg(long, requires = "output")]
    pub overwrite: bool,
    /// Keep only call totals and samples, for always-on use
    #[arg(long)]
    summary: bool,
    /// Keep each rank's file within this size, such as 200MB, with detail only in windows past half
    /// of it [default: 512MiB, less from 128 ranks on]
    #[arg(long, value_name = "SIZE", value_parser = laggard_units::parse_bytes)]
    max_size: Option<u64>,
    /// How to sample stacks between MPI calls
    #[arg(long, value_name = "HOW", default_value = "auto")]
    sampling: SamplingChoice,
    /// Do not account for the MPI library's memory, nor use or extend its MPI_T interface
    #[arg(long)]
    no_mpi_memory: bool,
    #[command(flatten)]
    pub guard: hangs::HangGuard,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum SamplingChoice {
    /// With perf events where they are allowed, and a CPU timer
    #[default]
    Auto,
    /// With a CPU timer only
    Timer,
    /// Not at all
    Off,
}

impl RecordingArguments {
    /// Makes `command` record into `folder`. On an error the command is as it was.
    pub fn prepare(&self, folder: &Path, command: &mut Command) -> Result<()> {
        let folder = folder::create(folder).with_context(|| {
            format!("cannot write in {} (choose another folder with -o)", folder.display())
        })?;
        probe::preload(Some(&folder), command)?;
        let sampling = match self.sampling {
            SamplingChoice::Auto => settings::Sampling::Auto,
            SamplingChoice::Timer => settings::Sampling::Timer,
            SamplingChoice::Off => settings::Sampling::Off,
        };
        let settings = Settings {
            folder,
            sampling,
            max_size: self.max_size,
            summary: self.summary,
            no_mpi_memory: self.no_mpi_memory,
        };
        command.envs(settings.to_environment());
        Ok(())
    }
}
