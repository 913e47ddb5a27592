//! What a picture of a run needs beyond its [`Report`], at a size that does not grow with the run.
//!
//! Ranks are [grouped](RankGroup), small call paths folded, time cut into cells and short waits
//! left out, each only past a limit, and each with a note that says so.

mod accounts;
mod chains;
mod charts;
mod critical_path;
mod groups;
mod history;
mod lanes;
mod latency;
mod memory;
mod places;
mod profile;
mod state;
mod streams;
mod tables;
mod timeline;
mod waits;

use laggard_analysis::{Options, Overview, Picture, WaitRecords};
use laggard_diagnose::{Diagnosis, Measurements, Standstill};
use laggard_model::{EmptySelection, Run, Selection};
use laggard_workers::Workers;
use serde::Serialize;

use self::accounts::Accounts;
pub use self::charts::{Chart, Line, Unit};
use self::groups::Grouping;
pub use self::groups::RankGroup;
pub use self::lanes::{Content, Lane};
pub use self::latency::Latency;
pub use self::memory::{Memory, MemoryShare};
pub use self::places::Place;
use self::places::{Places, Subjects};
pub use self::profile::{Measure, Profile};
pub use self::state::State;
pub use self::tables::{CallTotal, Matrix};
pub use self::timeline::{Density, Timeline};
pub use self::waits::{CauseShare, Chain, KeptWait, LateSide};
use crate::{Report, ReportNotice};

/// A run that has been analysed with every single wait kept.
pub struct Exploration<'a> {
    /// The same as [`diagnose`](laggard_diagnose::diagnose) gives.
    pub report: Report,
    run: &'a Run,
    subjects: Subjects,
    accounts: Accounts,
    records: WaitRecords,
    /// What stands in for the timelines of a run that was too long to hold.
    overview: Option<Overview>,
    standstill: Option<Standstill>,
    has_timeline: bool,
}

/// The run in detail. What a script draws is serialised, and what is only printed is not.
#[derive(Clone, Debug, Serialize)]
#[non_exhaustive]
pub struct Detail {
    /// Text from the job. The other fields refer to it by index; 0 is the empty text.
    pub names: Vec<String>,
    /// The places in the program that the timeline refers to.
    pub places: Vec<Place>,
    /// The ranks, in order.
    pub groups: Vec<RankGroup>,
    /// Costs by problem, call path and group.
    pub profile: Profile,
    /// The waiting that no delay accounts for, and that the profile thus lacks.
    pub unexplained_seconds: f64,
    /// How a shell's command begins that reports on the same input, if the input stays.
    pub command: Option<String>,
    /// The part of the run that was asked for.
    #[serde(skip)]
    pub selection: Selection,
    /// What the ranks did in that part. A program without MPI has none.
    pub timeline: Option<Timeline>,
    /// The messages from group to group, if there are any.
    pub matrix: Option<Matrix>,
    /// The waiting that each finding causes, over time.
    pub history_chart: Option<Chart>,
    /// Resources over time.
    pub charts: Vec<Chart>,
    /// The slowdown against added latency, after [`Detail::add_latency`].
    pub latency_chart: Option<Chart>,
    /// What goes with it.
    #[serde(skip)]
    pub latency: Option<Latency>,
    /// For each group, the seconds in each of [`State::ALL`], summed over its threads.
    #[serde(skip)]
    pub split: Vec<[f64; State::ALL.len()]>,
    /// The MPI functions, the costliest first.
    #[serde(skip)]
    pub calls: Vec<CallTotal>,
    /// The MPI library's memory, if the input has it.
    #[serde(skip)]
    pub memory: Option<Memory>,
    /// The nodes to draw, as indices into the report's.
    #[serde(skip)]
    pub nodes: Vec<usize>,
    /// Who waits for whom, if the job hangs.
    #[serde(skip)]
    pub standstill: Option<Standstill>,
    /// What was merged or left out of all views.
    #[serde(skip)]
    pub notes: Vec<String>,
}

/// As [`diagnose`](laggard_diagnose::diagnose), and keeps what [`Exploration::detail`] needs. That takes 100
/// to 300 bytes more for each wait.
pub fn explore<'a>(
    run: &'a mut Run,
    options: &Options,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Exploration<'a> {
    let subjects = Subjects::new(&run.tree);
    let states: Vec<u8> = subjects.states.iter().map(|&state| state as u8).collect();
    let picture =
        Picture { subjects: &subjects.of_path, states: &states, waiting: State::Waiting as u8 };
    let found = Measurements::take(run, options, Some(picture), progress);
    Exploration::new(run, subjects, found)
}

/// As [`diagnose_share`](laggard_diagnose::diagnose_share). Single waits are not gathered, so the detail has no
/// timeline, and the report has a notice that says so.
pub fn explore_share<'a>(
    run: &'a mut Run,
    workers: &Workers,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> Option<Exploration<'a>> {
    let found = Measurements::take_share(run, workers, progress);
    let mut all =
        workers.is_first().then(|| Exploration::new(run, Subjects::new(&run.tree), found))?;
    if std::mem::take(&mut all.has_timeline) {
        let message = "The page has no timeline and no latency curve, since no process held all \
                       ranks. For those, choose a window with --from and --to, without --distributed.";
        all.report.notices.push(ReportNotice::new("no_timeline", message));
    }
    Some(all)
}

impl<'a> Exploration<'a> {
    fn new(run: &'a Run, subjects: Subjects, mut measurements: Option<Measurements>) -> Self {
        let mut accounts = Accounts::default();
        let mut records = WaitRecords::default();
        let mut overview = None;
        if let Some(Measurements { summary, .. }) = &mut measurements {
            accounts = Accounts::new(run, &subjects, summary);
            records = std::mem::take(&mut summary.delays.records);
            overview = summary.overview.take();
        }
        let mut diagnosis = Diagnosis::new(run, measurements);
        let standstill = diagnosis.standstill.take();
        let report = Report::from(diagnosis);
        let has_timeline = !run.processes.is_empty();
        Exploration { report, run, subjects, accounts, records, overview, standstill, has_timeline }
    }

    /// Frees all else.
    pub fn into_report(self) -> Report {
        self.report
    }

    /// Whether the time of a call path is that of a function, or of one that it calls.
    fn is_within(&self, path: u32, function: &str) -> bool {
        let tree = &self.run.tree;
        let owner = self.subjects.blames[path as usize].owner;
        tree.ancestry(owner).any(|above| tree.name(above) == function)
    }

    /// The detail of a part of the run. Its window applies to the timeline, and its ranks to all.
    pub fn detail(&self, selection: &Selection) -> Result<Detail, EmptySelection> {
        let Exploration { report, run, subjects, accounts, .. } = self;
        let window = selection.window(run)?;
        let grouping = Grouping::new(run, report, selection);
        let mut places = Places::new(&run.tree, subjects);
        let timeline =
            self.has_timeline.then(|| timeline::draw(self, &grouping, window, &mut places));
        let profile = profile::fold(&run.tree, accounts, &grouping, &mut places);
        let mut charts = charts::of_resources(run, selection);
        charts.extend(memory::over_time(report, selection));
        Ok(Detail {
            notes: grouping.note.iter().cloned().chain(places.note()).collect(),
            timeline,
            profile,
            matrix: tables::matrix(report, &grouping),
            history_chart: history::chart(self),
            unexplained_seconds: report.unexplained_seconds,
            selection: selection.clone(),
            command: None,
            charts,
            memory: memory::by_origin(report, selection),
            latency_chart: None,
            latency: self.overview.as_ref().map(|_| Latency::too_large()),
            split: accounts.split(&grouping),
            calls: tables::calls(report),
            nodes: tables::nodes(report, selection, &grouping),
            standstill: self.standstill.clone(),
            names: places.names,
            places: places.list,
            groups: grouping.groups,
        })
    }
}
