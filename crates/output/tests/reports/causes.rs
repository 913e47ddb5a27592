//! One cause is one finding, at the level where it can be fixed, with its nature and its price.

use laggard_analysis::Options;
use laggard_diagnose::comparison::{CauseKind, Digest, compare};
use laggard_model::{Nanos, Run};
use laggard_output::Report;

use crate::job::{Job, MS, US, check, kinds};

/// 50 steps on two ranks. Each path has its microseconds a step on rank 0 and on rank 1.
fn two_ranks(paths: &[(&str, Nanos, Nanos)]) -> Run {
    let mut job = Job::new(2);
    for _ in 0..50 {
        for &(path, first, second) in paths {
            job.work(0, path, first * US);
            job.work(1, path, second * US);
        }
        job.barrier();
    }
    job.finish()
}

/// Each delay's function, ranks, nature and saving in milliseconds.
fn delays(report: &Report) -> Vec<(&str, &[u32], &str, u32)> {
    assert!(kinds(report).iter().all(|&kind| kind == "delay"), "{:#?}", report.findings);
    let rows = report.findings.iter().map(|finding| {
        let saving = (finding.saving_seconds * 1e3).round() as u32;
        (finding.function.as_deref().unwrap(), &finding.ranks[..], finding.nature.unwrap(), saving)
    });
    rows.collect()
}

fn many_kernels(first: Nanos, second: Nanos) -> Run {
    let names: Vec<String> = (0..40).map(|number| format!("solve_item/kernel{number}")).collect();
    let mut paths: Vec<_> = names.iter().map(|name| (&name[..], first, second)).collect();
    paths.push(("transport", 4000, 4000));
    two_ranks(&paths)
}

#[test]
fn many_small_kernels_are_their_caller() {
    let report = check(&many_kernels(200, 100));
    assert_eq!(delays(&report), [("solve_item", &[0][..], "uneven", 100)]);
    assert!(report.waiting.left_seconds < 0.01 * report.waiting.explained_seconds);
}

#[test]
fn a_library_routine_and_a_shared_helper_are_passed_over() {
    let report = check(&two_ranks(&[
        ("precondition/matmul/dgemm_", 4000, 4000),
        ("assemble/matmul/dgemm_", 5000, 1000),
    ]));
    assert_eq!(delays(&report), [("assemble", &[0][..], "uneven", 100)]);
    assert!(report.findings[0].message.contains("mostly in dgemm_"));
    assert_eq!(report.hot_spots[0].function, "dgemm_");
}

#[test]
fn a_function_that_is_uneven_for_all_its_callers_is_itself_the_cause() {
    let report = check(&two_ranks(&[
        ("predict/lookup", 3000, 1000),
        ("predict/advance", 3000, 3000),
        ("correct/lookup", 3000, 1000),
        ("correct/advance", 3000, 3000),
    ]));
    assert_eq!(delays(&report), [("lookup", &[0][..], "uneven", 100)]);
}

#[test]
fn work_that_is_longer_throughout_is_the_rank() {
    let report = check(&two_ranks(&[
        ("flux", 3000, 6000),
        ("update", 2000, 4000),
        ("boundary", 1000, 2000),
        ("limit", 2000, 4000),
    ]));
    assert_eq!(delays(&report), [("main", &[1][..], "whole_rank", 200)]);

    let report = check(&two_ranks(&[("flux/sum", 8000, 16000), ("update/sum", 2000, 4000)]));
    assert_eq!(delays(&report), [("flux", &[1][..], "whole_rank", 250)]);
}

#[test]
fn a_phase_that_grew_far_more_than_the_rest_is_not_the_rank() {
    let report = check(&two_ranks(&[("eliminate", 3000, 15000), ("median", 4000, 8000)]));
    let found = delays(&report);
    assert_eq!((found[0].0, found[0].2), ("eliminate", "uneven"));
}

#[test]
fn separate_causes_are_ranked_by_their_saving() {
    let report = check(&two_ranks(&[
        ("flux", 8000, 8000),
        ("chemistry", 6000, 2000),
        ("steer/usleep/[sleeping]", 3000, 0),
    ]));
    let expected = [("steer", &[0][..], "serial", 150), ("chemistry", &[0][..], "uneven", 100)];
    assert_eq!(delays(&report), expected);
}

#[test]
fn text_output_on_one_rank_is_priced_as_binary() {
    let report = check(&two_ranks(&[("flux", 8000, 8000), ("dump/fprintf", 4000, 0)]));
    assert_eq!(delays(&report), [("dump", &[0][..], "serial", 200)]);
    assert!(report.findings[0].advice.contains("binary"));
}

#[test]
fn ranks_with_other_functions_have_another_role() {
    let report = check(&two_ranks(&[("ocean/step", 9000, 0), ("ice/step", 0, 3000)]));
    assert_eq!(delays(&report), [("ocean", &[0][..], "role", 300)]);
    assert!(report.findings[0].advice.contains("3.0 times as fast"));
}

#[test]
fn an_imbalance_that_grows_needs_dynamic_balancing() {
    let mut job = Job::new(2);
    for step in 0..50 {
        job.work(0, "push", 5 * MS + step * 100 * US);
        job.work(1, "push", 5 * MS - step * 100 * US);
        job.barrier();
    }
    let finding = check(&job.finish()).findings.remove(0);
    assert_eq!((finding.nature, finding.when), (Some("uneven"), Some("growing")));
    assert!(finding.advice.contains("dynamic"), "{}", finding.advice);
}

#[test]
fn a_wait_is_placed_in_the_caller_of_a_wrapper() {
    let mut job = Job::new(2);
    for _ in 0..50 {
        job.work(0, "solve", 9 * MS);
        job.work(1, "solve", 3 * MS);
        let sent = job.call(0, "exchange/put/MPI_Send", 0);
        job.sent(0, 1, [sent; 2], false);
        let received = job.call(1, "exchange/get/MPI_Recv", job.now[0]);
        job.received(0, 1, [received; 2], true);
        job.barrier();
    }
    job.path("set_up/get/MPI_Recv");
    let message = check(&job.finish()).findings.remove(0).message;
    assert!(message.contains("MPI_Recv in exchange"), "{message}");
}

#[test]
fn a_comparison_is_on_the_level_of_the_findings() {
    let digest = |mut run| Digest::of(String::new(), &mut run, &Options::default(), &|_, _| ());
    let changed = |before, after| {
        let comparison = compare(&[digest(before), digest(after)], &[]).unwrap();
        let large = comparison.causes.into_iter().filter(|own| own.change_seconds.abs() > 1e-3);
        large.map(|own| (own.kind, own.function.unwrap())).collect::<Vec<_>>()
    };
    let solve_item = |kind| [(kind, "solve_item".to_owned())];
    assert_eq!(
        changed(many_kernels(200, 100), many_kernels(150, 150)),
        solve_item(CauseKind::Delay)
    );
    assert_eq!(
        changed(many_kernels(100, 100), many_kernels(150, 150)),
        solve_item(CauseKind::Work)
    );
}
