//! A slow transport, and a launcher from another MPI.

use crate::files::exam_case;
use crate::harness::{Mpi, shell};
use crate::report::Report;
use crate::testbed::Testbed;

#[track_caller]
fn check_message(report: &Report, kind: &str, parts: &[&str]) {
    let message = report.finding(kind)["message"].as_str().unwrap();
    assert!(parts.iter().all(|part| message.contains(part)), "{message}");
}

#[test]
fn tcp_within_a_node_is_told_with_its_setting() {
    let job =
        exam_case(&Mpi::debian("openmpi"), "local_tcp.c").env("OMPI_MCA_btl_tcp_if_include", "lo");
    assert!(!job.report().has_finding("slow_transport"));
    let report = job.env("OMPI_MCA_btl", "self,tcp").report();
    check_message(&report, "slow_transport", &["one node", "--mca btl self,tcp"]);

    let job = exam_case(&Mpi::debian("mpich"), "local_tcp.c").env("UCX_NET_DEVICES", "lo");
    let report = job.env("MPIR_CVAR_NOLOCAL", "1").env("UCX_TLS", "tcp,self").report();
    check_message(&report, "slow_transport", &["one node", "UCX_TLS=tcp,self"]);
}

#[test]
fn tcp_between_nodes_is_told_only_beside_a_fast_network() {
    let Some(testbed) = Testbed::up() else { return };
    let mpi = Mpi::debian("openmpi");
    let program = exam_case(&mpi, "local_tcp.c").words().remove(3);
    let report_with = |state: &str| {
        let script = format!(
            "port=sys/class/infiniband/mlx5_0/ports/1; mkdir -p $port; echo '{state}' >$port/state
             $MPIRUN -n 2 env LAGGARD_TEST_MACHINE=$PWD $LAGGARD record -o $PWD/out -- {program}"
        );
        testbed.run(&mpi, 2, "", &script).succeeded().report()
    };
    check_message(&report_with("4: ACTIVE"), "slow_transport", &["mlx5_0/1", "--mca btl tcp,self"]);
    assert!(!report_with("1: DOWN").has_finding("slow_transport"));
}

#[test]
fn a_launcher_from_another_mpi_is_the_first_finding() {
    for (library, launcher) in [("openmpi", "mpich"), ("mpich", "openmpi")] {
        let program = Mpi::debian(library).build("files.c", &["-pthread"]);
        let run = |launcher: &str| {
            let script = format!(r#""$0" run -o out -- {launcher} "$1" nothing"#);
            shell(&script, &[program.to_str().unwrap()]).succeeded().report()
        };
        let report = run(&format!("mpirun.{launcher} -n 2"));
        assert_eq!(report.0["findings"][0]["kind"], "wrong_launcher");
        check_message(&report, "wrong_launcher", &["2 separate copies", "another MPI"]);
        assert!(!report.has_finding("idle_cpus") && report.notices().is_empty());
        assert!(!run("").has_finding("wrong_launcher"));
    }
}
