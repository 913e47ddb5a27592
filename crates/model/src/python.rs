//! What a run has of Python: where its functions come from, and the exception that ended a script.

use serde::{Deserialize, Serialize};

use crate::Frame;

/// The package of all modules that come with the interpreter.
pub const STANDARD_LIBRARY: &str = "python";

/// Where a function comes from that is Python, or is called from Python.
#[derive(Clone, Debug, PartialEq, Eq, Hash, Serialize, Deserialize)]
pub struct Origin {
    /// Otherwise it is machine code.
    pub is_python: bool,
    /// The installed package or shared library that has it. `None` for the user's own code.
    pub package: Option<String>,
}

/// An exception that nothing caught.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Exception {
    /// The name of its class.
    pub class: String,
    /// The start of its text. It may be empty.
    pub message: String,
    /// Its traceback, from the root down.
    pub stack: Vec<Frame>,
}

/// The part of a file's path below the folder that Python imports it from, if it is installed.
pub fn installed_path(file: &str) -> Option<InstalledPath<'_>> {
    let folders = ["/site-packages/", "/dist-packages/"];
    if let Some((_, relative)) = folders.iter().find_map(|folder| file.rsplit_once(folder)) {
        // The libraries that a wheel brings are in a folder such as `numpy.libs`.
        return Some(InstalledPath { package: relative.split(['/', '.']).next()?, relative });
    }
    let frozen = file.strip_prefix("<frozen ").and_then(|rest| rest.strip_suffix('>'));
    let below_version = || {
        let folders = ["/lib/python3.", "/lib64/python3."];
        let (_, rest) = folders.iter().find_map(|folder| file.rsplit_once(folder))?;
        Some(rest.split_once('/')?.1)
    };
    Some(InstalledPath { package: STANDARD_LIBRARY, relative: frozen.or_else(below_version)? })
}

/// A file of an installed package.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct InstalledPath<'a> {
    /// Such as `numpy`.
    pub package: &'a str,
    /// Such as `numpy/linalg/linalg.py`, or a module's name if it is frozen into the interpreter.
    pub relative: &'a str,
}

#[test]
fn a_path_gives_its_package() {
    for (file, expected) in [
        ("/env/lib/python3.12/site-packages/numpy/linalg/linalg.py", Some("numpy")),
        ("/usr/lib/python3/dist-packages/_gpaw.cpython-311.so", Some("_gpaw")),
        ("/usr/lib64/python3.9/json/encoder.py", Some(STANDARD_LIBRARY)),
        ("<frozen importlib._bootstrap>", Some(STANDARD_LIBRARY)),
        ("/home/a/python3.9/heat.py", None),
        ("<string>", None),
    ] {
        assert_eq!(installed_path(file).map(|path| path.package), expected, "{file}");
    }
}
