//! Follows a recording while it is written. It keeps only the present state of each rank.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use laggard_format::Malformed;
use laggard_format::chunk::{Chunk, Kind, ReadError, Reader, from_json};
use laggard_format::event::{Event, Mode};
use laggard_format::folder::{plain_files, rank_files};
use laggard_format::meta::{Process, Total};
use laggard_model::Label;
use laggard_model::resources::{Reading, Resources};
use rayon::prelude::*;

use super::call_stream::{
    CallDecoder, Decoded, POLLS_PERIOD_NANOS, SiteId, is_init, is_run_of_polls,
};
use super::file::{Head, read_head};
use super::scale::{Anchors, TickScale, bounded};

/// What one thread's stream has said so far. Times are readings of the counter.
#[derive(Default)]
struct LiveStream {
    decoder: CallDecoder,
    /// The functions that it has called. Each stands for all its sites, with its index as their id.
    functions: Vec<LiveFunction>,
    /// The site of the run of polls that the stream ends with, and its end.
    last_polls: Option<(SiteId, u64)>,
    totals: MpiTotals,
    is_main: bool,
    /// Whether calls are not recorded in detail at present.
    is_hidden: bool,
    /// Whether not even a call that is stuck would be.
    has_only_totals: bool,
}

struct LiveFunction {
    name: String,
    /// Whether it is the governor's wait, which is no call and no time in MPI.
    is_hold: bool,
}

#[derive(Clone, Copy, Default)]
struct MpiTotals {
    calls: u64,
    ticks: u64,
}

impl MpiTotals {
    fn add(&mut self, calls: u64, ticks: u64) {
        self.calls = self.calls.saturating_add(calls);
        self.ticks = self.ticks.saturating_add(ticks);
    }
}

/// One rank as it is now.
pub struct LiveRank {
    /// Its resources so far.
    pub resources: Resources,
    /// Whether it has ended.
    pub has_ended: bool,
    process: Process,
    path: PathBuf,
    /// When it began, which tells its file from an earlier one of the same name.
    started: i64,
    /// Where to go on; `None` after damage.
    offset: Option<u64>,
    anchors: Option<Anchors>,
    streams: BTreeMap<u32, LiveStream>,
    /// The calls that are in no stream.
    only_counted: MpiTotals,
}

/// A recording that may still be growing.
pub struct Live {
    folder: PathBuf,
    ranks: Vec<LiveRank>,
}

impl Live {
    /// Follows this folder, which need not exist yet.
    pub fn new(folder: &Path) -> Live {
        Live { folder: folder.to_owned(), ranks: Vec::new() }
    }

    /// The ranks that have started, in order. Of several jobs, they are the latest's.
    pub fn ranks(&self) -> &[LiveRank] {
        &self.ranks
    }

    /// The program's name and its number of ranks.
    pub fn job(&self) -> Option<(&str, u32)> {
        self.ranks.first().map(|rank| (&*rank.process.program, rank.process.world_size))
    }

    /// Reads what has been added. `on_reading` gets each new reading, with its rank as it was then.
    pub fn update(&mut self, on_reading: &(dyn Fn(&LiveRank, &Reading) + Sync)) {
        laggard_workers::start_pool();
        let mut files = rank_files(&self.folder).unwrap_or_default();
        if files.is_empty() {
            files = plain_files(&self.folder).unwrap_or_default();
        }
        let latest: BTreeMap<u32, PathBuf> =
            files.into_iter().map(|file| (file.rank, file.path)).collect();
        let mut known: BTreeMap<_, _> =
            self.ranks.drain(..).map(|rank| (rank.path.clone(), rank)).collect();
        for path in latest.into_values() {
            let Ok(Head { process, started, .. }) = read_head(&path) else { continue };
            let rank = known.remove(&path).filter(|rank| rank.started == started);
            self.ranks.push(rank.unwrap_or_else(|| LiveRank::new(path, process, started)));
        }
        self.ranks.par_iter_mut().for_each(|rank| {
            if let Some(offset) = rank.offset.filter(|_| !rank.has_ended) {
                rank.offset = rank.read_from(offset, on_reading).ok();
            }
        });
        // A rank that the newest job does not have is an earlier job's.
        let world_size =
            self.ranks.iter().max_by_key(|rank| rank.started).map(|rank| rank.process.world_size);
        self.ranks.retain(|rank| Some(rank.process.rank) < world_size);
    }
}

impl LiveRank {
    fn new(path: PathBuf, process: Process, started: i64) -> LiveRank {
        LiveRank {
            resources: Resources::of(&process),
            has_ended: false,
            offset: Some(0),
            anchors: None,
            streams: BTreeMap::new(),
            only_counted: MpiTotals::default(),
            process,
            path,
            started,
        }
    }

    fn read_from(
        &mut self,
        offset: u64,
        on_reading: &dyn Fn(&LiveRank, &Reading),
    ) -> Result<u64, Box<dyn Error>> {
        let Ok(mut file) = File::open(&self.path) else { return Ok(offset) };
        file.seek(SeekFrom::Start(offset))?;
        let input = BufReader::new(file);
        let mut reader =
            if offset == 0 { Reader::new(input)? } else { Reader::resume(input, offset) };
        loop {
            match reader.next_chunk() {
                Ok(Some(chunk)) => self.add(chunk, on_reading)?,
                Err(error @ (ReadError::Foreign | ReadError::Newer(_))) => return Err(error.into()),
                // On a network file system, a chunk that is being written can look damaged.
                Ok(None) | Err(_) => return Ok(reader.offset()),
            }
        }
    }

    fn add(
        &mut self,
        chunk: Chunk,
        on_reading: &dyn Fn(&LiveRank, &Reading),
    ) -> Result<(), Malformed> {
        match chunk.kind {
            Kind::Events => self.streams.entry(chunk.thread).or_default().add(chunk.payload)?,
            Kind::Anchor => {
                self.anchors = Some(Anchors::with(self.anchors, from_json(chunk.payload)?))
            }
            Kind::Totals => {
                for total in from_json::<Vec<Total>>(chunk.payload)? {
                    self.only_counted.add(total.count, total.ticks);
                }
            }
            Kind::Facts => self.resources.add_facts(chunk.payload)?,
            Kind::Reading => {
                let reading = Reading::decode(chunk.payload)?;
                self.resources.add(&reading);
                on_reading(self, &reading);
            }
            Kind::End => self.has_ended = true,
            _ => {}
        }
        Ok(())
    }

    fn seconds(&self, ticks: u64) -> f64 {
        let scale = self.anchors.and_then(TickScale::new);
        scale.map_or(0.0, |scale| scale.nanos(bounded(ticks)) as f64 / 1e9)
    }

    fn now(&self) -> u64 {
        self.anchors.map_or(0, |anchors| anchors.last.ticks)
    }

    fn main(&self) -> Option<&LiveStream> {
        self.streams.values().find(|stream| stream.is_main)
    }

    /// The seconds for which it is known to have run.
    pub fn age(&self) -> f64 {
        self.anchors.map_or(0.0, |Anchors { first, last }| {
            last.steady.saturating_sub(first.steady) as f64 / 1e9
        })
    }

    /// The seconds that its main thread has spent in MPI, and the calls of all its threads.
    pub fn mpi(&self) -> (f64, u64) {
        let mut totals = self.only_counted;
        for stream in self.streams.values() {
            totals.add(stream.totals.calls, 0);
        }
        if let Some(main) = self.main() {
            totals.add(0, main.totals.ticks);
            let outermost = main.decoder.open_calls().first();
            if let Some(call) = outermost.filter(|call| !main.function(call.site).is_hold) {
                totals.add(0, self.now().saturating_sub(call.enter));
            }
        }
        (self.seconds(totals.ticks), totals.calls)
    }

    /// The MPI call that it is in, and for how many seconds. A loop of polls has no duration.
    pub fn call(&self) -> Option<(&str, Option<f64>)> {
        if self.has_ended {
            return None;
        }
        let seconds_since = |time| self.seconds(self.now().saturating_sub(time));
        self.main().into_iter().chain(self.streams.values()).find_map(|stream| {
            if let Some(call) = stream.decoder.open_calls().last() {
                return Some((&*stream.function(call.site).name, Some(seconds_since(call.enter))));
            }
            let (site, end) = stream.last_polls?;
            let is_recent = seconds_since(end) < POLLS_PERIOD_NANOS as f64 / 1e9;
            is_recent.then_some((&*stream.function(site).name, None))
        })
    }

    /// Whether its calls are only counted, so that the present one is known only if it lasts long.
    pub fn is_reduced(&self) -> bool {
        self.main().is_some_and(|main| main.is_hidden)
    }

    /// Whether a hang could not be seen.
    pub fn has_only_totals(&self) -> bool {
        self.streams.values().any(|stream| stream.has_only_totals)
    }
}

impl LiveStream {
    fn function(&self, site: SiteId) -> &LiveFunction {
        &self.functions[site.index()]
    }

    fn add(&mut self, mut input: &[u8]) -> Result<(), Malformed> {
        while let Some(decoded) =
            self.decoder.next(&mut input, |site| intern(&mut self.functions, site.function))?
        {
            match decoded {
                Decoded::Left(time) => self.close_call(time),
                Decoded::BetweenCalls(Event::Switch { mode, .. }) => {
                    self.is_hidden = mode != Mode::Detail;
                    self.has_only_totals = mode == Mode::Totals;
                }
                Decoded::Entered(_) | Decoded::BetweenCalls(_) => {}
            }
        }
        Ok(())
    }

    fn close_call(&mut self, leave: u64) {
        let [outer_calls @ .., call] = self.decoder.open_calls() else { return };
        let events = self.decoder.events();
        self.is_main |= is_init(events);
        self.last_polls = is_run_of_polls(events).then_some((call.site, leave));
        if self.is_hidden {
            // The totals have it.
        } else if self.last_polls.is_some() {
            for event in events {
                if let &Event::Polls { count, ticks, .. } = event {
                    self.totals.add(count, ticks);
                }
            }
        } else if !self.function(call.site).is_hold {
            // The time of a callback's call is part of the outer call's.
            let ticks = if outer_calls.is_empty() { leave.saturating_sub(call.enter) } else { 0 };
            self.totals.add(1, ticks);
        }
        self.decoder.close_call();
    }
}

fn intern(functions: &mut Vec<LiveFunction>, name: String) -> SiteId {
    let index = functions.iter().position(|known| known.name == name).unwrap_or_else(|| {
        let is_hold = Label::named(&name) == Some(Label::HeldByGovernor);
        functions.push(LiveFunction { name, is_hold });
        functions.len() - 1
    });
    SiteId(index as u32)
}
