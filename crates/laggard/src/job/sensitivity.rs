//! The sensitivity that a job is to be governed by.

use std::ffi::OsStr;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

/// Far above ping-pong's 100, and as good as never being cut.
const MAX_SENSITIVITY: f64 = 1e6;
/// A saved sensitivity takes a few kilobytes.
const MAX_FILE_BYTES: u64 = 16 << 20;
const REMEDY: &str =
    "give a number such as 0 or 12.5, or a file saved by `laggard sensitivity RUN -o FILE`";

/// Reads a number, or else the file of that name.
pub fn read(word: &OsStr) -> Result<f64> {
    let path = Path::new(word);
    let number = match word.to_str().and_then(|text| text.trim().parse::<f64>().ok()) {
        Some(number) => Ok(number),
        None => read_file(path),
    };
    let checked = number.and_then(|number| {
        ensure!(
            (0.0..=MAX_SENSITIVITY).contains(&number),
            "{number} is not from 0 to {MAX_SENSITIVITY}"
        );
        Ok(number)
    });
    checked.or_else(|cause| {
        bail!("cannot use the sensitivity {}: {cause:#}; {REMEDY}", path.display())
    })
}

/// Whether a file holds a sensitivity, and so may be replaced by another.
pub fn is_saved(path: &Path) -> bool {
    path.is_file() && read_file(path).is_ok()
}

fn read_file(path: &Path) -> Result<f64> {
    ensure!(!path.is_dir(), "it is a folder");
    let file = std::fs::File::open(path).context("it is no number, and no file to read")?;
    let mut bytes = Vec::new();
    file.take(MAX_FILE_BYTES + 1).read_to_end(&mut bytes)?;
    ensure!(bytes.len() as u64 <= MAX_FILE_BYTES, "it is larger than 16 MiB");
    let (text, ..) = encoding_rs::UTF_8.decode(&bytes);
    let saved: serde_json::Value = serde_json::from_str(&text).context("it is not JSON")?;
    let number = saved.get("sensitivity").unwrap_or(&saved).as_f64();
    number.context("it has no number under \"sensitivity\"")
}
