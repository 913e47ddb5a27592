//! Whose code a shared library is, by the beginning of its file name.

/// A kind of library that is not the application's.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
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

const PREFIXES: [(Family, &str); 10] = [
    (Family::Probe, "liblaggard_probe"),
    (
        Family::Mpi,
        "libmpi. libmpi_ libmpi- libmpi++ libmpich libmpicxx libmpifort libmpif77 libmpif90 \
         libmpigc libmpigf libmca mca_ libopen- libromio libhcoll",
    ),
    (Family::Support("UCX"), "libucp. libucp- libucs. libucs- libucs_ libuct libucm libucc"),
    (Family::Support("libfabric"), "libfabric"),
    (Family::Support("PMIx"), "libpmi pmix_mca_"),
    (Family::Support("hwloc"), "libhwloc hwloc_"),
    (Family::Support("PSM"), "libpsm libinfinipath"),
    (Family::Support("verbs"), "libibverbs librdmacm libmlx"),
    (Family::OpenMp, "libgomp libomp. libomp- libiomp libnvomp libcraymp"),
    (
        Family::Runtime,
        "libc.so libc-2 libm.so libm-2 libmvec ld-linux ld-2 libdl. libdl- librt. librt- \
         libpthread linux-vdso libstdc++ libc++ libgcc_s libgfortran libquadmath libifcore \
         libifport libimf libsvml libintlc",
    ),
];

/// The family of the library with this file name. It does not allocate.
pub fn family(file_name: &[u8]) -> Option<Family> {
    let begins = |prefix: &str| file_name.starts_with(prefix.as_bytes());
    PREFIXES.iter().find(|(_, prefixes)| prefixes.split(' ').any(begins)).map(|known| known.0)
}

#[test]
fn names_that_only_look_alike_are_no_family() {
    assert_eq!(family(b"libmpi_mpifh.so.40"), Some(Family::Mpi));
    assert_eq!(family(b"libuct_ib.so.0"), Some(Family::Support("UCX")));
    for name in ["libmpiP.so", "libmpifileutils.so", "libompitrace.so", "libcuda.so.1", ""] {
        assert_eq!(family(name.as_bytes()), None, "{name}");
    }
}
