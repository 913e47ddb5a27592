//! OTF2 as it is found: other people's traces, and their oddities one at a time.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;
use std::sync::atomic::{AtomicU64, Ordering};

use laggard_load::{find_otf2_anchor, load_otf2};
use laggard_model::{Clock, Ending, Run, StopCause};
use tempfile::tempdir;

use crate::script::Script;
use crate::{MILLISECOND, codes, load, notice, report, segments, traces};

/// `rank_of` gives the rank of a location.
pub fn assert_calls_as_printed(run: &Run, anchor: &Path, rank_of: fn(u64) -> u32) {
    let text = traces::otf2_print(&[], anchor);
    let mut printed = BTreeMap::new();
    for line in text.lines().filter(|line| line.starts_with("ENTER") && line.contains("\"MPI_")) {
        let rank = rank_of(line.split_whitespace().nth(1).unwrap().parse().unwrap());
        *printed.entry((rank, line.split('"').nth(1).unwrap())).or_default() += 1;
    }
    let mut loaded = BTreeMap::new();
    for process in &run.processes {
        for call in &process.calls {
            loaded.insert((process.rank.0, run.tree.region_name(call.function)), call.count);
        }
    }
    assert!(!loaded.is_empty());
    assert_eq!(loaded, printed, "{}", anchor.display());
}

#[test]
fn every_trace_at_hand_has_the_calls_that_otf2_print_shows_and_the_expected_notices() {
    for anchor in traces::scalasca().into_iter().chain(traces::public()) {
        let run = load(&anchor);
        assert_calls_as_printed(&run, &anchor, |location| location as u32);
        let expected: &[&str] = match anchor.iter().nth_back(1).unwrap().to_str().unwrap() {
            "sstmacro-mpi-coverage" => &["calls_without_records"],
            "tracer-stencil4d-64" => &["no_finalize", "measurement_paused", "unbalanced_regions"],
            _ => &[],
        };
        assert_eq!((run.complete, &codes(&run)[..]), (true, expected), "{}", anchor.display());
        let report = report(run);
        assert!(report.waits.iter().any(|wait| wait.seconds > 0.0));
        let added = report.notices.iter().filter(|notice| !expected.contains(&notice.code));
        added.for_each(|notice| assert_eq!(notice.code, "clock_corrected", "{}", anchor.display()));
    }
}

#[test]
fn an_anchor_is_found_under_any_name_and_through_a_link() {
    let folder = tempdir().unwrap();
    let elsewhere = tempdir().unwrap();
    let at = |name: &str| folder.path().join(name);
    assert_eq!(find_otf2_anchor(folder.path()).unwrap(), None);
    traces::copy_scalasca("chain", folder.path());
    for end in [".otf2", ".def", ""] {
        fs::rename(at(&format!("traces{end}")), at(&format!("run 1.5{end}"))).unwrap();
    }
    fs::write(at("._run 1.5.otf2"), "").unwrap();
    let anchor = find_otf2_anchor(folder.path()).unwrap().unwrap();
    assert_eq!((&anchor, load(&anchor).processes.len()), (&at("run 1.5.otf2"), 4));

    let link = elsewhere.path().join("latest");
    std::os::unix::fs::symlink(&anchor, &link).unwrap();
    assert_eq!(load(&find_otf2_anchor(&link).unwrap().unwrap()).processes.len(), 4);

    assert_eq!(find_otf2_anchor(&at("expected.csv")).unwrap(), None);
    assert!(find_otf2_anchor(&at("nothing")).unwrap_err().to_string().contains("nothing"));
    fs::copy(&anchor, at("other.otf2")).unwrap();
    assert!(find_otf2_anchor(folder.path()).unwrap_err().to_string().contains("give one of them"));
}

#[test]
fn a_clock_that_is_days_off_and_drifts_is_corrected() {
    const OFF: u64 = 9 * 86_400_000;
    let mut script = Script::new(2);
    script.thread(0, 0).work("solve", 100);
    script.thread(1, 0).at(OFF).work("solve", OFF + 110);
    script.define("ClockOffset 0 0 0; ClockOffset 0 100 0");
    script.define(&format!("ClockOffset 1 {OFF} -{OFF}; ClockOffset 1 {} -{}", OFF + 55, OFF + 5));
    let run = script.load();
    assert_eq!(segments(&run, &run.processes[1].threads[0]), ["solve 0-100"]);
    assert_eq!(run.processes[1].clock, Clock { id: 1, unaligned: false });
}

#[test]
fn clocks_without_offsets_are_shared_on_a_node_and_unaligned_between_nodes() {
    let mut script = Script::new(3);
    (0..3).for_each(|rank| script.rank(rank).finalize(5));
    let clocks = |run: Run| -> Vec<_> {
        run.processes.iter().map(|process| (process.clock.id, process.clock.unaligned)).collect()
    };
    assert_eq!(clocks(script.load()), [(0, false); 3]);
    script.define("LocationGroup 2 7");
    assert_eq!(clocks(script.load()), [(0, true), (0, true), (7, true)]);
}

#[test]
fn times_since_1970_count_from_the_first_event() {
    let mut script = Script::new(1);
    script.thread(0, 0).at(1_700_000_000_000).work("solve", 1_700_000_000_007);
    let run = script.load();
    assert_eq!(segments(&run, &run.processes[0].threads[0]), ["solve 0-7"]);
}

#[test]
fn a_file_of_many_chunks_is_loaded_whole_with_progress() {
    let mut script = Script::new(1);
    let calls = (2..40_002).fold(script.rank(0), |rank, time| rank.call("MPI_Wtime", time, ""));
    calls.finalize(50_000);
    let steps = AtomicU64::new(0);
    let furthest = AtomicU64::new(0);
    let progress = |done, total| {
        steps.fetch_add(1, Ordering::Relaxed);
        furthest.fetch_max(100 * done / total, Ordering::Relaxed);
    };
    let run = load_otf2(&script.write().1, &progress).unwrap();
    let total = run.processes[0].calls[1];
    assert_eq!((total.count, total.time), (40_000, 40_000 * MILLISECOND));
    assert!(steps.into_inner() > 2 && furthest.into_inner() == 100);
}

#[test]
fn unbalanced_regions_spoil_only_their_neighbourhood() {
    let mut script = Script::new(1);
    let rank = script.rank(0).leave("never entered").enter("outer").at(2).enter("never left");
    let rank = rank.at(3).leave("outer").enter("step").enter("MPI_Probe").at(4).work("solve", 8);
    rank.leave("step").finalize(9);
    let run = script.load();
    assert!(notice(&run, "unbalanced_regions").contains("rank 0 (3 in all)"));
    let expected = [
        "main/MPI_Init 0-1",
        "main/outer 1-2",
        "main/outer/never left 2-3",
        "main/step/MPI_Probe 3-4",
        "main/step/MPI_Probe/solve 4-8",
        "main/tidy 8-9",
        "main/MPI_Finalize 9-10",
    ];
    assert_eq!(segments(&run, &run.processes[0].threads[0]), expected);
    assert_eq!(run.processes[0].calls[1].time, MILLISECOND);
}

#[test]
fn mpi_calls_are_known_by_name_where_the_tracer_does_not_mark_them() {
    let mut script = Script::new(1);
    let names = ["mpi_comm_rank_", "MPI_Wtime()", "MPI_helper", "mpi_setup"];
    for (id, name) in (1..).zip(names) {
        script.define(&format!("String {id} {name}; Region {id} 1 1"));
        script.thread(0, 0).events(&format!("Enter {id}; Leave {id}"));
    }
    let run = script.load();
    let calls = run.processes[0].calls.iter().map(|call| run.tree.region_name(call.function));
    assert_eq!(calls.collect::<Vec<_>>(), ["MPI_Comm_rank", "MPI_Wtime"]);
}

#[test]
fn a_message_keeps_the_place_of_its_record_within_the_call() {
    let mut script = Script::new(1);
    script.define("ClockProperties 1000000000 0");
    let rank = script.rank(0).enter("MPI_Sendrecv").at(31).events("MpiSend 0 0 7 8").at(50);
    rank.events("MpiRecv 0 0 7 8").at(70).leave("MPI_Sendrecv").finalize(80);
    let thread = &script.load().processes[0].threads[0];
    assert_eq!((thread.sends[0].inset, thread.receives[0].inset), (30, 20));
}

#[test]
fn a_callback_is_part_of_its_mpi_call() {
    let mut script = Script::new(1);
    let rank = script.rank(0).enter("MPI_Comm_free").at(2).enter("callback");
    rank.call("MPI_Comm_rank", 3, "")
        .at(5)
        .leave("callback")
        .at(6)
        .leave("MPI_Comm_free")
        .finalize(6);
    let run = script.load();
    assert_eq!(segments(&run, &run.processes[0].threads[0])[1], "main/MPI_Comm_free 1-6");
    let times: Vec<_> = run.processes[0].calls.iter().map(|c| c.time / MILLISECOND).collect();
    assert_eq!(times, [1, 1, 4, 1]);
}

#[test]
fn a_rank_without_finalize_has_stopped_unless_measurement_was_off() {
    let mut script = Script::new(3);
    script.rank(0).work("solve", 5).leave("main");
    script.rank(1).enter("exchange").at(4).enter("MPI_Recv");
    script.rank(2).events("MeasurementOnOff 2");
    let run = script.load();
    assert!(!run.complete && notice(&run, "no_finalize").contains("ranks 0-2"));
    assert!(matches!(run.processes[0].ending, Ending::Stopped { cause: StopCause::Exit, .. }));
    let Ending::Stopped { in_call: true, stack, .. } = &run.processes[1].ending else { panic!() };
    let names: Vec<_> = stack.iter().map(|frame| &frame.function).collect();
    assert_eq!(names, ["main", "exchange", "MPI_Recv"]);
    assert_eq!(run.processes[2].ending, Ending::Finished);
}

#[test]
fn unwound_stacks_and_samples_give_call_paths_under_the_program() {
    let mut script = Script::new(1);
    let [program, main, solve, wait] =
        ["/opt/bin/app", "main", "solve", "MPI_Wait"].map(|n| script.region(n));
    script.define(&format!("CallingContext 0 {main} -1; CallingContext 1 {solve} 0"));
    script.define(&format!("CallingContext 2 {wait} 0"));
    let thread = script.thread(0, 0).events(&format!("ProgramBegin {program}"));
    let thread =
        thread.at(1).events("CallingContextSample 1").at(4).events("CallingContextEnter 2");
    let thread =
        thread.at(5).events("CallingContextSample 1").at(6).events("CallingContextLeave 2");
    thread.at(7).events("CallingContextSample 1");
    let run = script.load();
    let expected = ["app 0-1", "app/main/solve 1-4", "app/main/MPI_Wait 4-6", "app/main 6-7"];
    assert_eq!(segments(&run, &run.processes[0].threads[0]), expected);
    assert_eq!(run.program.as_deref(), Some("app"));
    assert!(run.processes[0].startup.is_some() && run.processes[0].shutdown.is_none());
}

#[test]
fn a_mangled_region_has_two_names() {
    let mut script = Script::new(1);
    let solve = script.region("_ZN4mesh5solveEi");
    script.thread(0, 0).events(&format!("Enter {solve}")).at(1).events(&format!("Leave {solve}"));
    let run = script.load();
    let path = run.processes[0].threads[0].activities[0].path().unwrap();
    assert_eq!(run.tree.name(path), "mesh::solve");
    assert_eq!(run.tree.original_name(path), "_ZN4mesh5solveEi");
}

#[test]
fn flushes_streams_of_no_rank_and_records_outside_calls_are_reported() {
    let mut script = Script::new(1);
    script.define("LocationGroup 9 0; Location 77 2 9");
    script.rank(0).events("BufferFlush 251; MpiSend 0 0 0 8").finalize(300);
    let run = script.load();
    assert_eq!(
        codes(&run),
        ["locations_left_out", "communication_outside_calls", "buffer_flushed"]
    );
    assert!(notice(&run, "buffer_flushed").contains("for 0.250000 s"));
}
