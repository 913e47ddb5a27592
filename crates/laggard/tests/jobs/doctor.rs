//! `laggard doctor`, on this machine and on made-up ones.

use serde_json::Value;

use crate::harness::{Mpi, compile, on_each_mpi, shell};
use crate::machines::nvml;

struct Checkup(Value);

impl Checkup {
    /// What `laggard doctor` finds after some shell commands.
    fn after(setup: &str, arguments: &[&str]) -> Checkup {
        let outcome = shell(&format!(r#"{setup}; "$0" doctor --json "$@""#), arguments).succeeded();
        Checkup(serde_json::from_str(&outcome.stdout).unwrap())
    }

    #[track_caller]
    fn check(&self, name: &str, status: &str, words: &str) {
        let check =
            self.0["checks"].as_array().unwrap().iter().find(|it| it["name"] == name).unwrap();
        let is_told = check["message"].as_str().unwrap().contains(words);
        assert!(check["status"] == status && is_told, "{check}");
    }
}

#[test]
fn each_library_is_named_as_a_recording_names_it() {
    on_each_mpi(|mpi| {
        let (program, launcher) = (mpi.build("causes.c", &[]), mpi.tool("mpirun"));
        let checkup = Checkup::after(":", &["--launcher", &launcher, program.to_str().unwrap()]);
        let report = mpi.job("causes.c").report();
        checkup.check("mpi", "ok", report.0["run"]["mpi_library"].as_str().unwrap());
        checkup.check("probe", "ok", "liblaggard_probe");
        checkup.check("program", "ok", "calls a shared MPI library");
        assert_eq!(checkup.0["can_record"], true);
    });
    let launcher = Mpi::debian("mpich").tool("mpirun");
    Checkup::after(":", &["--launcher", &launcher]).check("mpi", "ok", "MPICH's ABI");
}

#[test]
fn what_stands_in_the_way_is_explained() {
    let program = compile("cc", "nothing.c", &["-static"]);
    let checkup = Checkup::after("PATH=/nowhere", &[program.to_str().unwrap()]);
    checkup.check("mpi", "absent", "No mpirun");
    checkup.check("program", "failed", "linked statically");
    assert_eq!(checkup.0["can_record"], false);

    let checkup =
        Checkup::after("export XDG_CACHE_HOME='/a b' TMPDIR=$PWD", &["--mpi-library", "libm.so.6"]);
    checkup.check("probe", "limited", "Passed over /a b/laggard: LD_PRELOAD cannot hold");
    checkup.check("mpi", "failed", "needs MPI 3.0");

    let text = shell(r#""$0" doctor --mpi-library nothing.so"#, &[]).succeeded().stdout;
    assert!(text.contains("mpi         limited  Laggard cannot load") && text.contains("Try: "));
    assert_eq!(shell(r#""$0" doctor ./nothing"#, &[]).status.code(), Some(1));
}

#[test]
fn the_devices_of_a_made_up_machine_are_found() {
    let machine = |library: &str, stalls: u32| {
        let setup = format!(
            "port=sys/class/infiniband/mlx5_0/ports/1 clock=sys/devices/system/clocksource/clocksource0
             mkdir -p dev $port/counters $clock; touch dev/nvidiactl; cp {library} libnvidia-ml.so.1
             echo '100 Gb/sec' >$port/rate; echo {stalls} >$port/counters/port_xmit_wait
             echo hpet >$clock/current_clocksource
             export LAGGARD_TEST_MACHINE=$PWD LD_LIBRARY_PATH=$PWD"
        );
        Checkup::after(&setup, &[])
    };
    let sound = machine(nvml().to_str().unwrap(), 7);
    sound.check("gpus", "ok", "2 × Stand-in");
    sound.check("infiniband", "ok", "mlx5_0/1");
    sound.check("clock", "limited", "hpet");
    sound.check("threads", "limited", "schedstat");

    let broken = machine("/dev/null", u32::MAX);
    broken.check("gpus", "limited", "NVML does not start");
    broken.check("infiniband", "limited", "greatest value on mlx5_0/1");
}
