//! What holds for every job.

use laggard_model::{CollectiveOp, Nanos, Run};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use crate::job::{Job, US, WORLD, check, dice};
use crate::{naive, prediction};

/// An operation, and three numbers from which its ranks and length follow.
type Step = (u8, usize, usize, Nanos);

fn steps() -> impl Strategy<Value = Vec<Step>> {
    prop::collection::vec((0..18u8, 0..60usize, 0..60usize, 0..50 as Nanos), 1..120)
}

pub fn simulate(ranks: usize, steps: &[Step]) -> Run {
    use CollectiveOp::*;
    let mut job = Job::new(ranks);
    let comms = [WORLD, job.communicator((0..ranks).rev()), job.communicator([ranks - 1, 0])];
    for &(operation, a, b, length) in steps {
        let (rank, other) = (a % ranks, (a + 1 + b % (ranks - 1)) % ranks);
        match operation {
            0..=4 => _ = job.work(rank, ["f", "g", "g/h"][b % 3], length * US),
            5 => job.distribution(rank, &[("f", 0.25), (["g", "k"][b % 2], 0.75)], length * US),
            // Long enough for checkpoints, with waits among them.
            6 => (0..10 * length).for_each(|at| match at % 50 {
                0 => job.message(other, rank),
                _ => _ = job.work(rank, ["f", "k"][at as usize % 2], 40),
            }),
            7..=9 => job.message(rank, other),
            10 => job.rendezvous(rank, other),
            11 => job.shift(1 + b % (ranks - 1)),
            12 => job.halo(),
            _ => {
                let op = [Barrier, AllToAll, OneToAll, AllToOne, Scan][usize::from(operation - 13)];
                job.collective(op, comms[a % 3], b % 2);
            }
        }
    }
    job.finish()
}

fn assert_follows_the_formulas(run: &Run) {
    let (actual, expected) = (naive::tabulate(&check(run)), naive::analyse(run));
    for key in actual.keys().chain(expected.keys()) {
        let [actual, expected] = [&actual, &expected].map(|table| table.get(key).unwrap_or(&0.0));
        assert!(
            (actual - expected).abs() < 2e-9 + 1e-8 * expected,
            "{key:?}: {actual}, not {expected}"
        );
    }
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(2016),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn a_replay_with_no_change_gives_the_recorded_time(
        ranks in 2..12usize,
        steps in steps(),
        seed: u64,
    ) {
        let mut run = simulate(ranks, &steps[..steps.len().min(30)]);
        // Sizes, hosts and clocks that the times do not fit, and a rank that is missing.
        let mut roll = dice(seed);
        let (hosts, tick) = (1 + roll(3), [1, 1, 5 * US][roll(3)]);
        for process in &mut run.processes {
            process.host = roll(hosts) as u32;
            let timeline = &mut process.threads[0];
            timeline.sends.iter_mut().for_each(|send| send.bytes = 1 << roll(18));
            timeline.collectives.iter_mut().for_each(|part| part.bytes_sent = 1 << roll(18));
            timeline.times.iter_mut().for_each(|time| *time -= *time % tick);
        }
        if roll(4) == 0 {
            run.processes.remove(roll(ranks));
        }
        prediction::assert_is_exact(&run, roll(2) == 0);
    }

    #[test]
    fn valid_jobs_follow_the_formulas(ranks in 2..7usize, steps in steps()) {
        assert_follows_the_formulas(&simulate(ranks, &steps));
    }

    #[test]
    fn contradictory_jobs_end_and_conserve_waiting(ranks in 2..7usize, steps in steps(), seed: u64) {
        let (mut run, mut roll) = (simulate(ranks, &steps), dice(seed));
        for process in &mut run.processes {
            process.clock = laggard_model::Clock { id: roll(3) as u32, unaligned: roll(4) == 0 };
            let timeline = &mut process.threads[0];
            let (offset, grain) = (roll(100_000) as Nanos, [1, 1, 5000][roll(3)]);
            timeline.times.iter_mut().for_each(|time| *time = (*time + offset) / grain * grain);
            for _ in 0..roll(4).min(timeline.receives.len()) {
                let [a, b] = [(); 2].map(|()| roll(timeline.receives.len()));
                timeline.receives.swap(a, b);
            }
            timeline.sends.retain(|_| roll(100) > 0);
            timeline.collectives.retain(|_| roll(100) > 0);
        }
        if roll(4) == 0 {
            run.processes.remove(roll(ranks));
        }
        check(&run);
    }
}

#[test]
fn delays_too_large_to_keep_are_computed_again() {
    let names: Vec<_> = (0..256).map(|number| format!("f{number}")).collect();
    let shares: Vec<_> = names.iter().map(|name| (&name[..], 1.0 / 256.0)).collect();
    let mut job = Job::new(3);
    for step in 0..400 {
        job.distribution(0, &shares, 256 * US * (1 + step % 3));
        job.message(0, 1);
        job.message(1, 2);
    }
    assert_follows_the_formulas(&job.finish());
}
