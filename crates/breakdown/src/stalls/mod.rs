//! Message delivery times from the stall counters of a network's links.
//!
//! A link that is stalled for a fraction p of the time delays a message by Q = 1 / (1 − p). A
//! path's delivery time is linear in the Q of its links, with one weight for each type of link,
//! and ping-pong runs give the weights.

mod counters;
mod fit;
mod table;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::Path;

use crate::Error;
use crate::input::quoted;
use counters::{MOST_STALLED, Run};

const MOST_LINK_TYPES: usize = 32;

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
    pub notes: Vec<String>,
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

fn links(kind: &str) -> String {
    if kind.is_empty() { "the links".into() } else { format!("the links of type {}", quoted(kind)) }
}

/// Reads CSV files of counters and paths, fits the model on their ping-pong runs, and applies it
/// to their other runs. `docs/counters.md` describes the columns.
pub fn estimate(paths: &[impl AsRef<Path>]) -> Result<Estimate, Error> {
    let mut all = Vec::new();
    for path in paths {
        all.extend(counters::read(path.as_ref())?);
    }
    let loads = all.iter().map(Run::load).collect::<Result<Vec<_>, _>>()?;
    let kinds: BTreeSet<&str> = loads.iter().flat_map(BTreeMap::keys).copied().collect();
    if kinds.len() > MOST_LINK_TYPES {
        return Err(Error(format!(
            "the counters have {} types of link, and the limit is {MOST_LINK_TYPES}; give like links one link_type",
            kinds.len()
        )));
    }
    let terms = |load: &BTreeMap<&str, f64>| -> Vec<f64> {
        [1.0]
            .into_iter()
            .chain(kinds.iter().map(|kind| load.get(kind).copied().unwrap_or(0.0)))
            .collect()
    };
    let (ping_pongs, jobs): (Vec<_>, Vec<_>) = all
        .iter()
        .zip(loads.iter().map(terms))
        .partition(|(run, _)| run.delivery_seconds.is_some());

    let (count, least) = (ping_pongs.len(), kinds.len() + 3);
    if count < least {
        return Err(Error(format!(
            "the counters have {count} ping-pong runs, which are those with a delivery_time, and the fit needs {least}; about 40, from no load to heavy load, are best"
        )));
    }
    let times: Vec<_> = ping_pongs.iter().filter_map(|(run, _)| run.delivery_seconds).collect();
    let column = |term: usize| ping_pongs.iter().map(|(_, terms)| terms[term]).collect::<Vec<_>>();
    let columns: Vec<_> = (0..=kinds.len()).map(column).collect();
    let weights = fit::least_squares(&columns, &times).map_err(|term| {
        let links = links(kinds.iter().nth(term - 1).expect("the constant term comes first"));
        Error(format!("the stalls of {links} do not vary by themselves over the ping-pong runs, so their effect cannot be fitted; add runs under other load"))
    })?;
    let model =
        |terms: &[f64]| terms.iter().zip(&weights).map(|(term, weight)| term * weight).sum::<f64>();
    let mean = times.iter().sum::<f64>() / count as f64;
    let variance: f64 = times.iter().map(|time| (time - mean).powi(2)).sum();
    let explained: f64 = ping_pongs.iter().map(|(_, terms)| (model(terms) - mean).powi(2)).sum();
    let correlation = (explained / variance).sqrt();
    if !(0.3..1.001).contains(&correlation) || weights[1..].iter().all(|&weight| weight <= 0.0) {
        return Err(Error("the ping-pong runs' delivery times do not rise with the stalls; check that the links are those of their paths".into()));
    }

    let mut notes = Vec::new();
    if count < 5 * weights.len() {
        notes.push(format!(
            "The model is weak: it rests on {count} ping-pong runs, and about 40 are best."
        ));
    } else if correlation < 0.7 {
        notes.push(format!("The model is weak: {count} ping-pong runs follow it with a correlation of {correlation:.2}."));
    }
    for (kind, _) in kinds.iter().zip(&weights[1..]).filter(|(_, weight)| **weight < 0.0) {
        notes.push(format!(
            "By the fit, stalls of {} make messages faster; give them the type of other links.",
            links(kind)
        ));
    }
    if let Some(run) = all.iter().find(|run| run.is_clamped) {
        let (most, name) = (100.0 * MOST_STALLED, quoted(&run.name));
        notes.push(format!(
            "Links that were stalled over {most}% of the time, as in run {name}, count as {most}%."
        ));
    }
    let slowest = times.iter().copied().fold(0.0, f64::max);
    let runs = jobs.iter().map(|(run, terms)| RunEstimate {
        name: run.name.clone(),
        delivery_seconds: model(terms).max(0.0),
        run_seconds: run.run_seconds,
    });
    let runs: Vec<_> = runs.collect();
    if let Some(run) = runs.iter().find(|run| run.delivery_seconds > 2.0 * slowest) {
        notes.push(format!(
            "Run {} was over twice as delayed as any ping-pong, so the model is stretched.",
            quoted(&run.name)
        ));
    }
    Ok(Estimate {
        base_seconds: weights[0],
        seconds_by_link_type: kinds
            .iter()
            .map(|kind| kind.to_string())
            .zip(weights[1..].iter().copied())
            .collect(),
        ping_pongs: count,
        correlation: correlation.min(1.0),
        runs,
        notes,
    })
}
