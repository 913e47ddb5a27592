//! What the user is told.

use laggard_model::{CollectiveOp, Nanos, SourceLine};
use laggard_output::Report;

use crate::job::{Job, MS, US, WORLD, check, dice, kinds};

/// 100 steps of 10 ms of balanced work with a little noise on four ranks, plus `extra`.
pub fn steps(mut job: Job, mut extra: impl FnMut(&mut Job, usize)) -> Report {
    let mut roll = dice(7);
    for step in 0..100 {
        (0..4).for_each(|rank| _ = job.work(rank, "step/heavy", 10 * MS + roll(400) as Nanos * US));
        extra(&mut job, step);
        job.barrier();
    }
    check(&job.finish())
}

#[test]
fn noise_is_not_a_delay() {
    let report = steps(Job::new(4), |_, _| ());
    assert_eq!(kinds(&report), ["balanced"]);
    assert!(report.efficiency.parallel.unwrap() > 0.98);
}

#[test]
fn a_delay_is_merged_across_paths_and_names_its_function_place_and_cost() {
    let mut job = Job::new(4);
    let path = job.path("step/refine");
    job.run.tree.set_source(path, SourceLine { file: "src/mesh.c".into(), line: 42 });
    let report = steps(job, |job, _| {
        (0..4).for_each(|rank| _ = job.work(rank, "other/light", MS));
        job.distribution(
            2,
            &[
                ("step/refine", 0.5),
                ("step/refine/__exp_fma/[kernel]", 0.25),
                ("other/refine/libm.so+0x1f", 0.25),
            ],
            4 * MS,
        );
    });
    let [finding] = &report.findings[..] else { panic!("{:?}", report.findings) };
    assert_eq!(
        (finding.kind, finding.function.as_deref(), &finding.ranks[..]),
        ("delay", Some("refine"), &[2][..])
    );
    assert_eq!(finding.source.as_deref(), Some("src/mesh.c:42"));
    assert!((finding.seconds - 1.2).abs() < 0.04, "{}", finding.seconds);
    assert!(
        finding.message.contains("at MPI_Barrier in main, on ranks 0-1, 3"),
        "{}",
        finding.message
    );
    let efficiency = &report.efficiency;
    assert!((efficiency.load_balance.unwrap() - 12.2 / 15.2).abs() < 0.005);
    assert!(efficiency.communication.unwrap() > 0.999);
    let top =
        report.critical_imbalance.iter().max_by(|a, b| a.seconds.total_cmp(&b.seconds)).unwrap();
    assert_eq!((top.path.join("/"), top.seconds), ("main/step/refine".into(), 0.15));
}

#[test]
fn helpers_roll_up_and_say_how_the_time_was_spent() {
    let cases = [
        ("output/__GI___libc_write/[kernel]", "output", "io"),
        ("output/fwrite/__internal/[blocked]", "output", "io"),
        ("nap/usleep/__GI___nanosleep/[blocked]", "nap", "sleeping"),
        ("dump/fprintf", "dump", "formatting"),
        ("dump/fprintf/[kernel]", "dump", "io"),
        ("dump/std::ostream::_M_insert<double>", "dump", "formatting"),
        ("nap/[blocked]", "nap", "blocked"),
        ("touch/[kernel]", "touch", "kernel"),
        ("spin/MPI_Wtime/clock_gettime/[vdso]", "spin", "computing"),
        ("sort/__qsort/compare", "compare", "computing"),
        ("fill/std::vector<double>::push_back/memcpy", "fill", "computing"),
        ("MPI_Pack", "MPI_Pack", "mpi"),
        ("between MPI_Barrier and MPI_Barrier", "between MPI_Barrier and MPI_Barrier", "unsampled"),
    ];
    for (path, function, spent) in cases {
        let finding = steps(Job::new(4), |job, _| _ = job.work(0, path, 3 * MS)).findings.remove(0);
        assert_eq!(
            (finding.kind, finding.function.as_deref(), finding.spent),
            ("delay", Some(function), Some(spent))
        );
        assert_eq!(finding.message.contains("too few samples"), spent == "unsampled");
    }
}

#[test]
fn preemption_is_not_the_fault_of_the_function_that_ran() {
    let report = steps(Job::new(4), |job, _| _ = job.work(3, "step/heavy/[preempted]", 5 * MS));
    assert_eq!(kinds(&report), ["cpu_contention"]);
    assert_eq!((&report.findings[0].function, &report.findings[0].ranks[..]), (&None, &[3][..]));
}

#[test]
fn an_imbalance_that_moves_is_described_so() {
    let finding =
        steps(Job::new(4), |job, step| _ = job.work(step % 4, "front", 5 * MS)).findings.remove(0);
    assert_eq!(
        (finding.function.as_deref(), &finding.ranks[..]),
        (Some("front"), &[0, 1, 2, 3][..])
    );
    assert!(finding.message.contains("moves from rank to rank"), "{}", finding.message);
}

#[test]
fn a_slow_start_does_not_drown_the_cause() {
    for has_init in [true, false] {
        let start = || {
            let mut job = Job::unstarted(4);
            for (rank, time) in [MS, MS, 5000 * MS, MS].into_iter().enumerate() {
                if has_init {
                    let call = job.work(rank, "MPI_Init", time);
                    job.took_part(rank, CollectiveOp::Init, WORLD, [call; 2]);
                } else {
                    job.now[rank] = time;
                }
            }
            job
        };
        let report = steps(start(), |job, _| _ = job.work(0, "refine", 3 * MS));
        assert_eq!(kinds(&report), ["delay"]);
        assert_eq!(report.findings[0].function.as_deref(), Some("refine"));
        assert_eq!(kinds(&steps(start(), |_, _| ())), ["balanced"]);
    }
}

#[test]
fn time_in_mpi_that_is_not_waiting_is_reported() {
    let report = steps(Job::new(4), |job, _| {
        (0..4).for_each(|rank| _ = job.work(rank, "transpose/MPI_Alltoall", 8 * MS))
    });
    assert_eq!(kinds(&report), ["mpi_time"]);
    assert!(report.findings[0].message.contains("MPI_Alltoall, mostly from transpose"));
}

#[test]
fn a_run_is_not_called_balanced_if_its_input_hides_waiting() {
    let mut job = Job::new(4);
    job.run
        .notices
        .push(laggard_model::Notice::CallsWithoutRecords { functions: vec!["MPI_Wait".into()] });
    let report =
        steps(job, |job, _| (0..4).for_each(|rank| _ = job.work(rank, "MPI_Wait", 8 * MS)));
    assert_eq!(kinds(&report), ["mpi_time"]);
    assert!(report.findings[0].message.contains("may include waiting"));
}

#[test]
fn many_small_causes_are_one_finding() {
    let report = steps(Job::new(4), |job, step| _ = job.work(0, &format!("f{step}"), 5 * MS));
    assert_eq!(kinds(&report), ["delay"]);
    assert_eq!(
        (report.findings[0].function.as_deref(), &report.findings[0].ranks[..]),
        (Some("main"), &[0][..])
    );
}

#[test]
fn the_first_of_a_chain_is_blamed_for_the_last() {
    let mut job = Job::new(3);
    job.work(0, "slow", 10 * MS);
    job.message(0, 1);
    job.message(1, 2);
    let report = check(&job.finish());
    assert_eq!(report.findings[0].ranks, [0]);
    let row = report.delays.iter().find(|row| &*row.path[1] == "slow").unwrap();
    assert!(
        (row.short_term_seconds - 0.01).abs() < 1e-5 && (row.long_term_seconds - 0.01).abs() < 1e-5
    );
}

#[test]
fn an_imbalance_behind_messages_that_move_only_inside_mpi_is_a_delay() {
    let mut job = Job::new(2);
    for _ in 0..10 {
        let starts = [0, 1].map(|rank| job.call(rank, "MPI_Isendrecv", 0));
        job.work(0, "solve", 30 * MS);
        job.work(1, "solve", 10 * MS);
        let both_in_mpi = job.now[0];
        for (rank, start) in starts.into_iter().enumerate() {
            let calls = [start, job.call(rank, "MPI_Wait", both_in_mpi)];
            job.sent(rank, 1 - rank, calls, true);
            job.received(1 - rank, rank, calls, true);
        }
    }
    let report = check(&job.finish());
    assert_eq!(kinds(&report), ["delay"]);
    let finding = &report.findings[0];
    assert_eq!((finding.function.as_deref(), &finding.ranks[..]), (Some("solve"), &[0][..]));
    assert!((0.095..0.105).contains(&finding.saving_seconds), "{finding:?}");
}
