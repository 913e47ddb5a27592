//! The document of `jobs --json`.

use std::collections::BTreeMap;

use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use super::{FindingRow, Report};

const SCHEMA_VERSION: u32 = 1;

/// Many jobs, and what they lost. Each list has the most lost first.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct JobsReport {
    /// Rises when a field changes its meaning.
    pub schema_version: u32,
    /// Every job. Those that cannot be read come last.
    pub jobs: Vec<JobRow>,
    /// The sums for each program.
    pub programs: Vec<ProgramSum>,
    /// The sums for each kind of finding.
    pub causes: Vec<CauseSum>,
}

/// One job. Of one that cannot be read, all figures are null.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobRow {
    /// The input, for `laggard report`.
    pub path: String,
    /// Its number for `--job`, where the input holds several.
    pub job: Option<usize>,
    /// The program's name without its folders.
    pub program: Option<String>,
    /// The size of `MPI_COMM_WORLD`.
    pub ranks: Option<u32>,
    /// From the start of the first process to the end of the last.
    pub wall_seconds: Option<f64>,
    /// The time of all its ranks and their working threads.
    pub core_seconds: Option<f64>,
    /// The sum of the losses that its findings name.
    pub lost_core_seconds: Option<f64>,
    /// Its first finding.
    pub finding: Option<JobFinding>,
    /// That loss by the `kind` of finding.
    pub causes: BTreeMap<String, f64>,
    /// Whether the input holds every rank from start to end. If not, more may have been lost.
    pub complete: bool,
    /// The `code` of each notice in its report.
    pub notices: Vec<String>,
    /// Why it cannot be read.
    pub error: Option<String>,
}

/// A finding in brief.
#[derive(Clone, Debug, PartialEq, Serialize, Deserialize, JsonSchema)]
pub struct JobFinding {
    /// As in a report.
    pub kind: String,
    /// The first sentence of its message.
    pub message: String,
    /// What to try.
    pub advice: String,
    /// The function that it names.
    pub function: Option<String>,
}

/// All jobs of one program.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct ProgramSum {
    /// Its name; null for traces that do not give one.
    pub program: Option<String>,
    /// How many there are.
    pub jobs: usize,
    /// Their time.
    pub core_seconds: f64,
    /// What they lost.
    pub lost_core_seconds: f64,
    /// The `kind` of finding that has the most of that.
    pub cause: Option<String>,
}

/// All findings of one kind.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
pub struct CauseSum {
    /// As in a report.
    pub kind: String,
    /// How many jobs lost time to it.
    pub jobs: usize,
    /// How much.
    pub lost_core_seconds: f64,
}

impl JobRow {
    /// The row of a report, still without its path.
    pub fn of(report: &Report) -> JobRow {
        let mut causes = BTreeMap::<String, f64>::new();
        for finding in report.causes().filter(|finding| finding.seconds > 0.0) {
            *causes.entry(finding.kind.to_owned()).or_default() += finding.seconds;
        }
        JobRow {
            program: report.run.program.as_ref().map(|_| report.program_name().to_owned()),
            ranks: Some(report.run.ranks),
            wall_seconds: Some(report.run.wall_seconds),
            core_seconds: Some(report.budget.total_seconds),
            lost_core_seconds: Some(total(causes.values().copied())),
            finding: report.causes().next().map(JobFinding::from),
            causes,
            complete: report.run.complete,
            notices: report.notices.iter().map(|notice| notice.code.to_owned()).collect(),
            ..JobRow::default()
        }
    }

    /// The row of an input that gives no report.
    pub fn unreadable(reason: String) -> JobRow {
        JobRow { error: Some(reason), ..JobRow::default() }
    }
}

impl From<&FindingRow> for JobFinding {
    fn from(finding: &FindingRow) -> JobFinding {
        JobFinding {
            kind: finding.kind.to_owned(),
            message: finding.headline().to_owned(),
            advice: finding.advice.clone(),
            function: finding.function.clone(),
        }
    }
}

/// The sum of no floats would be −0.
fn total(seconds: impl Iterator<Item = f64>) -> f64 {
    seconds.fold(0.0, |sum, more| sum + more)
}

impl JobsReport {
    /// Ranks the jobs, and sums them.
    pub fn new(mut jobs: Vec<JobRow>) -> JobsReport {
        let lost = |job: &JobRow| job.lost_core_seconds.unwrap_or(f64::NEG_INFINITY);
        jobs.sort_by(|a, b| lost(b).total_cmp(&lost(a)));
        let mut by_program = BTreeMap::<_, Vec<&JobRow>>::new();
        for job in jobs.iter().filter(|job| job.error.is_none()) {
            by_program.entry(&job.program).or_default().push(job);
        }
        let mut programs: Vec<_> = by_program.values().map(|own| ProgramSum::of(own)).collect();
        programs.sort_by(|a, b| b.lost_core_seconds.total_cmp(&a.lost_core_seconds));
        JobsReport { schema_version: SCHEMA_VERSION, programs, causes: by_cause(&jobs), jobs }
    }
}

impl ProgramSum {
    fn of(jobs: &[&JobRow]) -> ProgramSum {
        ProgramSum {
            program: jobs[0].program.clone(),
            jobs: jobs.len(),
            core_seconds: total(jobs.iter().filter_map(|job| job.core_seconds)),
            lost_core_seconds: total(jobs.iter().filter_map(|job| job.lost_core_seconds)),
            cause: by_cause(jobs.iter().copied()).into_iter().next().map(|cause| cause.kind),
        }
    }
}

fn by_cause<'a>(jobs: impl IntoIterator<Item = &'a JobRow>) -> Vec<CauseSum> {
    let mut sums = BTreeMap::new();
    for (kind, seconds) in jobs.into_iter().flat_map(|job| &job.causes) {
        let none = || CauseSum { kind: kind.clone(), jobs: 0, lost_core_seconds: 0.0 };
        let sum = sums.entry(kind).or_insert_with(none);
        sum.jobs += 1;
        sum.lost_core_seconds += seconds;
    }
    let mut sums: Vec<CauseSum> = sums.into_values().collect();
    sums.sort_by(|a, b| b.lost_core_seconds.total_cmp(&a.lost_core_seconds));
    sums
}
