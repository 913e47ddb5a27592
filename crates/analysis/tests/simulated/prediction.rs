//! Replays of simulated jobs, against the same jobs simulated with the change.

use laggard_analysis::Options;
use laggard_diagnose::diagnose;
use laggard_model::{CollectiveOp, Nanos, Rank, Run};
use laggard_output::{PredictionReport, Report};
use laggard_predict::{
    Assumptions, Bandwidth, Notice, PredictError, Prediction, Replay, Scenario, Switches,
};

use crate::job::{Job, LATENCY, MS, US, WORLD, check, dice};

pub fn with_replay<T>(run: &Run, ask: impl FnOnce(&Replay) -> T) -> T {
    ask(&Replay::new(&mut run.clone(), &Options { workers: 2 }, &Assumptions::default()).unwrap())
}

fn scenario(change: impl FnOnce(&mut Scenario)) -> Scenario {
    let mut scenario = Scenario::default();
    change(&mut scenario);
    scenario
}

/// The milliseconds that a change adds.
fn added(run: &Run, change: impl FnOnce(&mut Scenario)) -> f64 {
    let prediction = with_replay(run, |replay| replay.predict(&scenario(change)).unwrap());
    1e3 * (prediction.predicted_seconds - prediction.recorded_seconds)
}

fn milliseconds(run: &Run) -> f64 {
    1e3 * with_replay(run, |replay| replay.recorded_seconds())
}

#[track_caller]
pub fn assert_near(actual: f64, expected: f64, tolerance: f64) {
    assert!(
        (actual - expected).abs() <= tolerance * expected.abs() + 1e-9,
        "{actual}, not {expected}"
    );
}

/// Also checks that the number of workers does not matter.
pub fn assert_is_exact(run: &Run, is_tcp: bool) {
    let mut assumptions = Assumptions::default();
    assumptions.is_tcp = Some(is_tcp);
    let slower = [1, 3].map(|workers| {
        let mut run = run.clone();
        let replay = Replay::new(&mut run, &Options { workers }, &assumptions).unwrap();
        let same = replay.predict(&Scenario::default()).unwrap();
        assert_eq!(same.predicted_seconds, same.recorded_seconds);
        assert!(replay.ideal_network().seconds <= same.recorded_seconds);
        let slower = replay.predict(&scenario(|s| s.added_latency = 1e-3)).unwrap();
        assert_eq!(same.range.low_seconds, same.range.high_seconds);
        let range = slower.range.low_seconds..=slower.range.high_seconds;
        assert!(range.contains(&slower.predicted_seconds));
        slower
    });
    assert_eq!(slower[0], slower[1]);
}

pub fn repeated(ranks: usize, steps: usize, mut step: impl FnMut(&mut Job, usize)) -> Run {
    let mut job = Job::new(ranks);
    (0..steps).for_each(|number| step(&mut job, number));
    job.finish()
}

fn work_all(job: &mut Job, path: &str, mut time: impl FnMut(usize) -> Nanos) {
    (0..job.run.processes.len()).for_each(|rank| _ = job.work(rank, path, time(rank)));
}

pub fn ping_pong(steps: usize) -> Run {
    repeated(2, steps, |job, _| [(0, 1), (1, 0)].into_iter().for_each(|(a, b)| job.message(a, b)))
}

pub fn lockstep(ranks: usize, steps: usize) -> Run {
    repeated(ranks, steps, |job, _| {
        work_all(job, "solve", |_| MS);
        job.collective(CollectiveOp::AllToAll, WORLD, 0);
    })
}

/// Each of two ranks starts its message, works for 5 ms, and then waits for the other's.
fn overlapping(steps: usize) -> Run {
    repeated(2, steps, |job, _| {
        for rank in 0..2 {
            let [post, send] = ["MPI_Irecv", "MPI_Isend"].map(|name| job.call(rank, name, 0));
            job.work(rank, "solve", 5 * MS);
            let done = job.call(rank, "MPI_Waitall", 0);
            job.received(1 - rank, rank, [post, done], true);
            job.sent(rank, 1 - rank, [send, done], true);
        }
    })
}

fn with_sizes(mut run: Run, bytes: u64) -> Run {
    for timeline in run.processes.iter_mut().flat_map(|process| &mut process.threads) {
        timeline.sends.iter_mut().chain(&mut timeline.receives).for_each(|m| m.bytes = bytes);
    }
    run
}

#[test]
fn latency_is_paid_once_a_message_thrice_with_a_handshake_and_once_a_round() {
    let slower = |s: &mut Scenario| s.added_latency = 1e-3;
    assert_near(added(&ping_pong(50), slower), 100.0, 1e-3);
    assert_near(added(&with_sizes(ping_pong(50), 1 << 20), slower), 300.0, 1e-2);
    for (ranks, rounds) in [(2, 1.0), (5, 3.0), (8, 3.0), (64, 6.0)] {
        assert_near(added(&lockstep(ranks, 20), slower), 20.0 * rounds, 1e-2);
    }
    assert_near(added(&ping_pong(50), |s| s.latency = Some(11e-6)), 1.0, 1e-2);
    assert_near(added(&ping_pong(50), |s| s.added_overhead = 1e-3), 200.0, 1e-2);
}

#[test]
fn only_messages_between_hosts_change() {
    let mut run =
        repeated(4, 10, |job, _| (0..4).for_each(|rank| job.message(rank, (rank + 1) % 4)));
    run.processes.iter_mut().for_each(|process| process.host = process.rank.0 / 2);
    // The last message back to rank 0 counts too.
    assert_near(added(&run, |s| s.added_latency = 1e-3), 20.0, 1e-2);
}

#[test]
fn work_hides_latency_up_to_its_length_but_not_a_handshake() {
    let run = overlapping(100);
    assert_eq!(added(&run, |s| s.added_latency = 4e-3), 0.0);
    assert_near(added(&run, |s| s.added_latency = 8e-3), 300.0, 1e-2);
    let curve = with_replay(&run, |replay| replay.latency_curve());
    for (tolerance, expected) in curve.tolerances.iter().zip([5.05e-3, 5.1e-3, 5.25e-3]) {
        assert_near(tolerance.added_latency_seconds.unwrap(), expected, 5e-3);
    }
    assert!(curve.points.is_sorted_by(|a, b| a.seconds <= b.seconds));
    // The request travels during the work, but is answered only in the wait.
    assert_near(added(&with_sizes(run, 1 << 20), |s| s.added_latency = 1e-3), 200.0, 2e-2);
}

#[test]
fn a_test_that_happened_to_succeed_does_not_block() {
    let run = repeated(2, 10, |job, _| {
        for rank in 0..2 {
            let [post, send] = ["MPI_Irecv", "MPI_Isend"].map(|name| job.call(rank, name, 0));
            let tests =
                [(); 5].map(|()| (job.work(rank, "solve", MS), job.call(rank, "MPI_Testall", 0)).1);
            job.received(1 - rank, rank, [post, tests[0]], false);
            job.sent(rank, 1 - rank, [send, tests[0]], false);
        }
    });
    assert_eq!(added(&run, |s| s.added_latency = 4e-3), 0.0);
    assert_near(added(&run, |s| s.added_latency = 7e-3), 20.0, 1e-2);
}

#[test]
fn messages_share_the_links_of_their_hosts() {
    let gather = repeated(5, 1, |job, _| {
        let starts = [1, 2, 3, 4].map(|rank| job.send(rank, 0));
        (1..5).zip(starts).for_each(|(rank, start)| job.receive(rank, 0, start));
    });
    let slow = |s: &mut Scenario| s.bandwidth = Some(Bandwidth::Payload(1e6));
    assert_near(added(&with_sizes(gather, 1000), slow), 4.0, 1e-2);
    let ring = repeated(5, 1, |job, _| job.shift(1));
    assert_near(added(&with_sizes(ring, 1000), slow), 1.0, 1e-2);
}

fn predicted(
    run: &Run,
    assume: impl FnOnce(&mut Assumptions),
    change: impl FnOnce(&mut Scenario),
) -> Result<Prediction, PredictError> {
    let mut assumptions = Assumptions::default();
    assume(&mut assumptions);
    Replay::new(&mut run.clone(), &Options { workers: 2 }, &assumptions)?.predict(&scenario(change))
}

fn added_milliseconds(prediction: &Prediction) -> f64 {
    1e3 * (prediction.predicted_seconds - prediction.recorded_seconds)
}

#[test]
fn hosts_of_a_switch_share_its_uplink() {
    let with_switches = |distance: usize, size: u32| {
        let run = with_sizes(repeated(8, 1, |job, _| job.shift(distance)), 1000);
        let switches = Switches::OfSize(size.try_into().unwrap());
        let narrow = |s: &mut Scenario| {
            s.bandwidth = Some(Bandwidth::Payload(1e6));
            s.uplink = Some(1e6);
        };
        predicted(&run, |a| a.switches = Some(switches), narrow)
    };
    // So many messages leave each switch.
    for (distance, size, leaving) in [(1, 4, 1.0), (2, 4, 2.0), (4, 4, 4.0), (4, 2, 2.0)] {
        assert_near(added_milliseconds(&with_switches(distance, size).unwrap()), leaving, 1e-2);
    }
    assert_eq!(with_switches(1, 8), Err(PredictError::OneSwitch));
}

#[test]
fn a_tcp_connection_opens_and_its_window_grows_once() {
    let trips = |bytes: u64, steps: usize| {
        let run = with_sizes(ping_pong(steps), bytes);
        let slower = predicted(&run, |a| a.is_tcp = Some(true), |s| s.added_latency = 10e-3);
        added_milliseconds(&slower.unwrap()) / 10.0
    };
    assert_near(trips(8, 5), 4.0 + 10.0, 1e-2);
    // Its 42 segments go in windows of 10, 20 and 12, in each direction.
    assert_near(trips(60_000, 1), 4.0 + 2.0 + 8.0, 1e-2);
    assert_near(trips(60_000, 2), 4.0 + 4.0 + 8.0, 1e-2);
}

#[test]
fn transfers_that_work_hid_give_a_wide_range_and_a_notice() {
    let slower = |s: &mut Scenario| s.added_latency = 4e-3;
    let hidden = predicted(&with_sizes(overlapping(100), 4_000), |_| (), slower).unwrap();
    assert_eq!(hidden.predicted_seconds, hidden.recorded_seconds);
    // They may have taken all of the work's 5 ms, and then no latency is hidden.
    assert_near(hidden.range.high_seconds, hidden.recorded_seconds + 0.4, 0.05);
    assert_eq!(hidden.notices, [Notice::BandwidthUnknown]);

    let plain = predicted(&ping_pong(50), |_| (), slower).unwrap();
    assert!(plain.range.high_seconds < 1.1 * plain.range.low_seconds && plain.notices.is_empty());
}

#[test]
fn the_two_directions_of_an_exchange_do_not_take_turns() {
    let run = repeated(2, 10, |job, _| {
        work_all(job, "solve", |rank| MS + rank as Nanos * 50 * US);
        job.shift(1);
    });
    let slow =
        |s: &mut Scenario| (s.latency, s.bandwidth) = (Some(0.0), Some(Bandwidth::Payload(1e8)));
    assert_near(added(&with_sizes(run, 1_000_000), slow), 100.0, 1e-2);
}

#[test]
fn the_recorded_network_is_fitted_and_can_be_made_faster() {
    // 20 µs, and a byte a nanosecond; the large messages make three trips.
    let mut run = repeated(2, 20, |job, step| {
        for (from, to) in [(0, 1), (1, 0)] {
            let flight = if step % 2 == 0 { 20 * US } else { 60 * US + MS };
            let start = job.now[from];
            let call = job.call(
                from,
                "MPI_Send",
                if step % 2 == 0 { 0 } else { start + flight - 21 * US },
            );
            job.sent(from, to, [call; 2], true);
            job.receive(from, to, start + flight - LATENCY);
        }
    });
    for process in &mut run.processes {
        process.threads[0]
            .sends
            .iter_mut()
            .skip(1)
            .step_by(2)
            .for_each(|send| send.bytes = 1_000_000);
    }
    let network = with_replay(&run, |replay| replay.network());
    assert_near(network.latency_seconds.unwrap(), 20e-6, 1e-3);
    assert_near(network.bytes_per_second.unwrap(), 1e9, 2e-2);
    assert_near(added(&run, |s| s.bandwidth = Some(Bandwidth::Times(4.0))), -15.0, 3e-2);
    let measured = |s: &mut Scenario| {
        (s.latency, s.bandwidth) = (Some(10e-6), Some(Bandwidth::Payload(1e9)));
        s.message_times = vec![(8, 10e-6), (1_000_000, 3e-3)];
    };
    assert_near(milliseconds(&run) + added(&run, measured), 20.0 * (3.0 + 0.01), 2e-2);
}

#[test]
fn the_ideal_network_tells_serialisation_from_transfer() {
    let run = repeated(2, 10, |job, _| {
        for (from, to) in [(0, 1), (1, 0)] {
            job.work(from, "solve", 3 * LATENCY);
            job.message(from, to);
        }
    });
    let ideal = with_replay(&run, |replay| replay.ideal_network());
    assert_near(ideal.serialisation_efficiency, 0.5, 1e-3);
    assert_near(ideal.transfer_efficiency, 0.75, 1e-3);
}

/// A halo exchange with noise, in which `extra` gives each rank's time in a function.
fn uneven(steps: usize, extra: impl Fn(usize, usize) -> Nanos) -> Run {
    let mut roll = dice(7);
    repeated(4, steps, |job, step| {
        work_all(job, "solve", |_| MS + roll(200) as Nanos * US);
        for rank in (0..4).filter(|&rank| extra(step, rank) > 0) {
            job.work(rank, "refine", extra(step, rank));
        }
        job.halo();
        if step % 10 == 9 {
            job.barrier();
        }
    })
}

#[test]
fn balancing_gains_what_the_balanced_job_does() {
    let steady = |_, rank| Nanos::from(rank == 1) * 4 * MS;
    let moving = |step: usize, rank| if step % 4 == rank { 2_500 * US } else { 500 * US };
    let even = milliseconds(&uneven(100, |_, _| MS));
    for run in [uneven(100, steady), uneven(100, moving)] {
        let gain = milliseconds(&run) - even;
        assert_near(-added(&run, |s| s.balanced = vec!["refine".into()]), gain, 1e-2);
        let finding = &check(&run).findings[0];
        assert_near(1e3 * finding.saving_seconds, gain, 1e-2);
        assert!(finding.message.contains(" would save about "), "{finding:?}");
        assert!(finding.seconds > 2.0 * finding.saving_seconds);
    }
    let (run, faster) = (uneven(100, steady), uneven(100, |step, rank| steady(step, rank) / 8));
    let gain = milliseconds(&run) - milliseconds(&faster);
    assert_near(-added(&run, |s| s.speedups = vec![("REFINE".into(), 8.0)]), gain, 1e-2);

    let refusal = with_replay(&run, |replay| {
        replay.predict(&scenario(|s| s.balanced = vec!["refin".into()]))
    });
    assert!(
        matches!(&refusal, Err(PredictError::UnknownFunction { suggestions, .. }) if suggestions[..2] == ["refine", "solve"])
    );
}

#[test]
fn ranks_that_send_unlike_numbers_of_messages_are_balanced_too() {
    let job = |extra: fn(usize, usize) -> Nanos| {
        repeated(2, 100, |job, step| {
            work_all(job, "solve", |_| 50 * US);
            for rank in (0..2).filter(|&rank| extra(step, rank) > 0) {
                job.work(rank, "refine", extra(step, rank));
            }
            (0..4).for_each(|_| job.shift(1));
            if step % 7 == 0 {
                job.message(0, 1);
            }
        })
    };
    let steady = job(|_, rank| [3 * MS, MS][rank]);
    let alone = job(|_, rank| [0, 4 * MS][rank]);
    let in_turns = job(|step, rank| [0, 4 * MS][(step + rank) % 2]);
    for run in [steady, alone, in_turns] {
        let gain = milliseconds(&run) - milliseconds(&job(|_, _| 2 * MS));
        assert_near(-added(&run, |s| s.balanced = vec!["refine".into()]), gain, 3e-2);
    }
}

#[test]
fn work_is_balanced_where_one_rank_sends_before_it_and_the_other_after() {
    let run = repeated(2, 50, |job, _| {
        job.message(0, 1);
        job.shift(1);
        work_all(job, "solve", |rank| [6 * MS, 2 * MS][rank]);
        job.shift(1);
        job.message(1, 0);
    });
    assert_near(added(&run, |s| s.balanced = vec!["solve".into()]), -100.0, 1e-2);
}

#[test]
fn waiting_in_a_small_send_or_at_the_root_of_a_broadcast_is_saved_too() {
    let sending = |job: &mut Job| {
        let call = job.call(1, "MPI_Send", job.now[0]);
        job.sent(1, 0, [call; 2], true);
        job.receive(1, 0, 0);
    };
    let broadcasting = |job: &mut Job| {
        for rank in [1, 0] {
            let call = job.call(rank, "MPI_Bcast", job.now[0]);
            job.took_part(rank, CollectiveOp::OneToAll, WORLD, [call; 2]).root = Some(Rank(1));
        }
    };
    for communicate in [sending, broadcasting] {
        let run = repeated(2, 2, |job, _| {
            work_all(job, "solve", |rank| [30 * MS, 10 * MS][rank]);
            communicate(job);
        });
        assert_near(added(&run, |s| s.balanced = vec!["solve".into()]), -20.0, 1e-2);
    }
}

#[test]
fn a_send_that_lasts_until_its_receiver_is_back_in_the_library_ends_sooner_with_it() {
    let run = repeated(2, 20, |job, _| {
        let starts =
            [0, 1].map(|rank| ["MPI_Irecv", "MPI_Isend"].map(|name| job.call(rank, name, 0)));
        work_all(job, "solve", |rank| [6 * MS, 2 * MS][rank]);
        let back = job.now[0];
        for (rank, [post, send]) in starts.into_iter().enumerate() {
            let done = job.call(rank, "MPI_Waitall", back);
            job.received(1 - rank, rank, [post, done], true);
            job.sent(rank, 1 - rank, [send, done], true);
        }
    });
    assert_near(added(&run, |s| s.balanced = vec!["solve".into()]), -40.0, 1e-2);
}

#[test]
fn a_long_run_gets_its_saving_from_windows_and_a_rare_delay_a_bound() {
    let saving = |mut run: Run| {
        let exact = -added(&run, |s| s.balanced = vec!["refine".into()]);
        let findings = [1, 3].map(|workers| {
            Report::from(diagnose(&mut run, &Options { workers }, &|_, _| ())).findings
        });
        assert_eq!(findings[0], findings[1]);
        assert_near(1e3 * findings[0][0].saving_seconds, exact, 3e-2);
        findings[0][0].saving_basis.unwrap()
    };
    assert_eq!(saving(uneven(7_000, |_, rank| Nanos::from(rank == 1) * 4 * MS)), "windows");
    let rare = |step, rank| Nanos::from(rank == 1 && step == 3_009) * 20_000 * MS;
    assert_eq!(saving(uneven(7_000, rare)), "critical_path");
}

#[test]
fn what_is_unsound_is_said() {
    let codes = |run: &Run| {
        with_replay(run, |replay| {
            PredictionReport::from(replay.predict(&Scenario::default()).unwrap())
                .notices
                .iter()
                .map(|n| n.code)
                .collect::<Vec<_>>()
        })
    };
    assert_eq!(codes(&uneven(20, |_, _| 0)), [""; 0]);
    let mut roll = dice(3);
    let mut farm = repeated(4, 40, |job, _| job.message(1 + roll(3), 0));
    assert_eq!(codes(&farm), ["wildcard_receives"]);
    farm.processes[0].wildcards = Some(vec![(WORLD, Some(9))]);
    assert_eq!(codes(&farm), [""; 0]);
    farm.processes[0].wildcards = Some(vec![(WORLD, None)]);
    assert_eq!(codes(&farm), ["wildcard_receives"]);
    let mut lost = ping_pong(10);
    lost.processes[1].threads[0].sends.pop();
    assert_eq!(codes(&lost), ["incomplete_input", "unmatched_messages"]);
}
