//! What can be told of a job from its command line.

use std::ffi::{OsStr, OsString};
use std::fmt;
use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode};

use object::{Object, ObjectSymbol};

const LAUNCHERS: [&str; 5] = ["mpirun", "mpiexec", "orterun", "prterun", "srun"];

/// A program that did not start.
#[derive(Debug)]
pub struct CannotStart {
    program: PathBuf,
    error: io::Error,
}

impl CannotStart {
    pub fn new(program: &OsStr, error: io::Error) -> CannotStart {
        CannotStart { program: program.into(), error }
    }

    /// The exit code that a shell would give.
    pub fn exit_code(&self) -> ExitCode {
        ExitCode::from(if self.error.kind() == ErrorKind::NotFound { 127 } else { 126 })
    }
}

impl std::error::Error for CannotStart {}

impl fmt::Display for CannotStart {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let program = self.program.display();
        let is_there = self.program.is_file();
        match self.error.kind() {
            ErrorKind::NotFound if is_there && self.program.components().count() == 1 => {
                write!(out, "cannot find the program {program} on the PATH; write ./{program}")
            }
            ErrorKind::NotFound if is_there => write!(
                out,
                "cannot run {program}: its interpreter is missing; check its first line"
            ),
            ErrorKind::NotFound => write!(
                out,
                "cannot find the program {program}; check its name and the PATH, or load its module"
            ),
            ErrorKind::WouldBlock => write!(
                out,
                "cannot run {program}: you have as many processes as are allowed; raise `ulimit -u`"
            ),
            _ => {
                write!(
                    out,
                    "cannot run {program}: {}; check that it is an executable file",
                    self.error
                )
            }
        }
    }
}

/// The command, once its program is known to exist.
pub fn command(words: &[OsString]) -> Result<Command, CannotStart> {
    let is_path = words[0].as_encoded_bytes().contains(&b'/');
    let may_exist =
        is_path && Path::new(&words[0]).exists() || !is_path && std::env::var_os("PATH").is_none();
    if !may_exist && which::which(&words[0]).is_err() {
        return Err(CannotStart::new(&words[0], ErrorKind::NotFound.into()));
    }
    let mut command = Command::new(&words[0]);
    command.args(&words[1..]);
    Ok(command)
}

/// An option's name, or nothing if the word is no option.
pub(super) fn option(word: &str) -> &str {
    if word.starts_with('-') { word.trim_start_matches('-') } else { "" }
}

pub(super) fn is_launcher(word: &OsStr) -> bool {
    Path::new(word).file_stem().is_some_and(|name| LAUNCHERS.iter().any(|&known| name == known))
}

/// The words that name executables. A launcher also finds them in the working folder.
pub(super) fn executables(words: &[OsString]) -> impl Iterator<Item = PathBuf> {
    words.iter().filter_map(|word| {
        which::which(word).or_else(|_| which::which(Path::new(".").join(word))).ok()
    })
}

/// The likeliest name of the application: the first executable after the launcher but Laggard.
pub fn name(words: &[OsString]) -> String {
    let program = executables(&words[1..])
        .find(|path| !path.ends_with("laggard"))
        .unwrap_or_else(|| (&words[0]).into());
    program.file_name().unwrap_or_default().to_string_lossy().into()
}

fn map(path: &Path) -> Option<memmap2::Mmap> {
    // SAFETY: a binary that is about to run, or has just run, is not changed in place.
    unsafe { memmap2::Mmap::map(&std::fs::File::open(path).ok()?) }.ok()
}

/// Whether an executable among these words calls MPI by itself.
pub fn links_mpi(words: &[OsString]) -> bool {
    let is_mpi = |name: &str| name.get(..4).is_some_and(|start| start.eq_ignore_ascii_case("MPI_"));
    executables(words).filter_map(|path| map(&path)).any(|bytes| {
        let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes);
        elf.is_ok_and(|elf| elf.dynamic_symbols().any(|symbol| symbol.name().is_ok_and(is_mpi)))
    })
}

/// Why a preloaded library cannot see the MPI calls of an executable among these words.
pub fn obstacle(words: &[OsString]) -> Option<String> {
    executables(words).find_map(|path| {
        let bytes = map(&path)?;
        let elf = object::read::elf::ElfFile64::<object::Endianness>::parse(&*bytes).ok()?;
        let is_dynamic =
            elf.section_by_name(".interp").is_some() || elf.dynamic_symbols().count() > 1;
        let has_own_mpi = || {
            elf.symbols().any(|symbol| symbol.is_definition() && symbol.name() == Ok("PMPI_Init"))
        };
        let what = match is_dynamic {
            false => "is linked statically",
            true if has_own_mpi() => "has its MPI library linked statically",
            true => return None,
        };
        Some(format!(
            "{} {what}, so its MPI calls cannot be seen; link it to the shared MPI library",
            path.display()
        ))
    })
}
