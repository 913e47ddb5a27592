//! Curves: CPU, memory and GPUs over time.

use laggard_model::resources::{Metric, Resources};
use laggard_model::{Rank, Run, Selection, list_gpus};
use serde::Serialize;

use crate::words::shorten;

/// More lines than this become a band, a mean and the two extremes.
const MAX_LINES: usize = 5;
const BAND_POINTS: usize = 100;

/// What the figures on an axis are.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Unit {
    /// Seconds.
    Seconds,
    /// Bytes.
    Bytes,
    /// Busy CPUs.
    Cpus,
    /// A percentage.
    Percent,
}

/// Lines over one axis of seconds.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Chart {
    /// What it shows.
    pub title: &'static str,
    /// What its seconds are.
    pub axis: &'static str,
    /// The unit of its values.
    pub unit: Unit,
    /// The lines.
    pub lines: Vec<Line>,
    /// Where there are too many to draw: at each time, the least and the most of all.
    pub band: Vec<[f32; 3]>,
    /// What was merged.
    pub note: Option<String>,
}

/// One line of a chart.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Line {
    /// Whose it is.
    pub label: String,
    /// Seconds and values, in order.
    pub points: Vec<[f32; 2]>,
}

impl Line {
    /// The value at a time within the line.
    fn at(&self, time: f32) -> Option<f32> {
        self.points.first().filter(|first| first[0] <= time)?;
        let next = self.points.partition_point(|point| point[0] < time);
        let ([x1, y1], [x0, y0]) = (*self.points.get(next)?, self.points[next.saturating_sub(1)]);
        Some(if x1 > x0 { y0 + (y1 - y0) * (time - x0) / (x1 - x0) } else { y1 })
    }
}

pub(super) fn of_resources(run: &Run, selection: &Selection) -> Vec<Chart> {
    let zero = run.span().start;
    let line = |own: &Resources, metric, subject, label| {
        let points = run.history(own, metric, subject);
        let points = points.map(|(at, value)| [at.saturating_sub(zero) as f32 / 1e9, value as f32]);
        Line { label, points: points.collect() }
    };
    let of_ranks = |metric| {
        let ranks = run.resources.iter().filter(|own| selection.has(Rank(own.rank)));
        ranks.map(|own| line(own, metric, 0, format!("rank {}", own.rank))).collect()
    };
    let of_gpus = |metric| {
        let gpus = list_gpus(&run.resources).into_iter().map(|gpu| {
            let label = format!("GPU {} on {}", gpu.number, shorten(&gpu.reader.host, 40));
            line(gpu.reader, metric, gpu.subject, label)
        });
        gpus.collect()
    };
    let charts = [
        chart("CPUs in use", Unit::Cpus, "ranks", of_ranks(Metric::ProcessCpu)),
        chart("Resident memory", Unit::Bytes, "ranks", of_ranks(Metric::Resident)),
        chart("GPU busy", Unit::Percent, "GPUs", of_gpus(Metric::GpuBusy)),
        chart("GPU memory", Unit::Bytes, "GPUs", of_gpus(Metric::GpuMemory)),
    ];
    charts.into_iter().flatten().collect()
}

/// `noun` is what the lines are of.
pub(super) fn chart(
    title: &'static str,
    unit: Unit,
    noun: &str,
    mut lines: Vec<Line>,
) -> Option<Chart> {
    lines.retain(|line| !line.points.is_empty());
    let end = lines.iter().map(|line| line.points[line.points.len() - 1][0]).reduce(f32::max)?;
    let axis = "after the start";
    if lines.len() <= MAX_LINES {
        return Some(Chart { title, axis, unit, lines, band: Vec::new(), note: None });
    }
    let (mut band, mut mean) = (Vec::new(), Vec::new());
    for time in (0..=BAND_POINTS).map(|step| end * (step as f32 / BAND_POINTS as f32)) {
        let values: Vec<f32> = lines.iter().filter_map(|line| line.at(time)).collect();
        let extreme = |pick: fn(f32, f32) -> f32| values.iter().copied().reduce(pick);
        let Some((least, most)) = extreme(f32::min).zip(extreme(f32::max)) else { continue };
        let sum: f64 = values.iter().copied().map(f64::from).sum();
        band.push([time, least, most]);
        mean.push([time, (sum / values.len() as f64) as f32]);
    }
    // Memory matters at its peak, and a load on average.
    let height = |line: &Line| {
        let values = line.points.iter().map(|point| point[1]);
        match unit {
            Unit::Bytes => values.fold(0.0, f32::max),
            _ => values.sum::<f32>() / line.points.len() as f32,
        }
    };
    let order = |a: &&Line, b: &&Line| height(a).total_cmp(&height(b));
    let named =
        |line: &Line, word| Line { label: format!("{} ({word})", line.label), ..line.clone() };
    let note = format!("The band spans all {} {noun}.", lines.len());
    let lines = vec![
        Line { label: "mean".to_owned(), points: mean },
        named(lines.iter().max_by(order)?, "most"),
        named(lines.iter().min_by(order)?, "least"),
    ];
    Some(Chart { title, axis, unit, lines, band, note: Some(note) })
}
