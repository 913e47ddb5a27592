//! Records how much the MPI library sends over TCP, and to where, with the settings behind that.
//!
//! A rank whose library opens no such connection records nothing, and reads no file for this.

use std::time::{Duration, Instant};

use laggard_format::chunk::{self, Kind};
use laggard_format::libraries::OPEN_MPI_FILES;
use laggard_format::network::{Transport, TransportSetting};
use laggard_host::{Machine, Setting, Socket, TransportSettings};
use laggard_probe_core::loader;
use laggard_probe_core::lock::Lock;

use super::sockets;
use crate::recorder::Recorder;

/// Setting connections up takes less than this, also where they then carry no message.
const MIN_NOTABLE_BYTES: u64 = 4 << 10;
/// Only the last reading counts, so the time to the next is the run's age over this.
const AGE_TO_INTERVAL_RATIO: u32 = 4;

static READER: Lock<Option<Reader>> = Lock::new(None);

struct Connection {
    socket: Socket,
    is_local: bool,
    delivered: u64,
}

struct Reader {
    started: Instant,
    due: Duration,
    cursor: u64,
    connections: Vec<Connection>,
    machine: Machine,
    /// Until there is traffic to explain.
    settings: Option<TransportSettings>,
    transport: Transport,
}

/// Runs, shielded, right after `MPI_Init`. On another thread, reading the environment would race
/// with `setenv`.
pub fn start() {
    *READER.lock() = Some(Reader {
        started: Instant::now(),
        due: Duration::ZERO,
        cursor: 0,
        connections: Vec::new(),
        machine: Machine::supplied_or_local(),
        settings: Some(TransportSettings::from_environment()),
        transport: Transport::default(),
    });
}

/// Records the figures if they are due. The last time is before `MPI_Finalize` closes the connections.
/// The caller is shielded.
pub fn turn(recorder: &Recorder, is_last: bool) {
    let mut reader = READER.lock();
    let Some(reader) = reader.as_mut() else { return };
    let age = reader.started.elapsed();
    if age >= reader.due || is_last {
        reader.due = age + age / AGE_TO_INTERVAL_RATIO;
        if reader.read() {
            recorder.post(Kind::Transport, 0, &chunk::to_json(&reader.transport));
        }
    }
}

impl Reader {
    /// Brings the figures up to date, and says whether there is news.
    fn read(&mut self) -> bool {
        for socket in sockets::since(&mut self.cursor) {
            self.connections.push(Connection { socket, is_local: socket.is_local(), delivered: 0 });
        }
        let Transport { local_bytes, remote_bytes, .. } = &mut self.transport;
        let before = *local_bytes + *remote_bytes;
        self.connections.retain_mut(|connection| {
            let Some(state) = connection.socket.state() else { return false };
            let sum = if connection.is_local { &mut *local_bytes } else { &mut *remote_bytes };
            *sum += state.delivered.saturating_sub(connection.delivered);
            connection.delivered = connection.delivered.max(state.delivered);
            true
        });
        let all = *local_bytes + *remote_bytes;
        let has_news = all > before && all >= MIN_NOTABLE_BYTES;
        if let Some(settings) = self.settings.take_if(|_| has_news) {
            self.transport.fast_ports = self.machine.fast_ports();
            let settings = settings.with_files(open_mpi_library().as_deref());
            self.transport.settings = settings.into_iter().map(recorded).collect();
        }
        has_news
    }
}

fn recorded(Setting { name, value, file }: Setting) -> TransportSetting {
    TransportSetting { name, value, file: file.map(|file| file.display().to_string()) }
}

/// The path of Open MPI's library, if that is the one in use.
fn open_mpi_library() -> Option<String> {
    loader::find(|module| {
        let is_it =
            OPEN_MPI_FILES.iter().any(|name| module.file_name().starts_with(name.as_bytes()));
        is_it.then(|| module.path.to_string_lossy().into_owned())
    })?
}
