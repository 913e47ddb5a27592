//! Reads a rank's file, and joins its chunks into streams.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::BufReader;
use std::path::Path;

use laggard_format::Malformed;
use laggard_format::chunk::{Chunk, Kind, ReadError, Reader, from_json};
use laggard_format::files::FileCounts;
use laggard_format::meta::{
    Anchor, Awaited, End, Module, Note, Phase, Process, SampledRole, Thread, ThreadLife, Total,
};
use laggard_format::network::Transport;
use laggard_format::python::Exception;
use laggard_format::team::Region;
use laggard_model::resources::{Reading, Resources};

use super::call_chunks::CallChunk;
use super::mpi_memory::Readings;
use super::scale::Anchors;
use super::stacks::RecordedPython;

/// The largest `MPI_COMM_WORLD` that is loaded. A damaged size must not decide how much is allocated.
const MAX_RANKS: u32 = 1 << 24;

/// The streams of one thread.
#[derive(Default)]
pub(super) struct Streams {
    pub tid: u32,
    pub is_open_mp: bool,
    pub is_unsampled: bool,
    pub life: Option<ThreadLife>,
    pub team_slices: Vec<u8>,
    pub has_calls: bool,
    pub calls: Vec<CallChunk>,
    pub samples: Vec<u8>,
    pub blocked_samples: Vec<u8>,
    /// The requests that it was last seen to be stuck on.
    pub awaited: Option<Awaited>,
}

/// What a rank wrote of its start-up or its shutdown.
#[derive(Default)]
pub(super) struct PhaseChunks {
    pub lengths: Option<Phase>,
    pub samples: Vec<u8>,
}

/// All that a rank wrote, up to its last sound chunk.
#[derive(Default)]
pub(super) struct RankFile {
    pub process: Process,
    pub threads: BTreeMap<u32, Streams>,
    pub modules: Vec<Module>,
    pub regions: Vec<Region>,
    pub python: RecordedPython,
    pub exception: Option<Exception>,
    pub anchors: Option<Anchors>,
    pub totals: BTreeMap<String, Total>,
    pub notes: BTreeSet<Note>,
    pub end: Option<End>,
    pub startup: PhaseChunks,
    pub shutdown: PhaseChunks,
    pub resources: Resources,
    pub mpi_memory: Readings,
    pub file_counts: Vec<FileCounts>,
    pub transport: Option<Box<Transport>>,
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

/// What the first chunks of a file say.
pub(super) struct Head {
    pub process: Process,
    /// When it began, by the wall clock.
    pub started: i64,
    /// The bytes of the whole file.
    pub size: u64,
}

pub(super) fn read_head(path: &Path) -> Result<Head, ReadError> {
    let mut reader = open(path)?;
    let mut payload = |kind| match reader.next_chunk()? {
        Some(chunk) if chunk.kind == kind => Ok(chunk.payload.to_vec()),
        Some(_) => Err(ReadError::Foreign),
        None => Err(ReadError::Cut(path.metadata()?.len())),
    };
    let process: Process = from_json(&payload(Kind::Process)?).map_err(|_| ReadError::Foreign)?;
    let anchor: Anchor = from_json(&payload(Kind::Anchor)?).map_err(|_| ReadError::Foreign)?;
    if process.rank >= process.world_size || process.world_size > MAX_RANKS {
        let message = format!(
            "it claims rank {} of {}, and the limit is {MAX_RANKS}",
            process.rank, process.world_size
        );
        return Err(std::io::Error::other(message).into());
    }
    Ok(Head { process, started: anchor.wall, size: path.metadata()?.len() })
}

impl RankFile {
    pub fn read(path: &Path, process: Process) -> RankFile {
        let mut file =
            RankFile { resources: Resources::of(&process), process, ..RankFile::default() };
        file.damage = file.read_chunks(path).err().map(|error| error.to_string());
        file
    }

    fn read_chunks(&mut self, path: &Path) -> Result<(), Box<dyn std::error::Error>> {
        let mut reader = open(path)?;
        while let Some(chunk) = reader.next_chunk()? {
            self.add(chunk)?;
        }
        Ok(())
    }

    fn add(&mut self, Chunk { kind, thread, payload, offset }: Chunk) -> Result<(), Malformed> {
        let threads = &mut self.threads;
        match kind {
            Kind::Process => {}
            Kind::Thread => {
                let Thread { tid, role, is_unsampled } = from_json(payload)?;
                let streams = threads.entry(thread).or_default();
                streams.tid = tid;
                streams.is_unsampled = is_unsampled;
                streams.is_open_mp = role == SampledRole::OpenMp;
            }
            Kind::Events => {
                let streams = threads.entry(thread).or_default();
                streams.has_calls = true;
                streams.calls.push(CallChunk { offset, bytes: payload.len() as u32 });
            }
            Kind::Samples => threads.entry(thread).or_default().samples.extend_from_slice(payload),
            Kind::BlockedSamples => {
                threads.entry(thread).or_default().blocked_samples.extend_from_slice(payload)
            }
            Kind::TeamSlices => {
                threads.entry(thread).or_default().team_slices.extend_from_slice(payload)
            }
            Kind::ThreadLife => threads.entry(thread).or_default().life = Some(from_json(payload)?),
            Kind::Region => self.regions.push(from_json(payload)?),
            Kind::Module => {
                let module: Module = from_json(payload)?;
                self.resources.libraries.add(&module.path);
                self.modules.push(module);
            }
            Kind::Interpreter => self.python.interpreter = Some(from_json(payload)?),
            Kind::PythonCode => self.python.add_codes(from_json(payload)?),
            Kind::PythonException => self.exception = Some(from_json(payload)?),
            Kind::Anchor => self.anchors = Some(Anchors::with(self.anchors, from_json(payload)?)),
            Kind::Totals => {
                for total in from_json::<Vec<Total>>(payload)? {
                    self.add_total(total);
                }
            }
            Kind::Note => _ = self.notes.insert(from_json(payload)?),
            Kind::Facts => self.resources.add_facts(payload)?,
            Kind::Reading => self.resources.add(&Reading::decode(payload)?),
            Kind::Awaited => threads.entry(thread).or_default().awaited = Some(from_json(payload)?),
            Kind::Memory => self.mpi_memory.add(from_json(payload)?)?,
            Kind::Variables => self.mpi_memory.add_variables(from_json(payload)?),
            Kind::Signals => self.resources.signals.push(from_json(payload)?),
            Kind::Governed => self.resources.governed = Some(from_json(payload)?),
            Kind::Files => self.file_counts.push(from_json(payload)?),
            Kind::Transport => self.transport = Some(from_json(payload)?),
            Kind::Startup => self.startup.lengths = Some(from_json(payload)?),
            Kind::StartupSamples => self.startup.samples = payload.to_vec(),
            Kind::Shutdown => self.shutdown.lengths = Some(from_json(payload)?),
            Kind::ShutdownSamples => self.shutdown.samples = payload.to_vec(),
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
