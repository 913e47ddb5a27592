//! Getting the probe to ranks on other hosts.

use std::ffi::OsString;
use std::process::Command;

/// Hydra and `srun` pass the whole environment on. Open MPI passes on only what it is told to.
pub fn reach_remote_ranks(command: &mut Command) {
    const LIST: &str = "OMPI_MCA_mca_base_env_list";
    // Open MPI refuses the list together with -x.
    if command.get_args().any(|argument| argument == "-x") {
        return;
    }
    let own = command.get_envs().map(|(name, _)| name.to_owned());
    let names: Vec<OsString> = std::env::var_os(LIST).into_iter().chain(own).collect();
    command.env(LIST, names.join(";".as_ref()));
}
