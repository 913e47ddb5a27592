//! `laggard run`

use std::ffi::OsString;
use std::os::unix::process::ExitStatusExt;
use std::path::Path;
use std::process::{Command, ExitCode, ExitStatus};

use anyhow::{Result, bail};
use laggard_format::folder::{REASON_FILE, plain_files, rank_files};
use laggard_host::Launch;
use laggard_model::Selection;
use laggard_units::describe_bytes;

use super::{input, report};
use crate::job::sidecar::{JobEnd, RunningJob};
use crate::job::{RecordingArguments, folder, launchers, outside, program, supervise};
use crate::page_file::PageFile;
use crate::say;

const ENDED_BY_SIGTERM: i32 = 128 + libc::SIGTERM;
/// A smaller recording is analysed within a second.
const MIN_ANNOUNCED_BYTES: u64 = 16 << 20;

/// Record a whole job, then print the report on standard error and write its page
#[derive(clap::Args)]
#[command(after_help = "Examples:
  laggard run -- mpirun -n 4 ./app input.dat
  laggard run -o run1 --stop-on-hang 5min -- srun ./app
  laggard run --summary --no-report -- mpirun -n 4 ./app")]
pub struct RunCommand {
    #[command(flatten)]
    recording: RecordingArguments,
    /// Only record
    #[arg(long)]
    no_report: bool,
    /// The launcher, the program and their arguments
    #[arg(required = true, trailing_var_arg = true, value_name = "LAUNCHER")]
    command: Vec<OsString>,
}

/// `was_stopped` says that the job was ended for a hang.
fn exit_like_job(status: ExitStatus, was_stopped: bool) -> u8 {
    // Some launchers exit with 0 when they are told to end, and some like the rank that was.
    if was_stopped && matches!(status.code(), Some(0 | ENDED_BY_SIGTERM)) {
        1
    } else {
        supervise::exit_like(status)
    }
}

/// Says that the wait which follows is Laggard's, if the recording is large enough for one.
fn announce_analysis(folder: &Path) {
    let files = rank_files(folder).unwrap_or_default();
    let bytes: u64 =
        files.iter().filter_map(|file| file.path.metadata().ok()).map(|own| own.len()).sum();
    if bytes >= MIN_ANNOUNCED_BYTES {
        say(format_args!(
            "the job has ended; analysing {} (Ctrl-C keeps the recording and the job's exit status)",
            describe_bytes(bytes)
        ));
        input::log_progress();
    }
}

impl RunCommand {
    pub fn execute(self) -> Result<ExitCode> {
        let mut command = program::command(&self.command)?;
        let folder = self.recording.output.clone().unwrap_or_else(|| folder::fresh(&self.command));
        folder::claim(&folder, self.recording.overwrite)?;
        let prepared = self.recording.prepare(&folder, &mut command);
        let prepared =
            prepared.inspect_err(|error| say(format_args!("the job runs unrecorded: {error:#}")));
        if prepared.is_ok() {
            launchers::reach_remote_ranks(&mut command);
        }
        let (status, was_stopped) = match prepared {
            Ok(()) => self.run_with_sidecar(&mut command, &folder)?,
            Err(_) => (supervise::run(&mut command, drop)?, false),
        };
        // Whatever becomes of the report, the exit status is the job's.
        if prepared.is_ok() {
            let code = status.code().unwrap_or(128 + status.signal().unwrap_or(0));
            crate::memory_budget::exit_with(code.max(was_stopped.into()));
            let name = folder.display().to_string();
            // Without a thread for this, Ctrl-C does nothing and the report comes all the same.
            let _ = supervise::on_interrupt(move || {
                say(format_args!(
                    "interrupted; the recording is in {name}, and `laggard report {name}` analyses it"
                ));
                exit_like_job(status, was_stopped)
            });
            let report = std::panic::AssertUnwindSafe(|| self.conclude(&folder, status));
            if let Ok(Err(error)) = std::panic::catch_unwind(report) {
                say(format_args!("{error:#}"));
            }
        }
        Ok(exit_like_job(status, was_stopped).into())
    }

    /// Runs the job with its sidecar, and also says whether it was ended for a hang.
    fn run_with_sidecar(&self, command: &mut Command, folder: &Path) -> Result<(ExitStatus, bool)> {
        let finish = JobEnd::default();
        let name = program::name(&self.command);
        std::thread::scope(|scope| {
            let mut guard = None;
            let mut observer = None;
            let status = supervise::run(command, |pid| {
                let job = RunningJob { folder, pid, finish: Some(&finish) };
                let name = &name;
                let thread = std::thread::Builder::new;
                observer = thread()
                    .spawn_scoped(scope, move || {
                        outside::record(
                            &job,
                            name,
                            &Launch::default(),
                            program::links_mpi(&self.command),
                        )
                    })
                    .ok();
                guard = self.recording.guard.start(scope, job);
            });
            finish.announce();
            // Once a thread is joined explicitly, its panic cannot change the exit status.
            drop(observer.map(|thread| thread.join()));
            Ok((status?, guard.is_some_and(|thread| thread.join().unwrap_or(false))))
        })
    }

    fn conclude(&self, folder: &Path, status: ExitStatus) -> Result<()> {
        if rank_files(folder).is_ok_and(|files| files.is_empty()) {
            let has_reason = folder.join(REASON_FILE).exists();
            let obstacle = program::obstacle(&self.command);
            let plain = plain_files(folder).unwrap_or_default();
            let is_failed_start = !status.success() && program::links_mpi(&self.command);
            if !(plain.is_empty() || has_reason || obstacle.is_some() || is_failed_start) {
                say(
                    "the program never called MPI_Init, so only its use of resources was recorded; if it does use MPI, \
                     put `laggard record` right before it",
                );
                return self.report(folder);
            }
            plain.iter().for_each(|file| drop(std::fs::remove_file(&file.path)));
            if has_reason {
                // The probe has said why.
                return Ok(());
            }
            let reason = obstacle.unwrap_or_else(|| match status.success() {
                true => "the program never called MPI_Init. Laggard needs an MPI program that is linked to a shared MPI library; \
                         where a launcher or container drops LD_PRELOAD, put `laggard record` right before the program"
                    .to_owned(),
                false => format!("the job failed ({status}) before any rank left MPI_Init; check that it runs without Laggard"),
            });
            match self.recording.output {
                Some(_) => folder::leave_reason(folder, &reason),
                None => drop(std::fs::remove_dir(folder)),
            }
            bail!("nothing was recorded: {reason}");
        }
        self.report(folder)
    }

    fn report(&self, folder: &Path) -> Result<()> {
        if !self.no_report {
            announce_analysis(folder);
            let mut run = input::InputOptions::default().load(folder)?;
            // That has just been said.
            run.notices.retain(|notice| *notice != laggard_model::Notice::NoMpi);
            eprintln!();
            let form = report::ReportForm::Text;
            let out = std::io::stderr();
            let page = match PageFile::within(folder) {
                Ok(page) => report::print_with_page(run, form, out, &page, &Selection::default())
                    .map(|()| page),
                Err(obstacle) => report::print(run, form, out).and(Err(obstacle)),
            };
            eprintln!();
            match page {
                Ok(page) => {
                    let folder = folder.display();
                    let page = page.name.display();
                    say(format_args!("the recording is in {folder}, and its page is {page}"));
                    return Ok(());
                }
                Err(error) => say(format_args!("{error:#}")),
            }
        }
        if !self.no_report || self.recording.output.is_none() {
            say(format_args!("the recording is in {}", folder.display()));
        }
        Ok(())
    }
}
