//! Getting the probe to ranks on other hosts.
//!
//! Hydra and `srun` pass the whole environment on unless they are told not to. Open MPI passes on
//! only what it is told to, and its users' ways of telling it (`-x`, `mca_base_env_list`, tune files)
//! refuse or override one another. So Laggard uses two parameters that users rarely set, which work
//! as well for an `mpirun` inside a script:
//!
//! - Version 4 gets the variables in the command that starts its daemons, whose ranks inherit them.
//! - Version 5 gets their names in the list of those that PMIx forwards. Its daemons would cut such a
//!   command at its first `=` when they start further daemons.

use std::env::var;
use std::ffi::{OsStr, OsString};
use std::path::Path;
use std::process::Command;

use laggard_format::settings::is_plain;

use super::parameters::{parameter_files, setting};
use super::program::{executables, is_launcher, option};

const PRELOAD: &str = "LD_PRELOAD";

/// Open MPI 4's parameter for the command that starts a daemon, and that daemon.
const AGENT: &str = "orte_launch_agent";
const DAEMON: &str = "orted";
/// PMIx's parameter for the variables that Open MPI 5 forwards, and its default.
const FORWARDED: &str = "pmdl_ompi_include_envars";
const FORWARDED_BY_DEFAULT: &str = "OMPI_*,OPAL_*";

/// What every rank must have in its environment.
struct RankEnvironment {
    variables: Vec<(String, String)>,
    probe: String,
}

/// Extends a command that has been given the probe's variables and nothing else yet.
pub fn reach_remote_ranks(command: &mut Command) {
    let mut set: Vec<(OsString, OsString)> =
        command.get_envs().filter_map(|(name, value)| Some((name.into(), value?.into()))).collect();
    let Some(environment) = RankEnvironment::of(&set) else { return };
    let mut words: Vec<OsString> =
        [command.get_program()].into_iter().chain(command.get_args()).map(Into::into).collect();

    let files = parameter_files(&words);
    let own = |prefix: &str, parameter: &str| {
        var(format!("{prefix}{parameter}"))
            .ok()
            .or_else(|| files.iter().find_map(|file| setting(file, parameter)))
    };
    if let Some(agent) = environment.agent(own("OMPI_MCA_", AGENT).as_deref().unwrap_or(DAEMON)) {
        set.push((format!("OMPI_MCA_{AGENT}").into(), agent.into()));
    }
    let forwarded = environment
        .add_names(own("PMIX_MCA_", FORWARDED).as_deref().unwrap_or(FORWARDED_BY_DEFAULT));
    set.push((format!("PMIX_MCA_{FORWARDED}").into(), forwarded.into()));
    // `sbatch --export` leaves these behind for every `srun` of its script.
    for name in ["SLURM_EXPORT_ENV", "SRUN_EXPORT_ENV"] {
        set.extend(var(name).ok().map(|list| (name.into(), environment.exports(&list).into())));
    }
    environment.amend(&mut words, |word| executables(&[word.into()]).next().is_some());
    *command = Command::new(&words[0]);
    command.args(&words[1..]).envs(set);
}

impl RankEnvironment {
    fn of(set: &[(OsString, OsString)]) -> Option<RankEnvironment> {
        let is_inherited = |name: &OsString| {
            name.as_encoded_bytes().starts_with(b"LAGGARD_")
                && set.iter().all(|(own, _)| own != name)
        };
        let all =
            set.iter().cloned().chain(std::env::vars_os().filter(|(name, _)| is_inherited(name)));
        let mut variables: Vec<(String, String)> = all
            .filter_map(|(name, value)| Some((name.into_string().ok()?, value.into_string().ok()?)))
            .collect();
        let (_, preload) = variables.iter_mut().find(|(name, _)| name == PRELOAD)?;
        *preload = preload.replace(' ', ":");
        let probe = preload.split(':').next()?.to_owned();
        Some(RankEnvironment { variables, probe })
    }

    /// The command for Open MPI's daemon, given the user's. It may or may not pass through a shell,
    /// so nothing in it can be quoted. A command of unknown form is left alone.
    fn agent(&self, own: &str) -> Option<String> {
        let settings = self.variables.iter().map(|(name, value)| format!("{name}={value}"));
        let settings: Vec<_> = settings.filter(|setting| setting.bytes().all(is_plain)).collect();
        let mut words: Vec<&str> = own.split_whitespace().collect();
        let at = words.iter().position(|word| Path::new(word).ends_with(DAEMON));
        let at = at.or((words.len() == 1).then_some(0))?;
        words.splice(at..at, ["env"].into_iter().chain(settings.iter().map(String::as_str)));
        Some(words.join(" "))
    }

    /// A list of variables, with those of Laggard's added that it does not name or set.
    fn add_names(&self, own: &str) -> String {
        let mut items: Vec<&str> = own.split(',').filter(|item| !item.is_empty()).collect();
        let is_listed = |name| own.split(',').any(|item| item.split('=').next() == Some(name));
        items.extend(
            self.variables.iter().map(|(name, _)| name.as_str()).filter(|&name| !is_listed(name)),
        );
        items.join(",")
    }

    /// Slurm's list of variables to export, given the user's.
    fn exports(&self, own: &str) -> String {
        let is = |item: &str, keyword| item.eq_ignore_ascii_case(keyword);
        if own.is_empty() || own.split(',').any(|item| is(item, "ALL")) {
            return self.keep_probe(own);
        }
        let items: Vec<&str> =
            own.split(',').filter(|item| !is(item, "NONE") && !is(item, "NIL")).collect();
        self.keep_probe(&self.add_names(&items.join(",")))
    }

    /// Puts the probe first in each `LD_PRELOAD=…` of an option's value.
    fn keep_probe(&self, text: &str) -> String {
        let assignment = format!("{PRELOAD}=");
        let amended = |item: &str| match item.strip_prefix(&assignment) {
            Some(own) => format!("{assignment}{}:{own}", self.probe),
            None => item.to_owned(),
        };
        text.split_inclusive([',', ';']).map(amended).collect()
    }

    /// Changes those of the launcher's options that would keep the probe from the ranks.
    fn amend(&self, words: &mut Vec<OsString>, is_program: impl Fn(&OsStr) -> bool) {
        let Some(launcher) = words.iter().position(|word| is_launcher(word)) else { return };
        // From the last on, since one word may become two.
        for at in launcher_options(words, launcher, is_program).into_iter().rev() {
            let text = |back| at.checked_sub(back).and_then(|at: usize| words[at].to_str());
            let Some(word) = text(0) else { continue };
            let amended =
                self.amend_word(text(2).unwrap_or_default(), text(1).unwrap_or_default(), word);
            words.splice(at..=at, amended.into_iter().map(OsString::from));
        }
    }

    /// What becomes of a word among the options, given the two before it.
    ///
    /// Hydra and PALS share the options that filter the environment, but not the way to set a
    /// variable. So a filter is widened, and no option of another kind is added.
    fn amend_word(&self, second_last: &str, last: &str, word: &str) -> Vec<String> {
        if ["genvnone", "envnone"].contains(&option(word)) {
            return vec![word.replace("none", "list"), self.add_names("")];
        }
        if ["genv", "env"].contains(&option(second_last)) && last == PRELOAD {
            return vec![format!("{}:{word}", self.probe)];
        }
        let value_of = |name: &str, value: &str| match option(name) {
            "export" => self.exports(value),
            "genvlist" | "envlist" => self.add_names(value),
            _ => self.keep_probe(value),
        };
        match word.split_once('=').filter(|_| word.starts_with('-')) {
            Some((name, value)) => vec![format!("{name}={}", value_of(name, value))],
            None => vec![value_of(last, word)],
        }
    }
}

/// The indices of the words that are surely the launcher's and not a program's: in each part of the
/// command, those before the first executable that is no option's value.
fn launcher_options(
    words: &[OsString],
    launcher: usize,
    is_program: impl Fn(&OsStr) -> bool,
) -> Vec<usize> {
    let takes_any_name = |word: &OsString| {
        let name = option(word.to_str().unwrap_or_default());
        ["J", "job-name", "launcher", "launcher-exec", "bootstrap", "bootstrap-exec"]
            .contains(&name)
            || word.as_encoded_bytes().ends_with(b"_agent")
    };
    // Under `srun` a colon may be the program's own.
    let has_parts = Path::new(&words[launcher]).file_stem().is_some_and(|name| name != "srun");
    let all: Vec<usize> = (launcher + 1..words.len()).collect();
    let options = |part: &'_ [usize]| {
        let starts = |&at: &usize| is_program(&words[at]) && !takes_any_name(&words[at - 1]);
        part[..part.iter().position(starts).unwrap_or(0)].to_vec()
    };
    all.split(|&at| has_parts && words[at] == ":").flat_map(options).collect()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn environment() -> RankEnvironment {
        let set = [(PRELOAD, "/p.so /own.so"), ("LAGGARD_OUTPUT", "/o")];
        let mut environment =
            RankEnvironment::of(&set.map(|(name, value)| (name.into(), value.into()))).unwrap();
        environment.variables.truncate(set.len());
        environment
    }

    #[track_caller]
    fn check(command: &str, expected: &str) {
        let mut words = command.split(' ').map(OsString::from).collect();
        environment().amend(&mut words, |word| word == "app" || word == "ssh");
        assert_eq!(words.join(" ".as_ref()), expected);
    }

    #[test]
    fn options_that_would_drop_the_probe_are_amended() {
        check("mpirun -x LD_PRELOAD=a app", "mpirun -x LD_PRELOAD=/p.so:a app");
        check("mpirun app : -env LD_PRELOAD a app", "mpirun app : -env LD_PRELOAD /p.so:a app");
        check(
            "time /bin/mpiexec.hydra -launcher ssh -genvnone app",
            "time /bin/mpiexec.hydra -launcher ssh -genvlist LD_PRELOAD,LAGGARD_OUTPUT app",
        );
        check(
            "srun -J app --export=NONE app",
            "srun -J app --export=LD_PRELOAD,LAGGARD_OUTPUT app",
        );
        check(
            "srun --export A,LD_PRELOAD=a app",
            "srun --export A,LD_PRELOAD=/p.so:a,LAGGARD_OUTPUT app",
        );
    }

    #[test]
    fn pals_gets_no_option_that_only_hydra_has() {
        check("mpiexec --envnone -n 2 app", "mpiexec --envlist LD_PRELOAD,LAGGARD_OUTPUT -n 2 app");
        check(
            "mpiexec --envlist A,LD_PRELOAD app",
            "mpiexec --envlist A,LD_PRELOAD,LAGGARD_OUTPUT app",
        );
        check("mpiexec --envlist=A app", "mpiexec --envlist=A,LD_PRELOAD,LAGGARD_OUTPUT app");
        check("mpiexec --env LD_PRELOAD=a app", "mpiexec --env LD_PRELOAD=/p.so:a app");
        check("mpiexec --genv=LD_PRELOAD=a app", "mpiexec --genv=LD_PRELOAD=/p.so:a app");
    }

    #[test]
    fn all_other_words_stay() {
        for command in [
            "mpirun -x OLD_LD_PRELOAD=a -x LD_PRELOAD app -genvnone LD_PRELOAD=a --export=NONE",
            "srun --export=ALL,A=b app : --export=NONE app",
            "srun not-on-this-host --export=NONE",
            "script --export=NONE app",
        ] {
            check(command, command);
        }
    }

    #[test]
    fn the_users_own_agent_is_kept() {
        let agent = |own| environment().agent(own);
        let env = "env LD_PRELOAD=/p.so:/own.so LAGGARD_OUTPUT=/o";
        assert_eq!(
            agent("ulimit -s 9; /bin/orted -d"),
            Some(format!("ulimit -s 9; {env} /bin/orted -d"))
        );
        assert_eq!(agent("wrapper"), Some(format!("{env} wrapper")));
        assert_eq!(agent("cd /; wrapper"), None);
    }
}
