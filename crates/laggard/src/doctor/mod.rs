//! Tries what recording needs of a machine, with the code that a job would run.

mod devices;
pub mod probe;

use std::ffi::{CStr, OsString};
use std::path::Path;

use laggard_host::Machine;
use laggard_mpi::{Family, Mpi, load_globally};
use laggard_output::CheckStatus::{self, Absent, Failed, Limited};
use laggard_output::{Check, Checkup};

use crate::job::program;

const SCHEMA_VERSION: u32 = 1;

/// What a check found.
struct CheckResult {
    status: CheckStatus,
    message: String,
    advice: Option<&'static str>,
}

impl CheckResult {
    fn new(status: CheckStatus, message: impl Into<String>, advice: Option<&'static str>) -> Self {
        CheckResult { status, message: message.into(), advice }
    }
}

fn works(message: impl Into<String>) -> CheckResult {
    CheckResult::new(CheckStatus::Ok, message, None)
}

/// Makes every check. `program` is the user's, or empty.
pub fn examine(library: Option<&Path>, program: &[OsString]) -> Checkup {
    let machine = Machine::supplied_or_local();
    let (probe, sampling) = probe::check(&machine);
    let found = [
        ("probe", Some(probe)),
        ("mpi", Some(mpi(library))),
        ("program", (!program.is_empty()).then(|| linkage(program))),
        ("clock", Some(clock(&machine))),
        ("sampling", sampling),
        ("threads", Some(threads(&machine))),
        ("gpus", Some(devices::gpus(&machine))),
        ("tcp", Some(devices::tcp())),
        ("infiniband", Some(devices::fabric(&machine))),
    ];
    let named = |(name, found): (&'static str, Option<CheckResult>)| {
        let CheckResult { status, message, advice } = found?;
        Some(Check { name, status, message, advice: advice.map(str::to_owned) })
    };
    let checks: Vec<_> = found.into_iter().filter_map(named).collect();
    let can_record = checks.iter().all(|check| check.status != Failed);
    Checkup { schema_version: SCHEMA_VERSION, system: system(&machine), can_record, checks }
}

fn system(machine: &Machine) -> String {
    // SAFETY: the function gives a static C string.
    let glibc = unsafe { CStr::from_ptr(libc::gnu_get_libc_version()) }.to_string_lossy();
    let kernel = machine.kernel_version().map(|(major, minor)| format!(" {major}.{minor}"));
    format!(
        "Laggard {} on {}: {} Linux{}, glibc {glibc}.",
        env!("CARGO_PKG_VERSION"),
        machine.name().as_deref().unwrap_or("this host"),
        std::env::consts::ARCH,
        kernel.unwrap_or_default()
    )
}

fn mpi(library: Option<&Path>) -> CheckResult {
    const REMEDY: &str = "Load your MPI's module, or name its library with --mpi-library.";
    let Some(library) = library else {
        let message = "No mpirun or mpiexec is on the PATH. Recording uses the program's own \
                       library, and reports need none.";
        return CheckResult::new(Absent, message, Some(REMEDY));
    };
    // The library is only a guess at the one that a job would bring.
    let address = match load_globally(library) {
        Ok(address) => address,
        Err(error) => return CheckResult::new(Limited, format!("Laggard {error}."), Some(REMEDY)),
    };
    // SAFETY: the symbols are those of one library, which stays loaded.
    match unsafe { Mpi::detect(address) } {
        Ok(Mpi { abi, version, .. }) => {
            let abi = match abi.family {
                Family::Standard => "the standard ABI of MPI 5",
                Family::OpenMpi => "Open MPI's ABI",
                Family::Mpich => "MPICH's ABI",
            };
            works(format!("{version}, with {abi}, in {}.", library.display()))
        }
        Err(error) => CheckResult::new(
            Failed,
            format!("{} cannot be used: {error}.", library.display()),
            Some("Build the program with Open MPI, MPICH or a library that derives from them."),
        ),
    }
}

fn linkage(words: &[OsString]) -> CheckResult {
    let name = words[0].display();
    match program::obstacle(words) {
        Some(obstacle) => CheckResult::new(Failed, format!("{obstacle}."), None),
        None if program::links_mpi(words) => works(format!("{name} calls a shared MPI library.")),
        None => works(format!(
            "{name} calls no MPI function itself. The calls of the libraries that it loads, and \
             of the programs that it starts, are recorded."
        )),
    }
}

fn clock(machine: &Machine) -> CheckResult {
    if machine.trusts_cycle_counter() {
        return works("The processor's counter, which the kernel keeps time by too.");
    }
    let message = format!(
        "The kernel keeps time by {}, so each MPI call asks it for the time instead of reading \
         the processor's counter. Times are right, and recording costs more.",
        machine.clock_source().as_deref().unwrap_or("an unknown clock")
    );
    CheckResult::new(Limited, message, None)
}

fn threads(machine: &Machine) -> CheckResult {
    const LACK: &str = "/proc has no schedstat, so time without a CPU is not measured, and a \
                        function may be blamed for it.";
    match machine.run_queue_wait(std::process::id()) {
        Some(_) => works("The kernel tells how long each thread waits for a CPU."),
        None => CheckResult::new(Limited, LACK, Some("Ask for a kernel with CONFIG_SCHED_INFO.")),
    }
}
