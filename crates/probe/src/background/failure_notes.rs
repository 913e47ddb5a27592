//! The chunks that say why the probe has stopped.
//!
//! They are made at the start, since after a failure there may be no memory to make them with.

use laggard_format::chunk::{self, Kind};
use laggard_format::meta::Note;
use laggard_probe_core::guard::Failure;

pub struct FailureNotes {
    exhausted: Vec<u8>,
    interrupted: Vec<u8>,
    fault: Vec<u8>,
}

impl FailureNotes {
    pub fn new() -> FailureNotes {
        FailureNotes {
            exhausted: chunk_of(Note::Exhausted),
            interrupted: chunk_of(Note::Interrupted),
            fault: chunk_of(Note::Fault),
        }
    }

    pub fn about(&self, failure: Failure) -> &[u8] {
        match failure {
            Failure::NoMemory | Failure::NoThread => &self.exhausted,
            Failure::Interrupted => &self.interrupted,
            Failure::Fault => &self.fault,
        }
    }
}

fn chunk_of(note: Note) -> Vec<u8> {
    let mut bytes = Vec::new();
    chunk::put(&mut bytes, Kind::Note, 0, &chunk::to_json(&note));
    bytes
}
