//! Reads a rank's file, and joins its chunks into streams.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::File;
use std::io::{BufReader, Seek, SeekFrom};
use std::path::Path;

use laggard_format::Malformed;
use laggard_format::chunk::{
    Chunk, FILE_HEADER_BYTES, Kind, Lost, PassedCalls, ReadError, Reader, from_json,
};
use laggard_format::event::RESTART_TAG;
use laggard_format::files::FileCounts;
use laggard_format::meta::{
    Anchor, Awaited, End, Module, Note, Phase, ProbeInCalls, Process, SampledRole, Thread,
    ThreadLife, Total,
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
    /// Whether calls have been lost since the last of those. They can go on only at a restart.
    pub has_lost_calls: bool,
    /// Each sample builds on the one before, so a loss ends its stream.
    has_lost_samples: bool,
    has_lost_blocked_samples: bool,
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

/// All that a rank wrote and that is sound.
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
    /// By thread.
    pub probe_in_calls: BTreeMap<u32, ProbeInCalls>,
    pub notes: BTreeSet<Note>,
    pub end: Option<End>,
    pub startup: PhaseChunks,
    pub shutdown: PhaseChunks,
    pub resources: Resources,
    pub mpi_memory: Readings,
    pub file_counts: Vec<FileCounts>,
    pub transport: Option<Box<Transport>>,
    /// The first reason why some of the file could not be read.
    pub damage: Option<String>,
    /// Readings of MPI's memory build on one another too.
    has_lost_memory: bool,
}

type FileReader = Reader<BufReader<File>>;

/// Also gives the fault, if the file's header is damaged and a sound chunk follows it.
fn open(path: &Path) -> Result<(FileReader, Option<ReadError>), ReadError> {
    // Opening anything else, such as a pipe, could block.
    if !path.metadata()?.is_file() {
        return Err(ReadError::Foreign);
    }
    let past_header = || {
        let mut file = File::open(path)?;
        file.seek(SeekFrom::Start(FILE_HEADER_BYTES))?;
        Ok::<_, ReadError>(Reader::resume(BufReader::new(file), FILE_HEADER_BYTES))
    };
    match Reader::new(BufReader::new(File::open(path)?)) {
        Ok(reader) => Ok((reader, None)),
        Err(ReadError::Foreign | ReadError::Damaged(_))
            if matches!(past_header()?.next_chunk(), Ok(Some(_))) =>
        {
            Ok((past_header()?, Some(ReadError::Damaged(0))))
        }
        Err(error) => Err(error),
    }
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
    let (mut reader, _) = open(path)?;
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
        let mut file = RankFile::empty(process);
        if let Err(error) = file.read_chunks(path) {
            file.note_damage(error);
        }
        file
    }

    /// The same without looking into the chunks of calls. `None` if anything else is amiss.
    pub fn read_around_calls(path: &Path, process: Process) -> Option<RankFile> {
        let mut file = RankFile::empty(process);
        let (mut reader, None) = open(path).ok()? else { return None };
        loop {
            while let Some(PassedCalls { thread, payload }) = reader.pass_calls().ok()? {
                file.add_calls(thread, payload.start, (payload.end - payload.start) as u32, true);
            }
            match reader.next_chunk().ok()? {
                Some(chunk) => file.add(chunk).ok()?,
                None => return Some(file),
            }
        }
    }

    fn empty(process: Process) -> RankFile {
        RankFile { resources: Resources::of(&process), process, ..RankFile::default() }
    }

    fn note_damage(&mut self, fault: impl ToString) {
        self.damage.get_or_insert_with(|| fault.to_string());
    }

    fn read_chunks(&mut self, path: &Path) -> Result<(), ReadError> {
        let (mut reader, fault) = open(path)?;
        fault.into_iter().for_each(|fault| self.note_damage(fault));
        loop {
            match reader.next_chunk() {
                Ok(None) => return Ok(()),
                Ok(Some(chunk @ Chunk { kind, thread, .. })) => {
                    if let Err(fault) = self.add(chunk) {
                        self.note_damage(fault);
                        self.note_loss(Lost::Chunk { kind, thread });
                    }
                }
                Err(error @ (ReadError::Damaged(offset) | ReadError::Cut(offset))) => {
                    let Some(lost) = reader.skip_damage()? else { return Err(error) };
                    self.note_damage(ReadError::Damaged(offset));
                    self.note_loss(lost);
                }
                Err(error) => return Err(error),
            }
        }
    }

    /// Most chunks stand alone. This marks the streams that do not.
    fn note_loss(&mut self, lost: Lost) {
        let may_be = |wanted, of| match lost {
            Lost::Chunk { kind, thread } => kind == wanted && thread == of,
            Lost::Unknown => true,
        };
        if let Lost::Chunk { kind: Kind::Events | Kind::Samples | Kind::BlockedSamples, thread } =
            lost
        {
            self.threads.entry(thread).or_default();
        }
        for (&thread, streams) in &mut self.threads {
            streams.has_lost_calls |= may_be(Kind::Events, thread);
            streams.has_lost_samples |= may_be(Kind::Samples, thread);
            streams.has_lost_blocked_samples |= may_be(Kind::BlockedSamples, thread);
        }
        self.has_lost_memory |= may_be(Kind::Memory, 0);
    }

    fn add_calls(&mut self, thread: u32, offset: u64, bytes: u32, is_restart: bool) {
        let streams = self.threads.entry(thread).or_default();
        streams.has_calls = true;
        if is_restart || !streams.has_lost_calls {
            let follows_loss = std::mem::take(&mut streams.has_lost_calls);
            streams.calls.push(CallChunk { offset, bytes, follows_loss });
        }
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
            Kind::Events => self.add_calls(
                thread,
                offset,
                payload.len() as u32,
                payload.first() == Some(&RESTART_TAG),
            ),
            Kind::Samples => {
                let streams = threads.entry(thread).or_default();
                if !streams.has_lost_samples {
                    streams.samples.extend_from_slice(payload);
                }
            }
            Kind::BlockedSamples => {
                let streams = threads.entry(thread).or_default();
                if !streams.has_lost_blocked_samples {
                    streams.blocked_samples.extend_from_slice(payload);
                }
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
            Kind::ProbeInCalls => _ = self.probe_in_calls.insert(thread, from_json(payload)?),
            Kind::Note => _ = self.notes.insert(from_json(payload)?),
            Kind::Facts => self.resources.add_facts(payload)?,
            Kind::Reading => self.resources.add(&Reading::decode(payload)?),
            Kind::Awaited => threads.entry(thread).or_default().awaited = Some(from_json(payload)?),
            Kind::Memory if self.has_lost_memory => {}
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
