//! The settings by which MPI libraries choose a transport.

use std::path::{Path, PathBuf};

use crate::Machine;

/// The variables that choose a transport, in Open MPI, UCX, libfabric, and MPICH with its relatives.
const VARIABLES: [&str; 21] = [
    "OMPI_MCA_btl",
    "OMPI_MCA_pml",
    "OMPI_MCA_mtl",
    "OMPI_MCA_mtl_ofi_provider_include",
    "UCX_TLS",
    "UCX_NET_DEVICES",
    "FI_PROVIDER",
    "I_MPI_FABRICS",
    "I_MPI_SHM",
    "I_MPI_OFI_PROVIDER",
    "MPIR_CVAR_NOLOCAL",
    "MPIR_CVAR_NO_LOCAL",
    "MPICH_NOLOCAL",
    "MPICH_NO_LOCAL",
    "MPIR_CVAR_ODD_EVEN_CLIQUES",
    "MPICH_ODD_EVEN_CLIQUES",
    "MPIR_CVAR_NUM_CLIQUES",
    "MPIR_CVAR_OFI_USE_PROVIDER",
    "MPIR_CVAR_NEMESIS_NETMOD",
    "MV2_USE_SHARED_MEM",
    "MVP_USE_SHARED_MEM",
];
/// What Open MPI's variables have before the names of its parameters.
const OPEN_MPI_PREFIX: &str = "OMPI_MCA_";
/// The variables that list files of Open MPI's parameters. `--tune` and `--am` set the first two.
const FILE_LISTS: [&str; 3] = [
    "OMPI_MCA_mca_base_envar_file_prefix",
    "OMPI_MCA_mca_base_param_file_prefix",
    "OMPI_MCA_mca_base_param_files",
];
const SITE_FILE: &str = "openmpi-mca-params.conf";

/// A setting that chooses a transport.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Setting {
    /// Its name as an environment variable.
    pub name: String,
    /// Its value.
    pub value: String,
    /// The file that it is from, unless that is the environment.
    pub file: Option<PathBuf>,
}

/// The settings in a process's environment, and the files that may have more.
pub struct TransportSettings {
    settings: Vec<Setting>,
    /// The one that wins comes first.
    files: Vec<PathBuf>,
}

impl TransportSettings {
    /// Reads this process's environment, and no file.
    pub fn from_environment() -> TransportSettings {
        TransportSettings::read(|name| std::env::var(name).ok())
    }

    fn read(variable: impl Fn(&str) -> Option<String>) -> TransportSettings {
        let setting =
            |name: &str| Some(Setting { name: name.into(), value: variable(name)?, file: None });
        let mut files: Vec<PathBuf> = Vec::new();
        for list in FILE_LISTS.into_iter().filter_map(&variable) {
            files.extend(list.split([',', ':']).map(PathBuf::from));
        }
        files
            .extend(variable("HOME").map(|home| Path::new(&home).join(".openmpi/mca-params.conf")));
        files.extend(variable("OPAL_SYSCONFDIR").map(|folder| Path::new(&folder).join(SITE_FILE)));
        TransportSettings { settings: VARIABLES.into_iter().filter_map(setting).collect(), files }
    }

    /// All settings. Open MPI's files count if the path of its library is given.
    pub fn with_files(mut self, open_mpi_library: Option<&str>) -> Vec<Setting> {
        let Some(library) = open_mpi_library.map(Path::new) else { return self.settings };
        // An installation has `lib` beside `etc`, and a distribution has its own place.
        let beside = library.ancestors().nth(2).map(|prefix| prefix.join("etc").join(SITE_FILE));
        let is_systems = ["/lib", "/lib64", "/usr/lib", "/usr/lib64"];
        let is_systems = is_systems.iter().any(|folder| library.starts_with(folder));
        self.files.extend(beside);
        self.files.extend(is_systems.then(|| Path::new("/etc/openmpi").join(SITE_FILE)));
        for file in &self.files {
            let text =
                file.to_str().and_then(|file| Machine::at("").read(file)).unwrap_or_default();
            for (name, value) in open_mpi_parameters(&text) {
                let name = format!("{OPEN_MPI_PREFIX}{name}");
                let is_new = self.settings.iter().all(|known| known.name != name);
                if is_new && VARIABLES.contains(&name.as_str()) {
                    self.settings.push(Setting {
                        name,
                        value: value.into(),
                        file: Some(file.clone()),
                    });
                }
            }
        }
        self.settings
    }
}

/// The names and values in a file of Open MPI's parameters, the one that wins first. A line is either
/// like `btl = self,tcp`, or has options like `--mca btl self,tcp -x NAME`.
pub fn open_mpi_parameters(text: &str) -> Vec<(&str, &str)> {
    let mut parameters = Vec::new();
    for line in text.lines().filter_map(|line| line.split('#').next()).map(str::trim) {
        if !line.starts_with('-') {
            parameters.extend(line.split_once('='));
        }
        for option in line.split("-mca ").skip(1).filter_map(|rest| rest.split(" -x ").next()) {
            parameters.extend(option.trim_end_matches('-').trim().split_once(' '));
        }
    }
    let bare = parameters.into_iter().rev();
    bare.map(|(name, value)| (name.trim(), value.trim().trim_matches(['"', '\'']))).collect()
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::machine::tests::machine;

    #[test]
    fn the_environment_wins_over_the_users_file_and_that_over_the_sites() {
        let (root, _) = machine(&[
            (
                "home/.openmpi/mca-params.conf",
                "# mine\nbtl = vader\nbtl = self,tcp # last\npml=cm\n",
            ),
            (
                "mpi/etc/openmpi-mca-params.conf",
                "btl = ^openib\n-x A=1 --mca osc sm --mca mtl ^ofi -x B\n",
            ),
        ]);
        let path = |name: &str| root.path().join(name).display().to_string();
        let settings = TransportSettings::read(|name| match name {
            "HOME" => Some(path("home")),
            "OMPI_MCA_pml" => Some("ob1".into()),
            _ => None,
        });
        let settings = settings.with_files(Some(&path("mpi/lib/libmpi.so.40")));
        let found = settings.iter().map(|own| (&own.name[9..], &own.value[..], own.file.is_some()));
        let expected = [("pml", "ob1", false), ("btl", "self,tcp", true), ("mtl", "^ofi", true)];
        assert_eq!(found.collect::<Vec<_>>(), expected);
    }
}
