//! The rows of a timeline: what their threads did, piece by piece or in cells of equal length.

use std::ops::Range;

use laggard_analysis::{Cell, WaitRecord};
use laggard_model::{Nanos, Process, Timeline};
use serde::Serialize;

use super::places::Places;
use super::state::stuck_in;
use super::{Exploration, State};

/// The letters for the shares from 0 to 1.
const LEVELS: &[u8; 64] = b"ABCDEFGHIJKLMNOPQRSTUVWXYZabcdefghijklmnopqrstuvwxyz0123456789+/";

/// A thread, a rank, a group of ranks or a GPU stream.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Lane {
    /// The group that it is, or is part of.
    pub group: u32,
    /// Which of its rank's threads it is, where each has a lane and there are several.
    pub thread: Option<u32>,
    /// Which of its rank's GPU streams it is, counted from 1.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub stream: Option<u32>,
    /// What it did.
    #[serde(flatten)]
    pub content: Content,
}

/// What a lane did in the window.
#[derive(Clone, Debug, PartialEq, Serialize)]
#[serde(untagged)]
#[non_exhaustive]
pub enum Content {
    /// Every call, wait and stretch of work, one after another.
    Pieces {
        /// When the first begins, in nanoseconds since the start of the run.
        start: Nanos,
        /// How long each is.
        lengths: Vec<Nanos>,
        /// For each, a digit: its index in [`State::ALL`].
        states: String,
        /// For each, the index of its place.
        places: Vec<u32>,
    },
    /// Shares of cells, one letter of base 64 a cell. A row that would be all zero is empty.
    Cells {
        /// A row for each of [`State::ALL`].
        shares: Vec<String>,
        /// The share in which the critical path is on this lane.
        critical: String,
    },
}

/// A thread with its waits.
#[derive(Clone, Copy)]
pub(super) struct Thread<'a> {
    pub process: &'a Process,
    pub timeline: &'a Timeline,
    pub waits: &'a [WaitRecord],
    /// Its cells, if `timeline` has only excerpts.
    pub overview: Option<&'a [Cell]>,
}

impl Thread<'_> {
    /// The segments that reach into a window.
    pub fn segments(&self, window: &Range<Nanos>) -> Range<usize> {
        let Timeline { times, activities, .. } = self.timeline;
        let first = times.partition_point(|&time| time <= window.start).saturating_sub(1);
        let end = times.partition_point(|&time| time < window.end).min(activities.len());
        first.min(end)..end
    }

    /// Hands over each piece in a window that has any length, with its state and path.
    fn walk(
        &self,
        Exploration { run, subjects, .. }: &Exploration,
        window: &Range<Nanos>,
        mut take: impl FnMut(Range<Nanos>, State, u32),
    ) {
        let Timeline { times, activities, distributions, .. } = self.timeline;
        let distributions: Vec<_> = distributions
            .iter()
            .map(|distribution| subjects.of_distribution(distribution))
            .collect();
        let stuck = stuck_in(&run.tree, self.process, self.timeline).map(|_| activities.len() - 1);
        let mut waits = &self.waits[self.waits.partition_point(|w| w.end() <= window.start)..];
        let mut piece = |start: Nanos, end: Nanos, state, path| {
            let piece = start.max(window.start)..end.min(window.end);
            if !piece.is_empty() {
                take(piece, state, path);
            }
        };
        for segment in self.segments(window) {
            let (mut start, end) = (times[segment], times[segment + 1]);
            let path =
                activities[segment].path().map_or_else(|b| distributions[b.index()], |p| Some(p.0));
            let state = match path {
                _ if stuck == Some(segment) => State::Stuck,
                Some(path) => subjects.states[path as usize],
                None => State::Computing,
            };
            let path = path.unwrap_or(u32::MAX);
            if let Some((wait, rest)) = waits.split_first().filter(|first| first.0.start < end) {
                piece(start, wait.end(), State::Waiting, path);
                (start, waits) = (wait.end(), rest);
            }
            piece(start, end, state, path);
        }
    }
}

pub(super) fn pieces(
    exploration: &Exploration,
    thread: &Thread,
    (zero, window): (Nanos, &Range<Nanos>),
    known: &mut Places,
) -> Content {
    let (mut start, mut lengths, mut states, mut places) = (None, vec![], String::new(), vec![]);
    thread.walk(exploration, window, |piece, state, path| {
        start.get_or_insert(piece.start - zero);
        lengths.push(piece.end - piece.start);
        states.push(char::from(b'0' + state as u8));
        places.push(known.of(path));
    });
    Content::Pieces { start: start.unwrap_or(0), lengths, states, places }
}

/// The mean of some threads, in cells of a length. `critical` has their part of the critical path.
pub(super) fn cells(
    exploration: &Exploration,
    threads: &[Thread],
    critical: &[Range<Nanos>],
    (window, cell): (&Range<Nanos>, Nanos),
) -> Content {
    let row = || Row::new(window, cell);
    let (mut rows, mut on_path) = (State::ALL.map(|_| row()), row());
    for thread in threads {
        let Some(overview) = thread.overview else {
            thread.walk(exploration, window, |piece, state, _| rows[state as usize].add(piece));
            continue;
        };
        for (state, row) in rows.iter_mut().enumerate() {
            row.add_cells(overview.iter().map(|cell| cell[state].into()));
        }
        // The call that never returned is the timeline's last segment.
        if stuck_in(&exploration.run.tree, thread.process, thread.timeline).is_some()
            && let &[.., enter, leave] = &thread.timeline.times[..]
        {
            let stuck = enter.max(window.start)..leave.min(window.end);
            rows[State::Stuck as usize].add(stuck.clone());
            rows[State::Mpi as usize].remove(stuck);
        }
    }
    critical.iter().for_each(|stretch| on_path.add(stretch.clone()));
    // Threads come and go, so a cell is divided by those that are there. It is full if any one is.
    let full = |at: usize| {
        let sum: f64 = rows.iter().filter_map(|row| row.sums.get(at)).sum();
        sum.max(cell as f64)
    };
    let shares = rows.iter().map(|row| row.letters(full)).collect();
    Content::Cells { shares, critical: on_path.letters(|_| cell as f64) }
}

/// The time of one state in each cell.
pub(super) struct Row<'a> {
    window: &'a Range<Nanos>,
    cell: Nanos,
    sums: Vec<f64>,
}

impl<'a> Row<'a> {
    pub fn new(window: &'a Range<Nanos>, cell: Nanos) -> Self {
        Row { window, cell, sums: Vec::new() }
    }

    pub fn add(&mut self, stretch: Range<Nanos>) {
        let [mut from, to] = [stretch.start, stretch.end].map(|time| time - self.window.start);
        let mut at = from / self.cell;
        while from < to {
            let next = to.min((at + 1) * self.cell);
            if self.sums.len() <= at as usize {
                self.sums.resize(at as usize + 1, 0.0);
            }
            self.sums[at as usize] += (next - from) as f64;
            (from, at) = (next, at + 1);
        }
    }

    /// Adds an amount to each cell.
    fn add_cells(&mut self, amounts: impl ExactSizeIterator<Item = f64>) {
        self.sums.resize(self.sums.len().max(amounts.len()), 0.0);
        self.sums.iter_mut().zip(amounts).for_each(|(sum, amount)| *sum += amount);
    }

    fn remove(&mut self, stretch: Range<Nanos>) {
        let mut removed = Row::new(self.window, self.cell);
        removed.add(stretch);
        self.sums
            .iter_mut()
            .zip(removed.sums)
            .for_each(|(sum, amount)| *sum = (*sum - amount).max(0.0));
    }

    pub fn letters(&self, full: impl Fn(usize) -> f64) -> String {
        let level = |(at, sum): (usize, &f64)| (sum / full(at) * 63.0).round().min(63.0) as usize;
        let letters = self.sums.iter().enumerate().map(|cell| char::from(LEVELS[level(cell)]));
        letters.collect::<String>().trim_end_matches('A').to_owned()
    }
}
