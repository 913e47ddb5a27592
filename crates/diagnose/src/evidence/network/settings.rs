//! Which of a job's settings keep its MPI library from a faster transport than TCP.

use laggard_model::network::{Transport, TransportSetting};

/// A transport that is faster than TCP.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum FastPath {
    /// Between the ranks of one node.
    SharedMemory,
    /// Between nodes, such as InfiniBand.
    FastNetwork,
}

/// Open MPI's and UCX's names for each. UCX's may also have a suffix, as in `rc_x`.
const OPEN_MPI_SHARED_MEMORY: &[&str] = &["vader", "sm", "smcuda"];
const OPEN_MPI_FAST_NETWORK: &[&str] = &["openib", "uct", "ofi", "ugni", "usnic"];
const UCX_SHARED_MEMORY: &[&str] = &["all", "sm", "shm", "mm", "posix", "sysv", "xpmem"];
const UCX_FAST_NETWORK: &[&str] = &["all", "ib", "rc", "ud", "dc"];
/// libfabric's providers that use sockets.
const SOCKET_PROVIDERS: &[&str] = &["tcp", "sockets", "net"];

/// The settings of a rank that rule a transport out.
pub(crate) fn against(
    path: FastPath,
    transport: &Transport,
    is_open_mpi: bool,
) -> Vec<TransportSetting> {
    let is_read = |setting: &&TransportSetting| is_open_mpi || !setting.name.starts_with("OMPI_");
    let settings = transport.settings.iter().filter(is_read);
    settings.filter(|setting| rules_out(setting, path, &transport.fast_ports)).cloned().collect()
}

fn rules_out(setting: &TransportSetting, path: FastPath, fast_ports: &[String]) -> bool {
    use FastPath::{FastNetwork, SharedMemory};
    let value = setting.value.to_ascii_lowercase();
    let is_on = matches!(value.as_str(), "1" | "true" | "yes" | "on" | "enable");
    match (setting.name.as_str(), path) {
        ("OMPI_MCA_btl", SharedMemory) => leaves_out(&value, OPEN_MPI_SHARED_MEMORY),
        ("OMPI_MCA_btl", FastNetwork) => leaves_out(&value, OPEN_MPI_FAST_NETWORK),
        ("OMPI_MCA_pml", FastNetwork) => leaves_out(&value, &["ucx", "cm"]),
        ("OMPI_MCA_mtl", FastNetwork) => leaves_out(&value, &["ofi", "psm2"]),
        ("UCX_TLS", SharedMemory) => leaves_out(&value, UCX_SHARED_MEMORY),
        ("UCX_TLS", FastNetwork) => leaves_out(&value, UCX_FAST_NETWORK),
        ("UCX_NET_DEVICES", FastNetwork) => {
            let mut devices = fast_ports.iter().filter_map(|port| port.split('/').next());
            value != "all" && !devices.any(|device| value.contains(device))
        }
        (
            "FI_PROVIDER"
            | "I_MPI_OFI_PROVIDER"
            | "MPIR_CVAR_OFI_USE_PROVIDER"
            | "OMPI_MCA_mtl_ofi_provider_include"
            | "MPIR_CVAR_NEMESIS_NETMOD",
            _,
        ) => value.split([',', ';']).any(|provider| SOCKET_PROVIDERS.contains(&provider)),
        ("I_MPI_FABRICS", SharedMemory) => !value.starts_with("shm"),
        ("I_MPI_FABRICS", FastNetwork) => value.ends_with("tcp"),
        ("I_MPI_SHM" | "MV2_USE_SHARED_MEM" | "MVP_USE_SHARED_MEM", SharedMemory) => {
            matches!(value.as_str(), "0" | "no" | "off" | "disable")
        }
        ("MPIR_CVAR_NUM_CLIQUES", SharedMemory) => value != "1",
        (
            "MPIR_CVAR_NOLOCAL"
            | "MPIR_CVAR_NO_LOCAL"
            | "MPICH_NOLOCAL"
            | "MPICH_NO_LOCAL"
            | "MPIR_CVAR_ODD_EVEN_CLIQUES"
            | "MPICH_ODD_EVEN_CLIQUES",
            SharedMemory,
        ) => is_on,
        _ => false,
    }
}

/// Whether a list of what to use has none of the names, or one of what not to use, after `^`, has any.
fn leaves_out(list: &str, names: &[&str]) -> bool {
    let mut listed = list.trim_start_matches('^').split(',');
    let has_any = listed.any(|name| names.contains(&name.trim().split('_').next().unwrap_or(name)));
    !list.is_empty() && has_any == list.starts_with('^')
}

#[test]
fn a_setting_is_blamed_only_for_what_it_rules_out() {
    for (name, value, expected) in [
        ("OMPI_MCA_btl", "self,tcp", [true, true]),
        ("OMPI_MCA_btl", "^vader", [true, false]),
        ("OMPI_MCA_btl", "^uct,openib,ofi", [false, true]),
        ("OMPI_MCA_pml", "ob1", [false, true]),
        ("UCX_TLS", "rc_x,self", [true, false]),
        ("UCX_TLS", "tcp,sm", [false, true]),
        ("UCX_TLS", "^cuda", [false, false]),
        ("UCX_NET_DEVICES", "eth0", [false, true]),
        ("UCX_NET_DEVICES", "mlx5_0:1", [false, false]),
        ("FI_PROVIDER", "verbs;ofi_rxm", [false, false]),
        ("I_MPI_FABRICS", "ofi", [true, false]),
        ("MPIR_CVAR_NOLOCAL", "0", [false, false]),
    ] {
        let setting = TransportSetting { name: name.into(), value: value.into(), file: None };
        let found = [FastPath::SharedMemory, FastPath::FastNetwork]
            .map(|path| rules_out(&setting, path, &["mlx5_0/1".into()]));
        assert_eq!(found, expected, "{name}={value}");
    }
}
