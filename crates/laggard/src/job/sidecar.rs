//! What runs beside a job: the [recording from outside](super::outside) and the
//! [guard against hangs](super::hangs). Under `run` they are threads. `record` gives its place to
//! the program, so there they are a process of their own, which ends as soon as it has no work.

use std::ffi::OsString;
use std::io;
use std::path::{Path, PathBuf};
use std::process::{Command, ExitCode, Stdio};
use std::sync::{Condvar, Mutex, PoisonError};
use std::time::Duration;

use anyhow::Result;
use laggard_host::{Launch, Machine};

use super::hangs::HangGuard;
use super::{outside, program};

/// The end of a job, for threads to wait for.
#[derive(Default)]
pub struct JobEnd {
    has_ended: Mutex<bool>,
    change: Condvar,
}

impl JobEnd {
    pub fn announce(&self) {
        *self.has_ended.lock().unwrap_or_else(PoisonError::into_inner) = true;
        self.change.notify_all();
    }
}

/// A running job.
#[derive(Clone, Copy)]
pub struct RunningJob<'a> {
    pub folder: &'a Path,
    /// Its first process.
    pub pid: u32,
    /// Without one, the end is found by looking at the process.
    pub finish: Option<&'a JobEnd>,
}

impl RunningJob<'_> {
    /// Waits for `time`, or until the job ends, and says whether it still runs.
    pub fn goes_on_after(&self, time: Duration) -> bool {
        let Some(JobEnd { has_ended, change }) = self.finish else {
            std::thread::sleep(time);
            return Machine::local().process(Some(self.pid)).is_alive();
        };
        let guard = has_ended.lock().unwrap_or_else(PoisonError::into_inner);
        change
            .wait_timeout_while(guard, time, |has_ended| !*has_ended)
            .is_ok_and(|(has_ended, _)| !*has_ended)
    }
}

/// Follow a program that `laggard record` has started
#[derive(clap::Args)]
pub struct Sidecar {
    #[command(flatten)]
    guard: HangGuard,
    /// Record the resources under this name
    #[arg(long)]
    program: Option<String>,
    /// Start anew as an orphan, so that the program has no child that it does not know
    #[arg(long)]
    detach: bool,
    #[arg(long)]
    pid: u32,
    #[arg(long)]
    folder: PathBuf,
}

/// Starts a sidecar for this process if it needs one. `words` are about to take its place.
pub fn start(
    folder: &Path,
    words: &[OsString],
    launch: &Launch,
    guard: &HangGuard,
) -> io::Result<()> {
    let mut arguments = if launch.rank.unwrap_or(0) == 0 { guard.arguments() } else { Vec::new() };
    // A hang is told on standard error. Otherwise nothing may keep the job's streams open.
    let stderr = if arguments.is_empty() { Stdio::null() } else { Stdio::inherit() };
    if launch.rank.is_none() || !program::links_mpi(words) {
        arguments.push(format!("--program={}", program::name(&words[..1])).into());
    }
    if arguments.is_empty() {
        return Ok(());
    }
    let mut command = Command::new(std::env::current_exe()?);
    command.args(["sidecar", "--pid", &std::process::id().to_string(), "--folder"]);
    command.arg(std::path::absolute(folder)?).args(arguments).arg("--detach");
    command.stdin(Stdio::null()).stdout(Stdio::null()).stderr(stderr).status().map(drop)
}

impl Sidecar {
    pub fn execute(self) -> Result<ExitCode> {
        if self.detach {
            close_inherited();
            let arguments = std::env::args_os().skip(1).filter(|word| word != "--detach");
            Command::new(std::env::current_exe()?).args(arguments).spawn()?;
            return Ok(ExitCode::SUCCESS);
        }
        let job = RunningJob { folder: &self.folder, pid: self.pid, finish: None };
        std::thread::scope(|scope| {
            self.guard.start(scope, job);
            self.program
                .iter()
                .try_for_each(|name| outside::record(&job, name, &Launch::current(), false))
        })?;
        Ok(ExitCode::SUCCESS)
    }
}

/// A launcher takes the closing of its channel to a rank as that rank's end.
fn close_inherited() {
    for descriptor in
        Machine::local().process(None).descriptors().into_iter().filter(|&number| number > 2)
    {
        // SAFETY: nothing in this process, which has just started, owns a descriptor past the
        // standard three. That of the listing itself is closed already, which is harmless.
        unsafe { libc::close(descriptor as i32) };
    }
}
