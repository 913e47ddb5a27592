//! Builds and runs MPI programs under Laggard.

use std::fs::File;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::path::{Path, PathBuf};
use std::process::{Command, ExitStatus, Stdio};
use std::sync::Mutex;

use tempfile::TempDir;

use crate::report::Report;
use crate::steal::undisturbed;

pub const LAGGARD: &str = env!("CARGO_BIN_EXE_laggard");

/// One MPI installation.
#[derive(Clone, Debug)]
pub struct Mpi {
    pub name: String,
    /// What goes before and after `mpicc`, `mpirun` and the like.
    affixes: (String, String),
}

impl Mpi {
    /// Debian's build of this name.
    pub fn debian(name: &str) -> Mpi {
        Mpi { name: name.into(), affixes: (String::new(), format!(".{name}")) }
    }

    /// Debian's two, or the one whose programs are in the folder `LAGGARD_TEST_MPI`.
    pub fn all() -> Vec<Mpi> {
        match std::env::var("LAGGARD_TEST_MPI") {
            Ok(folder) => {
                vec![Mpi { affixes: (format!("{folder}/"), String::new()), name: folder }]
            }
            Err(_) => vec![Mpi::debian("openmpi"), Mpi::debian("mpich")],
        }
    }

    /// The first of [`Mpi::all`], for what does not depend on the library.
    pub fn any() -> Mpi {
        Mpi::all().remove(0)
    }

    pub fn tool(&self, name: &str) -> String {
        format!("{}{name}{}", self.affixes.0, self.affixes.1)
    }

    /// Compiles a file of `tests/programs`, once in a run of the tests.
    pub fn build(&self, source: &str, flags: &[&str]) -> PathBuf {
        let (compiler, lints): (_, &[_]) = match source.rsplit('.').next() {
            Some("c") => ("mpicc", &["-Wall", "-Wextra", "-Werror"]),
            Some("cpp") => (
                "mpicxx",
                &["-Wall", "-Wextra", "-Werror", "-DOMPI_SKIP_MPICXX", "-DMPICH_SKIP_MPICXX"],
            ),
            _ => ("mpif90", &["-Wall", "-Werror", "-Wno-unused-parameter"]),
        };
        compile(&self.tool(compiler), source, &[lints, flags].concat())
    }

    /// A job of two ranks that runs a file of `tests/programs`.
    pub fn job(&self, source: &str) -> Job {
        self.job_of(self.build(source, &[]))
    }

    pub fn job_of(&self, program: impl AsRef<Path>) -> Job {
        let program = vec![program.as_ref().to_str().unwrap().to_owned()];
        Job {
            launcher: self.tool("mpirun"),
            ranks: 2,
            program,
            options: Vec::new(),
            variables: Vec::new(),
        }
    }
}

/// Runs a test on each MPI library.
pub fn on_each_mpi(test: impl Fn(&Mpi)) {
    for mpi in Mpi::all() {
        eprintln!("on {}:", mpi.name);
        test(&mpi);
    }
}

/// Says why a test cannot run here. In CI, which must run them all, the test fails instead.
#[track_caller]
pub fn skip(reason: &str) {
    assert!(std::env::var_os("CI").is_none(), "CI may skip no test, but {reason}");
    eprintln!("skipped: {reason}");
}

/// A file of the repository.
pub fn repository(path: &str) -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("../..").join(path)
}

pub fn compile(compiler: &str, source: &str, flags: &[&str]) -> PathBuf {
    static BUILT: Mutex<Vec<PathBuf>> = Mutex::new(Vec::new());
    let mut hasher = DefaultHasher::new();
    (compiler, source, flags).hash(&mut hasher);
    let folder = Path::new(env!("CARGO_TARGET_TMPDIR")).join(format!("{:x}", hasher.finish()));
    let program = folder.join(Path::new(source).file_stem().unwrap());
    let mut built = BUILT.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
    if !built.contains(&program) {
        std::fs::create_dir_all(&folder).unwrap();
        // Another test process may be running the program, so it is replaced in one step.
        let draft = program.with_extension(std::process::id().to_string());
        let mut command = Command::new(compiler);
        command.current_dir(&folder).args(["-O2", "-g", "-o"]).arg(&draft);
        command.arg(repository("crates/laggard/tests/programs").join(source)).args(flags);
        let output = command
            .output()
            .unwrap_or_else(|error| panic!("{compiler}: {error}; scripts/test installs it"));
        assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
        std::fs::rename(draft, &program).unwrap();
        built.push(program.clone());
    }
    program
}

/// Gives the caller the machine's cores until it is dropped: ranks spin while they wait.
pub fn take_the_machine() -> File {
    let name = format!("laggard-tests-{}.lock", rustix::process::getuid().as_raw());
    let lock = File::create(std::env::temp_dir().join(name)).unwrap();
    rustix::fs::flock(&lock, rustix::fs::FlockOperation::LockExclusive).unwrap();
    lock
}

/// A command that runs in `folder` with the settings that the launchers need here.
pub fn command(folder: &Path, program: &str) -> Command {
    let mut command = Command::new(program);
    command.current_dir(folder).stdin(Stdio::null()).envs([
        ("XDG_CACHE_HOME", env!("CARGO_TARGET_TMPDIR")),
        ("OMPI_ALLOW_RUN_AS_ROOT", "1"),
        ("OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"),
        ("OMPI_MCA_rmaps_base_oversubscribe", "1"),
        ("PRTE_MCA_rmaps_default_mapping_policy", ":oversubscribe"),
    ]);
    command
}

/// What a command did, in a folder of its own.
pub struct Outcome {
    pub status: ExitStatus,
    pub stdout: String,
    pub stderr: String,
    pub folder: TempDir,
}

/// Runs these words in `folder`, alone on the machine and for two minutes at most.
pub fn execute(
    folder: TempDir,
    words: &[impl AsRef<str>],
    variables: &[(String, String)],
) -> Outcome {
    let _machine = take_the_machine();
    let mut command = command(folder.path(), "timeout");
    command.args(["--foreground", "-k", "5", "120"]).args(words.iter().map(AsRef::as_ref));
    let output = command.envs(variables.iter().cloned()).output().unwrap();
    let [stdout, stderr] =
        [output.stdout, output.stderr].map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
    eprintln!("{stdout}{stderr}");
    assert_ne!(output.status.code(), Some(124), "the command hung");
    Outcome { status: output.status, stdout, stderr, folder }
}

/// Runs a shell script in a new folder, with Laggard as `$0` and `arguments` from `$1` on.
pub fn shell(script: &str, arguments: &[&str]) -> Outcome {
    execute(TempDir::new().unwrap(), &[&["sh", "-c", script, LAGGARD], arguments].concat(), &[])
}

impl Outcome {
    /// The folder that jobs record in.
    pub fn recording(&self) -> PathBuf {
        self.folder.path().join("out")
    }

    pub fn report(&self) -> Report {
        Report::of(&self.recording(), &[])
    }

    #[track_caller]
    pub fn succeeded(self) -> Outcome {
        assert!(self.status.success(), "{}", self.status);
        self
    }

    /// Laggard's own lines on standard error.
    pub fn said(&self) -> Vec<&str> {
        self.stderr.lines().filter(|line| line.starts_with("laggard: ")).collect()
    }

    /// The number after `label` in the program's output.
    #[track_caller]
    pub fn figure(&self, label: &str) -> f64 {
        let mut words = self.stdout.split_whitespace().skip_while(|word| *word != label);
        words.nth(1).unwrap_or_else(|| panic!("no {label} in the output")).parse().unwrap()
    }
}

/// A job to run.
#[derive(Clone)]
pub struct Job {
    launcher: String,
    ranks: u32,
    program: Vec<String>,
    options: Vec<String>,
    variables: Vec<(String, String)>,
}

impl Job {
    pub fn ranks(self, ranks: u32) -> Job {
        Job { ranks, ..self }
    }

    /// Adds arguments of the program, split at spaces.
    pub fn args(mut self, words: &str) -> Job {
        self.program.extend(words.split(' ').map(str::to_owned));
        self
    }

    /// Adds options of `laggard run`, split at spaces.
    pub fn options(mut self, words: &str) -> Job {
        self.options.extend(words.split(' ').map(str::to_owned));
        self
    }

    pub fn env(mut self, name: &str, value: &str) -> Job {
        self.variables.push((name.into(), value.into()));
        self
    }

    /// The launcher's command line.
    pub fn words(&self) -> Vec<String> {
        [&[self.launcher.clone(), "-n".into(), self.ranks.to_string()], &self.program[..]].concat()
    }

    /// Runs it without Laggard.
    pub fn run_bare(&self) -> Outcome {
        execute(TempDir::new().unwrap(), &self.words(), &self.variables)
    }

    /// Runs it under `laggard run`.
    pub fn run(&self) -> Outcome {
        let laggard = [LAGGARD, "run", "-o", "out"].map(str::to_owned);
        let words = [&laggard, &self.options[..], &["--".into()], &self.words()].concat();
        undisturbed(|| execute(TempDir::new().unwrap(), &words, &self.variables))
    }

    /// The report of a run that must succeed.
    #[track_caller]
    pub fn report(&self) -> Report {
        self.run().succeeded().report()
    }
}
