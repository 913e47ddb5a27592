//! Samples the library's own MPI_T variables.
//!
//! Only a thread that may call MPI may read them. So the background thread, or a new peak, only
//! asks for a sample, and the next MPI call takes it on its slow path.

use std::sync::atomic::AtomicBool;
use std::sync::atomic::Ordering::Relaxed;

use laggard_format::chunk::{self, Kind};
use laggard_format::memory::{VariableSample, Variables};
use laggard_mpi::{Gauge, MemoryVariables};
use laggard_probe_core::clock;
use laggard_probe_core::lock::Lock;

use super::UnrecordedCall;
use crate::message::say;
use crate::recorder::Recorder;
use crate::{library, state};

/// UCX has no control variables in MPI_T, and takes these from the environment.
const UCX_SETTINGS: [&str; 2] = ["UCX_RNDV_THRESH", "UCX_TLS"];

/// A variable with more values than this, as one with a value for each rank of a large job, is read
/// only at new peaks of memory.
const MAX_ROUTINE_VALUES: usize = 256;

/// A variable with its last value.
type Sampled = (Gauge, Option<u64>);

/// The variables, from `MPI_Init` until `MPI_Finalize`.
static GAUGES: Lock<Option<Vec<Sampled>>> = Lock::new(None);
static HAS_GAUGES: AtomicBool = AtomicBool::new(false);
static IS_ASKED: AtomicBool = AtomicBool::new(false);
static IS_AT_PEAK: AtomicBool = AtomicBool::new(false);
static HOLDS_INTERFACE: AtomicBool = AtomicBool::new(false);

/// Whether MPI_T is initialised on the probe's behalf.
pub fn holds_interface() -> bool {
    HOLDS_INTERFACE.load(Relaxed)
}

/// Records the control variables, and takes the first sample.
pub(super) fn start(recorder: &Recorder) {
    // SAFETY: this thread has just initialised MPI.
    let found = unsafe { MemoryVariables::find(recorder.mpi, library::tool_symbol) };
    if let Some(untested) = found.as_ref().err().filter(|_| recorder.rank == 0) {
        say(format_args!("{untested}"));
    }
    let MemoryVariables { mut controls, gauges, holds_interface, .. } = found.unwrap_or_default();
    let setting = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
    controls.extend(UCX_SETTINGS.into_iter().filter_map(setting));
    HOLDS_INTERFACE.store(holds_interface, Relaxed);
    HAS_GAUGES.store(!gauges.is_empty(), Relaxed);
    let mut gauges: Vec<_> = gauges.into_iter().map(|gauge| (gauge, None)).collect();
    sample(recorder, &mut gauges, controls);
    *GAUGES.lock() = Some(gauges);
}

/// Takes the last sample, and says whether that was still to do.
pub(super) fn stop(recorder: &Recorder) -> bool {
    HAS_GAUGES.store(false, Relaxed);
    GAUGES.lock().take().map(|mut gauges| sample(recorder, &mut gauges, Vec::new())).is_some()
}

/// Has the next MPI call take a sample. It is safe anywhere.
pub(super) fn ask() {
    if HAS_GAUGES.load(Relaxed) {
        IS_ASKED.store(true, Relaxed);
        state::begin_new_epoch();
    }
}

/// Like [`ask`], for all variables.
pub(super) fn ask_at_peak() {
    IS_AT_PEAK.store(HAS_GAUGES.load(Relaxed), Relaxed);
    ask();
}

/// Takes a sample if one was asked for. The thread is between its own MPI calls.
pub fn answer(recorder: &Recorder) {
    if !UnrecordedCall::is_open()
        && let Some(mut gauges) = GAUGES.try_lock()
        && let Some(gauges) = &mut *gauges
        && IS_ASKED.swap(false, Relaxed)
    {
        sample(recorder, gauges, Vec::new());
    }
}

fn sample(recorder: &Recorder, gauges: &mut [Sampled], controls: Vec<(String, String)>) {
    let read = |(gauge, last): &mut Sampled| {
        let mut value = 0u64;
        let mut largest = (0, None);
        // SAFETY: the calling thread is on its way into MPI or out of it.
        for (peer, part) in (0..).zip(unsafe { gauge.read() }?) {
            value = value.saturating_add(part);
            largest = if part > largest.0 { (part, Some(peer)) } else { largest };
        }
        let name = gauge.name.clone();
        let class = gauge.class.name().into();
        let peer = largest.1.filter(|_| gauge.is_by_peer);
        (last.replace(value) != Some(value)).then_some(VariableSample { name, class, value, peer })
    };
    let most = if IS_AT_PEAK.swap(false, Relaxed) { usize::MAX } else { MAX_ROUTINE_VALUES };
    let gauges = gauges.iter_mut().filter(|(gauge, _)| gauge.count() <= most);
    let samples: Vec<_> = gauges.filter_map(read).collect();
    if !samples.is_empty() || !controls.is_empty() {
        let variables = Variables { ticks: clock::now().0, controls, samples };
        recorder.post(Kind::Variables, 0, &chunk::to_json(&variables));
    }
}
