//! `laggard govern`, and what the report says of congestion.

use crate::harness::{Mpi, Outcome, on_each_mpi, shell};
use crate::report::{Report, number, path};
use crate::testbed::Testbed;

const HELD: &str = "[held back by the governor]";

/// Runs `network.c` with a port that it stalls itself. In `command`, `$0` is Laggard.
fn with_stalls(mpi: &Mpi, command: &str) -> Outcome {
    let script = format!(
        "port=sys/class/infiniband/mlx5_0/ports/1; mkdir -p $port/counters
         echo '8 Gb/sec (1X QDR)' >$port/rate; echo 0 >$port/counters/port_xmit_wait
         export LAGGARD_TEST_MACHINE=$PWD; MPIRUN=\"$1 -n 2\"; {command} $2 stalls"
    );
    let program = mpi.build("network.c", &[]);
    shell(&script, &[&mpi.tool("mpirun"), program.to_str().unwrap()]).succeeded()
}

/// Runs a case of `network.c` on two hosts. `laggard` is what goes before the program.
fn on_link(testbed: &Testbed, mpi: &Mpi, laggard: &str, case: &str) -> Outcome {
    let program = mpi.build("network.c", &[]);
    let script = format!(
        "$MPIRUN -n 2 env UCX_TLS=tcp,self $LAGGARD {laggard} -- {} {case}",
        program.display()
    );
    testbed.run(mpi, 2, "", &script).succeeded()
}

#[test]
fn the_program_keeps_its_arguments_streams_and_status() {
    let script =
        r#"echo in | "$0" govern --sensitivity 1.5 -- sh -c 'cat; echo "$1"; exit 7' - 'a b'"#;
    let outcome = shell(script, &[]);
    assert_eq!(
        (outcome.status.code(), &*outcome.stdout, &*outcome.stderr),
        (Some(7), "in\na b\n", "")
    );
}

#[test]
fn a_sensitivity_is_a_number_or_a_saved_file() {
    let given = |word: &str, file: &str| {
        let script =
            r#"printf "$2" >saved; "$0" govern --sensitivity "$1" -- printenv LAGGARD_SENSITIVITY"#;
        let outcome = shell(script, &[word, file]);
        (outcome.status.code().unwrap(), outcome.stdout + &outcome.stderr)
    };
    assert_eq!(given("0.25", ""), (0, "0.25\n".into()));
    assert_eq!(
        given("saved", r#"\357\273\277{"method": "x",\r\n"sensitivity": 45}"#),
        (0, "45\n".into())
    );
    for (word, file, cause) in [
        ("-1", "", "is not from 0 to"),
        ("NaN", "", "is not from 0 to"),
        ("1,5", "", "no number, and no file"),
        ("saved", "sensitivity 45", "not JSON: expected value at line 1"),
        ("saved", r#"{"sensitivity": null}"#, "no number under"),
    ] {
        let (code, said) = given(word, file);
        assert!(
            code == 1 && said.contains(cause) && said.contains("laggard sensitivity RUN"),
            "{said}"
        );
    }
}

#[test]
fn a_folder_gives_each_program_its_sensitivity_and_stops_no_job() {
    let given = |files: &str, command: &str| {
        let script = format!(
            r#"mkdir site; cd site; echo notes >README; {files}
               cd ..; ln -s "$(command -v printenv)" link
               "$0" govern --sensitivity site -- {command} LAGGARD_SENSITIVITY; true"#
        );
        let outcome = shell(&script, &[]).succeeded();
        outcome.stdout + &outcome.stderr
    };
    let saved = r#"echo '{"sensitivity": 7, "program": "printenv"}' >a; echo 1 >default.json"#;
    for command in ["printenv", "./link", "nice -n 1 printenv"] {
        assert_eq!(given(saved, command), "7\n", "{command}");
    }
    assert_eq!(given(&format!("{saved}; echo 3 >printenv.json"), "printenv"), "3\n");
    assert_eq!(given("echo 9 >other.json; echo 1 >default.json", "printenv"), "1\n");
    for (files, cause) in [
        ("echo 9 >other.json", "site has no sensitivity for printenv"),
        ("echo high >printenv.json", "printenv.json: it is not JSON"),
    ] {
        let said = given(files, "printenv");
        assert!(said.contains("the job runs ungoverned") && said.contains(cause), "{said}");
    }
}

#[test]
fn a_stalled_port_spaces_all_kinds_of_sends_and_the_report_blames_the_governor() {
    let orders = [
        "$0 run --no-report -o out -- $MPIRUN $0 govern --sensitivity 0 --",
        "$MPIRUN $0 govern --sensitivity 0 -- $0 record -o out --",
    ];
    for (mpi, command) in Mpi::all().iter().cycle().zip(orders) {
        let report: Report = with_stalls(mpi, command).report().whole();
        let governed = report.finding("governed");
        assert!(governed["ranks"][0] == 0 && number(&governed["seconds"]) > 0.0);
        for function in ["by_send", "by_collective", "by_persistent"] {
            let held = format!("{function}/{HELD}");
            assert!(report.rows("delays").any(|row| path(row).ends_with(&held)), "{held}");
        }
        assert!(report.rows("calls").all(|row| row["function"] != HELD));
        assert!(report.rows("findings").all(|finding| finding["function"] != HELD));
    }
}

#[test]
fn the_librarys_socket_is_paced_and_freed_and_the_programs_own_is_left_alone() {
    let Some(testbed) = Testbed::up_at(100) else { return };
    on_each_mpi(|mpi| {
        let outcome = on_link(&testbed, mpi, "govern --sensitivity 0", "paced");
        assert_eq!(outcome.folder.path().read_dir().unwrap().count(), 0);
        assert!(outcome.said().is_empty());
    });
}

#[test]
fn only_a_run_that_other_traffic_slowed_is_told_of_congestion() {
    let Some(testbed) = Testbed::up_at(100) else { return };
    let run = |case| on_link(&testbed, &Mpi::any(), "record -o out", case);
    for case in ["steps", "filling"] {
        let report = run(case).report();
        assert!(!report.has_finding("congestion"), "{case}: {}", report.0["findings"]);
    }
    let congested = run("congested");
    let (report, seconds) = (congested.report(), congested.figure("seconds"));
    let lost = number(&report.finding("congestion")["seconds"]) / 2.0;
    // The steps' own sleeps take 0.6 s, and longer on a busy machine.
    assert!(lost > 0.15 * seconds && lost < seconds - 0.5, "{lost} of {seconds}");
}

#[test]
fn a_stall_counter_that_has_stopped_gets_a_notice() {
    let script = r#"port=sys/class/infiniband/mlx5_0/ports/1; mkdir -p $port/counters
        echo '200 Gb/sec (4X HDR)' >$port/rate; echo 4294967295 >$port/counters/port_xmit_wait
        LAGGARD_TEST_MACHINE=$PWD "$0" run -o out -- "$@""#;
    let words = crate::resources::job(&Mpi::any(), "ring").words();
    let outcome = shell(script, &words.iter().map(String::as_str).collect::<Vec<_>>()).succeeded();
    assert!(outcome.report().notices().contains(&"stall_counter_stopped"));
    assert!(outcome.stderr.contains("mlx5_0/1"));
}
