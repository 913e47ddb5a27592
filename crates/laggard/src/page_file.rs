//! The file that the HTML page goes to, which must never be one that somebody needs.

use std::fs::{self, File, Permissions};
use std::io::Read;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use laggard_output::detail::Detail;
use laggard_output::{PAGE_START, Report, write_page};

use crate::destination::{folder_of, has_ending, holds_data, real_path, refuse_input};

/// The page that `run` leaves in a recording's folder.
pub const PAGE_FILE: &str = "report.html";

/// A place that a page may be written to.
pub struct PageFile {
    /// As the user gave it.
    pub name: PathBuf,
    /// With its links followed.
    path: PathBuf,
}

/// The first bytes of a regular file.
fn start_of(path: &Path) -> Option<Vec<u8>> {
    let mut start = Vec::new();
    let file = path.is_file().then(|| File::open(path))?.ok()?;
    file.take(PAGE_START.len() as u64).read_to_end(&mut start).ok()?;
    Some(start)
}

/// Whether Laggard wrote this file as a page.
pub fn is_page(path: &Path) -> bool {
    start_of(path).is_some_and(|start| start == PAGE_START.as_bytes())
}

impl PageFile {
    /// The file that the user named. Only a web page or an empty file is replaced.
    pub fn named(name: &Path, input: &Path) -> Result<PageFile> {
        const REMEDY: &str = "give --html the name of a new file, such as report.html";
        let path = real_path(name);
        let shown = name.display();
        ensure!(!path.is_dir(), "{shown} is a folder; {REMEDY}");
        refuse_input(name, &[input], REMEDY)?;
        let is_replaceable =
            has_ending(&path, &["html", "htm"]) || is_page(&path) || !holds_data(&path);
        ensure!(is_replaceable, "{shown} exists and is no web page, so it is kept; {REMEDY}");
        ensure!(
            folder_of(&path).is_dir(),
            "cannot write {shown}: its folder does not exist; make it first"
        );
        Ok(PageFile { name: name.to_owned(), path })
    }

    /// The page in a recording's folder. Nobody named it, so only Laggard's own is replaced.
    pub fn within(folder: &Path) -> Result<PageFile> {
        let path = folder.join(PAGE_FILE);
        ensure!(
            path.symlink_metadata().is_err() || is_page(&path),
            "no page was written, since {} is not Laggard's; `laggard report --html FILE` writes it elsewhere",
            path.display()
        );
        Ok(PageFile { name: path.clone(), path })
    }

    /// Writes the page whole or not at all.
    pub fn write(&self, report: &Report, detail: &Detail) -> Result<()> {
        // SAFETY: ignoring a signal runs no code of ours. A limit on file sizes then gives an error
        // instead of ending the process.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let write = || {
            if self.path.exists() && !self.path.is_file() {
                return write_page(report, detail, &mut File::create(&self.path)?);
            }
            let kept = fs::metadata(&self.path).map(|file| file.permissions());
            let mut temporary = tempfile::Builder::new()
                .permissions(kept.unwrap_or(Permissions::from_mode(0o666)))
                .tempfile_in(folder_of(&self.path))?;
            write_page(report, detail, temporary.as_file_mut())?;
            temporary.persist(&self.path).map(drop).map_err(|failure| failure.error)
        };
        write().with_context(|| {
            let name = self.name.display();
            format!(
                "cannot write the page {name} (`laggard report --html FILE` can put it elsewhere)"
            )
        })
    }
}
