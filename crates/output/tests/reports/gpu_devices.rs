//! Which GPUs a job was given, on made-up nodes of each vendor.

use laggard_diagnose::Diagnosis;
use laggard_model::Run;
use laggard_model::resources::{GpuFacts, Metric, Reading, Resources, ThreadFacts, pair};
use laggard_output::Report;

const PID: u32 = 100;
const TEN_SECONDS: u64 = 10_000_000;

/// Two cards, of as many parts each.
fn cards(vendor: &str, parts: u32) -> Vec<GpuFacts> {
    let describe = |place| GpuFacts {
        vendor: vendor.into(),
        index: place / parts,
        part: (parts > 1).then_some(place % parts),
        uuid: format!("GPU-a{place}b"),
        bus: format!("0000:0{}:00.0", place / parts),
        ..GpuFacts::default()
    };
    (0..2 * parts).map(describe).collect()
}

/// One rank that sees `gpus`, of which those at the places `busy` have work. `user` is seen on them.
fn rank(gpus: Vec<GpuFacts>, variables: &str, busy: &[u32], user: Option<u32>) -> Resources {
    let mut rank = Resources::default();
    rank.host = "n1".into();
    rank.threads.insert(PID, ThreadFacts { tid: PID, pid: PID, ..ThreadFacts::default() });
    rank.setup.gpu_view = Some(1);
    for (name, value) in variables.split(' ').filter_map(|own| own.split_once('=')) {
        rank.setup.environment.insert(name.into(), value.into());
    }
    let mut values = vec![(Metric::ThreadUser, PID.into(), 0)];
    for place in 0..gpus.len() as u32 {
        values.push((Metric::GpuBusy, place.into(), if busy.contains(&place) { 90 } else { 0 }));
        values.push((Metric::GpuPower, place.into(), 100_000));
    }
    for &place in busy {
        values.extend(user.map(|pid| (Metric::GpuUse, pair(pid, place), 1 << 30)));
    }
    for time in [0, TEN_SECONDS] {
        rank.add(&Reading { time, values: values.clone() });
    }
    rank.gpus = gpus;
    rank
}

fn report(rank: Resources) -> Report {
    Diagnosis::new(&Run { resources: vec![rank], ..Run::default() }, None).into()
}

/// `expected` is a part of the one finding, or the code of the one notice, or empty for neither.
#[track_caller]
fn check(rank: Resources, expected: &str) {
    let report = report(rank);
    let findings = report.findings.iter().map(|own| format!("{} {}", own.message, own.advice));
    let said: Vec<String> =
        findings.chain(report.notices.iter().map(|own| own.code.into())).collect();
    assert_eq!(said.len(), usize::from(!expected.is_empty()), "{said:?}");
    assert!(said.concat().contains(expected), "{said:?}");
}

#[test]
fn a_mask_names_tiles_or_cards() {
    let check_mask = |variables, busy: &[u32], expected| {
        check(rank(cards("intel", 2), variables, busy, Some(PID)), expected);
    };
    check_mask("ZE_AFFINITY_MASK=0.1", &[1], "");
    check_mask("ZE_AFFINITY_MASK=3 ZE_FLAT_DEVICE_HIERARCHY=FLAT", &[3], "");
    check_mask("ZE_AFFINITY_MASK=1,2", &[1], "time: GPU 1.0.");
    check_mask("ZE_AFFINITY_MASK=1 ZE_FLAT_DEVICE_HIERARCHY=COMPOSITE", &[2], "time: GPU 1.1.");
}

#[test]
fn hip_counts_among_what_rocr_shows() {
    let unused = |variables| rank(cards("amd", 1), variables, &[], None);
    check(unused("ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0"), "time: GPU 1.");
    check(unused("ROCR_VISIBLE_DEVICES=GPU-A0"), "time: GPU 0.");
    check(unused("ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=1"), "gpu_choice_unknown");
    check(unused("ROCR_VISIBLE_DEVICES="), "");
}

#[test]
fn cudas_order_of_unlike_cards_is_not_guessed() {
    let mut unlike = cards("nvidia", 1);
    unlike[1].name = "faster".into();
    let unused = |variables| rank(unlike.clone(), variables, &[], None);
    check(unused("CUDA_VISIBLE_DEVICES=0"), "gpu_choice_unknown");
    check(unused("CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID"), "time: GPU 0.");
    check(unused("CUDA_VISIBLE_DEVICES=GPU-a1"), "PCI address 0000:01:00.0");
}

#[test]
fn a_rank_on_a_busy_gpu_is_not_told_that_it_is_idle() {
    let on_second = |variables, user| rank(cards("nvidia", 1), variables, &[1], user);
    check(on_second("CUDA_VISIBLE_DEVICES=0", Some(PID)), "");
    check(on_second("CUDA_VISIBLE_DEVICES=0", None), "gpu_choice_unknown");
    check(on_second("CUDA_VISIBLE_DEVICES=1", Some(7)), "gpu_users_unknown");
    check(on_second("CUDA_VISIBLE_DEVICES=0", Some(7)), "1 of its 1 GPUs");
}

#[test]
fn gpus_that_were_given_and_not_read_are_told() {
    check(rank(Vec::new(), "CUDA_VISIBLE_DEVICES=0", &[], None), "gpus_not_read");
    check(rank(Vec::new(), "", &[], None), "");
}

#[test]
fn energy_counts_a_card_once_and_a_node_with_its_parts() {
    let energy = |sensors: &[&str]| {
        let mut rank = rank(cards("intel", 2), "ZE_AFFINITY_MASK=0,1", &[0, 1], Some(PID));
        rank.sensors = sensors.iter().map(|&name| name.into()).collect();
        let millijoules = [400_000, 500_000, 3_000_000].into_iter().zip(0..);
        let values = millijoules.map(|(value, subject)| (Metric::Energy, subject, value)).collect();
        rank.add(&Reading { time: TEN_SECONDS, values });
        let mut text = Vec::new();
        laggard_output::write_text(&report(rank), &mut text).unwrap();
        String::from_utf8(text).unwrap()
    };
    let parts = energy(&["package-0", "package-1"]);
    assert!(parts.contains("at least 1.9 kJ on 1 node (CPUs 900 J, GPUs 1.0 kJ)"), "{parts}");
    let whole = energy(&["package-0", "package-1", "node"]);
    assert!(whole.contains("3.0 kJ for all of 1 node (CPUs 900 J, GPUs 1.0 kJ)"), "{whole}");
}
