//! Runs the commands of the README, the manual and `--help`, as they are written.
//!
//! The launchers are those of `tests/stand-ins`. A command gets the inputs that it names and that
//! no earlier one of its page has made; [`Inputs::supply`] lists them.

use std::fs;
use std::path::{Path, PathBuf};
use std::sync::OnceLock;

use tempfile::TempDir;

use crate::harness::{LAGGARD, Mpi, execute, repository, shell};
use crate::predict::{BREAKDOWN, PATTERNS};
use crate::report::Report;
use crate::testbed::Testbed;

/// Commands with one of these build, test or install Laggard, and are not run.
const OF_THE_PROJECT: [&str; 6] = ["cargo ", "pip ", "npm ", "scripts/", "benchmarks/", "tar "];
/// Commands with one of these need very particular runs, which other tests make. Here they only
/// have to be understood.
const PARTICULAR: [&str; 3] = ["--counters", "idle busy busier", "--balance"];

/// The lines of each block of shell commands. In a `console` block they follow a prompt.
fn blocks(page: &Path) -> Vec<Vec<String>> {
    let text = fs::read_to_string(page).unwrap().replace("\\\n", "");
    let commands = |block: &str| {
        let (language, lines) = block.split_once('\n')?;
        let prompt = [("sh", ""), ("console", "$ ")].into_iter().find(|it| it.0 == language)?.1;
        Some(lines.lines().filter_map(|line| Some(line.strip_prefix(prompt)?.to_owned())).collect())
    };
    text.split("```").skip(1).step_by(2).filter_map(commands).collect()
}

fn is_script(block: &[String]) -> bool {
    block.first().is_some_and(|line| line.starts_with("#!"))
}

struct Inputs {
    program: PathBuf,
    /// It lasts for 2.4 s.
    recording: PathBuf,
}

impl Inputs {
    fn get() -> &'static Inputs {
        static INPUTS: OnceLock<Inputs> = OnceLock::new();
        INPUTS.get_or_init(|| {
            let mpi = Mpi::debian("openmpi");
            let outcome = mpi.job(PATTERNS).args("allreduce 240 10000 8").run().succeeded();
            let recording = Path::new(env!("CARGO_TARGET_TMPDIR")).join("manual");
            let copy = r#"rm -rf "$2" && cp -r "$1" "$2""#;
            shell(copy, &[outcome.recording().to_str().unwrap(), recording.to_str().unwrap()])
                .succeeded();
            Inputs { program: mpi.build("causes.c", &[]), recording }
        })
    }

    /// Makes the input of this name, if it is one.
    fn supply(&self, name: &str, path: &Path) -> Option<()> {
        let link = |to: &Path| std::os::unix::fs::symlink(to, path);
        let result = match name {
            "app" | "transfer" => link(&self.program),
            "run1" | "laggard-app" | "before" | "after" | "baseline" | "nightly" => {
                link(&self.recording)
            }
            "recordings" | "run-16" | "run-64" | "run-256" => link(&self.recording),
            "scorep-run" | "scorep-20260301_1200" => link(&repository("tests/data/scalasca/chain")),
            "workloads" => link(&repository(name)),
            "sensitivities" => link(Path::new(".")),
            "network.json" | "machine.json" => fs::write(path, BREAKDOWN),
            "analyser.toml" => fs::write(path, "wire = \"275ns\""),
            "app.json" => fs::write(path, r#"{"sensitivity": 12.5}"#),
            "osu_latency.out" => {
                fs::write(path, "# OSU MPI Latency Test\n# Size Latency (us)\n1 1.5\n")
            }
            "osu_bw.out" => fs::write(
                path,
                "# OSU MPI Bandwidth Test\n# Size Bandwidth (MB/s)\n1048576 12000\n",
            ),
            _ => return None,
        };
        result.map(Some).unwrap()
    }
}

/// Runs commands one after the other in one folder, and gives what they printed.
fn follow(commands: impl IntoIterator<Item = String>) -> Vec<String> {
    let stand_ins = repository("crates/laggard/tests/stand-ins");
    let path = format!("{}:{}", stand_ins.display(), std::env::var("PATH").unwrap());
    let variables = [("PATH".into(), path), ("LAGGARD".into(), LAGGARD.into())];
    let (mut folder, mut printed) = (TempDir::new().unwrap(), Vec::new());
    for line in commands {
        if OF_THE_PROJECT.iter().any(|word| line.contains(word)) {
            continue;
        }
        let words: Vec<&str> = line.split(" #").next().unwrap().split_whitespace().collect();
        let named = words.windows(2).filter(|pair| pair[0] != "-o");
        let names = named.filter_map(|pair| pair[1].trim_start_matches("./").split('/').next());
        let supplied: Vec<PathBuf> = names
            .map(|name| (name, folder.path().join(name)))
            .filter(|(name, path)| !path.exists() && Inputs::get().supply(name, path).is_some())
            .map(|(_, path)| path)
            .collect();
        eprintln!("$ {line}");
        let outcome = execute(folder, &["bash", "-o", "pipefail", "-c", &line], &variables);
        let is_particular = PARTICULAR.iter().any(|words| line.contains(words));
        let code = outcome.status.code();
        assert!(code == Some(0) || code == Some(1) && is_particular, "{line}: {}", outcome.status);
        supplied.iter().for_each(|path| fs::remove_file(path).unwrap());
        // A recording of the stand-in for `./app` is too short for the commands that choose a part.
        let _ = fs::remove_dir_all(outcome.folder.path().join("run1"));
        printed.push(outcome.stdout + &outcome.stderr);
        folder = outcome.folder;
    }
    printed
}

fn follow_page(page: &Path) -> Vec<String> {
    follow(blocks(page).into_iter().filter(|block| !is_script(block)).flatten())
}

#[test]
fn the_first_diagnosis_finds_the_imbalance() {
    let printed = follow_page(&repository("docs/first-diagnosis.md")).concat();
    let words = printed.split_whitespace().collect::<Vec<_>>().join(" ");
    assert!(words.contains("on rank 0") && words.contains("LAMMPS_NS::PairLJCut::compute"));
    assert!(words.contains("balancing it would save about"));
    assert!(printed.contains("Better     Before      After"));
}

#[test]
fn the_commands_of_every_other_page_work() {
    let docs = repository("docs").read_dir().unwrap().map(|entry| entry.unwrap().path());
    let pages = docs.filter(|page| page.extension().is_some_and(|ending| ending == "md"));
    let pages = pages.filter(|page| !page.ends_with("first-diagnosis.md"));
    let commands = pages.chain([repository("README.md")]).flat_map(|page| follow_page(&page));
    assert!(commands.count() >= 30);
}

#[test]
fn the_examples_in_the_help_work() {
    let section = |command: &str, title: &str| {
        let help = shell(&format!(r#""$0" {command} --help"#), &[]).succeeded().stdout;
        let lines = help.lines().skip_while(|line| *line != title).skip(1);
        lines
            .take_while(|line| !line.is_empty())
            .map(|line| line.trim().to_owned())
            .collect::<Vec<_>>()
    };
    for line in section("", "Commands:") {
        // The examples of `help` are Laggard's own.
        let command = line.split(' ').next().filter(|&name| name != "help").unwrap_or("");
        assert!(!follow(section(command, "Examples:")).is_empty(), "{command}");
    }
}

#[test]
fn the_job_script_works_under_slurm() {
    let Some(testbed) = Testbed::up() else { return };
    let script = blocks(&repository("docs/slurm.md")).into_iter().find(|block| is_script(block));
    let mpi = Mpi::debian("mpich");
    let submit = format!(
        "{}; ln -s {} app; cat >job.sh <<'END'\n{}\nEND
         PATH=${{LAGGARD%/*}}:$PATH SLURM_MPI_TYPE=pmi2 sbatch --wait --ntasks-per-node=1 job.sh
         cat slurm-1.out",
        testbed.start_slurm(),
        mpi.build("causes.c", &[]).display(),
        script.unwrap().join("\n")
    );
    let outcome = testbed.run(&mpi, 2, "", &submit).succeeded();
    assert!(outcome.stdout.contains("on 2 ranks (MPICH"));
    assert_eq!(
        Report::of(&outcome.folder.path().join("laggard-1"), &[]).0["run"]["complete"],
        true
    );
}

#[test]
fn the_script_for_always_on_use_works_under_slurm() {
    let Some(testbed) = Testbed::up() else { return };
    let script = blocks(&repository("docs/slurm.md")).into_iter().rfind(|block| is_script(block));
    let mpi = Mpi::debian("mpich");
    // The job lasts until its metrics have been seen.
    let submit = format!(
        "{}; mkdir metrics; cat >job.sh <<'END'\n{}\nEND
         echo '#!/bin/sh\n{}; until cp metrics/*.prom seen-$SLURM_PROCID; do sleep 0.1; done' >app; chmod +x app
         export PATH=${{LAGGARD%/*}}:$PATH SLURM_MPI_TYPE=pmi2 SITE=$PWD
         sbatch --wait --ntasks-per-node=1 job.sh; rmdir metrics
         promtool check metrics <seen-0; laggard jobs recordings --csv",
        testbed.start_slurm(),
        script.unwrap().join("\n"),
        mpi.build("causes.c", &[]).display(),
    );
    let outcome = testbed.run(&mpi, 2, "", &submit).succeeded();
    assert!(outcome.stdout.contains("/1,,causes,2,"));
}
