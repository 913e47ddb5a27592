//! Ranks spend much of the run asleep, formatting text or on what Python does for itself, whether or
//! not anyone waits.

use laggard_analysis::blame::{Manner, Overhead};
use laggard_analysis::seconds;
use laggard_model::PathId;
use laggard_predict::{Remedy, Work};

use super::lifetime::MIN_LOADING_SECONDS;
use super::{Candidate, Finding};
use crate::code::Place;
use crate::evidence::Evidence;
use crate::evidence::amounts::bulk;
use crate::evidence::nature::sleeps_stand_for_work;
use crate::{Gain, When};

/// It is told if doing without it would save this share of the run. Most programs have some output.
const MIN_GAIN_SHARE: f64 = 0.1;

/// Much of the run is spent asleep, formatting text or on what Python does for itself.
#[derive(Clone, Debug, PartialEq)]
pub struct Unproductive {
    /// How it is spent: [`Manner::Sleeping`], [`Manner::Formatting`] or [`Manner::Python`].
    pub manner: Manner,
    /// The time as a share of the time budget.
    pub share: f64,
    /// The function that has the most of it.
    pub place: Place,
    /// The share of it that this function has.
    pub function_share: f64,
    /// The call paths that it is in, each with its seconds.
    pub paths: Vec<(PathId, f64)>,
    /// When it is spent, if that is known.
    pub when: Option<When>,
    /// Whether the ranks do next to nothing else, as in a model of another program.
    pub stands_for_work: bool,
}

impl Unproductive {
    pub(crate) fn kind(&self) -> &'static str {
        match self.manner {
            Manner::Sleeping => "sleeping",
            Manner::Python(overhead) => overhead.code(),
            _ => "file_io",
        }
    }
}

pub(super) fn find(evidence: &Evidence) -> Vec<Candidate> {
    let manners =
        [Manner::Sleeping, Manner::Formatting].into_iter().chain(Overhead::ALL.map(Manner::Python));
    manners.filter_map(|manner| find_in(evidence, manner)).collect()
}

fn find_in(evidence: &Evidence, manner: Manner) -> Option<Candidate> {
    let calls = &evidence.calls;
    let time_in = |path: PathId| calls.times.totals[path.index()];
    let mut paths: Vec<PathId> = calls.functions.paths().collect();
    paths.retain(|&path| calls.manner(path) == manner && time_in(path) > 0.0);
    let total = seconds(calls.times.total(&paths));
    let is_loading = manner == Manner::Python(Overhead::Imports);
    let least_seconds = if is_loading { MIN_LOADING_SECONDS } else { 0.0 };
    let least_gain = (MIN_GAIN_SHARE * calls.efficiency.seconds).max(least_seconds);
    if !calls.is_long_enough() || total < least_gain {
        return None;
    }

    let all_ranks: Vec<u32> = calls.ranks().collect();
    let work = Work {
        paths: calls.functions.mask(&paths),
        late_ranks: all_ranks.clone(),
        peers: all_ranks,
    };
    let mut gain =
        Gain::replayed(evidence.savings.of(&work, Remedy::Remove), calls.efficiency.seconds);
    // A sleep between polls is a part of their call, which a replay does not shorten.
    let is_in_call = |path: &PathId| !calls.is_work(*path);
    let between_polls: Vec<PathId> = paths.iter().copied().filter(is_in_call).collect();
    gain.seconds += calls.gain_on_critical_path(&calls.functions.mask(&between_polls)).seconds;
    if gain.seconds < least_gain {
        return None;
    }

    let times = calls.only(&calls.times.totals, &paths);
    let level = calls.levels().of(&times)?;
    let unproductive = Unproductive {
        manner,
        share: calls.share_of_all(total),
        place: level.place(&calls.functions),
        function_share: calls.functions.share_in(level.function, &paths, &times),
        paths: paths.iter().map(|&path| (path, seconds(time_in(path)))).collect(),
        when: When::of_time_spent(&evidence.savings, &work),
        stands_for_work: manner == Manner::Sleeping && sleeps_stand_for_work(calls),
    };
    Some(Candidate {
        finding: Finding::Unproductive(unproductive),
        ranks: bulk(calls.ranks().zip(calls.times.by_process(&paths))),
        seconds: total,
        gain: Some(if matches!(manner, Manner::Python(_)) { gain.at_most() } else { gain }),
    })
}
