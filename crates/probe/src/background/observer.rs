//! What the background thread records beside calls: resources, and what a stuck thread waits for.

use std::sync::atomic::{AtomicBool, Ordering::Relaxed};

use laggard_format::chunk::{self, Kind};
use laggard_format::meta::{Awaited, SampledRole};
use laggard_format::resources::ThreadRole;
use laggard_host::Machine;
use laggard_monitor::{Monitor, Monitored};
use laggard_probe_core::lock::Lock;
use laggard_probe_core::{clock, sys};

use crate::entry::{Frame, Function};
use crate::network::{self, signals};
use crate::recorder::Recorder;
use crate::thread::registry::{self, Followed};

/// The most requests of one call that are recorded.
const MAX_REQUESTS: usize = 1 << 16;
/// A stall of this many turns may be a hang, and then it matters what the other threads do.
const LONG_STALL_TURNS: u32 = 6;

static THREAD_MULTIPLE: AtomicBool = AtomicBool::new(false);
/// The threads that were there before `MPI_Init`.
static EARLY_THREADS: Lock<Vec<u32>> = Lock::new(Vec::new());

/// Notes the application's own threads, so that the MPI library's can be told from them.
pub fn before_init(frame: &Frame) {
    // The levels below MPI_THREAD_MULTIPLE: in Open MPI and MPICH, then in the standard ABI.
    let is_multiple =
        frame.function.name() == "MPI_Init_thread" && !matches!(frame.int(2), 0..=2 | 1024 | 2048);
    THREAD_MULTIPLE.store(is_multiple, Relaxed);
    *EARLY_THREADS.lock() = Machine::local().process(None).threads();
}

pub struct Observer {
    /// Made at the first turn, so that the application does not wait for it.
    monitor: Option<Monitor>,
    network: Option<signals::SignalReader>,
    job: String,
    machine: Machine,
    fabric: Option<Machine>,
    helpers: Vec<u32>,
    /// The threads whose present call has been looked at.
    reported: Vec<u32>,
    /// For how many turns in a row there have been any.
    stalled: u32,
}

impl Observer {
    /// It is made right after `MPI_Init`, before the application can start more threads. All that it
    /// needs of the environment is read here: on another thread, that would race with `setenv`.
    pub fn new(local: &Machine) -> Observer {
        let mut helpers = local.process(None).threads();
        let early = EARLY_THREADS.lock();
        helpers.retain(|tid| !early.contains(tid));
        Observer {
            monitor: None,
            network: None,
            job: laggard_host::Launch::current().job.unwrap_or_default(),
            machine: Machine::supplied().unwrap_or_else(Machine::local),
            fabric: network::fabric(),
            helpers,
            reported: Vec::new(),
            stalled: 0,
        }
    }

    /// Queues what is due. The threads' streams must be collected after this.
    pub fn turn(&mut self, recorder: &Recorder, is_last: bool) {
        let mut chunks = Vec::new();
        let mut stuck = Vec::new();
        registry::each(|thread| {
            if thread.is_quiet() && thread.position.place().is_in_call() {
                stuck.push(thread.position.id);
                if !self.reported.contains(&thread.position.id)
                    && let Some(awaited) = awaited(recorder, thread)
                {
                    chunk::put(
                        &mut chunks,
                        Kind::Awaited,
                        thread.position.id,
                        &chunk::to_json(&awaited),
                    );
                }
            }
        });
        self.stalled = if stuck.is_empty() { 0 } else { self.stalled.saturating_add(1) };
        self.reported = stuck;

        let role = |tid| {
            let mut role = self.helpers.contains(&tid).then_some(ThreadRole::MpiHelper);
            registry::each(|thread| match thread.role() {
                SampledRole::Main if thread.tid == tid => role = Some(ThreadRole::Main),
                SampledRole::OpenMp if thread.tid == tid => role = Some(ThreadRole::OpenMp),
                _ => {}
            });
            role
        };
        let start = || {
            Monitor::new(self.machine.clone(), Monitored::Own, &recorder.settings.folder, &self.job)
                .thread_multiple(THREAD_MULTIPLE.load(Relaxed))
        };
        let monitor = self.monitor.get_or_insert_with(start);
        if self.stalled == LONG_STALL_TURNS {
            monitor.hurry();
        }
        monitor.turn(is_last, &role, &mut chunks);
        let network =
            || signals::SignalReader::new(self.fabric.take().filter(|_| monitor.reads_node()));
        self.network.get_or_insert_with(network).turn(is_last, &mut chunks);
        if !chunks.is_empty() {
            recorder.post_with(|outbox| outbox.append(&mut chunks));
        }
    }
}

/// The requests in the arguments of a thread's call, if that is one of the waits. The thread may
/// move on at any moment, so its memory is read through the kernel and nothing in it is trusted.
fn awaited(recorder: &Recorder, thread: &Followed) -> Option<Awaited> {
    let ticks = clock::now().0;
    let place = thread.position.place().frame();
    let words = |address: u64, width: usize, count: usize| {
        let mut bytes = vec![0; width * count];
        sys::read_memory(address, &mut bytes)?;
        let word = |bytes: &[u8]| bytes.iter().rfold(0, |word, &byte| word << 8 | u64::from(byte));
        Some(bytes.chunks(width).map(word).collect::<Vec<u64>>())
    };
    let frame = words(place as u64, 8, size_of::<Frame>() / 8)?;
    let address = frame[std::mem::offset_of!(Frame, function) / 8];
    let function =
        Function::all().iter().find(|&known| std::ptr::from_ref(known).addr() as u64 == address)?;
    let (array, count) = match function.name() {
        "MPI_Wait" => (frame[0], 1),
        "MPI_Waitall" | "MPI_Waitany" | "MPI_Waitsome" => (frame[1], frame[0] as u32 as usize),
        _ => return None,
    };
    let abi = &recorder.mpi.abi;
    let handles = words(array, abi.handle_size, (count <= MAX_REQUESTS).then_some(count)?)?;
    let requests = handles.into_iter().map(|word| abi.handle(word as usize).0 as u64).collect();
    Some(Awaited { ticks, requests })
}
