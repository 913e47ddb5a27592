//! Finds the anchor file of an archive.

use std::fs::{self, File};
use std::io::{self, Read};
use std::path::{Path, PathBuf};

use super::error::Otf2LoadError;

/// The anchor file that `input` is, or that the folder `input` holds under any name.
///
/// A file counts if its name ends in `.otf2` or if it begins as an anchor does. `None` means that
/// the input is something else.
pub fn find_otf2_anchor(input: &Path) -> Result<Option<PathBuf>, Otf2LoadError> {
    let mut anchors =
        search(input).map_err(|error| Otf2LoadError::Search { path: input.into(), error })?;
    anchors.sort();
    let mut anchors = anchors.into_iter();
    match (anchors.next(), anchors.next()) {
        (Some(first), Some(second)) => Err(Otf2LoadError::Ambiguous(first, second)),
        (only, _) => Ok(only),
    }
}

fn search(input: &Path) -> io::Result<Vec<PathBuf>> {
    let metadata = fs::metadata(input)?;
    if !metadata.is_dir() {
        let is_anchor = metadata.is_file() && (has_extension(input) || has_magic(input)?);
        return Ok(is_anchor.then(|| input.into()).into_iter().collect());
    }
    let mut anchors = Vec::new();
    for entry in fs::read_dir(input)? {
        let path = entry?.path();
        // Copying through macOS leaves a file `._NAME` beside each real one.
        let is_shadow = |name: &std::ffi::OsStr| name.as_encoded_bytes().starts_with(b"._");
        if has_extension(&path) && !path.file_name().is_some_and(is_shadow) && path.is_file() {
            anchors.push(path);
        }
    }
    Ok(anchors)
}

fn has_extension(path: &Path) -> bool {
    path.extension().is_some_and(|extension| extension == "otf2")
}

fn has_magic(path: &Path) -> io::Result<bool> {
    const MAGIC: &[u8] = b"OTF2\0";
    const MAGIC_OFFSET: usize = 2;
    let mut start = Vec::new();
    File::open(path)?.take((MAGIC_OFFSET + MAGIC.len()) as u64).read_to_end(&mut start)?;
    Ok(start.get(MAGIC_OFFSET..) == Some(MAGIC))
}
