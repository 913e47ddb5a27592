//! A simulator of MPI jobs, and the one way in which the tests analyse them.

#![allow(dead_code, reason = "each test suite uses a part of it")]

use std::collections::BTreeMap;

use laggard_analysis::{Options, WaitKind};
use laggard_diagnose::{diagnose, diagnose_share};
use laggard_model::*;
use laggard_output::Report;

pub const US: Nanos = 1_000;
pub const MS: Nanos = 1_000_000;
/// How long a message travels, and how long a call takes that does not wait.
pub const LATENCY: Nanos = US;
pub const WORLD: CommId = CommId(0);

/// A job under construction. Threads are numbered from 0; the first of them are the ranks' main
/// threads. Each operation moves the threads in it to its end.
pub struct Job {
    pub run: Run,
    pub now: Vec<Nanos>,
    places: Vec<(usize, usize)>,
    paths: BTreeMap<String, PathId>,
}

fn kind_of(name: &str) -> RegionKind {
    match name {
        "[kernel]" => RegionKind::Kernel,
        "[blocked]" | "[sleeping]" => RegionKind::Blocked,
        "[preempted]" => RegionKind::Preempted,
        "[off]" => RegionKind::Unrecorded,
        "[idle]" => RegionKind::IdleThread,
        "omp barrier" => RegionKind::OpenMp,
        _ if name.starts_with("between ") => RegionKind::Unsampled,
        _ if name.starts_with("__") => RegionKind::Library,
        _ if name.starts_with("MPI_") => RegionKind::Mpi,
        _ => RegionKind::Function,
    }
}

impl Job {
    /// The ranks as they leave `MPI_Init`, together.
    pub fn new(ranks: usize) -> Self {
        let mut job = Job::unstarted(ranks);
        job.collective(CollectiveOp::Init, WORLD, 0);
        job
    }

    pub fn unstarted(ranks: usize) -> Self {
        let process = |rank| Process {
            rank: Rank(rank as u32),
            threads: vec![Timeline::default()],
            ..Default::default()
        };
        let processes = (0..ranks).map(process).collect();
        let run = Run { world_size: ranks as u32, complete: true, processes, ..Run::default() };
        let places = (0..ranks).map(|rank| (rank, 0)).collect();
        let mut job = Job { run, now: vec![0; ranks], places, paths: BTreeMap::new() };
        job.communicator(0..ranks);
        job
    }

    pub fn communicator(&mut self, members: impl IntoIterator<Item = usize>) -> CommId {
        let members = members.into_iter().map(|rank| Rank(rank as u32)).collect();
        self.run.communicators.push(Communicator { members, second_group: None });
        CommId(self.run.communicators.len() as u32 - 1)
    }

    /// Starts another thread on a rank.
    pub fn spawn(&mut self, rank: usize) -> usize {
        let threads = &mut self.run.processes[rank].threads;
        self.places.push((rank, threads.len()));
        threads.push(Timeline::default());
        self.now.push(self.now[rank]);
        self.now.len() - 1
    }

    pub fn timeline(&mut self, thread: usize) -> &mut Timeline {
        let (rank, thread) = self.places[thread];
        &mut self.run.processes[rank].threads[thread]
    }

    /// The path below `main` with these names, joined by `/`.
    pub fn path(&mut self, names: &str) -> PathId {
        if let Some(&path) = self.paths.get(names) {
            return path;
        }
        let tree = &mut self.run.tree;
        let path = ["main"].into_iter().chain(names.split('/')).fold(None, |parent, name| {
            let region = tree.region(name, kind_of(name));
            Some(tree.child(parent, region))
        });
        *self.paths.entry(names.to_owned()).or_insert(path.unwrap())
    }

    pub fn spend(&mut self, thread: usize, activity: Activity, time: Nanos) -> Segment {
        let start = self.now[thread];
        self.now[thread] += time;
        self.timeline(thread).begin(start, activity)
    }

    pub fn work(&mut self, thread: usize, path: &str, time: Nanos) -> Segment {
        let path = self.path(path);
        self.spend(thread, path.into(), time)
    }

    /// Sampled work, divided among paths.
    pub fn distribution(&mut self, thread: usize, shares: &[(&str, f32)], time: Nanos) {
        let distribution = SampleDistribution {
            shares: shares.iter().map(|&(path, share)| (self.path(path), share)).collect(),
        };
        let distributions = &mut self.timeline(thread).distributions;
        let known = distributions.iter().position(|known| *known == distribution);
        let id = known.unwrap_or_else(|| {
            distributions.push(distribution);
            distributions.len() - 1
        });
        self.spend(thread, DistributionId(id as u32).into(), time);
    }

    /// A call that cannot end before news from the time `after` has reached it.
    pub fn call(&mut self, thread: usize, path: &str, after: Nanos) -> Segment {
        self.work(thread, path, (after - self.now[thread]).max(0) + LATENCY)
    }

    pub fn envelope(&self, peer: usize) -> Envelope {
        Envelope { comm: WORLD, peer: Rank(self.places[peer].0 as u32), tag: 0 }
    }

    fn side(&self, peer: usize, [start, completion]: [Segment; 2], blocks: bool) -> Message {
        Message {
            envelope: self.envelope(peer),
            start,
            completion,
            blocks,
            is_buffered: false,
            inset: 0,
            bytes: 8,
        }
    }

    /// Records a send, given the calls that start and complete it.
    pub fn sent(&mut self, from: usize, to: usize, calls: [Segment; 2], blocks: bool) {
        let message = self.side(to, calls, blocks);
        self.timeline(from).sends.push(message);
    }

    pub fn received(&mut self, from: usize, to: usize, calls: [Segment; 2], blocks: bool) {
        let message = self.side(from, calls, blocks);
        self.timeline(to).receives.push(message);
    }

    /// An eager send. Returns when it started.
    pub fn send(&mut self, from: usize, to: usize) -> Nanos {
        let start = self.now[from];
        let call = self.call(from, "MPI_Send", 0);
        self.sent(from, to, [call; 2], true);
        start
    }

    pub fn receive(&mut self, from: usize, to: usize, sent: Nanos) {
        let call = self.call(to, "MPI_Recv", sent);
        self.received(from, to, [call; 2], true);
    }

    pub fn message(&mut self, from: usize, to: usize) {
        let sent = self.send(from, to);
        self.receive(from, to, sent);
    }

    pub fn rendezvous(&mut self, from: usize, to: usize) {
        let (sent, posted) = (self.now[from], self.now[to]);
        let call = self.call(from, "MPI_Ssend", posted);
        self.sent(from, to, [call; 2], true);
        self.receive(from, to, sent);
    }

    /// Each rank sends to the one `step` above it, in one `MPI_Sendrecv`.
    pub fn shift(&mut self, step: usize) {
        let (ranks, starts) = (self.run.processes.len(), self.now.clone());
        for rank in 0..ranks {
            let from = (rank + ranks - step) % ranks;
            let call = self.call(rank, "MPI_Sendrecv", starts[from]);
            self.sent(rank, (rank + step) % ranks, [call; 2], false);
            self.received(from, rank, [call; 2], true);
        }
    }

    /// Each rank exchanges messages with both neighbours in a ring, and completes all at once.
    pub fn halo(&mut self) {
        let (ranks, starts) = (self.run.processes.len(), self.now.clone());
        for rank in 0..ranks {
            let peers = [(rank + 1) % ranks, (rank + ranks - 1) % ranks];
            let posts = peers.map(|_| self.call(rank, "halo/MPI_Irecv", 0));
            let sends = peers.map(|_| self.call(rank, "halo/MPI_Isend", 0));
            let done = self.call(
                rank,
                "halo/MPI_Waitall",
                starts[peers[0]].max(starts[peers[1]]) + 3 * LATENCY,
            );
            for (side, peer) in peers.into_iter().enumerate() {
                self.received(peer, rank, [posts[side], done], true);
                self.sent(rank, peer, [sends[side], done], true);
            }
        }
    }

    /// Records a rank's part in a collective, in which it both sends and receives.
    pub fn took_part(
        &mut self,
        rank: usize,
        op: CollectiveOp,
        comm: CommId,
        calls: [Segment; 2],
    ) -> &mut Collective {
        let [start, completion] = calls;
        let (root, blocks, begin_after, end_before, bytes_sent, bytes_received) =
            (None, true, 0, 0, 8, 8);
        let all = &mut self.timeline(rank).collectives;
        all.push(Collective {
            comm,
            op,
            root,
            start,
            completion,
            blocks,
            begin_after,
            end_before,
            bytes_sent,
            bytes_received,
        });
        all.last_mut().unwrap()
    }

    /// A blocking collective. `root` is a position in the communicator.
    pub fn collective(&mut self, op: CollectiveOp, comm: CommId, root: usize) {
        use CollectiveOp::*;
        let members = self.run.communicators[comm.index()].members.clone();
        let starts: Vec<_> = members.iter().map(|rank| self.now[rank.index()]).collect();
        let latest = *starts.iter().max().unwrap();
        for (at, rank) in members.iter().map(|rank| rank.index()).enumerate() {
            let (name, after) = match op {
                Init => ("MPI_Init", latest),
                Finalize => ("MPI_Finalize", latest),
                Barrier => ("MPI_Barrier", latest + (at % 3) as Nanos * 100),
                OneToAll => ("MPI_Bcast", starts[root] + (at % 3) as Nanos * 100),
                AllToOne => ("MPI_Reduce", if at == root { latest } else { 0 }),
                Scan => ("MPI_Scan", *starts[..=at].iter().max().unwrap()),
                AllToAll => ("MPI_Allreduce", latest + (at % 2) as Nanos * 300),
                _ => ("MPI_Other", latest),
            };
            let call = self.call(rank, name, after);
            self.took_part(rank, op, comm, [call; 2]).root =
                matches!(op, OneToAll | AllToOne).then(|| members[root]);
        }
    }

    pub fn barrier(&mut self) {
        self.collective(CollectiveOp::Barrier, WORLD, 0);
    }

    /// The run, with `MPI_Finalize`.
    pub fn finish(mut self) -> Run {
        self.collective(CollectiveOp::Finalize, WORLD, 0);
        self.cut()
    }

    /// The run as it stands.
    pub fn cut(mut self) -> Run {
        for thread in 0..self.now.len() {
            let now = self.now[thread];
            self.timeline(thread).finish(now);
        }
        for process in &mut self.run.processes {
            process.calls.extend(call_totals(&self.run.tree, &process.threads));
        }
        self.run
    }
}

/// The counts and times of a rank's MPI calls, as a loader gives them.
fn call_totals(tree: &CallTree, threads: &[Timeline]) -> Vec<CallTotal> {
    let mut totals = BTreeMap::new();
    for thread in threads {
        for (activity, times) in thread.activities.iter().zip(thread.times.windows(2)) {
            let Ok(path) = activity.path() else { continue };
            if tree.kind(path) == RegionKind::Mpi {
                let function = tree.region_of(path);
                let total = totals.entry(function).or_insert(CallTotal::none(function));
                total.count += 1;
                total.time += times[1] - times[0];
            }
        }
    }
    totals.into_values().collect()
}

/// Analyses a run, and checks what must hold for every run: that the number of workers or
/// processes does not matter, that all waiting is accounted for, and that the findings fit into the
/// time budget.
pub fn check(run: &Run) -> Report {
    let with = |workers| Report::from(diagnose(&mut run.clone(), &Options { workers }, &|_, _| ()));
    let report = with(1);
    for workers in [2, 5] {
        assert!(with(workers) == report, "{workers} workers give another report than one");
    }
    assert!(among_processes(run) == report, "several processes give another report than one");
    let waiting: f64 = report.waits.iter().map(|row| row.seconds).sum();
    let costs: f64 =
        report.delays.iter().map(|row| row.short_term_seconds + row.long_term_seconds).sum();
    let rounding = 1e-9 * (2 + report.delays.len()) as f64 + 1e-7 * waiting;
    assert!(
        (costs + report.unexplained_seconds - waiting).abs() <= rounding,
        "{costs} + {} is not {waiting}",
        report.unexplained_seconds
    );
    let total = report.budget.total_seconds;
    let parts: f64 = report.budget.parts.iter().map(|part| part.seconds).sum();
    assert!((parts - total).abs() <= 1e-7 * (1.0 + total), "{parts} is not {total}");
    let told = report.findings.iter().filter(|own| !matches!(own.kind, "deadlock" | "hang"));
    let lost: f64 = told.map(|finding| finding.seconds).sum();
    assert!(lost <= total * 1.000_001, "the findings have {lost} s of {total} s");
    crate::detail_check::check_detail(run, &report);
    report
}

/// The report of four processes, of which the third has no ranks.
fn among_processes(run: &Run) -> Report {
    let ends = [0, 1, 2, 2, 3].map(|thirds| run.world_size * thirds / 3);
    let report = crate::threads::among(4, |peers| {
        let (mut share, own) = (run.clone(), ends[peers.own()]..ends[peers.own() + 1]);
        share.processes.retain(|process| own.contains(&process.rank.0));
        share.resources.retain(|rank| own.contains(&rank.rank) || run.processes.is_empty());
        diagnose_share(&mut share, &peers, &|_, _| ()).map(Report::from)
    });
    report.unwrap()
}

/// The waits of a millisecond or so and more: kind, last name, rank and milliseconds.
pub fn waits(report: &Report) -> Vec<(WaitKind, &str, u32, u32)> {
    let rows = report.waits.iter().filter(|row| row.seconds > 0.5e-3);
    rows.map(|row| {
        (row.kind, &*row.path[row.path.len() - 1], row.rank, (row.seconds * 1e3).round() as u32)
    })
    .collect()
}

/// The same for delays, over all kinds: last name, rank and milliseconds.
pub fn delays(report: &Report) -> Vec<(&str, u32, u32)> {
    let mut sums = BTreeMap::<_, f64>::new();
    for row in &report.delays {
        *sums.entry((&*row.path[row.path.len() - 1], row.rank)).or_default() +=
            row.short_term_seconds + row.long_term_seconds;
    }
    let sums = sums.into_iter().filter(|sum| sum.1 > 0.5e-3);
    sums.map(|((name, rank), seconds)| (name, rank, (seconds * 1e3).round() as u32)).collect()
}

pub fn notices(report: &Report) -> Vec<&str> {
    report.notices.iter().map(|notice| notice.code).collect()
}

pub fn kinds(report: &Report) -> Vec<&str> {
    report.findings.iter().map(|finding| finding.kind).collect()
}

/// A repeatable sequence of numbers below a bound.
pub fn dice(mut state: u64) -> impl FnMut(usize) -> usize {
    move |bound| {
        state =
            state.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1_442_695_040_888_963_407);
        (state >> 33) as usize % bound
    }
}
