//! The MPI library's memory: the figures, the findings and MPI_T.

use serde_json::Value;

use crate::harness::{Job, Mpi, on_each_mpi, shell};
use crate::report::{Report, number, path};

const MEGABYTE: f64 = 1e6;

fn flood(mpi: &Mpi) -> Job {
    mpi.job("../../../../workloads/flood.c").args("10000")
}

pub fn planted(mpi: &Mpi, case: &str) -> Job {
    mpi.job_of(mpi.build("memory.c", &["-pthread", "-ldl"])).args(case)
}

/// `owners.c`, with a stand-in for a part of the library that is built with these flags.
pub fn owners(mpi: &Mpi, flags: &[&str]) -> Job {
    let library =
        mpi.build("libmpi_extra.c", &[&["-shared", "-fPIC", "-fno-builtin"], flags].concat());
    mpi.job_of(mpi.build("owners.c", &["-fno-builtin", library.to_str().unwrap()])).ranks(1)
}

pub fn figure(report: &Report, rank: usize, name: &str) -> f64 {
    number(&report.0["mpi_memory"][rank][name])
}

fn list<'a>(report: &'a Report, rank: usize, name: &str) -> impl Iterator<Item = &'a Value> {
    report.0["mpi_memory"][rank][name].as_array().unwrap().iter()
}

fn text<'a>(finding: &'a Value, field: &str) -> &'a str {
    finding[field].as_str().unwrap()
}

/// The job with the setting that a finding's advice gives first.
#[track_caller]
fn advised(job: Job, finding: &Value) -> Job {
    let setting = text(finding, "advice").split('`').nth(1).expect("the advice has a setting");
    match setting.split([' ', '=']).collect::<Vec<_>>()[..] {
        ["mpirun", "--mca", name, value] => job.env(&format!("OMPI_MCA_{name}"), value),
        [name, value] => job.env(name, value),
        _ => panic!("{setting} is no setting"),
    }
}

#[test]
fn a_flood_is_measured_as_the_allocator_does_and_the_advice_gives_the_memory_back() {
    let job = flood(&Mpi::debian("openmpi"));
    let outcome = job.clone().args("300 sent").run().succeeded();
    let (report, printed) = (outcome.report().whole(), outcome.figure("heap_growth_bytes"));
    let in_probe = list(&report, 0, "origins")
        .filter(|origin| origin["kind"] == "heap" && path(origin) == "main/MPI_Iprobe");
    let growth: f64 = in_probe.map(|origin| number(&origin["peak_bytes"])).sum();
    assert!((growth / printed - 1.0).abs() < 0.02, "{growth} against {printed}");
    assert!(figure(&report, 0, "peak_bytes") < printed + 50.0 * MEGABYTE);
    let parts: f64 = list(&report, 0, "origins").map(|origin| number(&origin["peak_bytes"])).sum();
    assert_eq!(parts, figure(&report, 0, "peak_bytes"));
    assert!(list(&report, 0, "origins").any(|origin| origin["library"] == "PMIx"));
    let queue =
        list(&report, 0, "variables").find(|own| own["name"] == "pml_ob1_unexpected_msgq_length");
    assert!(queue.is_some_and(|queue| queue["peer"] == 1 && number(&queue["peak"]) > 1000.0));

    let finding = report.finding("mpi_memory");
    assert!(text(finding, "message").starts_with("Unexpected messages from rank 1 "));
    assert!(text(finding, "advice").contains("this run does not"));
    let page = shell(r#""$0" report --memory "$1""#, &[outcome.recording().to_str().unwrap()]);
    assert!(page.stdout.contains("main > MPI_Iprobe (MPI, heap)") && page.stdout.contains("Try: "));
    let after = advised(job, finding).report().whole();
    assert!(figure(&report, 0, "peak_heap_bytes") >= 7.3 * figure(&after, 0, "peak_heap_bytes"));
    assert!(!after.has_finding("mpi_memory"));
}

#[test]
fn the_advice_is_in_the_words_of_the_library_in_use() {
    let job = flood(&Mpi::all().pop().unwrap()).args("1");
    let before = job.clone().args("sent").report().whole();
    if text(&before.0["run"], "mpi_library").starts_with("Intel") {
        // It has no eager limit within a node.
        let advice = text(before.finding("mpi_memory"), "advice");
        return assert!(advice.contains("MPI_Ssend") && !advice.contains('`'), "{advice}");
    }
    let after = advised(job, before.finding("mpi_memory")).report().whole();
    let growth = |report| figure(report, 0, "peak_bytes") - figure(report, 0, "start_bytes");
    assert!(growth(&before) >= 7.3 * growth(&after));
}

#[test]
fn a_lower_eager_limit_is_not_advised_where_it_would_deadlock() {
    let report = planted(&Mpi::debian("openmpi"), "head_to_head").report().whole();
    let advice = text(report.finding("mpi_memory"), "advice");
    assert!(advice.contains("would deadlock") && !advice.contains("--mca"), "{advice}");
}

#[test]
fn leaks_are_counted_under_the_call_that_made_them() {
    on_each_mpi(|mpi| {
        let report = planted(mpi, "leaks").report();
        let leak = |row: &Value| format!("{} {} {}", row["count"], text(row, "kind"), path(row));
        assert_eq!(list(&report, 0, "leaks").count(), 0);
        assert_eq!(
            list(&report, 1, "leaks").map(leak).collect::<Vec<_>>(),
            [
                "300 datatype main/leaks/describe_and_forget/MPI_Type_vector",
                "100 request main/leaks/send_and_forget/MPI_Isend",
                "20 communicator main/leaks/split_and_forget/MPI_Comm_split",
            ]
        );
        for (function, remedy) in
            [("split", "Comm_free"), ("describe", "Type_free"), ("send", "Wait")]
        {
            let function = format!("{function}_and_forget");
            let finding = report
                .rows("findings")
                .find(|own| own["kind"] == "mpi_memory" && own["function"] == function)
                .unwrap();
            assert!(
                text(finding, "advice").contains(remedy)
                    && text(finding, "source").contains("memory.c:")
            );
            assert_eq!(finding["ranks"], serde_json::json!([1]));
        }
    });
}

#[test]
fn mappings_agree_with_smaps_and_a_segment_counts_once_a_node() {
    on_each_mpi(|mpi| {
        let outcome = planted(mpi, "smaps").run().succeeded();
        let (report, shared) = (outcome.report().whole(), outcome.figure("shared"));
        assert!((figure(&report, 0, "peak_shared_bytes") / shared - 1.0).abs() < 0.01);
        let anonymous = figure(&report, 0, "peak_mapped_bytes") - shared;
        let resident = figure(&report, 0, "peak_resident_bytes") - outcome.figure("resident");
        assert!((-0.1 * MEGABYTE..anonymous + 0.2 * MEGABYTE).contains(&resident), "{resident}");
        let node = number(&report.0["mpi_memory_nodes"][0]["shared_bytes"]);
        let both = shared + figure(&report, 1, "peak_shared_bytes");
        assert!(node >= 0.99 * shared && node < both, "{node} of {both}");
        assert!(!report.has_finding("mpi_memory"));
    });
}

#[test]
fn buffers_for_peers_that_never_talk_are_named_with_their_setting() {
    let job = planted(&Mpi::debian("openmpi"), "pairs").ranks(4);
    let job = job.env("OMPI_MCA_btl_vader_segment_size", "67108864");
    let report = job.report();
    let finding = report.finding("mpi_memory");
    assert!(
        text(finding, "message").contains("128 MiB of buffers on rank 0 for 2 peers"),
        "{finding}"
    );
    assert!(!advised(job, finding).report().has_finding("mpi_memory"));
}

#[test]
fn memory_for_each_peer_is_told_with_its_growth() {
    let mpi = Mpi::debian("openmpi");
    let library = mpi.build("libmpi_extra.c", &["-shared", "-fPIC", "-fno-builtin", "-DFOR_PEERS"]);
    let job = planted(&mpi, "pairs").ranks(8).env("LD_PRELOAD", library.to_str().unwrap());
    let report = job.report();
    let message = text(report.finding("mpi_memory"), "message");
    assert!(message.contains("3.0") && message.contains("with 1 of 7"), "{message}");
    assert!((figure(&report, 0, "start_peer_bytes") / f64::from(21 << 20) - 1.0).abs() < 0.02);
}

#[test]
fn a_large_temporary_copy_is_named_with_its_call() {
    let report = planted(&Mpi::any(), "swap_in_place").report();
    let message = text(report.finding("mpi_memory"), "message");
    assert!(message.contains("70.0 MiB") && message.contains("gave it back"), "{message}");
    assert_eq!(report.finding("mpi_memory")["function"], "swap_in_place");
}

#[test]
fn a_pile_of_immediate_sends_is_found_also_from_totals_alone() {
    let job = planted(&Mpi::debian("openmpi"), "started_early");
    let before = job.report();
    let finding = before.finding("mpi_memory");
    assert!(text(finding, "message").contains("from MPI_Isend in started_early"), "{finding}");
    let after = advised(job.clone(), finding).report();
    assert!(figure(&after, 0, "peak_heap_bytes") < 0.7 * figure(&before, 0, "peak_heap_bytes"));
    let summary = job.options("--summary").report();
    assert!(text(summary.finding("mpi_memory"), "message").contains("messages from rank 1 "));
}

#[test]
fn each_byte_goes_to_its_owner() {
    on_each_mpi(|mpi| {
        let report = owners(mpi, &[]).report();
        let requested = figure(&report, 0, "peak_requested_bytes") / f64::from(1 << 20);
        assert!((30.0..36.0).contains(&requested), "{requested}");
        assert!(list(&report, 0, "origins").any(|origin| origin["kind"] == "requested"));
    });
}

#[test]
fn tools_find_the_variables_beside_the_librarys_own() {
    on_each_mpi(|mpi| {
        for when in ["early", "late"] {
            let outcome = mpi.job("tool_interface.c").ranks(1).args(when).run().succeeded();
            let peak = figure(&outcome.report().whole(), 0, "peak_bytes");
            assert!((outcome.figure("peak") / peak - 1.0).abs() < 0.02);
        }
    });
}

#[test]
fn the_switch_turns_all_of_it_off() {
    let job = Mpi::all().pop().unwrap().job("tool_interface.c").ranks(1);
    let outcome = job.options("--no-mpi-memory").run().succeeded();
    assert_eq!(outcome.stdout, "not offered\n");
    assert_eq!(outcome.report().whole().rows("mpi_memory").count(), 0);
}

#[test]
fn a_variable_under_two_classes_is_sampled_among_invalid_indices() {
    let mpi = Mpi::debian("mpich");
    let library = mpi.build("libmpi_extra.c", &["-shared", "-fPIC", "-DVARIABLES"]);
    let report = planted(&mpi, "pairs").env("LD_PRELOAD", library.to_str().unwrap()).report();
    let row = |row: &Value| format!("{} {} {}", text(row, "name"), text(row, "class"), row["peak"]);
    let rows: Vec<_> = list(&report, 0, "variables").map(row).collect();
    assert_eq!(rows, ["mem_allocated highwatermark 3001", "mem_allocated level 1001"]);
    assert!(report.0["mpi_memory"][0]["controls"]["MPIR_CVAR_CH3_EAGER_MAX_MSG_SIZE"] == "131072");
}

#[test]
fn variables_are_listed_and_searched() {
    let variables = |words: &str| shell(&format!(r#""$0" variables {words}"#), &[]);
    let found = variables("--launcher mpirun.openmpi --json VADER 'eager_limit'").succeeded();
    let found: Value = serde_json::from_str(&found.stdout).unwrap();
    let mut controls = found["control"].as_array().unwrap().iter();
    assert!(controls.any(|own| own["name"] == "btl_vader_eager_limit" && own["value"] == "4096"));
    assert_eq!(found["performance"], serde_json::json!([]));
    let all = variables("--launcher mpirun.mpich").succeeded().stdout;
    assert!(all.contains("\nMPIR_CVAR_CH3_EAGER_MAX_MSG_SIZE = 131072\n"));
    assert!(all.contains("\nlaggard_mem_allocated_peak (highwatermark)\n"));
    let wrong = variables("--mpi-library libm.so.6");
    assert!(wrong.status.code() == Some(1) && wrong.stderr.contains("--mpi-library"));
}

#[test]
fn no_setting_of_a_btl_is_advised_when_libfabric_carries_the_messages() {
    let job = flood(&Mpi::debian("openmpi")).args("1 sent");
    let job = job.env("OMPI_MCA_pml", "cm").env("OMPI_MCA_mtl", "ofi");
    let report = job.env("OMPI_MCA_mtl_ofi_provider_include", "tcp;ofi_rxm").report();
    assert_eq!(report.0["mpi_memory"][0]["controls"]["pml"], "cm");
    assert!(!text(report.finding("mpi_memory"), "advice").contains("btl_"));
}
