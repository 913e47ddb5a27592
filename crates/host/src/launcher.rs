//! A process's place in its job, before MPI is there to ask.

use crate::Machine;

/// The variables in which launchers other than Slurm's give a process its rank.
const RANK_VARIABLES: [&str; 5] =
    ["OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "FLUX_TASK_RANK", "PALS_RANKID"];

/// Whether a process that has this variable was started by a launcher.
pub(crate) fn marks_a_rank(variable: &str) -> bool {
    RANK_VARIABLES.contains(&variable) || variable == "SLURM_STEP_ID"
}

/// What the launcher says of this process.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Launch {
    /// The rank that it will have.
    pub rank: Option<u32>,
    /// The number of ranks.
    pub size: Option<u32>,
    /// Text that is the same on all ranks of this launch and differs from other launches.
    pub job: Option<String>,
}

impl Launch {
    /// Reads this process's environment.
    pub fn current() -> Launch {
        Launch::read(&Machine::local(), |name| std::env::var(name).ok())
    }

    /// Reads only the rank, which opens no file.
    pub fn current_rank() -> Option<u32> {
        rank(&|name| std::env::var(name).ok())
    }

    /// Reads only the number of ranks, likewise.
    pub fn current_size() -> Option<u32> {
        size(&|name| std::env::var(name).ok())
    }

    /// Whether the launcher says that all of these `ranks` are on this host.
    pub fn is_on_one_host(ranks: u32) -> bool {
        let variable = |name: &str| std::env::var(name).ok();
        let names = ["OMPI_COMM_WORLD_LOCAL_SIZE", "MPI_LOCALNRANKS", "PALS_LOCAL_SIZE"];
        match names.into_iter().find_map(variable) {
            Some(local) => local.parse() == Ok(ranks),
            None => variable("SLURM_STEP_NUM_NODES").is_some_and(|nodes| nodes == "1"),
        }
    }

    fn read(machine: &Machine, variable: impl Fn(&str) -> Option<String>) -> Launch {
        let step = variable("SLURM_STEP_ID");
        Launch {
            rank: rank(&variable),
            size: size(&variable),
            job: ["PMIX_NAMESPACE", "PALS_APID", "I_MPI_HYDRA_UUID"]
                .into_iter()
                .find_map(&variable)
                .or_else(|| variable("PMI_RANK").and_then(|_| hydra_job(machine)))
                .or_else(|| variable("FLUX_JOB_ID"))
                .or_else(|| Some(format!("{}.{}", variable("SLURM_JOB_ID")?, step.as_ref()?))),
        }
    }
}

fn rank(variable: &impl Fn(&str) -> Option<String>) -> Option<u32> {
    number(variable, &RANK_VARIABLES, "SLURM_PROCID")
}

fn size(variable: &impl Fn(&str) -> Option<String>) -> Option<u32> {
    number(variable, &["OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "FLUX_JOB_SIZE"], "SLURM_STEP_NUM_TASKS")
}

/// Slurm's variable comes last, since another launcher inside an allocation inherits it. Without a
/// step it describes the batch script, not a rank.
fn number(variable: &impl Fn(&str) -> Option<String>, names: &[&str], slurm: &str) -> Option<u32> {
    let text = names.iter().find_map(|name| variable(name));
    text.or_else(|| variable("SLURM_STEP_ID").and(variable(slurm)))?.parse().ok()
}

/// Hydra names its job in no variable, but all of its proxies are given one port to report to.
fn hydra_job(machine: &Machine) -> Option<String> {
    machine.ancestors().find_map(|process| {
        let line = machine.read(&format!("proc/{process}/cmdline"))?;
        line.split('\0').skip_while(|&word| word != "--control-port").nth(1).map(str::to_owned)
    })
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::machine;

    fn check(variables: &str, expected: (Option<u32>, Option<u32>, Option<&str>)) {
        let (_root, machine) = machine(&[
            ("proc/self/status", "Name:\ta) b\nPPid:\t20\n"),
            ("proc/20/cmdline", "sh\0wrapper\0"),
            ("proc/20/status", "PPid:\t10\n"),
            ("proc/10/cmdline", "hydra_pmi_proxy\0--control-port\0node1:4711\0"),
        ]);
        let launch = Launch::read(&machine, |name| {
            let mut pairs = variables.split(' ').filter_map(|pair| pair.split_once('='));
            pairs.find(|pair| pair.0 == name).map(|pair| pair.1.to_owned())
        });
        assert_eq!((launch.rank, launch.size, launch.job.as_deref()), expected);
    }

    #[test]
    fn the_innermost_launcher_counts() {
        let batch = "SLURM_JOB_ID=9 SLURM_PROCID=1";
        let step = format!("{batch} SLURM_STEP_ID=2 SLURM_STEP_NUM_TASKS=4");
        check(batch, (None, None, None));
        check(&step, (Some(1), Some(4), Some("9.2")));
        check(&format!("{step} PMI_RANK=5 PMI_SIZE=8"), (Some(5), Some(8), Some("node1:4711")));
        let flux = "FLUX_JOB_ID=ƒ2x FLUX_TASK_RANK=6 FLUX_JOB_SIZE=7";
        check(&format!("{step} {flux}"), (Some(6), Some(7), Some("ƒ2x")));
        check("PMI_RANK=0 I_MPI_HYDRA_UUID=d9-8f", (Some(0), None, Some("d9-8f")));
        check(&format!("{step} PMIX_NAMESPACE=77 PMIX_RANK=3"), (Some(3), Some(4), Some("77")));
    }
}
