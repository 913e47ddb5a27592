//! Records the resources of a program from outside, until it turns out to use MPI.
//!
//! The probe starts no thread before `MPI_Init`, since it is also loaded into every shell and
//! launcher of a job. So a program that never gets there is followed through `/proc`.

use std::fs::File;
use std::io::{self, Write};
use std::path::Path;

use laggard_format::chunk::{self, Kind};
use laggard_format::folder::{plain_file_name, rank_file_name, rank_files};
use laggard_format::meta::{Anchor, Cause, End, Process};
use laggard_host::{Launch, Machine};
use laggard_monitor::{Monitor, Monitored, TURN_INTERVAL};

use super::sidecar::RunningJob;

/// The most bytes that are held back while the program may yet turn out to use MPI.
const MAX_BUFFERED_BYTES: usize = 1 << 20;

/// Follows the job to its end. One that ends before its second reading leaves no file. Nor does
/// one that `expects_mpi`, before its end shows that wrong.
pub fn record(
    job: &RunningJob,
    program: &str,
    launch: &Launch,
    expects_mpi: bool,
) -> io::Result<()> {
    let rank = launch.rank.unwrap_or(0);
    let path = job.folder.join(plain_file_name(rank));
    let name = launch.job.clone().unwrap_or_default();
    let machine = Machine::supplied_or_local();
    let mut monitor = Monitor::new(machine, Monitored::Tree(job.pid), job.folder, &name);
    let process = Process {
        rank,
        world_size: launch.size.unwrap_or(0).max(rank + 1),
        job: name,
        program: program.to_owned(),
        host: Machine::local().name().unwrap_or_default(),
        pid: job.pid,
        ..Process::default()
    };
    let wall = std::time::UNIX_EPOCH.elapsed().unwrap_or_default().as_nanos() as i64;
    let mut chunks = chunk::file_header();
    let mut file = None;
    chunk::put(&mut chunks, Kind::Process, 0, &chunk::to_json(&process));
    chunk::put(
        &mut chunks,
        Kind::Anchor,
        0,
        &chunk::to_json(&Anchor { wall, ..Anchor::default() }),
    );
    monitor.turn(false, &|_| None, &mut chunks);
    let mut write = |chunks: &mut Vec<u8>| {
        let file = match &mut file {
            Some(file) => file,
            None => file.insert(File::create_new(&path)?),
        };
        file.write_all(&std::mem::take(chunks))
    };
    let mut has_lasted = false;
    while job.goes_on_after(TURN_INTERVAL) && !job.folder.join(rank_file_name(rank, 1)).exists() {
        monitor.turn(false, &|_| None, &mut chunks);
        has_lasted = true;
        if !expects_mpi || chunks.len() > MAX_BUFFERED_BYTES {
            write(&mut chunks)?;
        }
    }
    if !has_lasted || uses_mpi(job.folder, launch) {
        return file.map_or(Ok(()), |_| std::fs::remove_file(&path));
    }
    monitor.turn(true, &|_| None, &mut chunks);
    chunk::put(
        &mut chunks,
        Kind::End,
        0,
        &chunk::to_json(&End { cause: Cause::Exit, frames: Vec::new() }),
    );
    write(&mut chunks)
}

/// Ranks do not list the folder, which has a file for each of them.
fn uses_mpi(folder: &Path, launch: &Launch) -> bool {
    match launch.rank {
        Some(rank) => [rank, 0].iter().any(|&rank| folder.join(rank_file_name(rank, 1)).exists()),
        None => rank_files(folder).is_ok_and(|files| !files.is_empty()),
    }
}
