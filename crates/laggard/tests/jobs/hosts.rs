//! Jobs on several hosts: every rank is reached, and the hosts' clocks are brought together.

use std::path::PathBuf;

use crate::harness::{Mpi, Outcome, on_each_mpi};
use crate::report::Report;
use crate::testbed::{Testbed, is_open_mpi};

/// The messages that a rank of `hosts.c` receives.
const STEPS: f64 = 80.0;
const RUN: &str = "$LAGGARD run --no-report -o out --";

/// Asserts that both ranks were recorded to their end, and printed `line`.
#[track_caller]
fn check_reached(outcome: Outcome, line: &str) {
    let outcome = outcome.succeeded();
    assert_eq!(outcome.stdout.matches(line).count(), 2);
    assert_eq!(outcome.report().whole().0["run"]["ranks"], 2);
}

/// Asserts that the report has the waiting that the ranks measured themselves. On a busy machine a
/// message can take a time slice, so the bound is loose; the error is printed.
#[track_caller]
fn check_waits(outcome: &Outcome, report: &Report, ranks: u32) {
    for rank in 0..ranks {
        let truth = outcome.figure(&format!("waited_{rank}"));
        let error = (report.waiting(rank, "receive", "late_sender") - truth) / STEPS;
        eprintln!("clock error: {:.1} µs a message on rank {rank}", error * 1e6);
        assert!(error.abs() < 2e-4 + 0.25 * truth / STEPS);
    }
}

/// The one folder that `laggard record` chose.
fn chosen_folder(outcome: &Outcome) -> PathBuf {
    let entries = outcome.folder.path().read_dir().unwrap();
    let folders: Vec<_> = entries.map(|entry| entry.unwrap().path()).collect();
    assert_eq!(folders.len(), 1, "{folders:?}");
    folders[0].clone()
}

#[test]
fn run_reaches_remote_ranks_and_keeps_the_users_own_variables() {
    let Some(testbed) = Testbed::up() else { return };
    on_each_mpi(|mpi| {
        let own_preload = "own=1 preload=1";
        // Intel MPI cannot do without these two.
        let kept =
            "-genv FI_PROVIDER_PATH $FI_PROVIDER_PATH -genv LD_LIBRARY_PATH $LD_LIBRARY_PATH";
        let without_environment =
            format!("$MPIRUN -genvnone ${{I_MPI_ROOT:+{kept}}} -genv OWN 1 -n 2 $APP environment");
        let cases: &[_] = match is_open_mpi(mpi) {
            true => &[
                ("sh -c 'OWN=1 $MPIRUN -x OWN -n 2 $APP environment'", "own=1"),
                ("$MPIRUN --mca mca_base_env_list OWN=1 -n 2 $APP environment", "own=1"),
                ("sh -c 'echo -x OWN=1 >tune; $MPIRUN --tune tune -n 2 $APP environment'", "own=1"),
                ("$MPIRUN -x OWN=1 -x LD_PRELOAD=libanl.so.1 -n 2 $APP environment", own_preload),
                ("$MPIRUN -n 1 $APP environment : -H host2 -n 1 $APP environment", "own="),
            ],
            false => &[
                ("sh -c 'OWN=1 $MPIRUN -n 1 $APP environment : -n 1 $APP environment'", "own=1"),
                (&without_environment, "own=1"),
                (
                    "$MPIRUN -genv OWN 1 -genv LD_PRELOAD libanl.so.1 -n 2 $APP environment",
                    own_preload,
                ),
            ],
        };
        for (command, line) in cases {
            check_reached(testbed.run(mpi, 2, "", &format!("{RUN} {command}")), line);
        }
    });
}

#[test]
fn a_launch_agent_from_open_mpis_settings_is_still_used() {
    let Some(testbed) = Testbed::up() else { return };
    for mpi in Mpi::all().into_iter().filter(is_open_mpi) {
        let script = format!(
            "export HOME=$PWD; mkdir .openmpi .prte
             echo 'orte_launch_agent = env OWN=remote orted' >.openmpi/mca-params.conf
             echo 'prte_launch_agent = env OWN=remote prted' >.prte/mca-params.conf
             {RUN} $MPIRUN -n 2 $APP environment"
        );
        let outcome = testbed.run(&mpi, 2, "", &script);
        assert!(outcome.stdout.contains("own=remote"));
        check_reached(outcome, "own=");
    }
}

#[test]
fn any_folder_name_reaches_all_hosts_also_through_other_daemons() {
    let Some(testbed) = Testbed::up() else { return };
    let name = r#"a b;$(c)"é,%41"#;
    let script = format!(
        "export OMPI_MCA_routed_radix=1 PRTE_MCA_rml_base_radix=1
         $LAGGARD run -o '{name}' -- $MPIRUN -n 3 $APP environment"
    );
    let outcome = testbed.run(&Mpi::any(), 3, "", &script).succeeded();
    Report::of(&outcome.folder.path().join(name), &[]).whole();
}

#[test]
fn slurm_starts_recorded_ranks_whatever_it_exports() {
    let Some(testbed) = Testbed::up() else { return };
    let (slurm, open_mpi) = (testbed.start_slurm(), Mpi::debian("openmpi"));
    let mpich = Mpi::debian("mpich");
    for (mpi, command, line) in [
        (&open_mpi, "srun -N 2 --mpi=pmix", "own=1"),
        (&mpich, "srun -N 2 --mpi=pmi2 --export=NONE", "own= "),
        (&mpich, "srun -N 2 --mpi=pmi2 --export OWN,LD_PRELOAD=libanl.so.1", "own=1 preload=1"),
        // In an allocation `mpirun` starts its daemons with `srun`, not through a shell.
        (&open_mpi, "salloc -N 2 mpirun.openmpi --bind-to none -N 1", "own=1"),
    ] {
        let script = format!("{slurm}; OWN=1 {RUN} {command} $APP environment");
        check_reached(testbed.run(mpi, 2, "", &script), line);
    }
    let srun = "srun -N 2 --mpi=pmi2";
    let script =
        format!("{slurm}; OWN=1 SLURM_EXPORT_ENV=NONE {RUN} sh -c '{srun} $APP environment'");
    check_reached(testbed.run(&mpich, 2, "", &script), "own= ");

    let script = format!("{slurm}; {srun} $LAGGARD record -- $APP environment");
    Report::of(&chosen_folder(&testbed.run(&mpich, 2, "", &script).succeeded()), &[]).whole();
}

#[test]
fn record_chooses_one_folder_on_all_hosts_and_for_all_programs() {
    let Some(testbed) = Testbed::up() else { return };
    on_each_mpi(|mpi| {
        let second = if is_open_mpi(mpi) { "-H host2" } else { "" };
        let rank = "-n 1 $LAGGARD record --";
        let script =
            &format!("$MPIRUN {rank} $APP environment : {second} {rank} env $APP environment");
        Report::of(&chosen_folder(&testbed.run(mpi, 2, "", script).succeeded()), &[]).whole();
    });
}

#[test]
fn waits_are_right_with_clocks_hours_apart_and_drifting() {
    let Some(testbed) = Testbed::up() else { return };
    let all = Mpi::all();
    let cases = [
        ("ring", 2, "10800,0"),
        ("ring", 2, "-10800,1000"),
        ("ring", 3, "3600,-500"),
        ("one_way", 2, "10800,-1000"),
        ("one_way", 2, "-10800,1000"),
        ("backlog", 2, "-10800,100"),
    ];
    for ((case, ranks, clock), mpi) in cases.into_iter().zip(all.iter().rev().cycle()) {
        let script = format!("LAGGARD_TEST_CLOCK={clock} {RUN} $MPIRUN -n {ranks} $APP {case}");
        let outcome = testbed.run(mpi, ranks, "", &script).succeeded();
        let report = outcome.report();
        assert_eq!(report.notices(), ["clock_corrected"]);
        assert!(report.0["run"]["seconds"].as_f64().unwrap() < 120.0);
        check_waits(&outcome, &report, ranks);
    }
}

#[test]
fn also_in_a_job_that_is_killed() {
    let Some(testbed) = Testbed::up() else { return };
    let script = format!("LAGGARD_TEST_CLOCK=-7200,1000 {RUN} $MPIRUN -n 2 $APP killed");
    let outcome = testbed.run(&Mpi::any(), 2, "", &script);
    let report = outcome.report();
    assert!(!outcome.status.success());
    assert!(
        report.notices().contains(&"incomplete") && report.notices().contains(&"clock_corrected")
    );
    assert!(report.0["run"]["seconds"].as_f64().unwrap() < 120.0);
    check_waits(&outcome, &report, 2);
}

#[test]
fn a_shifted_monotonic_clock_and_folders_on_local_disks_do_no_harm() {
    let Some(testbed) = Testbed::up() else { return };
    let script = "$LAGGARD run -o disk/out -- $MPIRUN -n 2 $APP ring
                  mkdir out; cp disk.host*/out/rank-* out";
    let outcome = testbed
        .run(&Mpi::any(), 2, "TESTBED_SKEW=9000 TESTBED_LOCAL=$PWD/disk", script)
        .succeeded();
    assert!(outcome.stderr.contains("Nothing is recorded of rank 1"));
    let report = outcome.report();
    assert_eq!(report.0["run"]["complete"], true);
    check_waits(&outcome, &report, 2);
}

#[test]
fn a_host_that_cannot_see_the_probe_runs_its_ranks_all_the_same() {
    let Some(testbed) = Testbed::up() else { return };
    let script = "export XDG_CACHE_HOME=$PWD/disk
                  $LAGGARD run -o out -- $MPIRUN -n 2 $APP environment
                  $MPIRUN -x XDG_CACHE_HOME -n 2 $LAGGARD record -o whole -- $APP environment";
    let outcome =
        testbed.run(&Mpi::debian("openmpi"), 2, "TESTBED_LOCAL=$PWD/disk", script).succeeded();
    assert_eq!(outcome.stdout.matches("own=").count(), 4);
    assert!(outcome.report().0["notices"][0]["message"].to_string().contains("`laggard record`"));
    Report::of(&outcome.folder.path().join("whole"), &[]).whole();
}

#[test]
fn a_rank_that_is_not_recorded_hangs_neither_job_nor_report() {
    on_each_mpi(|mpi| {
        let program = mpi.build("hosts.c", &[]);
        let script = r#"$1 -n 1 $2 ring : -n 2 "$0" record -o out -- $2 ring"#;
        let arguments = [&mpi.tool("mpirun"), program.to_str().unwrap()];
        let outcome = crate::harness::shell(script, &arguments).succeeded();
        let report = outcome.report();
        assert_eq!(report.notices(), ["missing_ranks", "unmatched_messages"]);
        assert_eq!(report.calls(1, "MPI_Recv").0, STEPS as u64);
        let ratio = report.waiting(2, "MPI_Recv", "late_sender") / outcome.figure("waited_2");
        assert!((0.8..1.2).contains(&ratio), "{ratio}");
    });
}

#[test]
fn a_launchers_name_for_a_job_may_come_again() {
    let program = Mpi::any().build("hosts.c", &[]);
    let script = r#"export PALS_APID=7 PALS_RANKID=0
                    "$0" record -- $1 && "$0" record -- $1"#;
    let outcome = crate::harness::shell(script, &[program.to_str().unwrap()]).succeeded();
    assert_eq!(Report::of(&chosen_folder(&outcome), &[]).notices(), ["several_jobs"]);
}
