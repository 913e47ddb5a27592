//! What Laggard knows of shared libraries by their file names. Nothing here allocates.

/// A kind of library that is not the application's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum LibraryKind {
    /// Laggard's probe.
    Probe,
    /// A part of an MPI library, or one of its language bindings.
    Mpi,
    /// What MPI libraries are built on, with the name that people know it by.
    Support(&'static str),
    /// An OpenMP runtime.
    OpenMp,
    /// The C library, the loader and the languages' runtimes.
    Runtime,
}

/// How the file names of each kind begin, separated by spaces.
const PREFIXES: [(LibraryKind, &str); 13] = [
    (LibraryKind::Probe, "liblaggard_probe"),
    (
        LibraryKind::Mpi,
        "libmpi. libmpi_ libmpi- libmpi++ libmpich libmpicxx libmpifort libmpif77 libmpif90 \
         libmpigc libmpigf libmca mca_ libopen- libromio libhcoll",
    ),
    (LibraryKind::Support("UCX"), "libucp. libucp- libucs. libucs- libucs_ libuct libucm libucc"),
    (LibraryKind::Support("libfabric"), "libfabric"),
    (LibraryKind::Support("PMIx"), "libpmi pmix_mca_"),
    (LibraryKind::Support("hwloc"), "libhwloc hwloc_"),
    (LibraryKind::Support("PSM"), "libpsm libinfinipath"),
    (LibraryKind::Support("verbs"), "libibverbs librdmacm libmlx libefa."),
    (LibraryKind::Support("Slingshot"), "libcxi"),
    (LibraryKind::Support("PALS"), "libpals"),
    (LibraryKind::Support("Tofu"), "libtofu"),
    (LibraryKind::OpenMp, "libgomp libomp. libomp- libiomp libnvomp libcraymp libfjomp"),
    (
        LibraryKind::Runtime,
        "libc.so libc-2 libm.so libm-2 libmvec ld-linux ld-2 libdl. libdl- librt. librt- \
         libpthread linux-vdso libstdc++ libc++ libgcc_s libgfortran libquadmath libifcore \
         libifport libimf libsvml libintlc \
         libf.so libfi.so libu.so libcraymath libcsup libmodules.so libcray-c++ \
         libfj90 libfjcrt libfjsrcinfo libnvf. libnvc. libnvcpumath libflang libpgmath",
    ),
];

/// The parts of MPI libraries and their transports that open the sockets which carry messages.
const SOCKET_OPENERS: &str = "mca_btl_tcp libopen-pal libmpi. libmpi_abi libmpi_cray libmpich. libucs. libuct. libfabric. libtcp-fi";
/// The libraries whose handlers of fatal signals only print a backtrace and end the process.
const CRASH_REPORTERS: &str =
    "libopen-pal libmpi. libmpi_ libmpich libucs libgfortran libpsm libinfinipath";

/// The file that programs for Open MPI 3 to 5 load.
pub const OPEN_MPI_FILES: &[&str] = &["libmpi.so.40"];
/// The files that programs for the MPICH family load: upstream, on Debian, on a Cray, and built from a
/// development version.
pub const MPICH_FILES: &[&str] =
    &["libmpi.so.12", "libmpich.so.12", "libmpi_cray.so.12", "libmpi.so.0"];

fn begins_with_any(file_name: &[u8], prefixes: &str) -> bool {
    prefixes.as_bytes().split(|&byte| byte == b' ').any(|prefix| file_name.starts_with(prefix))
}

/// The family of the library with this file name.
pub fn family(file_name: &[u8]) -> Option<LibraryKind> {
    PREFIXES
        .iter()
        .find(|(_, prefixes)| begins_with_any(file_name, prefixes))
        .map(|&(family, _)| family)
}

/// Whether this is the file name of a Python interpreter, or of the library that holds one.
pub fn is_python(file_name: &str) -> bool {
    const NAMES: [&str; 5] = ["python", "libpython", "platform-python", "pypy", "graalpy"];
    let version = NAMES.iter().find_map(|name| file_name.strip_prefix(name));
    version.is_some_and(|rest| rest.chars().next().is_none_or(|first| first.is_ascii_digit()))
}

/// Whether a socket that this library opens may carry MPI's messages.
pub fn opens_mpi_sockets(file_name: &[u8]) -> bool {
    begins_with_any(file_name, SOCKET_OPENERS)
}

/// Whether this library's handler of a fatal signal only reports it.
pub fn reports_crashes(file_name: &[u8]) -> bool {
    begins_with_any(file_name, CRASH_REPORTERS)
}

#[test]
fn the_libraries_that_programs_load_are_mpi_libraries() {
    for name in [OPEN_MPI_FILES, MPICH_FILES].concat().into_iter().map(str::as_bytes) {
        assert!(
            family(name) == Some(LibraryKind::Mpi)
                && opens_mpi_sockets(name)
                && reports_crashes(name)
        );
    }
    assert!(!reports_crashes(b"libmpiP.so"));
}

#[test]
fn names_that_only_look_alike_are_no_family() {
    assert_eq!(family(b"libmpi_mpifh.so.40"), Some(LibraryKind::Mpi));
    assert_eq!(family(b"libuct_ib.so.0"), Some(LibraryKind::Support("UCX")));
    for name in [
        "libmpiP.so",
        "libmpifileutils.so",
        "libompitrace.so",
        "libfftw3.so",
        "libuuid.so.1",
        "libcuda.so.1",
        "",
    ] {
        assert_eq!(family(name.as_bytes()), None, "{name}");
    }
}
