//! Saves a [`Run`] as an OTF2 archive, from which the same waits are loaded again.

mod catalogue;
mod collectives;
mod thread;

use std::io;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering::Relaxed};

use laggard_load::conventions::{CREATOR, PARAMETERS};
use laggard_model::{GpuStream, Nanos, Process, Rank, Run};
use laggard_otf2::codes::group;
use laggard_otf2::codes::location::{ACCELERATOR_STREAM, CPU_THREAD};
use laggard_otf2::{ArchiveWriter, DefinitionWriter, Event, EventWriter};
use rayon::prelude::*;
use rustc_hash::FxHashMap;

use catalogue::Catalogue;

/// As Score-P numbers them: a main thread has its rank's number.
fn location(rank: u32, thread: usize) -> u64 {
    (thread as u64) << 32 | u64::from(rank)
}

fn process_of(run: &Run, rank: u32) -> Option<&Process> {
    let at = run.processes.binary_search_by_key(&Rank(rank), |process| process.rank).ok()?;
    Some(&run.processes[at])
}

/// Writes the archive whose anchor file is `anchor`, with times that count from `origin`.
///
/// The run's clocks must have been corrected, and it must have no [`Skipped`](laggard_model::Skipped)
/// operations. Ranks that it lacks keep their numbers and have no events. `progress` gets the ranks
/// done and their total.
pub fn save_otf2(
    run: &Run,
    origin: Nanos,
    anchor: &Path,
    progress: &(dyn Fn(u64, u64) + Sync),
) -> io::Result<()> {
    laggard_workers::start_pool();
    let span = run.span();
    let origin = origin.min(span.start);
    let ticks = [span.start, span.end].map(|time| (time - origin) as u64);
    let archive = ArchiveWriter::create(anchor)?;
    let mut definitions = DefinitionWriter::new(ticks);
    PARAMETERS.iter().for_each(|name| _ = definitions.parameter(name));

    // Groups of ranks come after the locations, and those need the number of their events. So the
    // ids come from definitions that are thrown away, and are the same in the real ones.
    let world = || (0..run.world_size).map(|rank| location(rank, 0));
    let define = |definitions: &mut DefinitionWriter| {
        definitions.group("", group::COMM_LOCATIONS, world());
        Catalogue::new(run, definitions)
    };
    let catalogue = define(&mut DefinitionWriter::new(ticks));
    let done = AtomicU64::new(0);
    let save_rank = |rank: u32| {
        let process = process_of(run, rank);
        let save_thread = |thread: usize| {
            let mut events = archive.location(location(rank, thread), ticks)?;
            if let Some(process) = process {
                match thread.checked_sub(process.shown_timelines().count()) {
                    None => thread::save(run, &catalogue, process, thread, origin, &mut events)?,
                    Some(stream) => {
                        save_stream(&process.gpu_streams[stream], &catalogue, origin, &mut events)?;
                    }
                }
            }
            events.finish()
        };
        progress(done.fetch_add(1, Relaxed), run.world_size.into());
        // A rank's GPU streams come after its threads.
        let count = process
            .map_or(1, |process| process.shown_timelines().count() + process.gpu_streams.len());
        (0..count).map(save_thread).collect()
    };
    let events: Vec<Vec<u64>> =
        (0..run.world_size).into_par_iter().map(save_rank).collect::<io::Result<_>>()?;
    define_locations(run, &events, &mut definitions);
    define(&mut definitions);

    let is_whole = run.complete && run.processes.len() == run.world_size as usize;
    let properties = is_whole.then_some("OTF2::MPI_COMMUNICATION_COMPLETE");
    archive.finish(definitions, CREATOR, properties.as_slice())
}

fn save_stream(
    stream: &GpuStream,
    catalogue: &Catalogue,
    origin: Nanos,
    events: &mut EventWriter,
) -> io::Result<()> {
    for work in &stream.work {
        let region = catalogue.region(work.path).id;
        events.write((work.start - origin).max(0) as u64, Event::Enter { region })?;
        events.write((work.end - origin).max(0) as u64, Event::Leave { region })?;
    }
    Ok(())
}

/// `events` has, for each rank, the number of each thread's.
fn define_locations(run: &Run, events: &[Vec<u64>], definitions: &mut DefinitionWriter) {
    let machine = definitions.node("machine", "machine", None);
    let mut nodes = FxHashMap::default();
    for (threads, rank) in events.iter().zip(0..) {
        let host = process_of(run, rank).map_or(0, |process| process.host);
        let node = *nodes
            .entry(host)
            .or_insert_with(|| definitions.node(&format!("host {host}"), "node", Some(machine)));
        let process = definitions.process(&format!("MPI Rank {rank}"), node);
        let first_stream =
            process_of(run, rank).map_or(1, |process| process.shown_timelines().count());
        for (thread, &events) in threads.iter().enumerate() {
            let (name, kind) = match thread.checked_sub(first_stream) {
                Some(stream) => (format!("GPU stream {}", stream + 1), ACCELERATOR_STREAM),
                None if thread == 0 => ("Master thread".to_owned(), CPU_THREAD),
                None => (format!("Thread {thread}"), CPU_THREAD),
            };
            definitions.location(location(rank, thread), &name, kind, process, events);
        }
    }
}
