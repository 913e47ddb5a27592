//! Writes the OTF2 trace of a simulated job of some shape, in which `slow` on one rank is the cause
//! of most waiting. `benchmarks/scale` analyses them.
//!
//! Usage: `shapes FOLDER master|communicators|all-to-all|wavefront RANKS STEPS`

use std::path::Path;

use laggard_export::save_otf2;
use laggard_model::{
    Collective, CollectiveOp, CommId, Communicator, Envelope, Message, Nanos, Process, Rank,
    RegionKind, Run, Segment, Timeline,
};

const WORK: Nanos = 20_000;
const LATENCY: Nanos = 1_000;
const WORLD: CommId = CommId(0);

struct Job {
    run: Run,
    now: Vec<Nanos>,
}

impl Job {
    fn timeline(&mut self, rank: usize) -> &mut Timeline {
        &mut self.run.processes[rank].threads[0]
    }

    /// Has a rank spend its time in a function until `end`.
    fn spend(&mut self, rank: usize, name: &str, end: Nanos) -> Segment {
        let tree = &mut self.run.tree;
        let kind = if name.starts_with("MPI_") { RegionKind::Mpi } else { RegionKind::Function };
        let main = tree.region("main", RegionKind::Function);
        let own = tree.region(name, kind);
        let root = tree.child(None, main);
        let path = tree.child(Some(root), own);
        let start = std::mem::replace(&mut self.now[rank], end);
        self.timeline(rank).begin(start, path)
    }

    fn work(&mut self, rank: usize, name: &str, time: Nanos) {
        self.spend(rank, name, self.now[rank] + time);
    }

    /// One side of a message, whose call ends no earlier than news from the time `after` arrives.
    fn side(&mut self, rank: usize, name: &str, peer: usize, after: Nanos) -> Message {
        let call = self.spend(rank, name, self.now[rank].max(after) + LATENCY);
        let envelope = Envelope { comm: WORLD, peer: Rank(peer as u32), tag: 0 };
        Message {
            envelope,
            start: call,
            completion: call,
            blocks: true,
            is_buffered: false,
            inset: 0,
            bytes: 8,
        }
    }

    /// Gives the time at which it left.
    fn send(&mut self, from: usize, to: usize) -> Nanos {
        let time = self.now[from];
        let send = self.side(from, "MPI_Send", to, 0);
        self.timeline(from).sends.push(send);
        time
    }

    fn receive(&mut self, from: usize, to: usize, sent: Nanos) {
        let receive = self.side(to, "MPI_Recv", from, sent);
        self.timeline(to).receives.push(receive);
    }

    fn communicator(&mut self, members: impl Iterator<Item = usize>) -> CommId {
        let members = members.map(|rank| Rank(rank as u32)).collect();
        self.run.communicators.push(Communicator { members, second_group: None });
        CommId(self.run.communicators.len() as u32 - 1)
    }

    fn collective(&mut self, name: &str, op: CollectiveOp, comm: CommId) {
        let members = self.run.communicators[comm.index()].members.clone();
        let end = members.iter().map(|rank| self.now[rank.index()]).max().unwrap_or(0) + LATENCY;
        for rank in members {
            let call = self.spend(rank.index(), name, end);
            self.timeline(rank.index()).collectives.push(Collective {
                comm,
                op,
                root: None,
                start: call,
                completion: call,
                blocks: true,
                begin_after: 0,
                end_before: 0,
                bytes_sent: 8,
                bytes_received: 8,
            });
        }
    }

    /// Every rank computes, and rank 0 has more to do.
    fn compute(&mut self, extra: Nanos) {
        (0..self.now.len()).for_each(|rank| self.work(rank, "compute", WORK + rank as Nanos % 97));
        self.work(0, "slow", extra);
    }

    /// Rank 0 deals a task to each of the others, and then collects the results.
    fn master(&mut self) {
        let workers = 1..self.now.len();
        let deal = |worker| {
            self.work(0, "slow", WORK);
            let sent = self.send(0, worker);
            self.receive(0, worker, sent);
            self.work(worker, "compute", WORK);
            self.send(worker, 0)
        };
        let results: Vec<_> = workers.clone().map(deal).collect();
        workers.zip(results).for_each(|(worker, sent)| self.receive(worker, 0, sent));
    }

    /// The rows and the columns of a square grid each get a new communicator, and reduce on it.
    fn communicators(&mut self) {
        let side = self.now.len().isqrt();
        self.compute(WORK);
        for [along, across] in [[1, side], [side, 1]] {
            for line in 0..side {
                let comm = self.communicator((0..side).map(|at| line * across + at * along));
                self.collective("MPI_Allreduce", CollectiveOp::AllToAll, comm);
            }
        }
    }

    /// Every rank sends to every other, one distance after another.
    fn all_to_all(&mut self) {
        let ranks = self.now.len();
        self.compute(WORK * ranks as Nanos);
        for distance in 1..ranks {
            let sent: Vec<_> = (0..ranks).map(|r| self.send(r, (r + distance) % ranks)).collect();
            (0..ranks).for_each(|r| self.receive(r, (r + distance) % ranks, sent[r]));
        }
        self.collective("MPI_Alltoall", CollectiveOp::AllToAll, WORLD);
    }

    /// A token goes round the ring, so that each wait follows from the one before.
    fn wavefront(&mut self) {
        let ranks = self.now.len();
        self.work(0, "slow", 2 * WORK * ranks as Nanos);
        for rank in 0..ranks {
            self.work(rank, "compute", WORK);
            let sent = self.send(rank, (rank + 1) % ranks);
            self.receive(rank, (rank + 1) % ranks, sent);
        }
    }
}

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let arguments: Vec<_> = std::env::args().skip(1).collect();
    let [folder, shape, ranks, steps] = &arguments[..] else {
        return Err("usage: shapes FOLDER SHAPE RANKS STEPS".into());
    };
    let step = match &shape[..] {
        "master" => Job::master,
        "communicators" => Job::communicators,
        "all-to-all" => Job::all_to_all,
        "wavefront" => Job::wavefront,
        _ => return Err(format!("there is no shape {shape}").into()),
    };
    let world_size = ranks.parse()?;
    let process =
        |rank| Process { rank: Rank(rank), threads: vec![Timeline::default()], ..<_>::default() };
    let processes = (0..world_size).map(process).collect();
    let run = Run { world_size, complete: true, processes, ..Run::default() };
    let mut job = Job { run, now: vec![0; world_size as usize] };
    job.communicator(0..world_size as usize);
    job.collective("MPI_Init", CollectiveOp::Init, WORLD);
    (0..steps.parse::<u32>()?).for_each(|_| step(&mut job));
    job.collective("MPI_Finalize", CollectiveOp::Finalize, WORLD);
    for (process, &end) in job.run.processes.iter_mut().zip(&job.now) {
        process.threads[0].finish(end);
    }
    Ok(save_otf2(&job.run, 0, &Path::new(folder).join("traces.otf2"), &|_, _| ())?)
}
