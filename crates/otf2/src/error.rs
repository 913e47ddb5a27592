//! What can be wrong with an archive.

use std::io;
use std::path::PathBuf;

/// A fault in one file of an archive.
#[derive(Debug, thiserror::Error)]
#[error("{}: {fault}", path.display())]
pub struct Error {
    /// The file.
    pub path: PathBuf,
    /// What is wrong with it.
    pub fault: Fault,
}

/// Why a file cannot be read, or not to its end.
#[derive(Debug, thiserror::Error)]
#[non_exhaustive]
pub enum Fault {
    /// The file does not exist.
    #[error("the file is missing; copy the whole folder that holds the archive")]
    Missing,
    /// The system refused to read it.
    #[error("{0}")]
    Io(io::Error),
    /// It is not an anchor file.
    #[error("this is not an OTF2 anchor file; give the archive's .otf2 file or its folder")]
    NotAnAnchor,
    /// The locations' files are packed into SIONlib containers.
    #[error(
        "the trace is stored in SIONlib containers, which cannot be read; \
         record it again with SCOREP_TRACING_USE_SION=false"
    )]
    Sionlib,
    /// The files are compressed, which early versions of OTF2 could do.
    #[error(
        "the trace is compressed, which cannot be read; \
         record it again with SCOREP_TRACING_COMPRESS=false"
    )]
    Compressed,
    /// The archive was written in a mode that stores nothing.
    #[error("the archive was written without files for its events; record it again")]
    NoFiles,
    /// The format's major version is newer than any known.
    #[error("the trace is in OTF2 {0}.x, and only versions 1 to 3 can be read")]
    Version(u8),
    /// The file stops before its end mark.
    #[error("the file is cut off after {0} bytes; copy or record it again")]
    Cut(u64),
    /// The bytes at this offset are not what the format allows.
    #[error("the file is damaged at byte {0}; copy or record it again")]
    Damaged(u64),
}

impl From<io::Error> for Fault {
    fn from(error: io::Error) -> Self {
        match error.kind() {
            io::ErrorKind::NotFound => Fault::Missing,
            _ => Fault::Io(error),
        }
    }
}
