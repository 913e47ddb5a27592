//! `laggard breakdown`. No test bounds a time from above, or needs an idle machine.

use serde_json::Value;

use crate::harness::{LAGGARD, Mpi, Outcome, compile, on_each_mpi, repository, shell, skip};
use crate::testbed::Testbed;

const OPEN_MPI_TCP: &str = "OMPI_MCA_pml=ob1 OMPI_MCA_btl=tcp,self OMPI_MCA_btl_tcp_if_include=lo";
const OPEN_MPI_UCX: &str =
    "OMPI_MCA_pml=ucx OMPI_MCA_pml_ucx_tls=any OMPI_MCA_pml_ucx_devices=any UCX_TLS=sm,self";
const UCX_TCP: &str = "UCX_TLS=tcp,self UCX_NET_DEVICES=lo";

fn is_debian() -> bool {
    let is_debian = std::env::var_os("LAGGARD_TEST_MPI").is_none();
    if !is_debian {
        skip("it knows the layers of Debian's libraries");
    }
    is_debian
}

/// `prefix` goes between the launcher and Laggard.
fn run(mpi: &Mpi, ranks: u32, prefix: &str, options: &str) -> Outcome {
    shell(&format!("{} -n {ranks} env {prefix} $0 breakdown {options}", mpi.tool("mpirun")), &[])
}

fn measure(mpi: &Mpi, prefix: &str, limit: &str) -> Value {
    parse(&run(mpi, 2, prefix, &format!("--json --time-limit {limit}")).succeeded().stdout)
}

/// Also checks what holds of every breakdown.
fn parse(json: &str) -> Value {
    let result: Value = serde_json::from_str(json).unwrap();
    for sum in [&result["latency"], &result["injection"]] {
        let [observed, modelled] =
            ["observed_ns", "modelled_ns"].map(|key| sum[key].as_f64().unwrap());
        let times: Vec<_> = list(sum, "components").map(|c| c["ns"].as_f64().unwrap()).collect();
        assert!(observed > 0.0 && times.iter().all(|&ns| ns >= 0.0));
        assert!((times.iter().sum::<f64>() / modelled - 1.0).abs() < 1e-9);
        assert_ne!(modelled, observed);
        assert_eq!(list(sum, "what_if").count(), 9 * times.len());
        assert!((modelled / observed - 1.0).abs() <= 0.1 || result["trusted"] == false);
    }
    result
}

fn list<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> + use<'a> {
    value[key].as_array().unwrap().iter()
}

fn names(sum: &Value) -> String {
    list(sum, "components").map(|c| c["name"].as_str().unwrap()).collect::<Vec<_>>().join(", ")
}

#[test]
fn each_transport_is_split_into_its_layers() {
    let ucx = ["MPI post, UCP post, UCT post", "UCP progress, UCT progress, MPI completion"];
    let ucx_tcp = [
        "MPI post, UCP post, UCT post, send system call",
        "receive system call, UCT progress, UCP progress, MPI completion",
    ];
    let tcp = ["MPI post, send system call", "receive system call, MPI completion"];
    let cases = [
        (
            "openmpi",
            "OMPI_MCA_pml=ob1",
            "shared memory or a local device",
            ["MPI post", "MPI completion"],
        ),
        ("openmpi", OPEN_MPI_TCP, "TCP", tcp),
        ("openmpi", OPEN_MPI_UCX, "shared memory through UCX", ucx),
        ("mpich", "UCX_TLS=sm,self UCX_LOG_LEVEL=info", "shared memory through UCX", ucx),
        ("mpich", UCX_TCP, "TCP through UCX", ucx_tcp),
    ];
    for (mpi, settings, transport, [post, completion]) in cases.into_iter().filter(|_| is_debian())
    {
        let result = measure(&Mpi::debian(mpi), settings, "0.3s");
        assert_eq!(result["transport"], transport);
        assert_eq!(names(&result["latency"]), format!("{post}, flight, {completion}"));
        assert_eq!(names(&result["injection"]), format!("{post}, MPI wait"));
        assert_eq!(result["latency"]["split_error"].is_f64(), transport.contains("UCX"));
    }
}

#[test]
fn a_planted_delay_is_found_in_its_component() {
    let library =
        compile("cc", "slow_layers.c", &["-shared", "-fPIC", "-Wall", "-Wextra", "-Werror"]);
    let cases = [
        ("openmpi", "", "MPI_Send", "MPI post"),
        ("openmpi", OPEN_MPI_TCP, "writev", "send system call"),
        ("openmpi", OPEN_MPI_TCP, "readv", "receive system call"),
        ("mpich", "", "ucp_tag_send_nbx", "UCP post"),
    ];
    for (mpi, settings, function, name) in cases.into_iter().filter(|_| is_debian()) {
        let prefix = format!("{settings} SLOW={function} LD_PRELOAD={}", library.display());
        let result = measure(&Mpi::debian(mpi), &prefix, "0.3s");
        let slow = list(&result["latency"], "components").find(|c| c["name"] == name).unwrap();
        assert!(slow["timed_ns"].as_f64().unwrap() > 195e3, "{function}");
    }
}

#[test]
fn a_planted_eager_limit_is_found() {
    let settings = "UCX_RNDV_THRESH=3000 OMPI_MCA_btl_vader_eager_limit=3000";
    for mpi in Mpi::all().iter().filter(|_| is_debian()) {
        let result = measure(mpi, settings, "3s");
        match result["eager_limit_bytes"].as_u64() {
            // Open MPI's limit includes its header.
            Some(bytes) => assert!((2400..3000).contains(&bytes), "{bytes}"),
            None => assert!(
                list(&result, "notices").any(|n| n["message"].as_str().unwrap().contains("time"))
            ),
        }
    }
}

#[test]
fn a_job_that_cannot_be_measured_says_why() {
    let refused = |outcome: Outcome, cause: &str| {
        assert!(!outcome.status.success() && !outcome.stdout.contains("Latency"));
        assert!(matches!(outcome.said()[..], [line] if line.contains(cause)), "{cause}");
    };
    refused(shell("$0 breakdown", &[]), "no launcher started it; start it as `mpirun -n 2");
    on_each_mpi(|mpi| {
        refused(run(mpi, 3, "", ""), "exactly 2 ranks, and this job has 3");
        refused(run(mpi, 2, "", "--machine none.toml"), "cannot read none.toml");
    });
    refused(run(&Mpi::any(), 2, "", &format!("-o {LAGGARD}")), "add --overwrite");
    let outcome = run(&Mpi::any(), 2, "", "--mpi-library none.so");
    assert!(!outcome.status.success() && outcome.said()[0].contains("--mpi-library"));
}

#[test]
fn ranks_on_one_cpu_are_not_trusted_and_the_result_is_saved() {
    let script = r#"cpu=$(taskset -cp $$ | sed 's/.*[ ,-]//')
        "$1" -n 2 taskset -c "$cpu" "$0" breakdown --time-limit 0.3s -o saved.json
        echo 'descriptor = "0ns"' > machine.toml
        "$0" breakdown --from saved.json --machine machine.toml --json > again.json"#;
    let outcome = shell(script, &[&Mpi::any().tool("mpirun")]).succeeded();
    assert!(outcome.stdout.contains("Do not trust these figures.\nBoth ranks are confined to CPU"));
    assert!(outcome.stdout.lines().all(|line| line.chars().count() <= 80));
    let [saved, again] = ["saved.json", "again.json"]
        .map(|name| parse(&std::fs::read_to_string(outcome.folder.path().join(name)).unwrap()));
    assert_eq!(saved["trusted"], false);
    assert!(!names(&saved["latency"]).contains("descriptor"));
    assert!(names(&again["latency"]).contains("descriptor, flight"));
}

#[test]
fn two_hosts_are_measured_although_their_clocks_differ() {
    let Some(testbed) = Testbed::up() else { return };
    on_each_mpi(|mpi| {
        let script = "$MPIRUN env UCX_TLS=tcp,self $LAGGARD breakdown --json --time-limit 0.5s";
        let result = parse(&testbed.run(mpi, 2, "TESTBED_SKEW=5000", script).succeeded().stdout);
        assert_eq!(result["hosts"], serde_json::json!(["host1", "host2"]));
        assert!(names(&result["latency"]).contains("send system call, flight"));
        assert!(result["latency"]["modelled_ns"].as_f64().unwrap() < 1000e9);
    });
}

#[test]
fn counters_give_a_sensitivity() {
    // A message takes 1 + 2Q µs, and the job 10 s and 50,000 messages.
    let script = r#"printf '%s\n' run,link,stall_percent,delivery_us,run_time_s \
            p1,x,0,3 p2,x,50,5 p3,x,75,9 p4,x,90,21 idle,x,0,,10.15 busy,x,50,,10.25 full,x,90,,11.05 > stalls.csv
        "$0" sensitivity --counters stalls.csv --json
        for run in idle busy full other; do ln -s "$1" $run; done
        "$0" sensitivity --counters stalls.csv --json idle ./busy/ full/traces.otf2
        "$0" sensitivity --counters stalls.csv idle busy other"#;
    let outcome = shell(script, &[repository("tests/data/scalasca/ring_halo").to_str().unwrap()]);
    let results: Vec<Value> =
        outcome.stdout.lines().map(|line| serde_json::from_str(line).unwrap()).collect();
    let slope = |result: &Value| result["seconds_per_second_of_delay"].as_f64().unwrap().round();
    // One trace under three names takes the same time under any load.
    assert_eq!(results.iter().map(slope).collect::<Vec<_>>(), [50000.0, 0.0]);
    assert!(list(&results[0], "notices").any(|notice| notice["code"] == "stall_model"));
    assert!(outcome.said()[0].contains("0 runs of the counters are named after other"));
}
