//! Makes a recording of many ranks from a real one of few, which must use only `MPI_COMM_WORLD`.
//! Each copy of the job is on a host of its own, and its messages stay within it.
//!
//! Usage: `tile RECORDING FOLDER COPIES`

use std::collections::BTreeMap;
use std::error::Error;
use std::path::Path;

use laggard_format::chunk::{self, Kind, Reader, from_json, to_json};
use laggard_format::event::{CallRecord, Codec, Event, MAX_EVENT_BYTES};
use laggard_format::folder::{rank_file_name, rank_files};
use laggard_format::meta::Process;

/// A stream of calls with `offset` added to every peer.
fn shifted(mut input: &[u8], offset: i32) -> Result<Vec<u8>, Box<dyn Error>> {
    let mut reading = Codec::default();
    let mut writing = Codec::default();
    let (mut out, mut room) = (Vec::new(), [0; MAX_EVENT_BYTES]);
    while !input.is_empty() {
        let length = match reading.get(&mut input)? {
            CallRecord::Enter(site, time) => writing.put_enter(site, time, &mut room),
            CallRecord::Event(mut event) => {
                if let Event::Send { peer, .. }
                | Event::Receive { peer, .. }
                | Event::Probe { peer, .. }
                | Event::Status { peer, .. }
                | Event::Complete { peer, .. } = &mut event
                    && *peer >= 0
                {
                    *peer += offset;
                }
                writing.put_event(event, &mut room)
            }
            CallRecord::Definition(definition) => {
                out.extend(writing.put_definition(&definition));
                0
            }
        };
        out.extend_from_slice(&room[..length]);
    }
    Ok(out)
}

fn main() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [recording, folder, copies] = &arguments[..] else {
        return Err("usage: tile RECORDING FOLDER COPIES".into());
    };
    let copies: u32 = copies.parse()?;
    std::fs::create_dir_all(folder)?;
    for file in rank_files(recording.as_ref())? {
        let mut reader = Reader::new(std::fs::File::open(file.path)?)?;
        let mut rest = Vec::new();
        let (mut process, mut streams) = (Process::default(), BTreeMap::<u32, Vec<u8>>::new());
        while let Some(own) = reader.next_chunk()? {
            match own.kind {
                Kind::Process => process = from_json(own.payload)?,
                Kind::Events => streams.entry(own.thread).or_default().extend(own.payload),
                _ => chunk::put(&mut rest, own.kind, own.thread, own.payload),
            }
        }
        for copy in 0..copies {
            let size = process.world_size;
            let mut out = chunk::file_header();
            let rank = copy * size + process.rank;
            let host = format!("node{copy}");
            let head = Process { rank, world_size: copies * size, host, ..process.clone() };
            chunk::put(&mut out, Kind::Process, 0, &to_json(&head));
            out.extend(&rest);
            for (&thread, calls) in &streams {
                for piece in shifted(calls, (copy * size) as i32)?.chunks(1 << 20) {
                    chunk::put(&mut out, Kind::Events, thread, piece);
                }
            }
            std::fs::write(Path::new(folder).join(rank_file_name(rank, 1)), out)?;
        }
    }
    Ok(())
}
