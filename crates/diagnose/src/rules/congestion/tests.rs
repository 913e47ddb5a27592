//! The verdict on runs of ten seconds whose signals and calls are made up.

use laggard_analysis::PathTime;
use laggard_model::network::{Connection, Signals};
use laggard_model::resources::{Metric, Reading, Resources, ThreadFacts, ThreadRole};
use laggard_model::{
    CallTotal, CallTree, Collective, CollectiveOp, CommId, Communicator, Process, Rank, RegionKind,
    Run, Segment, Timeline,
};
use laggard_workers::Workers;

use super::judge;
use super::transfer::CriticalTransfer;
use crate::evidence::network::most_crossings;

const RUN_SECONDS: f64 = 10.0;

/// Two ranks that do the same. Times are seconds.
#[derive(Clone, Copy)]
struct Job {
    steps: usize,
    call: &'static str,
    calls: u64,
    /// The time in that call on the critical path.
    critical: f64,
    /// The least round trip and the usual one.
    round_trips: (f64, f64),
    /// The bytes a second in each half of the run.
    rates: [f64; 2],
    /// The time without a CPU, and in how many pieces.
    preempted: (f64, u64),
    stalled: f64,
}

/// Steps of 1 ms, each of which a queue of 18 ms has made 9 ms longer.
const CONGESTED: Job = Job {
    steps: 1000,
    call: "MPI_Allreduce",
    calls: 1000,
    critical: 9.0,
    round_trips: (20e-6, 0.018),
    rates: [3e3; 2],
    preempted: (0.0, 0),
    stalled: 0.0,
};
const STREAM: Job = Job { steps: 100, critical: 10.0, rates: [6e6; 2], ..CONGESTED };

impl Job {
    fn resources(&self, rank: u32) -> Resources {
        let mut resources = Resources::default();
        let mut delivered = 0.0;
        let micros = |seconds: f64| (seconds * 1e6) as u64;
        resources.rank = rank;
        resources
            .threads
            .insert(1, ThreadFacts { tid: 1, role: ThreadRole::Main, ..Default::default() });
        for (time, waited, switches) in [(0, 0, 0), (1, micros(self.preempted.0), self.preempted.1)]
        {
            let values =
                vec![(Metric::ThreadRunQueue, 1, waited), (Metric::ThreadInvoluntary, 1, switches)];
            resources.add(&Reading { time, values });
        }
        for second in 0..=10 {
            let time = micros(second as f64);
            let rate = self.rates[usize::from(second >= 5)];
            resources.signals.push(Signals {
                time,
                connections: vec![Connection {
                    round_trip: micros(self.round_trips.1) as u32,
                    least_round_trip: micros(self.round_trips.0) as u32,
                    delivered: delivered as u64,
                    busy: time,
                    in_flight: (rate * self.round_trips.1 / 1500.0) as u32 + 1,
                    id: 7,
                    ..Connection::default()
                }],
                ports: vec![("mlx5_0/1".into(), micros(self.stalled) * second / 10)],
                is_partial: false,
                ..Signals::default()
            });
            delivered += rate;
        }
        resources
    }

    /// By how many seconds it is said to have been slowed.
    fn loss(self) -> Option<f64> {
        let step = Collective {
            comm: CommId(0),
            op: CollectiveOp::AllToAll,
            root: None,
            start: Segment(0),
            completion: Segment(0),
            blocks: true,
            begin_after: 0,
            end_before: 0,
            bytes_sent: 8,
            bytes_received: 8,
        };
        let thread = Timeline { collectives: vec![step; self.steps], ..Timeline::default() };
        let mut tree = CallTree::default();
        let function = tree.region(self.call, RegionKind::Mpi);
        let path = tree.child(None, function);
        let calls = vec![CallTotal { function, count: self.calls, time: 0, bytes_sent: 0 }];
        let run = Run {
            world_size: 2,
            tree,
            communicators: vec![Communicator {
                members: vec![Rank(0), Rank(1)],
                second_group: None,
            }],
            processes: vec![Process { threads: vec![thread], calls, ..Process::default() }; 2],
            resources: vec![self.resources(0), self.resources(1)],
            ..Run::default()
        };
        let critical = [PathTime { time: (self.critical * 1e9) as i64, rank: 0, path: path.0 }];
        let crossings = most_crossings(laggard_analysis::Slice::whole(&run), &Workers::default());
        let transfer = CriticalTransfer::of(&run, &critical, RUN_SECONDS, crossings);
        judge(&run, &transfer, RUN_SECONDS).map(|found| (found.seconds / 2.0).round())
    }
}

#[test]
fn small_messages_in_a_queue_are_congested() {
    assert_eq!(CONGESTED.loss(), Some(9.0));
    // The queue never emptied.
    assert_eq!(Job { round_trips: (0.013, 0.018), ..CONGESTED }.loss(), Some(9.0));
    // The ranks took turns on one CPU while they waited.
    assert_eq!(Job { preempted: (5.0, 1_000_000), ..CONGESTED }.loss(), Some(9.0));
    assert_eq!(Job { call: "MPI_Test", calls: 1_000_000, ..CONGESTED }.loss(), Some(9.0));
}

#[test]
fn long_round_trips_with_another_reason_are_not() {
    for (reason, job) in [
        ("delayed acknowledgements", Job { critical: 0.05, ..CONGESTED }),
        ("distance", Job { round_trips: (0.018, 0.019), ..CONGESTED }),
        ("no CPU", Job { preempted: (5.0, 1200), ..CONGESTED }),
        ("rare polls", Job { call: "MPI_Test", calls: 1100, ..CONGESTED }),
        ("files", Job { call: "MPI_File_write_all", ..CONGESTED }),
        ("its own steps on a slow link", Job { rates: [6e5; 2], ..CONGESTED }),
        ("its own stream", STREAM),
    ] {
        assert_eq!(job.loss(), None, "{reason}");
    }
}

#[test]
fn a_stream_that_lost_part_of_its_rate_to_a_queue_is_congested() {
    let halved = Job { rates: [6e6, 2.4e6], ..STREAM };
    assert_eq!(halved.loss(), Some(3.0));
    assert_eq!(Job { round_trips: (20e-6, 200e-6), ..halved }.loss(), None);
}

#[test]
fn a_stalled_port_costs_no_more_than_the_run_waited() {
    let stalled = Job { round_trips: (20e-6, 20e-6), stalled: 4.0, ..CONGESTED };
    assert_eq!(
        [9.0, 2.0, 0.1].map(|critical| Job { critical, ..stalled }.loss()),
        [Some(4.0), Some(2.0), None]
    );
}
