//! Finds and loads a command's input.

use std::path::{Path, PathBuf};
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, PoisonError};
use std::time::Duration;

use anyhow::{Context, Result, bail, ensure};
use indicatif::{ProgressBar, ProgressStyle};
use laggard_analysis::MAX_OPERATIONS;
use laggard_load::{
    Otf2LoadError, OverBudget, RecordingError, RecordingOptions, Scope, Slicing, find_otf2_anchor,
    load_otf2_within, load_recording_within,
};
use laggard_model::{Notice, Run, Selection, Timeline};
use laggard_workers::Workers;

use crate::archive::{Unpacked, is_archive};
use crate::memory_budget::MemoryBudget;
use crate::say;

/// Work that ends sooner shows no bar, which would only flicker.
const BAR_DELAY: Duration = Duration::from_millis(300);

/// Lines of progress come this often, which shows life and does not fill a log.
const LINE_PERIOD_SECONDS: u64 = 10;
static LOGS_PROGRESS: AtomicBool = AtomicBool::new(false);

/// Has every recording analysed in slices of this many calls, or with 0 none.
const SLICE_VARIABLE: &str = "LAGGARD_SLICE_CALLS";
/// A picture of a window comes with the analysis of the whole run, if that takes no more memory than this.
const MAX_BYTES_AROUND_WINDOW: u64 = 1 << 30;

#[derive(clap::Args, Default)]
pub struct InputOptions {
    /// Which job, where a script launched several [default: the one with the most data]
    #[arg(long, value_name = "NUMBER")]
    pub job: Option<usize>,
    /// Also look here for debug files, and for binaries that have moved
    #[arg(long, value_name = "DIR")]
    debug_dir: Vec<PathBuf>,
    /// Refuse an input that needs more memory than this, such as 4GiB [default: what is free]
    #[arg(long, value_name = "SIZE", value_parser = laggard_units::parse_bytes)]
    max_memory: Option<u64>,
    /// Refuse a tar file that unpacks to more than this [default: 100 times its size, or 256MiB]
    #[arg(long, value_name = "SIZE", value_parser = laggard_units::parse_bytes)]
    max_unpacked: Option<u64>,
    /// The caller shows the progress.
    #[arg(skip)]
    is_quiet: bool,
    /// The tar file that was last loaded.
    #[arg(skip)]
    unpacked: Mutex<Option<(PathBuf, Unpacked)>>,
}

impl InputOptions {
    /// For one of many inputs, with no bar of its own.
    pub fn quiet(job: Option<usize>) -> InputOptions {
        InputOptions { job, is_quiet: true, ..InputOptions::default() }
    }

    /// Loads a recording or an OTF2 trace. The timelines of a long recording are left unread.
    pub fn load(&self, input: &Path) -> Result<Run> {
        self.load_window(input, &Selection::default(), Workers::default())
    }

    /// The same for a command that needs whole timelines.
    pub fn load_whole(&self, input: &Path) -> Result<Run> {
        self.load_part(input, &Selection::default(), Workers::default(), Slicing::Never)
    }

    /// Loads only the time of a part, and only this process's share of the ranks.
    pub fn load_window(
        &self,
        input: &Path,
        selection: &Selection,
        workers: Workers,
    ) -> Result<Run> {
        self.load_part(input, selection, workers, slicing())
    }

    fn load_part(
        &self,
        input: &Path,
        selection: &Selection,
        workers: Workers,
        slicing: Slicing,
    ) -> Result<Run> {
        let budget = MemoryBudget::available(self.max_memory, &workers);
        let mut scope = Scope::default();
        scope.from = selection.from;
        scope.to = selection.to;
        scope.memory_budget = Some(budget.bytes());
        scope.workers = workers;
        scope.slicing = slicing;
        budget.watch();
        let run = self.load_within(input, &scope)?.map_err(|own| budget.refusal(Some(own.need)))?;
        let threads = run.processes.iter().flat_map(|process| &process.threads);
        let own: u64 = threads.map(Timeline::count_operations).sum();
        let all: u64 = scope.workers.all_gather(own).into_iter().sum();
        ensure!(
            all <= MAX_OPERATIONS,
            "the run has {all} operations, and the limit is {MAX_OPERATIONS}; read a window of it with --from and --to"
        );
        Ok(run)
    }

    /// Loads the whole run if it is short and fits in half the memory. Otherwise it loads the time of a part, which then
    /// becomes all of the run.
    pub fn load_around(
        &self,
        input: &Path,
        selection: &mut Selection,
        slicing: Slicing,
    ) -> Result<Run> {
        if selection.from.or(selection.to).is_some() {
            let budget = MemoryBudget::available(self.max_memory, &Workers::default());
            let mut scope = Scope::default();
            scope.memory_budget = Some((budget.bytes() / 2).min(MAX_BYTES_AROUND_WINDOW));
            budget.watch();
            if let Ok(whole) = self.load_within(input, &scope)? {
                return Ok(whole);
            }
            laggard_model::give_back_memory();
        }
        let window = self.load_part(input, selection, Workers::default(), slicing);
        selection.from = None;
        selection.to = None;
        window
    }

    fn load_within(&self, input: &Path, scope: &Scope) -> Result<Result<Run, OverBudget>> {
        if !is_archive(input) {
            return self.load_files(input, scope);
        }
        ensure!(
            scope.workers.count() == 1,
            "--distributed reads no tar file; unpack {} on a file system that all hosts share",
            input.display()
        );
        let mut last = self.unpacked.lock().unwrap_or_else(PoisonError::into_inner);
        let (_, unpacked) = match last.take().filter(|(archive, _)| archive == input) {
            Some(same) => last.insert(same),
            None => last.insert((input.to_owned(), Unpacked::new(input, self.max_unpacked)?)),
        };
        let loaded = self.load_files(&unpacked.input(), scope);
        Ok(loaded.map_err(|error| unpacked.rename_in(error, input))?.map(|mut run| {
            let damage = unpacked.fault.clone().map(|fault| Notice::DamagedArchive { fault });
            run.notices.splice(..0, damage);
            run
        }))
    }

    fn load_files(&self, input: &Path, scope: &Scope) -> Result<Result<Run, OverBudget>> {
        const REMEDY: &str = "give the folder that `laggard run` or `record` wrote, a .tar or .tar.gz of it, or an OTF2 anchor file";
        let name = input.display();
        let shows_bar = scope.workers.is_first() && !self.is_quiet;
        if !input.try_exists().with_context(|| format!("cannot read {name}"))? {
            bail!("{name} does not exist; {REMEDY}");
        }
        let kinds = scope.workers.all_gather(input.is_dir());
        if kinds.contains(&!kinds[0]) {
            bail!("{name} is not the same on all hosts; put the input on a shared file system");
        }
        if input.is_dir() {
            let mut options = RecordingOptions::default();
            options.job = self.job;
            options.debug_folders = self.debug_dir.clone();
            let load = |progress: &ProgressCallback| {
                load_recording_within(input, &options, scope, progress)
            };
            match with_progress_if(shows_bar, "Reading", load) {
                Err(RecordingError::NoRanks(_)) => {}
                Err(RecordingError::OverBudget(refusal)) => return Ok(Err(refusal)),
                result => return Ok(Ok(result?)),
            }
        }
        let Some(anchor) = find_otf2_anchor(input)? else {
            if input.read_dir().is_ok_and(|mut entries| entries.next().is_none()) {
                bail!(
                    "{name} is not a recording: it is empty. If a job was to be recorded there, it never called MPI_Init from a shared MPI library; otherwise {REMEDY}"
                );
            }
            bail!("{name} is not a recording or an OTF2 trace; {REMEDY}");
        };
        match with_progress_if(shows_bar, "Reading", |bar| load_otf2_within(&anchor, scope, bar)) {
            Err(Otf2LoadError::OverBudget(refusal)) => Ok(Err(refusal)),
            result => Ok(Ok(result?)),
        }
    }
}

/// When a recording is read in slices, for a command that can do with those.
pub fn slicing() -> Slicing {
    match std::env::var(SLICE_VARIABLE).ok().and_then(|calls| calls.parse().ok()) {
        Some(0) => Slicing::Never,
        Some(calls) => Slicing::Calls(calls),
        None => Slicing::IfLong,
    }
}

/// From now on, progress is told in lines where standard error is no terminal, as in a batch job's log.
pub fn log_progress() {
    LOGS_PROGRESS.store(true, Relaxed);
}

/// Is told the work that is done, and all of it.
type ProgressCallback<'a> = dyn Fn(u64, u64) + Sync + 'a;

/// As [`with_progress`], where only one of several processes may draw.
pub fn with_progress_if<T>(
    is_shown: bool,
    label: &'static str,
    work: impl FnOnce(&ProgressCallback) -> T,
) -> T {
    if is_shown { with_progress(label, work) } else { work(&|_, _| ()) }
}

/// Runs `work` with a bar on standard error, if that is a terminal and the work takes a while.
pub fn with_progress<T>(label: &'static str, work: impl FnOnce(&ProgressCallback) -> T) -> T {
    let style =
        ProgressStyle::with_template("{msg} {wide_bar} {percent}%").expect("the template is valid");
    let bar = ProgressBar::no_length().with_style(style);
    let lines = AtomicU64::new(0);
    let result = work(&|done, total| {
        let due = bar.elapsed().as_secs() / LINE_PERIOD_SECONDS;
        if bar.is_hidden() && LOGS_PROGRESS.load(Relaxed) && lines.fetch_max(due, Relaxed) < due {
            say(format_args!("{}: {}%", label.to_lowercase(), 100 * done / total.max(1)));
        }
        if bar.elapsed() > BAR_DELAY {
            bar.set_message(label);
            bar.set_length(total);
            bar.set_position(done);
        }
    });
    bar.finish_and_clear();
    result
}
