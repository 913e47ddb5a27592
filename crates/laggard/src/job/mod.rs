//! Setting a job up to be recorded.

pub mod escort;
pub mod folder;
pub mod hangs;
pub mod launchers;
pub mod outside;
mod probe;
pub mod program;
pub mod sensitivity;
pub mod supervise;

use std::ffi::{OsStr, OsString};
use std::os::unix::ffi::OsStrExt;
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Context, Result};
use bytesize::ByteSize;
use laggard_format::settings::{self, Settings};

/// The options that `run` and `record` share.
#[derive(clap::Args, Default)]
pub struct Recording {
    /// The folder for the recording [default: laggard-PROGRAM, or after a launcher laggard-JOB]
    #[arg(short, long, value_name = "DIR")]
    pub output: Option<PathBuf>,
    /// Replace a recording that is in the folder
    #[arg(long, requires = "output")]
    pub overwrite: bool,
    /// Keep only call totals and samples, for always-on use
    #[arg(long)]
    summary: bool,
    /// Keep only totals once a rank's file has this size, such as 200MB [default: 512MiB, less
    /// from 128 ranks on]
    #[arg(long, value_name = "SIZE", value_parser = size)]
    max_size: Option<u64>,
    /// How to sample stacks between MPI calls
    #[arg(long, value_name = "HOW", default_value = "auto")]
    sampling: Sampling,
    /// Do not account for the MPI library's memory, nor use or extend its MPI_T interface
    #[arg(long)]
    no_mpi_memory: bool,
    #[command(flatten)]
    pub guard: hangs::Guard,
}

#[derive(clap::ValueEnum, Clone, Copy, Default)]
enum Sampling {
    /// With perf events where they are allowed, and a CPU timer
    #[default]
    Auto,
    /// With a CPU timer only
    Timer,
    /// Not at all
    Off,
}

pub fn size(text: &str) -> Result<u64, &'static str> {
    let has_unit = text.trim().ends_with(|last: char| last.is_ascii_alphabetic());
    let size = text.trim().parse::<ByteSize>().ok().filter(|_| has_unit);
    size.map(|size| size.as_u64()).ok_or("give a size with its unit, such as 200MB or 1.5GiB")
}

impl Recording {
    /// Makes `command` record into `folder`. On an error the command is as it was.
    pub fn prepare(&self, folder: &Path, command: &mut Command) -> Result<()> {
        let folder = folder::create(folder).with_context(|| {
            format!("cannot write in {} (choose another folder with -o)", folder.display())
        })?;
        preload(Some(&folder), command)?;
        let sampling = match self.sampling {
            Sampling::Auto => settings::Sampling::Auto,
            Sampling::Timer => settings::Sampling::Timer,
            Sampling::Off => settings::Sampling::Off,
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

/// Makes `command` load the probe, which may be put in a recording's folder. On an error the command
/// is as it was.
pub fn preload(recording: Option<&Path>, command: &mut Command) -> Result<()> {
    let mut preload = OsString::from(probe::unpack(recording)?);
    // First in the list, the probe sees the application's calls and not another tool's. An outer
    // `run`, `record` or `govern` may have put a copy of it there already.
    let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = others.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    for other in others.filter(|other| !other.is_empty() && !probe::is_named(other)) {
        preload.extend([":".as_ref(), other]);
    }
    // A program built with AddressSanitizer otherwise refuses to start behind any preload.
    let mut sanitizer = OsString::from("verify_asan_link_order=0");
    sanitizer
        .extend(std::env::var_os("ASAN_OPTIONS").into_iter().flat_map(|own| [":".into(), own]));
    command.env("LD_PRELOAD", preload).env("ASAN_OPTIONS", sanitizer);
    Ok(())
}
