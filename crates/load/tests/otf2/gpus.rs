//! GPU streams: waiting for kernels, idle GPUs, and both across ranks.

use laggard_analysis::WaitKind::{self, IdleGpu, WaitAtBarrier, WaitForGpu};
use laggard_analysis::budget::BudgetItem;
use laggard_load::{Scope, load_otf2_within};
use laggard_output::{FindingRow, Report};

use crate::script::{BARRIER, Script};
use crate::{MILLISECOND, codes, report, segments};

fn milliseconds(seconds: f64) -> i64 {
    (seconds * 1e3).round() as i64
}

/// The delays of a kind, each as its rank, its last function, and its short- and long-term cost.
fn delays(report: &Report, kind: WaitKind) -> Vec<String> {
    let rows = report.delays.iter().filter(|row| row.kind == kind);
    let mut rows: Vec<String> = rows
        .map(|row| {
            let path = serde_json::to_value(&row.path).unwrap();
            let function = path.as_array().unwrap().last().unwrap().as_str().unwrap().to_owned();
            let short_term = milliseconds(row.short_term_seconds);
            format!("{} {function} {short_term}+{}", row.rank, milliseconds(row.long_term_seconds))
        })
        .collect();
    rows.retain(|row| !row.ends_with(" 0+0"));
    rows.sort();
    rows
}

/// Each rank prepares until its first time, waits for a kernel until its second, and meets the other.
fn one_step(times: [[u64; 2]; 2]) -> Script {
    let mut script = Script::new(2);
    let end = times[0][1].max(times[1][1]);
    for (rank, [prepared, done]) in (0..).zip(times) {
        let host = script.rank(rank).work("prepare", prepared).work("cudaMemcpy", done);
        host.call("MPI_Barrier", end, BARRIER).finalize(end);
        script.stream(rank, 1).work("COMPUTE IDLE", prepared).work("stencil", done);
    }
    script
}

#[test]
fn a_long_kernel_is_the_cause_of_its_own_ranks_waiting_and_of_the_others() {
    let run = one_step([[1, 101], [1, 41]]).load();
    assert_eq!(codes(&run), [""; 0]);
    let report = report(run);
    assert_eq!(delays(&report, WaitForGpu), ["0 stencil 100+0", "1 stencil 40+0"]);
    assert_eq!(delays(&report, WaitAtBarrier), ["0 stencil 60+0"]);
    assert_eq!(delays(&report, IdleGpu), ["0 stencil 0+60"]);
    assert_eq!(milliseconds(report.budget.seconds(BudgetItem::Gpu)), 140);
    let gpus = report.budget.gpus.unwrap();
    assert_eq!([gpus.busy_seconds, gpus.idle_seconds].map(milliseconds), [140, 60]);
    let [finding] = &report.findings[..] else { panic!("{:?}", report.findings) };
    assert_eq!((finding.kind, finding.function.as_deref()), ("delay", Some("stencil")));
}

#[test]
fn host_work_is_charged_with_the_idle_gpus_of_all_ranks_that_it_holds_up() {
    let report = report(one_step([[61, 161], [1, 101]]).load());
    // Both wait equally long for their kernels, which takes nothing from the cause.
    assert_eq!(delays(&report, WaitAtBarrier), ["0 prepare 60+0"]);
    assert_eq!(delays(&report, IdleGpu), ["0 prepare 60+60"]);
    let starved = report.findings.iter().find(|finding| finding.kind == "gpu_starved").unwrap();
    assert_eq!((starved.function.as_deref(), &starved.ranks[..]), (Some("prepare"), &[0][..]));
}

#[test]
fn work_between_kernels_is_to_be_moved_and_set_up_is_not() {
    let advice = |first_kernel: u64| {
        let mut script = Script::new(1);
        script.rank(0).work("cudaLaunchKernel", 2).work("assemble", 81).at(100).finalize(100);
        let stream = script.stream(0, 1).at(first_kernel).work("stencil", first_kernel + 1);
        stream.at(90).work("stencil", 100);
        let finding = report(script.load()).findings.remove(0);
        assert_eq!((finding.kind, finding.function.as_deref()), ("gpu_starved", Some("assemble")));
        finding.advice
    };
    assert!(advice(2).starts_with("Move this work"));
    assert!(advice(81).contains("before the GPU's first work"));
}

#[test]
fn gpus_that_are_kept_busy_draw_no_finding() {
    let report = report(one_step([[6, 101], [6, 101]]).load());
    let [verdict] = &report.findings[..] else { panic!("{:?}", report.findings) };
    assert!(verdict.kind == "balanced" && verdict.advice.contains("Make stencil faster"));
}

#[test]
fn a_call_waits_only_for_the_work_that_ends_in_it() {
    let mut script = Script::new(1);
    script.define("RmaWin 0 0");
    script.rank(0).at(10).work("cudaStreamSynchronize", 50).finalize(100);
    let first = script.stream(0, 1).at(5).work("short", 20).at(25).work("last", 40);
    first.events("RmaGet 0 0 8").at(45).events("RmaOpCompleteBlocking 0");
    script.stream(0, 2).at(22).work("beside", 30).work("endless", 90);
    let run = script.load();
    let call = "main/cudaStreamSynchronize";
    let pieces = ["/short 10-20", " 20-22", "/beside 22-25", "/last 25-40"];
    let expected = pieces.into_iter().chain(["/[copy on the GPU] 40-45", " 45-50"]);
    let expected: Vec<String> = expected.map(|piece| format!("{call}{piece}")).collect();
    assert_eq!(segments(&run, &run.processes[0].threads[0])[2..8], expected);
    // The GPU idles only while all of its streams do.
    let idle = ["0 cudaStreamSynchronize 2+0", "0 main 4+0", "0 tidy 10+0"];
    assert_eq!(delays(&report(run), IdleGpu), idle);
}

#[test]
fn a_window_has_only_its_part_of_the_kernels() {
    let (_folder, anchor) = one_step([[61, 161], [1, 101]]).write();
    let mut scope = Scope::default();
    scope.from = Some(51 * MILLISECOND);
    scope.to = Some(91 * MILLISECOND);
    let report = report(load_otf2_within(&anchor, &scope, &|_, _| ()).unwrap());
    assert_eq!(delays(&report, WaitForGpu), ["0 stencil 30+0", "1 stencil 40+0"]);
    assert_eq!(delays(&report, IdleGpu), ["0 prepare 10+0"]);
}

#[test]
fn a_lost_stream_does_not_make_its_gpu_seem_idle() {
    let mut script = one_step([[1, 101], [1, 101]]);
    script.stream(0, 2).work("other", 2);
    let (folder, anchor) = script.write();
    std::fs::remove_file(folder.path().join(format!("traces/{}.evt", 1u64 << 32))).unwrap();
    let run = crate::load(&anchor);
    assert_eq!(codes(&run), ["missing_threads"]);
    assert_eq!(delays(&report(run), IdleGpu), [""; 0]);
}

/// The first finding for a rank whose second thread idles through a call.
fn finding_for_idle_thread(call: &str) -> FindingRow {
    let mut script = Script::new(1);
    script.define("Comm 1 1");
    let master = script.rank(0).work(call, 101).events("ThreadFork 2; ThreadTeamBegin 1");
    master.work("parallel", 111).events("ThreadTeamEnd 1; ThreadJoin").finalize(111);
    let worker = script.thread(0, 1).at(101).events("ThreadTeamBegin 1");
    worker.work("parallel", 111).events("ThreadTeamEnd 1");
    script.stream(0, 2).at(1).work("stencil", 101);
    report(script.load()).findings.into_iter().find(|own| own.kind == "delay").unwrap()
}

#[test]
fn idle_threads_are_not_told_to_share_a_copy_or_an_mpi_call() {
    let copying = finding_for_idle_thread("cudaMemcpy");
    assert_eq!(copying.function.as_deref(), Some("stencil"));
    assert!(copying.advice.contains("waits for the GPU"), "{}", copying.advice);
    let packing = finding_for_idle_thread("MPI_Pack");
    assert!(packing.advice.contains("while one communicates"), "{}", packing.advice);
}
