//! How much network delay costs a job. `docs/sensitivity.md` gives the scale.

use laggard_analysis::seconds;
use laggard_model::Run;
use laggard_statistics::fit_line;
use laggard_units::describe_seconds;
use schemars::JsonSchema;
use serde::Serialize;

use crate::curve::DelayLine;
use crate::notice::Notice;
use crate::replay::Replay;

/// The delay at which jobs are compared, in seconds.
const REFERENCE_DELAY_SECONDS: f64 = 1e-3;
/// Two points always lie on a line.
const MIN_RUNS: usize = 3;
/// The longest mean delivery time must be this many times the shortest, or the slope is mostly noise.
const MIN_DELIVERY_RATIO: f64 = 1.5;
/// Nor is a smaller difference in seconds told from the jitter of an idle machine.
const MIN_DELIVERY_DIFFERENCE_SECONDS: f64 = 0.5e-6;
/// A result whose interval is wider than this, on the scale, and than itself, says nothing.
const MAX_INTERVAL_WIDTH: f64 = 10.0;
/// Below this, delivery time leaves a fifth of the variance of the run times unexplained.
const MIN_GOOD_CORRELATION: f64 = 0.9;
/// Runs of one job may differ by this factor in their number of operations, and in their bytes.
const MAX_SAME_JOB_RATIO: f64 = 1.1;

/// A job's delay sensitivity.
#[derive(Clone, Debug, PartialEq)]
pub struct Sensitivity {
    /// The name of its program, where the input has it.
    pub program: Option<String>,
    /// The percentage of its run time that the job would spend on delay if every message took a
    /// millisecond. Ping-pong has 100.
    pub sensitivity: f64,
    /// The slope of run time against delivery time.
    pub seconds_per_second_of_delay: f64,
    /// The run time with no delay.
    pub undelayed_seconds: f64,
    /// From several runs, how well they agree. Without it, the result is from the replay of one.
    pub regression: Option<Regression>,
    /// From several runs, what is doubtful in each of them.
    pub notices_of_runs: Vec<Notice>,
    /// What else is doubtful.
    pub notices: Vec<Notice>,
}

/// The fit over several runs.
#[derive(Clone, Debug, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Regression {
    /// Pearson's r of run time and delivery time.
    pub correlation: f64,
    /// The 95% confidence interval of the slope.
    pub confidence_interval: [f64; 2],
    /// The same on the scale of sensitivity.
    pub sensitivity_interval: [f64; 2],
    /// The slope that a replay of the least delayed run gives, where there was one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub predicted_seconds_per_second_of_delay: Option<f64>,
    /// The runs, as they were given.
    pub runs: Vec<Observation>,
}

/// One run of a job.
#[derive(Clone, Debug, Default, PartialEq, Serialize, JsonSchema)]
#[non_exhaustive]
pub struct Observation {
    /// The mean delivery time of its messages.
    pub delivery_seconds: f64,
    /// Its run time.
    pub run_seconds: f64,
    /// The part of the delivery time that is not delay, but the time of the bytes on the link.
    #[serde(skip)]
    transfer_seconds: f64,
    #[serde(skip)]
    slope: Option<f64>,
    #[serde(skip)]
    job: Option<JobShape>,
    #[serde(skip)]
    notices: Vec<Notice>,
}

/// What stays the same from one run of a job to the next.
#[derive(Clone, Debug, PartialEq)]
struct JobShape {
    program: Option<String>,
    ranks: u32,
    operations: f64,
    bytes: f64,
}

/// Why runs give no sensitivity.
#[derive(Clone, Debug, PartialEq, thiserror::Error)]
#[non_exhaustive]
pub enum SensitivityError {
    /// There are two runs.
    #[error(
        "{0} runs span too little for a regression, which needs three or more under different load; add one, or give a single run to use its replay"
    )]
    TooFewRuns(usize),
    /// The load hardly differs.
    #[error(
        "the runs span too little: {0}; add runs under heavier load, or give a single run to use its replay"
    )]
    TooLittleSpan(String),
    /// Two runs, counted from 1, are not alike.
    #[error(
        "runs 1 and {0} are not of the same job: {1}; give whole runs of one program, with the same input and ranks"
    )]
    DifferentJobs(usize, String),
    /// A run has no delivery time.
    #[error(
        "no call in it waited for a message, so it has no delivery time; give it alone to use its replay"
    )]
    NoDelivery,
}

/// The percentage of the run time that is delay, at the reference delay.
fn scale(slope: f64, undelayed: f64) -> f64 {
    let delay = slope.max(0.0) * REFERENCE_DELAY_SECONDS;
    if delay > 0.0 { 100.0 * delay / (delay + undelayed) } else { 0.0 }
}

impl Sensitivity {
    /// From the slope of one run's replay.
    pub fn of(replay: &Replay) -> Self {
        let DelayLine { slope, undelayed } = replay.delay_line();
        let undelayed = seconds(undelayed);
        Sensitivity {
            program: JobShape::of(replay.run()).program,
            sensitivity: scale(slope, undelayed),
            seconds_per_second_of_delay: slope,
            undelayed_seconds: undelayed,
            regression: None,
            notices_of_runs: Vec::new(),
            notices: replay.notices(),
        }
    }
}

impl Observation {
    /// A run whose delivery time is known from elsewhere, and is all delay.
    pub fn new(delivery_seconds: f64, run_seconds: f64) -> Self {
        Observation { delivery_seconds, run_seconds, ..Observation::default() }
    }

    /// A run with the delivery time of its own messages.
    pub fn of(replay: &Replay) -> Result<Self, SensitivityError> {
        let delivery = replay.delivery().ok_or(SensitivityError::NoDelivery)?;
        Ok(Observation {
            delivery_seconds: delivery.mean_seconds,
            run_seconds: replay.recorded_seconds(),
            transfer_seconds: delivery.mean_seconds - delivery.least_seconds,
            slope: Some(replay.slope()),
            job: Some(JobShape::of(replay.run())),
            notices: replay.notices(),
        })
    }
}

impl JobShape {
    fn of(run: &Run) -> Self {
        let timelines = run.processes.iter().flat_map(|process| &process.threads);
        let calls = run.processes.iter().flat_map(|process| &process.calls);
        JobShape {
            program: run
                .program
                .as_ref()
                .and_then(|path| path.rsplit('/').next())
                .map(str::to_owned),
            ranks: run.world_size,
            operations: timelines.map(|t| (t.sends.len() + t.collectives.len()) as f64).sum(),
            bytes: calls.map(|calls| calls.bytes_sent as f64).sum(),
        }
    }

    fn difference(&self, other: &JobShape) -> Option<String> {
        let differ = |a: f64, b: f64| a.max(b) > MAX_SAME_JOB_RATIO * a.min(b);
        match (&self.program, &other.program) {
            (Some(own), Some(other)) if own != other => {
                Some(format!("one ran {own}, the other {other}"))
            }
            _ if self.ranks != other.ranks => {
                Some(format!("they have {} and {} ranks", self.ranks, other.ranks))
            }
            _ if differ(self.operations, other.operations) => {
                Some(format!("they start {} and {} operations", self.operations, other.operations))
            }
            _ if differ(self.bytes, other.bytes) => {
                Some(format!("they send {} and {} bytes", self.bytes, other.bytes))
            }
            _ => None,
        }
    }
}

/// The sensitivity from the regression of run time on delivery time.
pub fn regress(runs: &[Observation]) -> Result<Sensitivity, SensitivityError> {
    use SensitivityError::*;
    for (number, run) in runs.iter().enumerate() {
        if let Some(how) =
            runs[0].job.as_ref().zip(run.job.as_ref()).and_then(|(a, b)| a.difference(b))
        {
            return Err(DifferentJobs(number + 1, how));
        }
    }
    let by_delivery =
        |a: &&Observation, b: &&Observation| a.delivery_seconds.total_cmp(&b.delivery_seconds);
    let extremes = runs.iter().min_by(by_delivery).zip(runs.iter().max_by(by_delivery));
    let Some((least, most)) = extremes.filter(|_| runs.len() >= MIN_RUNS) else {
        return Err(TooFewRuns(runs.len()));
    };
    let shortest = least.delivery_seconds;
    let longest = most.delivery_seconds;
    let span = format!(
        "their messages took {} to {} on average",
        describe_seconds(shortest),
        describe_seconds(longest)
    );
    let points: Vec<_> = runs.iter().map(|run| (run.delivery_seconds, run.run_seconds)).collect();
    let is_wide = longest >= MIN_DELIVERY_RATIO * shortest
        && longest - shortest >= MIN_DELIVERY_DIFFERENCE_SECONDS;
    let line = fit_line(&points).filter(|_| is_wide).ok_or_else(|| TooLittleSpan(span.clone()))?;

    // The line is anchored at the run with the least delay, whose other time does not depend on it.
    let anchor = line.intercept + line.slope * shortest;
    let delay = shortest - least.transfer_seconds;
    let undelayed = |slope: f64| (anchor - slope.max(0.0) * delay).max(0.0);
    let margin = line.slope_margin.unwrap_or(f64::INFINITY);
    let slopes = [line.slope - margin, line.slope + margin];
    let [low, high] = slopes.map(|slope| scale(slope, undelayed(slope)));
    let sensitivity = scale(line.slope, undelayed(line.slope));
    if low == 0.0 && high > MAX_INTERVAL_WIDTH && line.correlation < MIN_GOOD_CORRELATION {
        return Err(TooLittleSpan(format!(
            "{span}, and their run times vary more for other reasons, so the sensitivity could be anything from 0 to {high:.0}"
        )));
    }

    let mut notices = Vec::new();
    if line.correlation < MIN_GOOD_CORRELATION && high > MAX_INTERVAL_WIDTH {
        notices.push(Notice::WeakCorrelation { correlation: line.correlation });
    }
    Ok(Sensitivity {
        program: least.job.as_ref().and_then(|job| job.program.clone()),
        sensitivity,
        seconds_per_second_of_delay: line.slope,
        undelayed_seconds: undelayed(line.slope),
        regression: Some(Regression {
            correlation: line.correlation,
            confidence_interval: slopes,
            sensitivity_interval: [low, high],
            predicted_seconds_per_second_of_delay: least.slope,
            runs: runs.to_vec(),
        }),
        notices_of_runs: runs.iter().flat_map(|run| run.notices.clone()).collect(),
        notices,
    })
}
