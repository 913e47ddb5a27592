//! Picks a job's sensitivity from a folder of saved ones, by its program.

use std::ffi::OsString;
use std::path::{Path, PathBuf};

use anyhow::{Context, Result, bail};
use laggard_probe_core::python::script_name;

use super::program;
use super::sensitivity::{Saved, read_file};

/// The name of the file for programs that have none.
const DEFAULT_NAME: &str = "default";

/// The sensitivity for a command. An error says why it has none.
///
/// Every rank does this, mostly on a shared file system. So a file that is named after the program
/// is tried first, and only without one are all files read.
pub fn pick(folder: &Path, command: &[OsString]) -> Result<f64> {
    let names = program_names(command);
    let named =
        names.iter().map(|name| folder.join(format!("{name}.json"))).find(|it| it.is_file());
    if let Some(file) = named {
        let saved = read_file(&file).with_context(|| format!("cannot use {}", file.display()))?;
        return Ok(saved.sensitivity);
    }
    let entries = folder.read_dir().with_context(|| format!("cannot read {}", folder.display()))?;
    let files = entries.filter_map(|entry| Some(entry.ok()?.path())).filter(|it| it.is_file());
    let all: Vec<_> = files.filter_map(|file| Some((read_file(&file).ok()?, file))).collect();
    let mut wanted = names.iter().map(String::as_str).chain([DEFAULT_NAME]);
    if let Some(sensitivity) = wanted.find_map(|name| highest_for(name, &all)) {
        return Ok(sensitivity);
    }
    bail!(
        "{} has no sensitivity for {}; save one there with `laggard sensitivity RUN -o FILE`, or one for all other programs as {DEFAULT_NAME}.json",
        folder.display(),
        names.join(" or ")
    )
}

/// Of several, the highest holds the job back the least.
fn highest_for(name: &str, all: &[(Saved, PathBuf)]) -> Option<f64> {
    let fitting = all.iter().filter(|(saved, file)| {
        saved.program.as_deref() == Some(name) || file.file_stem().is_some_and(|it| it == name)
    });
    fitting.map(|(saved, _)| saved.sensitivity).reduce(f64::max)
}

/// What a recording could call the program. It may come after a wrapper such as `taskset`, be a link,
/// or be a Python script.
fn program_names(command: &[OsString]) -> Vec<String> {
    let words: Vec<_> = command.iter().map(|word| word.to_string_lossy()).collect();
    let mut names = Vec::new();
    for index in 0..command.len() {
        let Some(path) = program::executables(&command[index..=index]).next() else { continue };
        let target = path.canonicalize();
        for path in [path].into_iter().chain(target) {
            let name = path.file_name().unwrap_or_default().to_string_lossy();
            let arguments = words[index + 1..].iter().map(|word| &**word);
            let name = script_name(&name, arguments).unwrap_or(&name).to_owned();
            if name != "laggard" && !names.contains(&name) {
                names.push(name);
            }
        }
    }
    names
}
