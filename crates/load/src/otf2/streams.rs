//! Reads the events of one GPU stream.
//!
//! A kernel is a region; what is nested in it is left out. A copy is a one-sided operation, from its
//! start to its completion.

use std::ops::Range;

use laggard_model::{GpuStream, GpuWork, Nanos, RegionId};
use laggard_otf2::{Event, EventRecord};

use super::paths::Paths;
use super::tables::Tables;

pub(super) struct StreamReader<'a, 'b> {
    tables: &'a Tables,
    paths: &'b mut Paths<'a>,
    /// Work outside this is not kept.
    window: Range<Nanos>,
    stream: GpuStream,
    has_work: bool,
    /// The time of the last event. It never decreases.
    now: Nanos,
    /// When the present kernel or copy began.
    since: Nanos,
    /// The outermost region that is open, and how many are.
    kernel: Option<RegionId>,
    depth: usize,
    open_copies: usize,
}

impl<'a, 'b> StreamReader<'a, 'b> {
    pub fn new(tables: &'a Tables, paths: &'b mut Paths<'a>, window: Range<Nanos>) -> Self {
        StreamReader {
            tables,
            paths,
            window,
            stream: GpuStream::default(),
            has_work: false,
            now: Nanos::MIN,
            since: Nanos::MIN,
            kernel: None,
            depth: 0,
            open_copies: 0,
        }
    }

    pub fn take(&mut self, EventRecord { time, event, .. }: EventRecord) {
        let Some(time) = self.tables.timebase.nanos(time) else { return };
        self.now = self.now.max(time);
        let regions = &self.tables.regions;
        match event {
            Event::Enter { region } | Event::Leave { region }
                if regions.artificial.contains(&region) => {}
            Event::Enter { region } => {
                if self.depth == 0 {
                    self.end_work();
                    self.kernel = Some(regions.by_id.get(region).unwrap_or(&regions.undefined).id);
                }
                self.depth += 1;
            }
            Event::Leave { .. } if self.depth > 0 => {
                self.depth -= 1;
                if self.depth == 0 {
                    self.end_work();
                    self.kernel = None;
                }
            }
            Event::RmaPut { .. } | Event::RmaGet { .. } => self.set_copies(self.open_copies + 1),
            Event::RmaOpCompleteBlocking { .. } | Event::RmaOpCompleteNonBlocking { .. } => {
                self.set_copies(self.open_copies.saturating_sub(1));
            }
            _ => {}
        }
    }

    fn set_copies(&mut self, open_copies: usize) {
        if self.kernel.is_none() {
            self.end_work();
        }
        self.open_copies = open_copies;
    }

    /// Keeps what has run until now, if anything has.
    fn end_work(&mut self) {
        let start = std::mem::replace(&mut self.since, self.now);
        if self.kernel.is_none() && self.open_copies == 0 || start == self.now {
            return;
        }
        self.has_work = true;
        if start < self.window.end && self.now > self.window.start {
            let path = self.paths.on_gpu(self.kernel);
            self.stream.work.push(GpuWork { start, end: self.now, path });
        }
    }

    /// `None` for a stream that never had work.
    pub fn finish(self) -> Option<GpuStream> {
        self.has_work.then_some(self.stream)
    }
}
