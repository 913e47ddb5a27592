//! Runs jobs on the hosts of `tests/testbed`.

use std::process::Command;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};

use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, Outcome, execute, repository, skip};
use crate::steal::undisturbed;

/// Four hosts, which are there until this is dropped.
pub struct Testbed {
    prefix: String,
    /// Slurm's files.
    files: TempDir,
}

fn tool(name: &str) -> String {
    repository("tests/testbed").join(name).canonicalize().unwrap().to_str().unwrap().to_owned()
}

pub fn is_open_mpi(mpi: &Mpi) -> bool {
    let version = Command::new(mpi.tool("mpirun")).arg("--version").output().unwrap().stdout;
    ["Open MPI", "OpenRTE"].iter().any(|name| String::from_utf8_lossy(&version).contains(name))
}

impl Testbed {
    /// `None`, with a message, where this user cannot make the namespaces.
    pub fn up() -> Option<Testbed> {
        Testbed::up_at(10_000)
    }

    /// The same with a shared link of this many Mbit/s.
    pub fn up_at(megabits: u32) -> Option<Testbed> {
        static MADE: AtomicU32 = AtomicU32::new(0);
        let trial = Command::new("unshare").args(["--net", "--mount", "--uts", "true"]).output();
        if !trial.unwrap().status.success() {
            skip("the testbed needs root and network namespaces");
            return None;
        }
        let prefix = format!("laggard-{}-{}-", std::process::id(), MADE.fetch_add(1, Relaxed));
        let testbed = Testbed { prefix, files: TempDir::new().unwrap() };
        assert!(testbed.control("testbed", &["up", &megabits.to_string()]));
        Some(testbed)
    }

    fn control(&self, name: &str, arguments: &[&str]) -> bool {
        let mut command = Command::new(tool(name));
        command.args(arguments).env("TESTBED_PREFIX", &self.prefix).status().unwrap().success()
    }

    /// Sets it up anew, with another rate and an added delay.
    pub fn reshape(&self, mbit_per_second: u32, delay_microseconds: u32) {
        let [rate, delay] = [mbit_per_second, delay_microseconds].map(|value| value.to_string());
        assert!(self.control("testbed", &["up", &rate, &delay]));
    }

    /// Starts Slurm on the first two hosts, and gives the shell's command for using it.
    pub fn start_slurm(&self) -> String {
        let folder = self.files.path().to_str().unwrap();
        assert!(self.control("slurm", &[folder]));
        format!("export SLURM_CONF={folder}/slurm.conf")
    }

    /// Runs a shell script on the first host, after `settings` for the testbed. In the script,
    /// `$APP` is `hosts.c`, and `$MPIRUN` starts a rank on each of this many hosts.
    pub fn run(&self, mpi: &Mpi, hosts: u32, settings: &str, script: &str) -> Outcome {
        eprintln!("{settings} {script}");
        let list: Vec<_> = (1..=hosts).map(|number| format!("host{number}")).collect();
        let placing = if is_open_mpi(mpi) { "--bind-to none -H" } else { "-ppn 1 -hosts" };
        let mpirun = format!("{} {placing} {}", mpi.tool("mpirun"), list.join(","));
        let (program, ssh) = (mpi.build("hosts.c", &[]), tool("ssh"));
        let variables = [
            ("LAGGARD", LAGGARD),
            ("APP", program.to_str().unwrap()),
            ("MPIRUN", &mpirun),
            ("TESTBED_PREFIX", &self.prefix),
            ("OMPI_MCA_plm_rsh_agent", &ssh),
            ("PRTE_MCA_plm_ssh_agent", &ssh),
            ("HYDRA_LAUNCHER_EXEC", &ssh),
            ("I_MPI_HYDRA_BOOTSTRAP_EXEC", &ssh),
            // Daemons that share a machine would clash over their map of it.
            ("OMPI_MCA_rtc", "^hwloc"),
            ("OMPI_MCA_pml", "ob1"),
            ("OMPI_MCA_btl", "tcp,self"),
            ("OMPI_MCA_mpi_yield_when_idle", "1"),
        ];
        let variables = variables.map(|(name, value)| (name.to_owned(), value.to_owned()));
        let start = format!(r#"{settings} exec "$0" on host1 sh -ec "$1""#);
        let words = ["sh", "-c", &start, &tool("testbed"), script];
        undisturbed(|| execute(TempDir::new().unwrap(), &words, &variables))
    }
}

impl Drop for Testbed {
    fn drop(&mut self) {
        self.control("testbed", &["down"]);
    }
}
