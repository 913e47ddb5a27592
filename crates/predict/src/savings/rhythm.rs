//! How often some work runs, and whether ranks take turns in it.
//!
//! A *run* is the work's time between two calls. Samples smear a little of any function over gaps in
//! which it never ran, so runs are not counted one by one. Their *effective number* is their total time
//! over the typical length, which is the geometric mean weighted by time:
//!
//! ```text
//! n = Σ t / exp(Σ t·ln t / Σ t)
//! ```
//!
//! That is exact for runs of one length, and neither many tiny runs nor one stall move it far.

use std::collections::BTreeMap;

use laggard_analysis::{INTERVALS, Series, Span, TimeAxis};
use laggard_model::Nanos;

use super::Work;
use super::sample::Sample;
use crate::graph::Lane;
use crate::threads::single_path;

/// Windows show a rhythm if the work's share of their time is within this factor.
const MAX_WINDOW_BIAS: f64 = 2.0;
/// Less than this share of the typical run is a stray sample.
const MIN_RUN_SHARE: f64 = 0.1;
/// A run is a *turn* if it fills this share of the time between its two calls…
const MIN_TURN_SHARE: f64 = 0.8;
/// …and begins within this share of its length from the end of another rank's run.
const MAX_HANDOVER_SHARE: f64 = 0.1;

/// How some work is spread over the steps of a run. Times are nanoseconds.
#[derive(Clone, Debug, PartialEq)]
pub struct Rhythm {
    /// How often it runs on the late ranks in the replayed part. Runs at the same time count as one.
    pub runs: f64,
    /// How often the peers' other work repeats there: the program's steps.
    pub steps: f64,
    /// The other work's share of all the peers' work.
    pub other_share: f64,
    /// While one peer runs it, the share of the others that do too.
    pub overlap: f64,
    /// The share of its time in runs that take over straight from another rank's.
    pub handover_share: f64,
    /// The last run of the late rank that ends last, if the whole run was replayed.
    pub last_run: Option<f64>,
    /// The late ranks' time in it along the run, if the whole run was replayed.
    pub course: Option<Series>,
    /// The same for their other work.
    pub other_course: Option<Series>,
}

pub(super) fn can_stand_for_run(bias: f64) -> bool {
    (1.0 / MAX_WINDOW_BIAS..MAX_WINDOW_BIAS).contains(&bias)
}

/// The sums from which an effective number follows.
#[derive(Clone, Copy, Default)]
struct Lengths {
    time: f64,
    weighted_logarithms: f64,
}

impl Lengths {
    fn add(&mut self, time: Nanos) {
        if time > 0 {
            self.time += time as f64;
            self.weighted_logarithms += time as f64 * (time as f64).ln();
        }
    }

    fn typical(&self) -> f64 {
        (self.weighted_logarithms / self.time.max(1.0)).exp()
    }

    fn effective_number(&self) -> f64 {
        self.time / self.typical()
    }
}

/// One run of the work.
struct WorkRun {
    /// From the call before it to the call after it.
    gap: Span,
    time: f64,
    rank: u32,
}

impl Rhythm {
    pub(super) fn of(sample: &Sample, work: &Work, times: &[Nanos]) -> Rhythm {
        let lanes = sample.lanes_of_peers(work, times);
        let late: Vec<&Lane> =
            lanes.iter().copied().filter(|lane| work.is_late(sample.rank(lane))).collect();
        let late_lengths = lengths(&late, times);
        let all_lengths = lengths(&lanes, times);
        let other_work = other_work_by_call_site(sample, &lanes, times);
        let other_time: f64 = other_work.iter().map(|site| site.time).sum();
        let runs = runs(sample, &lanes, times, MIN_RUN_SHARE * all_lengths.typical());
        let late_runs = runs.iter().filter(|run| work.is_late(run.rank));
        let is_whole = sample.is_whole();
        Rhythm {
            runs: late_lengths.effective_number() / concurrency(late_runs.clone()),
            steps: median_number(other_work) / count_threads(&lanes),
            other_share: other_time / (other_time + all_lengths.time).max(1.0),
            overlap: (concurrency(runs.iter()) - 1.0) / (count_threads(&lanes) - 1.0).max(1.0),
            handover_share: handover_time(&runs) / all_lengths.time.max(1.0),
            last_run: late_runs
                .max_by_key(|run| run.gap.end)
                .filter(|_| is_whole)
                .map(|run| run.time),
            course: is_whole.then(|| course(sample, &late, |step| times[step as usize])),
            other_course: is_whole.then(|| {
                course(sample, &late, |step| {
                    sample.graph.recorded_work(step) - times[step as usize]
                })
            }),
        }
    }
}

/// At least 1, since it divides.
fn count_threads(lanes: &[&Lane]) -> f64 {
    let mut threads: Vec<u32> = lanes.iter().map(|lane| lane.thread).collect();
    threads.sort_unstable();
    threads.dedup();
    threads.len().max(1) as f64
}

fn lengths(lanes: &[&Lane], times: &[Nanos]) -> Lengths {
    let mut lengths = Lengths::default();
    for step in lanes.iter().flat_map(|lane| lane.steps_after_work()) {
        lengths.add(times[step as usize]);
    }
    lengths
}

/// The rest of the work, by the call path of the call that follows it. A step of the program may have
/// many calls, but passes each site about once.
fn other_work_by_call_site(sample: &Sample, lanes: &[&Lane], times: &[Nanos]) -> Vec<Lengths> {
    let mut by_site = BTreeMap::<_, Lengths>::new();
    for lane in lanes {
        let timeline = sample.threads.get(lane.thread).timeline;
        for step in lane.steps.start + 1..lane.last_step() {
            let site = single_path(timeline, sample.graph.step(step).segment);
            let other_time = sample.graph.recorded_work(step) - times[step as usize];
            by_site.entry(site).or_default().add(other_time);
        }
    }
    by_site.into_values().collect()
}

/// The median of the sites' effective numbers, weighted by their time.
fn median_number(mut sites: Vec<Lengths>) -> f64 {
    sites.sort_by(|a, b| a.effective_number().total_cmp(&b.effective_number()));
    let mut left = sites.iter().map(|site| site.time).sum::<f64>() / 2.0;
    for site in sites {
        left -= site.time;
        if left <= 0.0 {
            return site.effective_number();
        }
    }
    0.0
}

/// The runs longer than `shortest`, in the order of their start.
fn runs(sample: &Sample, lanes: &[&Lane], times: &[Nanos], shortest: f64) -> Vec<WorkRun> {
    let mut runs = Vec::new();
    for lane in lanes {
        let rank = sample.rank(lane);
        for step in lane.steps_after_work() {
            let time = times[step as usize] as f64;
            if time > shortest {
                runs.push(WorkRun { gap: sample.graph.work_span(step), time, rank });
            }
        }
    }
    runs.sort_by_key(|run| run.gap.start);
    runs
}

/// How many runs are under way at once, as seen from an average moment of a run.
fn concurrency<'a>(runs: impl Iterator<Item = &'a WorkRun>) -> f64 {
    let mut edges: Vec<(Nanos, i32)> =
        runs.flat_map(|run| [(run.gap.start, 1), (run.gap.end, -1)]).collect();
    edges.sort_unstable();
    let mut under_way = 0.0;
    let mut time = 0.0;
    let mut squares = 0.0;
    for (&(start, change), &(end, _)) in edges.iter().zip(edges.iter().skip(1)) {
        under_way += f64::from(change);
        time += under_way * (end - start) as f64;
        squares += under_way * under_way * (end - start) as f64;
    }
    if time > 0.0 { squares / time } else { 1.0 }
}

fn handover_time(runs: &[WorkRun]) -> f64 {
    let takes_over = |before: &WorkRun, run: &WorkRun| {
        run.rank != before.rank
            && run.time >= MIN_TURN_SHARE * run.gap.length() as f64
            && ((run.gap.start - before.gap.end).abs() as f64) < MAX_HANDOVER_SHARE * run.time
    };
    runs.windows(2).filter(|pair| takes_over(&pair[0], &pair[1])).map(|pair| pair[1].time).sum()
}

fn course(sample: &Sample, lanes: &[&Lane], time_before: impl Fn(u32) -> Nanos) -> Series {
    let axis = TimeAxis::new(sample.main);
    let mut series = [0.0; INTERVALS];
    for step in lanes.iter().flat_map(|lane| lane.steps_after_work()) {
        let time = time_before(step) as f64;
        axis.spread(sample.graph.work_span(step), |interval, share| {
            series[interval] += share * time
        });
    }
    series
}
