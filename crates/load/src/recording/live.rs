//! Follows a recording while it is written. It keeps only the present state of each rank.

use std::collections::BTreeMap;
use std::error::Error;
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use laggard_format::Malformed;
use laggard_format::chunk::{Chunk, Kind, ReadError, Reader, from_json};
use laggard_format::event::{Codec, Definition, Event, Mode, Pattern, Record};
use laggard_format::folder::{plain_files, rank_files};
use laggard_format::meta::{Anchor, Process, Total};
use laggard_model::network::HELD;
use laggard_model::resources::{Reading, Resources};
use rayon::prelude::*;

use super::clocks::Scale;
use super::file::read_head;

/// The deepest that callbacks nest MPI calls.
const MOST_NESTED: usize = 256;
/// A run of polls is written at least this often, in nanoseconds.
const POLLS_PERIOD: u64 = 500_000_000;

/// One thread's stream so far. Times are ticks.
#[derive(Default)]
struct Stream {
    codec: Codec,
    functions: Vec<String>,
    /// The site and the enter of each open call.
    open: Vec<(u32, u64)>,
    /// Whether the open call is a run of polls.
    is_polls: bool,
    /// The site of the run of polls that the stream ends with, and its end.
    polls: Option<(u32, u64)>,
    in_mpi: u64,
    calls: u64,
    is_main: bool,
    is_hidden: bool,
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
    anchors: Option<(Anchor, Anchor)>,
    streams: BTreeMap<u32, Stream>,
    /// The ticks and the number of the calls that are in no stream.
    totals: (u64, u64),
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
        let mut files = rank_files(&self.folder).unwrap_or_default();
        if files.is_empty() {
            files = plain_files(&self.folder).unwrap_or_default();
        }
        let latest: BTreeMap<u32, PathBuf> =
            files.into_iter().map(|file| (file.rank, file.path)).collect();
        let mut known: BTreeMap<_, _> =
            self.ranks.drain(..).map(|rank| (rank.path.clone(), rank)).collect();
        for path in latest.into_values() {
            let Ok((process, started, _)) = read_head(&path) else { continue };
            let rank = known.remove(&path).filter(|rank| rank.started == started);
            self.ranks.push(rank.unwrap_or_else(|| LiveRank::new(path, process, started)));
        }
        self.ranks.par_iter_mut().for_each(|rank| {
            if let Some(offset) = rank.offset.filter(|_| !rank.has_ended) {
                rank.offset = rank.read_from(offset, on_reading).ok();
            }
        });
        let newest =
            self.ranks.iter().max_by_key(|rank| rank.started).map(|rank| rank.process.world_size);
        self.ranks.retain(|rank| Some(rank.process.rank) < newest);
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
            totals: (0, 0),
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
                let anchor = from_json(chunk.payload)?;
                self.anchors = Some((self.anchors.map_or(anchor, |anchors| anchors.0), anchor));
            }
            Kind::Totals => {
                for total in from_json::<Vec<Total>>(chunk.payload)? {
                    let (ticks, count) = self.totals;
                    self.totals =
                        (ticks.saturating_add(total.ticks), count.saturating_add(total.count));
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
        let scale = self.anchors.and_then(Scale::new);
        scale.map_or(0.0, |scale| scale.nanos(ticks.min(i64::MAX as u64) as i64) as f64 / 1e9)
    }

    fn now(&self) -> u64 {
        self.anchors.map_or(0, |anchors| anchors.1.ticks)
    }

    fn main(&self) -> Option<&Stream> {
        self.streams.values().find(|stream| stream.is_main)
    }

    /// The seconds for which it is known to have run.
    pub fn age(&self) -> f64 {
        self.anchors
            .map_or(0.0, |(first, last)| last.steady.saturating_sub(first.steady) as f64 / 1e9)
    }

    /// The seconds that its main thread has spent in MPI, and the calls of all its threads.
    pub fn mpi(&self) -> (f64, u64) {
        let ticks = self.main().map_or(0, |main| {
            let open = main.open.first().filter(|open| !main.is_hold(open.0));
            let open = open.map_or(0, |open| self.now().saturating_sub(open.1));
            main.in_mpi.saturating_add(open)
        });
        let calls = self
            .streams
            .values()
            .fold(self.totals.1, |sum, stream| sum.saturating_add(stream.calls));
        (self.seconds(ticks.saturating_add(self.totals.0)), calls)
    }

    /// The MPI call that it is in, and for how many seconds. A loop of polls has no duration.
    pub fn call(&self) -> Option<(&str, Option<f64>)> {
        let mut streams = self.main().into_iter().chain(self.streams.values());
        streams.find_map(|stream| {
            let age = |since| self.seconds(self.now().saturating_sub(since));
            let polls = stream.polls.filter(|polls| age(polls.1) < POLLS_PERIOD as f64 / 1e9);
            let open = stream.open.last().map(|&(site, enter)| (site, Some(age(enter))));
            let (site, seconds) =
                open.or(polls.map(|polls| (polls.0, None))).filter(|_| !self.has_ended)?;
            Some((stream.functions.get(site as usize)?.as_str(), seconds))
        })
    }

    /// Whether its calls are only counted, so that the present one is not known.
    pub fn is_reduced(&self) -> bool {
        self.main().is_some_and(|main| main.is_hidden)
    }
}

impl Stream {
    /// Whether a site is the governor's wait, which is no call and no time in MPI.
    fn is_hold(&self, site: u32) -> bool {
        self.functions.get(site as usize).is_some_and(|function| function == HELD)
    }

    fn add(&mut self, mut input: &[u8]) -> Result<(), Malformed> {
        while !input.is_empty() {
            match self.codec.get(&mut input)? {
                Record::Enter(..) if self.open.len() >= MOST_NESTED => return Err(Malformed),
                Record::Enter(site, time) => self.open.push((site, time.0)),
                Record::Event(Event::Leave { time }) => {
                    let (site, enter) = self.open.pop().ok_or(Malformed)?;
                    self.polls = std::mem::take(&mut self.is_polls).then_some((site, time.0));
                    if self.polls.is_none() && !self.is_hidden && !self.is_hold(site) {
                        self.calls = self.calls.saturating_add(1);
                        let own = if self.open.is_empty() { time.0 - enter } else { 0 };
                        self.in_mpi = self.in_mpi.saturating_add(own);
                    }
                }
                Record::Event(Event::Polls { count, ticks, .. }) => {
                    self.is_polls = true;
                    self.calls = self.calls.saturating_add(count);
                    self.in_mpi = self.in_mpi.saturating_add(ticks);
                }
                Record::Event(Event::Collective { pattern: Pattern::Init, .. }) => {
                    self.is_main = true
                }
                Record::Event(Event::Switch { mode, .. }) => self.is_hidden = mode != Mode::Detail,
                Record::Event(_) => {}
                Record::Definition(definition) => {
                    if let Definition::Site { site, function, .. } = *definition {
                        if site as usize == self.functions.len() {
                            self.functions.push(String::new());
                        }
                        *self.functions.get_mut(site as usize).ok_or(Malformed)? = function;
                    }
                }
            }
        }
        Ok(())
    }
}
