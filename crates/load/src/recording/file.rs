//! Reads a rank's file, and joins its chunks into streams.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use laggard_format::Malformed;
use laggard_format::chunk::{Chunk, Kind, ReadError, Reader, from_json};
use laggard_format::meta::{Anchor, Awaited, End, Module, Note, Process, Role, Thread, Total};
use laggard_model::resources::{Reading, Resources};

use super::MOST_RANKS;
use super::mpi_memory::Readings;

/// The streams of one thread.
#[derive(Default)]
pub(super) struct Streams {
    pub tid: u32,
    pub is_open_mp: bool,
    pub events: Vec<u8>,
    pub samples: Vec<u8>,
    pub blocked_samples: Vec<u8>,
    /// The last that was written.
    pub awaited: Option<Awaited>,
}

/// All that a rank wrote, up to its last sound chunk.
#[derive(Default)]
pub(super) struct RankFile {
    pub process: Process,
    pub threads: BTreeMap<u32, Streams>,
    pub modules: Vec<Module>,
    /// The first and the last.
    pub anchors: Option<(Anchor, Anchor)>,
    pub totals: BTreeMap<String, Total>,
    pub notes: BTreeSet<Note>,
    pub end: Option<End>,
    pub resources: Resources,
    pub mpi_memory: Readings,
    /// Why the rest of the file could not be read.
    pub damage: Option<String>,
}

fn open(path: &Path) -> Result<Reader<BufReader<File>>, ReadError> {
    // Opening anything else, such as a pipe, could block.
    if !path.metadata()?.is_file() {
        return Err(ReadError::Foreign);
    }
    Reader::new(BufReader::new(File::open(path)?))
}

/// Who wrote a file, when it began by the wall clock, and its size.
pub(super) fn read_head(path: &Path) -> Result<(Process, i64, u64), ReadError> {
    let mut reader = open(path)?;
    let mut payload = |kind| match reader.next_chunk()? {
        Some(chunk) if chunk.kind == kind => Ok(chunk.payload.to_vec()),
        Some(_) => Err(ReadError::Foreign),
        None => Err(ReadError::Cut(path.metadata()?.len())),
    };
    let process: Process = from_json(&payload(Kind::Process)?).map_err(|_| ReadError::Foreign)?;
    let anchor: Anchor = from_json(&payload(Kind::Anchor)?).map_err(|_| ReadError::Foreign)?;
    if process.rank >= process.world_size || process.world_size > MOST_RANKS {
        let message = format!(
            "it claims rank {} of {}, and the limit is {MOST_RANKS}",
            process.rank, process.world_size
        );
        return Err(std::io::Error::other(message).into());
    }
    Ok((process, anchor.wall, path.metadata()?.len()))
}

impl RankFile {
    pub fn read(path: &Path, process: Process) -> RankFile {
        let mut file =
            RankFile { resources: Resources::of(&process), process, ..RankFile::default() };
        let mut read_all = || -> Result<(), Box<dyn std::error::Error>> {
            let mut reader = open(path)?;
            while let Some(chunk) = reader.next_chunk()? {
                file.add(chunk)?;
            }
            Ok(())
        };
        file.damage = read_all().err().map(|error| error.to_string());
        file
    }

    fn add(&mut self, Chunk { kind, thread, payload }: Chunk) -> Result<(), Malformed> {
        let threads = &mut self.threads;
        match kind {
            Kind::Process => {}
            Kind::Thread => {
                let (Thread { tid, role }, streams) =
                    (from_json(payload)?, threads.entry(thread).or_default());
                (streams.tid, streams.is_open_mp) = (tid, role == Role::OpenMp);
            }
            Kind::Events => threads.entry(thread).or_default().events.extend_from_slice(payload),
            Kind::Samples => threads.entry(thread).or_default().samples.extend_from_slice(payload),
            Kind::BlockedSamples => {
                threads.entry(thread).or_default().blocked_samples.extend_from_slice(payload)
            }
            Kind::Module => self.modules.push(from_json(payload)?),
            Kind::Anchor => {
                let anchor = from_json(payload)?;
                self.anchors = Some((self.anchors.map_or(anchor, |anchors| anchors.0), anchor));
            }
            Kind::Totals => from_json::<Vec<Total>>(payload)?
                .into_iter()
                .for_each(|total| self.add_total(total)),
            Kind::Note => drop(self.notes.insert(from_json(payload)?)),
            Kind::Facts => self.resources.add_facts(payload)?,
            Kind::Reading => self.resources.add(&Reading::decode(payload)?),
            Kind::Awaited => threads.entry(thread).or_default().awaited = Some(from_json(payload)?),
            Kind::Memory => self.mpi_memory.add(from_json(payload)?)?,
            Kind::Variables => self.mpi_memory.add_variables(from_json(payload)?),
            Kind::Signals => self.resources.signals.push(from_json(payload)?),
            Kind::Governed => self.resources.governed = Some(from_json(payload)?),
            Kind::End => self.end = Some(from_json(payload)?),
        }
        Ok(())
    }

    fn add_total(&mut self, total: Total) {
        let Some(sum) = self.totals.get_mut(&total.function) else {
            self.totals.insert(total.function.clone(), total);
            return;
        };
        sum.count = sum.count.saturating_add(total.count);
        sum.ticks = sum.ticks.saturating_add(total.ticks);
        sum.bytes_sent = sum.bytes_sent.saturating_add(total.bytes_sent);
    }
}
