//! Unpacks a recording or a trace that came as a tar file, for as long as a command runs.
//!
//! Only regular files with the names of an input's are written, and only below a new temporary
//! folder. Links, owners and permissions in the archive are ignored.

use std::fs::{self, File};
use std::io::{self, BufRead, BufReader, Read};
use std::path::{Component, Path, PathBuf};
use std::sync::{Mutex, PoisonError};

use anyhow::{Context, Result, bail, ensure};
use flate2::bufread::MultiGzDecoder;
use laggard_format::folder::{NAMES_FILE, REASON_FILE};
use laggard_units::describe_bytes;
use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::iterator::Signals;
use tempfile::TempDir;

use crate::destination::has_ending;

/// Recordings and traces shrink to between a half and a tenth, and the files of idle ranks further.
const MAX_EXPANSION: u64 = 100;
/// Any archive may unpack to this much.
const MIN_LIMIT_BYTES: u64 = 256 << 20;
/// An OTF2 archive of a million threads has twice as many.
const MAX_FILES: usize = 4_000_000;
const INPUT_ENDINGS: [&str; 4] = ["laggard", "otf2", "def", "evt"];
const GZIP_MAGIC: &[u8] = b"\x1f\x8b";

/// Whether a file is named like an archive that can be unpacked.
pub fn is_archive(file: &Path) -> bool {
    let is_compressed_tar =
        has_ending(file, &["gz"]) && has_ending(&file.with_extension(""), &["tar"]);
    (is_compressed_tar || has_ending(file, &["tar", "tgz"])) && file.is_file()
}

/// The contents of an archive, which are removed when this is dropped or a signal ends the process.
pub struct Unpacked {
    folder: TempDir,
    /// Why the archive could not be read to its end.
    pub fault: Option<String>,
}

impl Unpacked {
    /// `stated_limit` is the most bytes that it may unpack to.
    pub fn new(archive: &Path, stated_limit: Option<u64>) -> Result<Unpacked> {
        let name = archive.display();
        let file = File::open(archive).with_context(|| format!("cannot read {name}"))?;
        let usual_limit = file.metadata()?.len().saturating_mul(MAX_EXPANSION).max(MIN_LIMIT_BYTES);
        let limit = stated_limit.unwrap_or(usual_limit);
        let folder = tempfile::tempdir().with_context(|| cannot_unpack(archive))?;
        remove_on_signal(folder.path())?;
        let mut unpacked = Unpacked { folder, fault: None };

        // Browsers and mail programs decompress without renaming.
        let mut file = BufReader::new(file);
        let stream: Box<dyn Read> = match file.fill_buf()?.starts_with(GZIP_MAGIC) {
            true => Box::new(MultiGzDecoder::new(file)),
            false => Box::new(file),
        };
        let mut stream = stream.take(limit);
        let outcome = unpack(&mut stream, unpacked.folder.path(), limit);
        ensure!(
            stream.limit() > 0 && !matches!(outcome, Err(Stop::TooLarge)),
            "{name} unpacks to more than {} or {MAX_FILES} files; allow more bytes with --max-unpacked, or unpack it yourself",
            describe_bytes(limit)
        );
        match outcome {
            Err(Stop::Writing(error)) => return Err(error).with_context(|| cannot_unpack(archive)),
            Err(Stop::Reading(error)) => unpacked.fault = Some(error.to_string()),
            Ok(()) | Err(Stop::TooLarge) => {}
        }
        if unpacked.folder.path().read_dir()?.next().is_some() {
            return Ok(unpacked);
        }
        match unpacked.fault {
            Some(_) => bail!("{name} is damaged, or is no tar file; copy it again"),
            None => bail!("{name} holds no recording and no OTF2 trace; pack the folder of one"),
        }
    }

    /// The first folder that holds anything but one other folder.
    pub fn input(&self) -> PathBuf {
        let only_subfolder = |folder: &PathBuf| {
            let mut entries = folder.read_dir().ok()?.flatten().map(|entry| entry.path());
            entries.next().filter(|first| first.is_dir() && entries.next().is_none())
        };
        let root = self.folder.path().to_owned();
        std::iter::successors(Some(root), only_subfolder).last().unwrap_or_default()
    }

    /// An error with the archive's name in place of the temporary folder's.
    pub fn rename_in(&self, error: anyhow::Error, archive: &Path) -> anyhow::Error {
        let folder = self.folder.path().display().to_string();
        anyhow::Error::msg(format!("{error:#}").replace(&folder, &archive.display().to_string()))
    }
}

fn cannot_unpack(archive: &Path) -> String {
    format!("cannot unpack {} (set TMPDIR to a folder with room for it)", archive.display())
}

/// One archive is unpacked at a time. The thread stays, or the signals would be ignored afterwards.
fn remove_on_signal(folder: &Path) -> io::Result<()> {
    static FOLDER: Mutex<Option<PathBuf>> = Mutex::new(None);
    let current = || FOLDER.lock().unwrap_or_else(PoisonError::into_inner);
    if current().replace(folder.to_owned()).is_some() {
        return Ok(());
    }
    let mut signals = Signals::new([SIGINT, SIGTERM])?;
    std::thread::Builder::new().spawn(move || {
        for signal in signals.forever() {
            let _ = current().as_ref().map(fs::remove_dir_all);
            let _ = signal_hook::low_level::emulate_default_handler(signal);
        }
    })?;
    Ok(())
}

/// Why not all of an archive was unpacked.
enum Stop {
    Reading(io::Error),
    Writing(io::Error),
    TooLarge,
}

fn unpack(stream: &mut impl Read, folder: &Path, mut room: u64) -> Result<(), Stop> {
    let mut archive = tar::Archive::new(stream);
    for (number, entry) in archive.entries().map_err(Stop::Reading)?.enumerate() {
        let mut entry = entry.map_err(Stop::Reading)?;
        room =
            room.checked_sub(entry.size()).filter(|_| number < MAX_FILES).ok_or(Stop::TooLarge)?;
        let kind = entry.header().entry_type();
        let name = entry.path().ok().and_then(|path| input_file(&path));
        let Some(name) = name.filter(|_| kind.is_file() || kind.is_gnu_sparse()) else { continue };
        let path = folder.join(name);
        fs::create_dir_all(path.parent().unwrap_or(folder)).map_err(Stop::Writing)?;
        let mut file = File::create(path).map_err(Stop::Writing)?;
        let size = entry.size();
        match io::copy(&mut entry, &mut file) {
            Ok(copied) if copied == size => {}
            Ok(_) => return Err(Stop::Reading(io::ErrorKind::UnexpectedEof.into())),
            // The decoder's errors are not the system's.
            Err(error) if error.raw_os_error().is_none() => return Err(Stop::Reading(error)),
            Err(error) => return Err(Stop::Writing(error)),
        }
    }
    Ok(())
}

/// The path of a file of an input, with only its plain steps, so that it cannot lead out of a folder.
fn input_file(path: &Path) -> Option<PathBuf> {
    let is_input = has_ending(path, &INPUT_ENDINGS)
        || [NAMES_FILE, REASON_FILE].iter().any(|name| path.ends_with(name));
    // macOS packs a file `._NAME` beside each real one, and beside each folder.
    let is_shadow = path.file_name()?.as_encoded_bytes().starts_with(b"._");
    let steps = path.components().filter(|step| matches!(step, Component::Normal(_)));
    (is_input && !is_shadow).then(|| steps.collect())
}
