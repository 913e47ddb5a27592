//! The rows of a timeline that show GPU streams.

use std::ops::Range;

use laggard_model::{GpuWork, Nanos, Run};

use super::State;
use super::groups::{Grouping, MAX_GROUPS};
use super::lanes::{Content, Lane, Row};
use super::places::Places;

/// The path of a stretch that has none.
const NO_PATH: u32 = u32::MAX;

/// What one stream ran in the window.
pub(super) struct ShownStream<'a> {
    group: u32,
    /// Its number in its rank, from 1.
    number: u32,
    work: &'a [GpuWork],
}

/// The streams that have work in the window.
pub(super) struct Streams<'a> {
    shown: Vec<ShownStream<'a>>,
    left_out: usize,
}

impl<'a> Streams<'a> {
    pub fn new(run: &'a Run, grouping: &Grouping, window: &Range<Nanos>) -> Streams<'a> {
        let mut shown = Vec::new();
        for process in &run.processes {
            let group = grouping.of(process.rank.0).filter(|&group| group < grouping.chosen);
            let Some(group) = group else { continue };
            for (stream, number) in process.gpu_streams.iter().zip(1..) {
                shown.push(ShownStream {
                    group: group as u32,
                    number,
                    work: stream.within(window),
                });
            }
        }
        shown.retain(|stream| !stream.work.is_empty());
        let all = shown.len();
        // A group of several ranks shows the streams of its first.
        shown.sort_by_key(|stream| (stream.group, stream.number));
        shown.dedup_by_key(|stream| (stream.group, stream.number));
        shown.truncate(MAX_GROUPS);
        Streams { left_out: all - shown.len(), shown }
    }

    /// How many rows they take.
    pub fn count(&self) -> usize {
        self.shown.len()
    }

    /// At most this many pieces are drawn.
    pub fn count_pieces(&self) -> usize {
        self.shown.iter().map(|stream| 2 * stream.work.len()).sum()
    }

    pub fn note(&self) -> Option<String> {
        (self.left_out > 0).then(|| {
            format!("{} more GPU streams are not drawn; --ranks chooses theirs.", self.left_out)
        })
    }

    /// In cells of a length, or else piece by piece. The run starts at `zero`.
    pub fn lanes(
        &self,
        window: &Range<Nanos>,
        cell: Option<Nanos>,
        zero: Nanos,
        places: &mut Places,
    ) -> Vec<Lane> {
        let lane = |stream: &ShownStream| Lane {
            group: stream.group,
            thread: None,
            stream: Some(stream.number),
            content: match cell {
                Some(cell) => stream.cells(window, cell),
                None => stream.pieces(window, zero, places),
            },
        };
        self.shown.iter().map(lane).collect()
    }
}

impl ShownStream<'_> {
    /// Hands over its work and the gaps before that, each with its state and path.
    fn walk(&self, window: &Range<Nanos>, mut take: impl FnMut(Range<Nanos>, State, u32)) {
        let mut time = self.work[0].start.max(window.start);
        for work in self.work {
            if work.start > time {
                take(time..work.start, State::Waiting, NO_PATH);
            }
            let end = work.end.min(window.end);
            take(work.start.max(time)..end, State::Gpu, work.path.0);
            time = end;
        }
    }

    fn pieces(&self, window: &Range<Nanos>, zero: Nanos, known: &mut Places) -> Content {
        let mut lengths = Vec::new();
        let mut states = String::new();
        let mut places = Vec::new();
        self.walk(window, |piece, state, path| {
            lengths.push(piece.end - piece.start);
            states.push(char::from(b'0' + state as u8));
            places.push(known.of(path));
        });
        let start = self.work[0].start.max(window.start) - zero;
        Content::Pieces { start, lengths, states, places }
    }

    fn cells(&self, window: &Range<Nanos>, cell: Nanos) -> Content {
        let mut rows = State::ALL.map(|_| Row::new(window, cell));
        self.walk(window, |piece, state, _| rows[state as usize].add(piece));
        let shares = rows.iter().map(|row| row.letters(|_| cell as f64)).collect();
        Content::Cells { shares, critical: String::new() }
    }
}
