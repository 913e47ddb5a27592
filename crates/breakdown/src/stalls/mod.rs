//! Message delivery times from the stall counters of a network's links.
//!
//! A link that is stalled for a fraction p of the time delays a message by Q = 1 / (1 − p). A
//! path's delivery time is linear in the Q of its links, with one weight for each type of link,
//! and ping-pong runs give the weights.

mod counters;
mod strays;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use laggard_statistics::{DependentColumn, dot, fit_line, least_squares, median};

use self::counters::CountedRun;
pub use self::counters::{MAX_STALLED_SHARE, name_key};
use crate::Error;
use crate::input::quoted;

/// More types are a sign that each link has its own, and no number of runs would fit those.
const MAX_LINK_TYPES: usize = 32;
/// Below this correlation the model explains nothing, and below the next it is weak.
const MIN_CORRELATION: f64 = 0.3;
const MIN_GOOD_CORRELATION: f64 = 0.7;
/// With fewer ping-pong runs for each weight, the fit follows their noise.
const MIN_RUNS_PER_WEIGHT: usize = 5;
/// The model is trusted up to this many times the delivery time of the slowest ping-pong.
const MAX_EXTRAPOLATION: f64 = 2.0;
/// A ping-pong does not fit if it is off by this many times the median of what all are off by, which
/// is about four standard deviations, and by this share of its time.
const MIN_OUTLIER_RATIO: f64 = 6.0;
const MIN_OUTLIER_SHARE: f64 = 0.1;

/// The fitted model, and what it says of a job's runs.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct Estimate {
    /// The delivery time of a path with no links.
    pub base_seconds: f64,
    /// The time for each unit of Q, by type of link. Links with no type have the empty name.
    pub seconds_by_link_type: Vec<(String, f64)>,
    /// The number of runs that the model was fitted on.
    pub ping_pongs: usize,
    /// The correlation of their measured delivery times with the model's.
    pub correlation: f64,
    /// All other runs.
    pub runs: Vec<RunEstimate>,
    /// Reasons for doubt.
    pub caveats: Vec<StallCaveat>,
}

/// A reason to doubt an [`Estimate`].
#[derive(Clone, Debug, PartialEq)]
#[expect(missing_docs, reason = "the fields are explained with their variants")]
pub enum StallCaveat {
    /// It rests on few ping-pong runs.
    FewPingPongs,
    /// They follow it poorly.
    PoorFit,
    /// This one, whose first row is on this line, is far from what its stalls would give.
    Outlier { run: String, line: usize },
    /// By the fit, stalls of this type of link make messages faster.
    NegativeWeight { link_type: String },
    /// In this run, a link was stalled for more than [`MAX_STALLED_SHARE`] of the time.
    Clamped { run: String },
    /// This run was far more delayed than any ping-pong.
    Extrapolated { run: String },
}

/// One run of a job.
#[derive(Clone, Debug, PartialEq)]
#[non_exhaustive]
pub struct RunEstimate {
    /// Its name in the file.
    pub name: String,
    /// The mean delivery time of its messages, by the model.
    pub delivery_seconds: f64,
    /// Its run time, if the file gives it.
    pub run_seconds: Option<f64>,
}

/// The links of a type, as a message names them.
pub fn describe_links(kind: &str) -> String {
    if kind.is_empty() { "the links".into() } else { format!("the links of type {}", quoted(kind)) }
}

/// Reads CSV files of counters and paths, fits the model on their ping-pong runs, and applies it
/// to their other runs. `docs/counters.md` describes the columns.
pub fn estimate(paths: &[impl AsRef<Path>]) -> Result<Estimate, Error> {
    let mut runs = Vec::new();
    for path in paths {
        runs.extend(counters::read(path.as_ref())?);
    }
    let loads = runs.iter().map(CountedRun::load).collect::<Result<Vec<_>, _>>()?;
    let link_types: BTreeSet<&str> = loads.iter().flat_map(BTreeMap::keys).copied().collect();
    let link_types = Vec::from_iter(link_types);
    if link_types.len() > MAX_LINK_TYPES {
        return Err(Error(format!(
            "the counters have {} types of link, and the limit is {MAX_LINK_TYPES}; give like links one link_type",
            link_types.len()
        )));
    }
    refuse_lone_link_type(&runs, &link_types)?;
    let mut ping_pongs = Vec::new();
    let mut jobs = Vec::new();
    for (run, load) in runs.iter().zip(&loads) {
        let by_type = link_types.iter().map(|kind| load.get(kind).copied().unwrap_or(0.0));
        let terms: Vec<f64> = std::iter::once(1.0).chain(by_type).collect();
        match run.delivery_seconds {
            Some(seconds) => ping_pongs.push(PingPong { run, terms, seconds }),
            None => jobs.push((run, terms)),
        }
    }

    let model = StallModel::fit(&ping_pongs, &link_types)?;
    let jobs = jobs.iter().map(|(run, terms)| RunEstimate {
        name: run.name.clone(),
        delivery_seconds: dot(&model.weights, terms).max(0.0),
        run_seconds: run.run_seconds,
    });
    let link_types = link_types.iter().map(|kind| kind.to_string());
    let mut estimate = Estimate {
        base_seconds: model.weights[0],
        seconds_by_link_type: link_types.zip(model.weights[1..].iter().copied()).collect(),
        ping_pongs: ping_pongs.len(),
        correlation: model.correlation,
        runs: jobs.collect(),
        caveats: Vec::new(),
    };
    estimate.caveats = caveats(&estimate, &runs);
    estimate.caveats.extend(model.outlier(&ping_pongs));
    Ok(estimate)
}

/// A type of link that only one run has cannot be fitted, and is mostly mistyped.
fn refuse_lone_link_type(runs: &[CountedRun], link_types: &[&str]) -> Result<(), Error> {
    for kind in link_types.iter().filter(|_| link_types.len() > 1) {
        let mut users = runs.iter().filter_map(|run| Some((run, run.line_of_type(kind)?)));
        if let (Some((run, line)), None) = (users.next(), users.next()) {
            let cause = format!(
                "only this run has {}, so their effect cannot be fitted; give them the type of other links",
                describe_links(kind)
            );
            return Err(Error::at(&run.file, line, cause));
        }
    }
    Ok(())
}

struct PingPong<'a> {
    run: &'a CountedRun,
    /// 1 for the constant, and then the sum of Q for each type of link.
    terms: Vec<f64>,
    /// Its measured delivery time.
    seconds: f64,
}

struct StallModel {
    /// One for each term.
    weights: Vec<f64>,
    correlation: f64,
}

impl StallModel {
    fn fit(ping_pongs: &[PingPong], link_types: &[&str]) -> Result<StallModel, Error> {
        let count = ping_pongs.len();
        // Two more than there are weights, so that a fit says something.
        let least = link_types.len() + 3;
        if count < least {
            return Err(Error(format!(
                "the counters have {count} ping-pong runs, which are those with a delivery_time, and the fit needs {least}; about 40, from no load to heavy load, are best"
            )));
        }
        let times: Vec<_> = ping_pongs.iter().map(|run| run.seconds).collect();
        let columns: Vec<Vec<f64>> = (0..=link_types.len())
            .map(|term| ping_pongs.iter().map(|run| run.terms[term]).collect())
            .collect();
        // The constant comes first, and so is never the dependent one.
        let weights = least_squares(&columns, &times).map_err(|DependentColumn(term)| {
            let links = describe_links(link_types[term - 1]);
            Error(format!("the stalls of {links} do not vary by themselves over the ping-pong runs, so their effect cannot be fitted; add runs under other load"))
        })?;
        let modelled_and_measured: Vec<_> =
            ping_pongs.iter().map(|run| (dot(&weights, &run.terms), run.seconds)).collect();
        let correlation = fit_line(&modelled_and_measured).map_or(0.0, |line| line.correlation);
        if correlation < MIN_CORRELATION || weights[1..].iter().all(|&weight| weight <= 0.0) {
            return Err(Error("the ping-pong runs' delivery times do not rise with the stalls; check that the links are those of their paths".into()));
        }
        Ok(StallModel { weights, correlation })
    }

    /// The ping-pong that fits worst, if it stands out.
    fn outlier(&self, ping_pongs: &[PingPong]) -> Option<StallCaveat> {
        let miss = |one: &PingPong| (dot(&self.weights, &one.terms) - one.seconds).abs();
        let usual = median(ping_pongs.iter().map(miss))?;
        let worst = ping_pongs.iter().max_by(|a, b| miss(a).total_cmp(&miss(b)))?;
        let least = (MIN_OUTLIER_RATIO * usual).max(MIN_OUTLIER_SHARE * worst.seconds);
        (miss(worst) > least)
            .then(|| StallCaveat::Outlier { run: worst.run.name.clone(), line: worst.run.line })
    }
}

fn caveats(estimate: &Estimate, runs: &[CountedRun]) -> Vec<StallCaveat> {
    let mut caveats = Vec::new();
    if estimate.ping_pongs < MIN_RUNS_PER_WEIGHT * (1 + estimate.seconds_by_link_type.len()) {
        caveats.push(StallCaveat::FewPingPongs);
    } else if estimate.correlation < MIN_GOOD_CORRELATION {
        caveats.push(StallCaveat::PoorFit);
    }
    for (link_type, _) in estimate.seconds_by_link_type.iter().filter(|(_, weight)| *weight < 0.0) {
        caveats.push(StallCaveat::NegativeWeight { link_type: link_type.clone() });
    }
    if let Some(run) = runs.iter().find(|run| run.is_clamped) {
        caveats.push(StallCaveat::Clamped { run: run.name.clone() });
    }
    let slowest = runs.iter().filter_map(|run| run.delivery_seconds).fold(0.0, f64::max);
    if let Some(run) =
        estimate.runs.iter().find(|run| run.delivery_seconds > MAX_EXTRAPOLATION * slowest)
    {
        caveats.push(StallCaveat::Extrapolated { run: run.name.clone() });
    }
    caveats
}
