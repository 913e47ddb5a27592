//! Reads the files that users give, and says what is wrong with them.

use std::fmt::Display;
use std::io::Read;
use std::path::Path;

/// What went wrong, where, and what to do about it.
#[derive(Clone, Debug, PartialEq, Eq, thiserror::Error)]
#[error("{0}")]
pub struct Error(pub(crate) String);

impl Error {
    pub(crate) fn in_file(path: &Path, cause: impl Display) -> Error {
        Error(format!("{}: {cause}", path.display()))
    }

    pub(crate) fn at(path: &Path, line: usize, cause: impl Display) -> Error {
        Error(format!("{}, line {line}: {cause}", path.display()))
    }
}

/// The most characters of a file that a message quotes.
const MAX_QUOTED_CHARACTERS: usize = 60;

/// The text of a file of at most `max_mib` MiB, with line feeds as its line ends.
pub(crate) fn read_text(path: &Path, max_mib: u64) -> Result<String, Error> {
    let mut bytes = Vec::new();
    std::fs::File::open(path)
        .and_then(|file| file.take((max_mib << 20) + 1).read_to_end(&mut bytes))
        .map_err(|error| Error(format!("cannot read {}: {error}", path.display())))?;
    if bytes.len() as u64 > max_mib << 20 {
        let cause = format!("it is over the limit of {max_mib} MiB; give only the part needed");
        return Err(Error::in_file(path, cause));
    }
    Ok(encoding_rs::UTF_8.decode(&bytes).0.replace("\r\n", "\n").replace('\r', "\n"))
}

/// A piece of a file, short enough for a message.
pub fn quoted(text: &str) -> String {
    let text = text.trim();
    match text.char_indices().nth(MAX_QUOTED_CHARACTERS) {
        Some((end, _)) => format!("{:?}…", &text[..end]),
        None => format!("{text:?}"),
    }
}

#[cfg(test)]
pub(crate) fn file_with(content: impl AsRef<[u8]>) -> tempfile::NamedTempFile {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, content).unwrap();
    file
}
