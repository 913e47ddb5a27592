//! The sensitivity that a job is to be governed by.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// Far above ping-pong's 100, and as good as never being cut.
const MAX_SENSITIVITY: f64 = 1e6;
/// A saved sensitivity takes a few kilobytes.
const MAX_FILE_BYTES: u64 = 16 << 20;
const REMEDY: &str = "give a number such as 0 or 12.5, a file saved by `laggard sensitivity RUN -o FILE`, or a folder of those";

/// What `govern` needs of a saved sensitivity.
pub struct Saved {
    pub sensitivity: f64,
    pub program: Option<String>,
}

/// Whether the word names a folder of saved sensitivities.
pub fn is_folder(word: &OsStr) -> bool {
    as_number(word).is_none() && Path::new(word).is_dir()
}

fn as_number(word: &OsStr) -> Option<f64> {
    word.to_str()?.trim().parse().ok()
}

/// Reads a number, or else the file of that name.
pub fn read(word: &OsStr) -> Result<f64> {
    let path = Path::new(word);
    let number = match as_number(word) {
        Some(number) => checked(number),
        None => read_file(path).map(|saved| saved.sensitivity),
    };
    number.or_else(|cause| {
        bail!("cannot use the sensitivity {}: {cause:#}; {REMEDY}", path.display())
    })
}

fn checked(number: f64) -> Result<f64> {
    ensure!(
        (0.0..=MAX_SENSITIVITY).contains(&number),
        "{number} is not from 0 to {MAX_SENSITIVITY}"
    );
    Ok(number)
}

/// Whether a file holds a sensitivity, and so may be replaced by another.
pub fn is_saved(path: &Path) -> bool {
    path.is_file() && read_file(path).is_ok()
}

pub(super) fn read_file(path: &Path) -> Result<Saved> {
    let file = std::fs::File::open(path).context("it is no number, and no file to read")?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 16 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let saved: serde_json::Value = serde_json::from_str(&text).context("it is not JSON")?;
    let number = saved.get("sensitivity").unwrap_or(&saved).as_f64();
    let sensitivity = checked(number.context("it has no number under \"sensitivity\"")?)?;
    Ok(Saved { sensitivity, program: saved["program"].as_str().map(str::to_owned) })
}
