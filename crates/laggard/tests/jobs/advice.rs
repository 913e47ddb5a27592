//! Advice on placement is applied as it is worded, under each launcher, and the finding goes away.

use std::collections::BTreeSet;

use serde_json::Value;

use crate::harness::{Mpi, on_each_mpi, shell};
use crate::report::Report;
use crate::resources::{program, says, two_cpus};
use crate::testbed::{Testbed, is_open_mpi};

/// What advice tells the user to type.
#[derive(Default)]
struct Change {
    /// Those of the launcher.
    options: String,
    /// Assignments for the shell.
    variables: String,
}

impl Change {
    fn advised(finding: &Value) -> Change {
        let advice = finding["advice"].as_str().unwrap();
        let command = advice.split('`').nth(1).unwrap_or_else(|| panic!("no command in {advice}"));
        let words = advice.split(' ').map(|word| word.trim_end_matches('.'));
        let variables: Vec<&str> = words.filter(|word| word.starts_with("OMP_")).collect();
        Change {
            options: command.split_once(' ').unwrap().1.into(),
            variables: variables.join(" "),
        }
    }
}

/// `run` starts a job whose environment puts its two busy threads on one CPU. This gives its report.
#[track_caller]
fn check_cure(run: impl Fn(&Change) -> Report) -> Report {
    let before = run(&Change::default());
    let finding = before.finding("cpu_contention");
    says(finding, "message", "share CPU");
    let after = run(&Change::advised(finding));
    assert!(!after.0["findings"].to_string().contains("share CPU"), "{}", after.0["findings"]);
    // Unbound threads would not share a CPU either.
    let threads =
        after.rows("threads").filter(|own| own["role"] == "main" || own["role"] == "openmp");
    let places: BTreeSet<String> = threads.map(|thread| thread["cpus"].to_string()).collect();
    assert_eq!(places.len(), 2, "{places:?}");
    before
}

/// Runs a case of `resources.c` on this host, after the shell has run `setup`.
fn on_this_host(mpi: &Mpi, setup: &str, change: &Change, ranks: u32, case: &str) -> Report {
    let Change { options, variables } = change;
    let script =
        format!(r#"{setup}; {variables} "$0" run -o out -- "$1" {options} -n {ranks} "$2" {case}"#);
    shell(&script, &[&mpi.tool("mpirun"), program(mpi).to_str().unwrap()]).succeeded().report()
}

#[test]
fn threads_that_a_launcher_put_on_one_core_get_a_core_each() {
    // Open MPI does this by default, but version 5 not once the harness lets it oversubscribe.
    let setup = "export HYDRA_BINDING=core I_MPI_PIN_DOMAIN=core; unset PRTE_MCA_rmaps_default_mapping_policy OMPI_MCA_rmaps_base_oversubscribe";
    on_each_mpi(|mpi| {
        let before = check_cure(|change| on_this_host(mpi, setup, change, 1, "openmp"));
        says(before.finding("cpu_contention"), "message", "2 OpenMP threads of rank 0 share CPU");
    });
}

#[test]
fn ranks_that_a_launcher_put_on_one_core_get_a_core_each() {
    let [cpu, _] = two_cpus();
    let setup =
        format!("export HYDRA_BINDING=user:{cpu},{cpu} I_MPI_PIN_PROCESSOR_LIST={cpu},{cpu}");
    for mpi in Mpi::all().iter().filter(|mpi| !is_open_mpi(mpi)) {
        check_cure(|change| on_this_host(mpi, &setup, change, 2, "even"));
    }
}

#[test]
fn slurm_takes_its_advice_also_with_the_variables_of_a_cray() {
    let Some(testbed) = Testbed::up() else { return };
    let slurm = testbed.start_slurm();
    let mpi = Mpi::debian("mpich");
    for (ranks, case) in [(2, "even"), (1, "openmp")] {
        check_cure(|Change { options, variables }| {
            let script = format!(
                "{slurm}; SLURM_CPU_BIND=map_cpu:0,0 {variables} $LAGGARD run -o out -- \
                 srun -N 1 -n {ranks} --mpi=pmi2 {options} env PALS_RANKID=0 {} {case}",
                program(&mpi).display()
            );
            testbed.run(&mpi, 1, "", &script).succeeded().report()
        });
    }
}

#[test]
fn a_rank_that_is_bound_to_another_jobs_core_is_set_free() {
    let mpi = Mpi::debian("openmpi");
    let [first, _] = two_cpus();
    let other_job =
        format!("taskset -c {first} sh -c 'while :; do :; done' >&- 2>&- & trap \"kill $!\" EXIT");
    let before = on_this_host(&mpi, &other_job, &Change::default(), 1, "even");
    let finding = before.finding("cpu_contention");
    says(finding, "advice", "`mpirun --bind-to none`");
    let after = on_this_host(&mpi, &other_job, &Change::advised(finding), 1, "even");
    assert!(!after.has_finding("cpu_contention"));
}

#[test]
fn threads_that_are_not_openmps_get_none_of_its_variables() {
    let mpi = Mpi::debian("openmpi");
    let report = on_this_host(&mpi, "true", &Change::default(), 1, "pthreads");
    let finding = report.finding("cpu_contention");
    says(finding, "advice", "slot:PE=2");
    assert_eq!(Change::advised(finding).variables, "");
}
