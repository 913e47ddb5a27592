//! The rank's file.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::AsRawFd;
use std::os::unix::fs::{MetadataExt, OpenOptionsExt};
use std::path::{Path, PathBuf};
use std::sync::OnceLock;
use std::sync::atomic::Ordering::Relaxed;

use laggard_format::folder::rank_file_name;

use super::ending::IS_WRITING;
use crate::message::without_write_signals;

/// A file that is written only for as long as its descriptor is still the probe's.
pub struct RankFile {
    pub path: PathBuf,
    file: std::mem::ManuallyDrop<File>,
    /// Its device and inode.
    identity: (u64, u64),
}

impl RankFile {
    /// Creates the file, never over another.
    pub fn create(folder: &Path, rank: u32) -> io::Result<RankFile> {
        // On another node, a folder on a local disk is not there yet.
        std::fs::create_dir_all(folder)?;
        let mut turn = 1;
        let (path, mut file) = loop {
            let path = folder.join(rank_file_name(rank, turn));
            match File::create_new(&path) {
                Err(error) if error.kind() == io::ErrorKind::AlreadyExists => turn += 1,
                file => break (path, file?),
            }
        };
        // Where a standard stream is closed, the program's output must not land here. A clone is above them.
        if file.as_raw_fd() <= libc::STDERR_FILENO {
            file = file.try_clone()?;
        }
        Ok(RankFile { path, identity: identity(&file)?, file: std::mem::ManuallyDrop::new(file) })
    }

    pub fn append(&mut self, bytes: &[u8]) -> io::Result<()> {
        if bytes.is_empty() {
            return Ok(());
        }
        IS_WRITING.store(true, Relaxed);
        let written = match self.is_own() {
            true => self.file.write_all(bytes),
            false => Err(io::Error::other("the program closed the recording's file")),
        };
        IS_WRITING.store(false, Relaxed);
        written
    }

    /// Closes a file that is complete but for the shutdown, which can then be [appended](ClosedFile).
    pub fn close_complete(self) {
        let closed = ClosedFile { path: self.path.clone(), identity: self.identity };
        drop(self);
        CLOSED.get_or_init(|| closed);
    }

    /// A program that closes all descriptors may since have opened a file of its own under ours.
    fn is_own(&self) -> bool {
        identity(&self.file).is_ok_and(|identity| identity == self.identity)
    }
}

impl Drop for RankFile {
    fn drop(&mut self) {
        // A network file system writes on closing.
        IS_WRITING.store(true, Relaxed);
        if self.is_own() {
            // SAFETY: it is not used again.
            unsafe { std::mem::ManuallyDrop::drop(&mut self.file) };
        }
        IS_WRITING.store(false, Relaxed);
    }
}

/// The rank's file after `MPI_Finalize`, when the probe holds no descriptor.
pub struct ClosedFile {
    path: PathBuf,
    identity: (u64, u64),
}

static CLOSED: OnceLock<ClosedFile> = OnceLock::new();

impl ClosedFile {
    /// There is none if the file system has failed or stalled.
    pub fn get() -> Option<&'static ClosedFile> {
        CLOSED.get()
    }

    /// Appends all of the bytes or none, if the file is still there. The caller is shielded.
    pub fn append(&self, bytes: &[u8]) -> io::Result<()> {
        // Opening anything else, such as a pipe, could block.
        let mut options = File::options();
        let mut file = options.append(true).custom_flags(libc::O_NONBLOCK).open(&self.path)?;
        if identity(&file)? != self.identity {
            return Err(io::ErrorKind::NotFound.into());
        }
        let length = file.metadata()?.len();
        let mut written = Ok(());
        without_write_signals(|| written = file.write_all(bytes));
        written.or_else(|error| file.set_len(length).and(Err(error)))
    }
}

fn identity(file: &File) -> io::Result<(u64, u64)> {
    file.metadata().map(|metadata| (metadata.dev(), metadata.ino()))
}
