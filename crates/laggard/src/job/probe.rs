//! The probe that the executable carries, and where it is put for the ranks to load.

use std::env::{temp_dir, var_os};
use std::ffi::{OsStr, OsString};
use std::fs::{DirBuilder, Permissions};
use std::io::{self, Write};
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};
use std::process::Command;

use anyhow::{Result, bail};
use laggard_format::settings::is_plain;
use rustix::fs::StatVfsMountFlags;
use rustix::process::{Resource, getrlimit};

const PROBE: &[u8] = include_bytes!(concat!(env!("OUT_DIR"), "/probe.so"));
const PREFIX: &str = "liblaggard_probe-";

/// Makes `command` load the probe, which may be put in a recording's folder. On an error the command
/// is as it was.
pub fn preload(recording: Option<&Path>, command: &mut Command) -> Result<()> {
    let mut preload = OsString::from(unpack(recording)?.path);
    // First in the list, the probe sees the application's calls and not another tool's. An outer
    // `run`, `record` or `govern` may have put a copy of it there already.
    let others = std::env::var_os("LD_PRELOAD").unwrap_or_default();
    let others = others.as_bytes().split(|byte| b": ".contains(byte)).map(OsStr::from_bytes);
    for other in others.filter(|other| !other.is_empty() && !is_named(other)) {
        preload.extend([":".as_ref(), other]);
    }
    // A program built with AddressSanitizer otherwise refuses to start behind any preload.
    let mut sanitizer = OsString::from("verify_asan_link_order=0");
    sanitizer
        .extend(std::env::var_os("ASAN_OPTIONS").into_iter().flat_map(|own| [":".into(), own]));
    command.env("LD_PRELOAD", preload).env("ASAN_OPTIONS", sanitizer);
    Ok(())
}

/// Whether a path is that of an unpacked probe.
fn is_named(path: &OsStr) -> bool {
    Path::new(path).file_name().is_some_and(|name| name.as_bytes().starts_with(PREFIX.as_bytes()))
}

/// Where the probe is.
pub struct Unpacked {
    pub path: PathBuf,
    /// The better places that would not do, each with the reason.
    pub passed_over: Vec<String>,
}

/// Unpacks the probe if it is not there yet. Places that every node of a cluster
/// usually sees come first.
pub fn unpack(recording: Option<&Path>) -> Result<Unpacked> {
    let user = rustix::process::getuid().as_raw();
    let home_cache = || Some(PathBuf::from(var_os("HOME")?).join(".cache"));
    let cache = var_os("XDG_CACHE_HOME")
        .map(PathBuf::from)
        .or_else(home_cache)
        .map(|cache| cache.join("laggard"));
    let local = [temp_dir(), "/var/tmp".into(), "/dev/shm".into()]
        .map(|folder| folder.join(format!("laggard-{user}")));
    let mut failures = Vec::new();
    let beside = recording.map(|folder| folder.join(".probe"));
    let last_resort = std::path::absolute(".laggard");
    for folder in cache.into_iter().chain(beside).chain(local).chain(last_resort) {
        match unpack_in(&folder, user) {
            Ok(path) => return Ok(Unpacked { path, passed_over: failures }),
            Err(error) => failures.push(format!("{}: {error}", folder.display())),
        }
    }
    bail!(
        "there is no place for the probe; set XDG_CACHE_HOME to a writable folder ({})",
        failures.join("; ")
    )
}

fn unpack_in(folder: &Path, user: u32) -> io::Result<PathBuf> {
    // The loader splits its list at colons, and launchers theirs at commas.
    let is_safe = |&byte: &u8| is_plain(byte) && !b":,".contains(&byte);
    if folder.is_relative() || !folder.as_os_str().as_bytes().iter().all(is_safe) {
        return Err(io::Error::other("LD_PRELOAD cannot hold this path"));
    }
    DirBuilder::new().recursive(true).mode(0o755).create(folder)?;
    if folder.symlink_metadata()?.uid() != user {
        return Err(io::Error::other("it is another user's"));
    }
    if rustix::fs::statvfs(folder)?.f_flag.contains(StatVfsMountFlags::NOEXEC) {
        return Err(io::Error::other("it is mounted noexec"));
    }
    let path = folder.join(format!("{PREFIX}{:08x}.so", crc32fast::hash(PROBE)));
    let is_there = || std::fs::read(&path).is_ok_and(|bytes| bytes == PROBE);
    if !is_there() {
        // Writing past the limit would be fatal.
        if getrlimit(Resource::Fsize).current.is_some_and(|limit| limit < PROBE.len() as u64) {
            return Err(io::Error::other("`ulimit -f` is below its size"));
        }
        // Many ranks may do this at once. None replaces a sound file, which another may have loaded.
        let mut draft = tempfile::NamedTempFile::new_in(folder)?;
        draft.write_all(PROBE)?;
        draft.as_file().set_permissions(Permissions::from_mode(0o755))?;
        if let Err(refused) = draft.persist_noclobber(&path)
            && !is_there()
        {
            refused.file.persist(&path)?;
        }
    }
    Ok(path)
}
