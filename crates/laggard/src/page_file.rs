//! The file that the HTML page goes to, which must never be one that somebody needs.

use std::fs::File;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, ensure};
use laggard_output::detail::Detail;
use laggard_output::{PAGE_START, Report, sanitise, write_page};

use crate::destination::{
    folder_of, has_ending, holds_data, real_path, refuse_input, replace_whole, starts_with,
};

/// The page that `run` leaves in a recording's folder.
pub const PAGE_FILE: &str = "report.html";

/// A place that a page may be written to.
pub struct PageFile {
    /// As the user gave it.
    pub name: PathBuf,
    /// With its links followed.
    path: PathBuf,
    /// How the command begins that the page offers for more detail.
    command: Option<String>,
}

/// Whether Laggard wrote this file as a page.
pub fn is_page(path: &Path) -> bool {
    starts_with(path, PAGE_START)
}

/// `laggard report` for an input, as typed in a shell. There is none for a name that the page would
/// show otherwise than it is.
fn report_command(input: &Path, job: Option<usize>) -> Option<String> {
    let name = input.to_str().filter(|name| sanitise(name) == *name)?;
    let folder = if name.starts_with('-') { "./" } else { "" };
    let job = job.map_or(String::new(), |number| format!(" --job {number}"));
    Some(format!("laggard report {folder}{}{job}", shlex::try_quote(name).ok()?))
}

impl PageFile {
    /// The file that the user named. Only a web page or an empty file is replaced.
    pub fn named(name: &Path, input: &Path, job: Option<usize>) -> Result<PageFile> {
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
        Ok(PageFile { name: name.to_owned(), path, command: report_command(input, job) })
    }

    /// The page in a recording's folder. Nobody named it, so only Laggard's own is replaced.
    pub fn within(folder: &Path) -> Result<PageFile> {
        let path = folder.join(PAGE_FILE);
        ensure!(
            path.symlink_metadata().is_err() || is_page(&path),
            "no page was written, since {} is not Laggard's; `laggard report --html FILE` writes it elsewhere",
            path.display()
        );
        let command = report_command(folder, None);
        Ok(PageFile { name: path.clone(), path, command })
    }

    /// Writes the page whole or not at all.
    pub fn write(&self, report: &Report, mut detail: Detail) -> Result<()> {
        detail.command.clone_from(&self.command);
        // SAFETY: ignoring a signal runs no code of ours. A limit on file sizes then gives an error
        // instead of ending the process.
        unsafe { libc::signal(libc::SIGXFSZ, libc::SIG_IGN) };
        let write = |file: &mut File| write_page(report, &detail, file);
        let written = match self.path.exists() && !self.path.is_file() {
            true => File::create(&self.path).and_then(|mut device| write(&mut device)),
            false => replace_whole(&self.path, write),
        };
        written.with_context(|| {
            let name = self.name.display();
            format!(
                "cannot write the page {name} (`laggard report --html FILE` can put it elsewhere)"
            )
        })
    }
}
