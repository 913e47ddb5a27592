//! Loads the probe into a process of its own, and has it try its sources of samples.

use std::ffi::c_int;
use std::io;
use std::process::{Command, ExitCode};

use anyhow::{Result, bail, ensure};
use laggard_host::{FIRST_SAFE_CPU_TIMERS, Machine};
use laggard_output::CheckStatus::{Failed, Limited};

use super::{CheckResult, works};
use crate::job::probe::{Unpacked, preload, unpack};

/// Print the error numbers of a perf event and of a timer, as the preloaded probe gets them
#[derive(clap::Args)]
pub struct ProbeTrial {}

impl ProbeTrial {
    pub fn execute(self) -> Result<ExitCode> {
        // SAFETY: the name is a C string, and the probe gives the function this signature.
        let trial: Option<extern "C" fn(bool) -> c_int> = unsafe {
            std::mem::transmute(libc::dlsym(libc::RTLD_DEFAULT, c"laggard_try_sampling".as_ptr()))
        };
        let Some(trial) = trial else { bail!("the loader left it out") };
        println!("{} {}", trial(true), trial(false));
        Ok(ExitCode::SUCCESS)
    }
}

/// The check of the probe and, if that loads, the check of sampling.
pub(super) fn check(machine: &Machine) -> (CheckResult, Option<CheckResult>) {
    const REMEDY: &str = "Set XDG_CACHE_HOME to a folder that all nodes see and can run code from.";
    let (Unpacked { path, passed_over }, [perf, timer]) = match load() {
        Ok(loaded) => loaded,
        Err(error) => {
            return (
                CheckResult::new(Failed, format!("It does not load: {error:#}."), Some(REMEDY)),
                None,
            );
        }
    };
    let loads = format!("It loads from {}.", path.display());
    let probe = match passed_over.join("; ") {
        places if places.is_empty() => works(loads),
        places => {
            let caveat =
                "Other hosts may not see that, so a job tries its recording's folder first.";
            CheckResult::new(
                Limited,
                format!("{loads} {caveat} Passed over {places}."),
                Some(REMEDY),
            )
        }
    };
    (probe, Some(sampling(machine, perf, timer)))
}

/// Where the probe is, and why each source of samples fails.
fn load() -> Result<(Unpacked, [Option<io::Error>; 2])> {
    let unpacked = unpack(None)?;
    let mut command = Command::new(std::env::current_exe()?);
    preload(None, &mut command)?;
    let output = command.arg("probe-trial").output()?;
    let said = String::from_utf8_lossy(&output.stderr);
    ensure!(output.status.success(), "{} ({})", said.lines().next().unwrap_or(""), output.status);
    let printed = String::from_utf8_lossy(&output.stdout);
    let numbers: Vec<i32> = printed.split_whitespace().flat_map(str::parse).collect();
    let [.., perf, timer] = numbers[..] else { bail!("its trial printed {printed:?}") };
    Ok((
        unpacked,
        [perf, timer].map(|code| (code != 0).then(|| io::Error::from_raw_os_error(code))),
    ))
}

fn sampling(machine: &Machine, perf: Option<io::Error>, timer: Option<io::Error>) -> CheckResult {
    let (major, minor) = FIRST_SAFE_CPU_TIMERS;
    let old = format!(
        "Before Linux {major}.{minor} a CPU timer can interrupt a sleep, so only --sampling timer uses one."
    );
    let no_timer = match timer {
        Some(error) => Some(format!("A CPU timer is refused: {error}.")),
        None => (!machine.has_safe_cpu_timers()).then_some(old),
    };
    let paranoia = machine.perf_paranoia().filter(|&level| level > 2);
    let no_perf = perf.map(|error| match paranoia {
        Some(level) => format!("Perf events are forbidden: kernel.perf_event_paranoid is {level}."),
        None => format!("Perf events are refused: {error}."),
    });
    let advice = Some(match paranoia {
        Some(_) => "Ask the administrators to set kernel.perf_event_paranoid to 2.",
        None => "In a container, allow the system call perf_event_open.",
    });
    match (no_perf, no_timer) {
        (None, None) => works("Perf events, and a CPU timer for time in system calls."),
        (None, Some(why)) => CheckResult::new(
            Limited,
            format!("Perf events only, which miss time in system calls. {why}"),
            None,
        ),
        (Some(why), None) => CheckResult::new(
            Limited,
            format!("A CPU timer only, at the kernel's tick. {why}"),
            advice,
        ),
        (Some(perf), Some(timer)) => {
            let loss = "None, so delays are placed between calls and not in functions.";
            CheckResult::new(Limited, format!("{loss} {perf} {timer}"), advice)
        }
    }
}

#[test]
fn each_missing_source_of_samples_is_explained() {
    let root = tempfile::tempdir().unwrap();
    let kernel = root.path().join("proc/sys/kernel");
    std::fs::create_dir_all(&kernel).unwrap();
    std::fs::write(kernel.join("perf_event_paranoid"), "3\n").unwrap();
    let said = |release: &str, has_perf: bool| {
        std::fs::write(kernel.join("osrelease"), release).unwrap();
        let refusal = (!has_perf).then(|| io::Error::from_raw_os_error(libc::EACCES));
        sampling(&Machine::at(root.path()), refusal, None).message
    };
    assert!(said("6.1.0", true).starts_with("Perf events, and a CPU timer"));
    assert!(said("6.1.0", false).ends_with("kernel.perf_event_paranoid is 3."));
    assert!(said("4.18.0", true).contains("miss time in system calls. Before Linux 5.1"));
    assert!(said("4.18.0", false).starts_with("None, so delays"));
}
