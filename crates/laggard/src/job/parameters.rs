//! Open MPI's parameters, as the user or the site has set them in files.

use std::env::var_os;
use std::ffi::OsString;
use std::path::{Path, PathBuf};

use laggard_host::open_mpi_parameters;

use super::program::{is_launcher, option};

/// The files in which the user or the site may have set Open MPI's parameters, strongest first.
pub fn parameter_files(words: &[OsString]) -> Vec<PathBuf> {
    let lists = words.windows(2).filter(|pair| pair[0].to_str().map(option) == Some("tune"));
    let lists = lists.filter_map(|pair| pair[1].to_str());
    let mut files: Vec<PathBuf> = lists.flat_map(|list| list.split(',')).map(Into::into).collect();
    let home = PathBuf::from(var_os("HOME").unwrap_or_default());
    files.extend([".openmpi", ".pmix"].map(|folder| home.join(folder).join("mca-params.conf")));
    let launcher = words.iter().map(OsString::as_os_str).find(|word| is_launcher(word));
    let launcher = which::which(launcher.unwrap_or("mpirun".as_ref())).ok();
    let prefix = launcher.and_then(|path| Some(path.canonicalize().ok()?.parent()?.join("..")));
    let folders = match prefix.map(|prefix| prefix.join("etc")).filter(|etc| etc.is_dir()) {
        Some(own) => vec![own],
        None => vec!["/etc/openmpi".into(), "/etc/pmix".into()],
    };
    for folder in folders {
        files
            .extend(["openmpi", "pmix"].map(|name| folder.join(format!("{name}-mca-params.conf"))));
    }
    files
}

/// A parameter's value in a file.
pub fn setting(file: &Path, parameter: &str) -> Option<String> {
    let text = std::fs::read_to_string(Some(file).filter(|file| file.is_file())?).ok()?;
    let mut parameters = open_mpi_parameters(&text).into_iter();
    parameters.find(|&(name, _)| name == parameter).map(|(_, value)| value.to_owned())
}
