//! What the command line tells the probe, through the job's environment.

use std::ffi::OsString;
use std::os::unix::ffi::OsStringExt;
use std::path::{Path, PathBuf};

const FOLDER: &str = "LAGGARD_OUTPUT";
const SAMPLING: &str = "LAGGARD_SAMPLING";
const MAX_SIZE: &str = "LAGGARD_MAX_SIZE";
const MPI_MEMORY: &str = "LAGGARD_MPI_MEMORY";
const SUMMARY: &str = "LAGGARD_SUMMARY";

/// By default a job's files together stay within this, which a usual scratch quota holds…
const DEFAULT_JOB_BYTES: u64 = 64 << 30;
/// …as long as each rank's share is within these bounds.
const MIN_DEFAULT_RANK_BYTES: u64 = 4 << 20;
const MAX_DEFAULT_RANK_BYTES: u64 = 512 << 20;

/// How stacks are sampled.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub enum Sampling {
    /// The best way that works and cannot disturb the job.
    #[default]
    Auto,
    /// With a per-thread CPU timer only.
    Timer,
    /// Not at all.
    Off,
}

/// What to record, and where.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Settings {
    /// The recording's folder, as an absolute path.
    pub folder: PathBuf,
    /// How stacks are sampled.
    pub sampling: Sampling,
    /// The bytes of a rank's file after which only totals are kept.
    pub max_size: Option<u64>,
    /// Keep only totals and samples from the start.
    pub summary: bool,
    /// Leave the MPI library's memory and its MPI_T interface alone.
    pub no_mpi_memory: bool,
}

/// Whether a byte arrives unchanged on another host, with or without shells on the way.
pub fn is_plain(byte: u8) -> bool {
    byte.is_ascii_alphanumeric() || b"/._-+=:,@%".contains(&byte)
}

/// Writes all other bytes as in a URL.
fn escape(path: &Path) -> String {
    let written = |&byte: &u8| match is_plain(byte) && byte != b'%' {
        true => char::from(byte).to_string(),
        false => format!("%{byte:02x}"),
    };
    path.as_os_str().as_encoded_bytes().iter().map(written).collect()
}

fn unescape(text: &[u8]) -> PathBuf {
    let mut parts = text.split(|&byte| byte == b'%');
    let mut path = parts.next().unwrap_or_default().to_vec();
    for part in parts {
        let digits = part.get(..2).and_then(|digits| str::from_utf8(digits).ok());
        match digits.and_then(|digits| u8::from_str_radix(digits, 16).ok()) {
            Some(byte) => path.extend([byte].iter().chain(&part[2..])),
            None => path.extend(b"%".iter().chain(part)),
        }
    }
    OsString::from_vec(path).into()
}

impl Settings {
    /// The environment variables that carry these settings. Their values are all [plain](is_plain).
    pub fn to_environment(&self) -> Vec<(&'static str, OsString)> {
        let sampling = match self.sampling {
            Sampling::Auto => "auto",
            Sampling::Timer => "timer",
            Sampling::Off => "off",
        };
        vec![
            (FOLDER, escape(&self.folder).into()),
            (SAMPLING, sampling.into()),
            (MAX_SIZE, self.max_size.map_or("auto".into(), |size| size.to_string().into())),
            (MPI_MEMORY, u8::from(!self.no_mpi_memory).to_string().into()),
            (SUMMARY, u8::from(self.summary).to_string().into()),
        ]
    }

    /// The settings in this process's environment, if it is to be recorded.
    pub fn from_environment() -> Option<Settings> {
        let text = |name| std::env::var(name).unwrap_or_default();
        Some(Settings {
            folder: unescape(std::env::var_os(FOLDER)?.as_encoded_bytes()),
            sampling: match text(SAMPLING).as_str() {
                "timer" => Sampling::Timer,
                "off" => Sampling::Off,
                _ => Sampling::Auto,
            },
            max_size: text(MAX_SIZE).parse().ok(),
            summary: text(SUMMARY) == "1",
            no_mpi_memory: text(MPI_MEMORY) == "0",
        })
    }

    /// The size limit of a rank's file.
    pub fn size_limit(&self, world_size: u32) -> u64 {
        let share = DEFAULT_JOB_BYTES / u64::from(world_size.max(1));
        self.max_size.unwrap_or(share.clamp(MIN_DEFAULT_RANK_BYTES, MAX_DEFAULT_RANK_BYTES))
    }
}
