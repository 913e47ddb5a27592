//! When in the run a cause acts.
//!
//! Two things tell. Its *course* is an amount for each of the run's equal intervals, and shows what is
//! slow enough to be seen there: a trend, or a part of the run. Its [`Rhythm`] compares how often it runs
//! with how many steps the program makes, and shows bursts that are finer than the intervals.

use laggard_analysis::{INTERVALS, Series, Summary};
use laggard_predict::{Rhythm, Savings, Work};
use laggard_statistics::fit_line;

/// The *active part* of a course leaves out this share of its total at each end, which may be noise.
const TRIMMED_SHARE: f64 = 0.05;
/// A cause whose active part is shorter than this share of the run does not act throughout. For an
/// even course, that part is 0.9.
const MIN_THROUGHOUT_SHARE: f64 = 0.65;
/// A trend changes the amount by this factor from the first third of the active part to the last.
const MIN_TREND_FACTOR: f64 = 1.5;
/// A trend in the cost of each wait does not count if that of each interval goes the other way by this
/// factor. Then the waits only became fewer or more.
const MIN_CONTRARY_TREND_FACTOR: f64 = 1.05;
/// A trend is fitted to this many equal blocks of the active part. Each must hold several steps, or
/// neighbours would not scatter independently.
const BLOCKS: usize = 9;
/// Its slope must be this many times its 95% margin, which chance gives about once in a hundred runs.
const MIN_SLOPE_MARGINS: f64 = 1.5;
/// With fewer effective runs, it is one event.
const MIN_REPEATED_RUNS: f64 = 1.6;
/// It is periodic if the program makes this many steps for each of its runs…
const MIN_STEPS_PER_BURST: f64 = 3.5;
/// …and those steps are this share of the work, and not just a fringe of small calls.
const MIN_STEP_WORK_SHARE: f64 = 0.15;
/// An interval is a pause if it has less than this share of the active part's mean.
const MAX_PAUSE_SHARE: f64 = 0.2;
/// Rare work that seems to fill more of the run than this is many bursts, finer than the intervals.
const MAX_EVENT_SHARE: f64 = 0.85;
/// A stage of its own, such as set-up, is at least this share of the work in its active part…
const MIN_STAGE_SHARE: f64 = 0.8;
/// …and has this share of its time there. Of an even course, that is 0.9.
const MIN_CONFINED_SHARE: f64 = 0.75;

type Blocks = [f64; BLOCKS];

/// When in the run a cause acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum When {
    /// About evenly, from start to end.
    Steady,
    /// More and more.
    Growing,
    /// Less and less.
    Shrinking,
    /// In one event or stage, such as set-up.
    Once,
    /// In bursts, with many steps between them.
    Periodic,
    /// At each step of one part of the run.
    Phase,
}

impl When {
    /// Its stable name for scripts.
    pub fn code(self) -> &'static str {
        match self {
            When::Steady => "steady",
            When::Growing => "growing",
            When::Shrinking => "shrinking",
            When::Once => "once",
            When::Periodic => "periodic",
            When::Phase => "phase",
        }
    }

    /// When some work makes others wait.
    pub fn of(summary: &Summary, savings: &Savings, work: &Work) -> When {
        let course = summary.delays.history.of(&work.late_ranks, |path| work.paths[path as usize]);
        let rhythm = savings.rhythm(work);
        let is_rare =
            rhythm.is_none() && summary.sample.is_some() && savings.totals(work).all > 0.0;
        let has_many_runs = rhythm.as_ref().is_none_or(|rhythm| rhythm.runs >= BLOCKS as f64);
        match classify(&course, rhythm.as_ref(), is_rare) {
            level @ (When::Steady | When::Phase) if has_many_runs => {
                trend_of_waits(&course, &summary.delays.history.waits).unwrap_or(level)
            }
            when => when,
        }
    }

    /// When a rank spends the nanoseconds of a `course`, in a run of `length`.
    pub(crate) fn of_course(course: &Series, length: f64) -> When {
        let fills = |active: ActivePart| {
            amount_between(course, active.start, active.end)
                >= MIN_STAGE_SHARE * active.share_of_run() * length
        };
        match classify(course, None, false) {
            When::Phase if ActivePart::of(course).is_some_and(fills) => When::Once,
            when => when,
        }
    }

    /// When the late ranks spend time in some work, whether or not anyone waits for it. `None` where
    /// too little of a long run was replayed to tell.
    pub fn of_time_spent(savings: &Savings, work: &Work) -> Option<When> {
        let rhythm = savings.rhythm(work)?;
        match &rhythm.course {
            Some(course) => Some(classify(course, Some(&rhythm), false)),
            None => comes_in_bursts(&rhythm, None).then_some(When::Periodic),
        }
    }
}

/// `is_rare` says that the work runs too seldom for the windows of a long run to catch.
fn classify(course: &Series, rhythm: Option<&Rhythm>, is_rare: bool) -> When {
    let Some(active) = ActivePart::of(course) else { return When::Steady };
    let is_throughout = active.share_of_run() >= MIN_THROUGHOUT_SHARE;
    let has_pauses = active.has_pauses(course);
    let of_whole_run = rhythm.filter(|rhythm| rhythm.course.is_some());
    let is_one_event = match of_whole_run {
        Some(rhythm) => rhythm.runs < MIN_REPEATED_RUNS,
        None => is_rare && !has_pauses && active.share_of_run() < MAX_EVENT_SHARE,
    };
    if is_one_event {
        // A run without calls is one long event too, which says nothing of what happens within it.
        let has_steps = rhythm.is_none_or(|rhythm| rhythm.steps >= MIN_STEPS_PER_BURST);
        return if is_throughout && !has_steps { When::Steady } else { When::Once };
    }
    // A phase too has fewer runs than the program has steps, but they follow one another.
    if (is_rare || rhythm.is_some_and(|rhythm| comes_in_bursts(rhythm, Some(&active))))
        && (is_throughout || has_pauses)
    {
        return When::Periodic;
    }
    match clear_trend(active.blocks(course)) {
        Some(trend) => trend,
        None if is_throughout => When::Steady,
        None if of_whole_run.is_some_and(|rhythm| is_stage(rhythm, &active)) => When::Once,
        None => When::Phase,
    }
}

/// A delay that grows makes the steps longer too, so its cost in an interval levels off. The cost of
/// each wait goes on growing.
fn trend_of_waits(course: &Series, waits: &Series) -> Option<When> {
    let active = ActivePart::of(course)?;
    let costs = active.blocks(course);
    let counts = active.blocks(waits);
    let per_wait = clear_trend(std::array::from_fn(|block| costs[block] / counts[block]));
    let per_interval = trend(costs, MIN_CONTRARY_TREND_FACTOR);
    per_wait.filter(|_| per_interval.is_none() || per_interval == per_wait)
}

/// Only the steps in the active part count, where it is known which those are.
fn comes_in_bursts(rhythm: &Rhythm, active: Option<&ActivePart>) -> bool {
    let active_share = active.zip(rhythm.other_course).map_or(1.0, |(active, course)| {
        amount_between(&course, active.start, active.end) / course.iter().sum::<f64>().max(1.0)
    });
    active_share * rhythm.steps >= MIN_STEPS_PER_BURST * rhythm.runs
        && rhythm.other_share >= MIN_STEP_WORK_SHARE
}

/// Whether the work is all that its ranks do in the active part, and hardly runs outside it.
fn is_stage(rhythm: &Rhythm, active: &ActivePart) -> bool {
    let (Some(course), Some(other_course)) = (&rhythm.course, &rhythm.other_course) else {
        return false;
    };
    let own = amount_between(course, active.start, active.end);
    let other = amount_between(other_course, active.start, active.end);
    own >= MIN_STAGE_SHARE * (own + other) && own >= MIN_CONFINED_SHARE * course.iter().sum::<f64>()
}

/// The part of the run that has nearly all of a course, in intervals and fractions of them.
struct ActivePart {
    start: f64,
    end: f64,
}

impl ActivePart {
    fn of(course: &Series) -> Option<ActivePart> {
        let total: f64 = course.iter().sum();
        Some(ActivePart {
            start: position_of(course, TRIMMED_SHARE * total)?,
            end: position_of(course, (1.0 - TRIMMED_SHARE) * total)?,
        })
    }

    fn share_of_run(&self) -> f64 {
        (self.end - self.start) / INTERVALS as f64
    }

    fn has_pauses(&self, course: &Series) -> bool {
        let mean = amount_between(course, self.start, self.end) / (self.end - self.start);
        let inner = course.get(self.start.ceil() as usize..self.end as usize).unwrap_or(&[]);
        inner.iter().any(|&amount| amount < MAX_PAUSE_SHARE * mean)
    }

    fn blocks(&self, course: &Series) -> Blocks {
        let length = (self.end - self.start) / BLOCKS as f64;
        std::array::from_fn(|block| {
            let start = self.start + block as f64 * length;
            amount_between(course, start, start + length)
        })
    }
}

/// A trend that is large, and that the scatter of the blocks does not explain.
fn clear_trend(blocks: Blocks) -> Option<When> {
    let points: Vec<(f64, f64)> = (0..).map(f64::from).zip(blocks).collect();
    let line = fit_line(&points)?;
    let is_clear = line.slope.abs() >= MIN_SLOPE_MARGINS * line.slope_margin?;
    trend(blocks, MIN_TREND_FACTOR).filter(|_| is_clear)
}

fn trend(blocks: Blocks, min_factor: f64) -> Option<When> {
    let [first, middle, last]: [f64; 3] =
        std::array::from_fn(|third| blocks[third * BLOCKS / 3..][..BLOCKS / 3].iter().sum());
    // The middle must lie between the ends, or one stall near an end would pass for a trend.
    let margin = min_factor.cbrt();
    let rises = |low: f64, high: f64| {
        high >= min_factor * low && middle >= margin * low && middle <= margin * high
    };
    if rises(first, last) {
        Some(When::Growing)
    } else {
        rises(last, first).then_some(When::Shrinking)
    }
}

/// Where the running sum of a course reaches an amount.
fn position_of(course: &Series, mut amount: f64) -> Option<f64> {
    for (interval, &own) in course.iter().enumerate() {
        if own > 0.0 && own >= amount {
            return Some(interval as f64 + amount / own);
        }
        amount -= own;
    }
    None
}

fn amount_between(course: &Series, start: f64, end: f64) -> f64 {
    let overlap = |interval: f64| (end.min(interval + 1.0) - start.max(interval)).max(0.0);
    course.iter().enumerate().map(|(interval, amount)| amount * overlap(interval as f64)).sum()
}
