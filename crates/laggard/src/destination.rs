//! The files that commands write, which must never be ones that a run is kept in.

use std::fs::{self, File, Permissions};
use std::io::{self, Read};
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use laggard_format::folder::{NAMES_FILE, REASON_FILE};
use laggard_load::find_otf2_anchor;
use serde::Serialize;

/// The files of an OTF2 archive that are named after its anchor file.
const ARCHIVE_ENDINGS: [&str; 4] = ["otf2", "def", "snap", "marker"];

/// The folder that a file is in.
pub fn folder_of(file: &Path) -> &Path {
    file.parent().filter(|folder| *folder != Path::new("")).unwrap_or(Path::new("."))
}

/// A file's path with its links followed, also if only its folder exists.
pub fn real_path(file: &Path) -> PathBuf {
    let in_folder = || Some(fs::canonicalize(folder_of(file)).ok()?.join(file.file_name()?));
    fs::canonicalize(file).ok().or_else(in_folder).unwrap_or_else(|| file.to_owned())
}

pub fn has_ending(file: &Path, endings: &[&str]) -> bool {
    file.extension()
        .is_some_and(|own| endings.iter().any(|ending| own.eq_ignore_ascii_case(ending)))
}

/// Refuses a file that is part of an input, or is named like a file of any recording.
pub fn refuse_input(file: &Path, inputs: &[impl AsRef<Path>], remedy: &str) -> Result<()> {
    let real = real_path(file);
    let holds_it = |input: &Path| {
        let archive = find_otf2_anchor(input).ok().flatten();
        let stem = archive.map(|anchor| real_path(&anchor).with_extension(""));
        real == real_path(input)
            || stem.is_some_and(|stem| {
                real.starts_with(&stem)
                    || real.with_extension("") == stem && has_ending(&real, &ARCHIVE_ENDINGS)
            })
    };
    let is_taken = has_ending(&real, &["laggard"])
        || [NAMES_FILE, REASON_FILE].iter().any(|name| real.ends_with(name))
        || inputs.iter().any(|input| holds_it(input.as_ref()));
    let name = file.display();
    ensure!(!is_taken, "{name} is part of the input, or named like a recording's file; {remedy}");
    Ok(())
}

/// Refuses a file that holds something, unless it may be overwritten.
pub fn refuse_occupied(file: &Path, overwrite: bool) -> Result<()> {
    let name = file.display();
    ensure!(!file.is_dir(), "{name} is a folder; give -o a file's name");
    ensure!(overwrite || !holds_data(file), "{name} exists; give another -o, or add --overwrite");
    Ok(())
}

/// Whether this is a regular file that is not empty.
pub fn holds_data(file: &Path) -> bool {
    fs::metadata(file).is_ok_and(|file| file.is_file() && file.len() > 0)
}

/// Whether this is a regular file that begins so.
pub fn starts_with(file: &Path, text: &str) -> bool {
    let mut start = vec![0; text.len()];
    file.is_file()
        && File::open(file).and_then(|mut file| file.read_exact(&mut start)).is_ok()
        && start == text.as_bytes()
}

/// Writes a file whole or not at all. One that is replaced hands on its permissions.
pub fn replace_whole(
    file: &Path,
    write: impl FnOnce(&mut File) -> io::Result<()>,
) -> io::Result<()> {
    let kept = fs::metadata(file).map(|file| file.permissions());
    let mut draft = tempfile::Builder::new()
        .permissions(kept.unwrap_or(Permissions::from_mode(0o666)))
        .tempfile_in(folder_of(file))?;
    write(draft.as_file_mut())?;
    draft.persist(file).map(drop).map_err(|failure| failure.error)
}

/// Finds what is wrong with the file of `-o`, before the work whose result it is for.
pub fn check_saving(file: &Path, inputs: &[impl AsRef<Path>], overwrite: bool) -> Result<()> {
    refuse_input(file, inputs, "give another -o")?;
    refuse_occupied(file, overwrite)?;
    if !file.exists() {
        tempfile::tempfile_in(folder_of(file)).with_context(|| cannot_write(file))?;
    }
    Ok(())
}

/// Saves a result as JSON.
pub fn save(file: &Path, result: &impl Serialize) -> Result<()> {
    File::create(file)
        .and_then(|mut out| laggard_output::write_json_line(result, &mut out))
        .with_context(|| cannot_write(file))
}

pub fn cannot_write(file: &Path) -> String {
    format!("cannot write {} (give another -o)", file.display())
}
