//! The routines of common numerical and I/O libraries, by their symbols.
//!
//! Unlike the runtime's helpers they own their time, since `dgemm_` is a useful hot spot. But nobody
//! fixes an imbalance inside one.

/// BLAS and LAPACK routines are one of these letters, for the precision, before a name of [`LINEAR_ALGEBRA`].
const PRECISIONS: [char; 4] = ['s', 'd', 'c', 'z'];

const LINEAR_ALGEBRA: &[&str] = &[
    "axpy", "copy", "dot", "dotc", "dotu", "gbmv", "gbsv", "geev", "gels", "gemm", "gemv", "geqrf",
    "ger", "gerc", "gesdd", "gesv", "gesvd", "getrf", "getri", "getrs", "gtsv", "heev", "heevd",
    "heevx", "hegv", "hegvd", "hegvx", "hemm", "hemv", "herk", "nrm2", "posv", "potrf", "potri",
    "potrs", "scal", "swap", "syev", "syevd", "syevr", "syevx", "sygv", "sygvd", "sygvx", "symm",
    "symv", "syrk", "trmm", "trmv", "trsm", "trsv", "trtri",
];

const PREFIXES: &[&str] = &[
    "Eigen::",
    "H5",
    "LAPACKE_",
    "boost::",
    "cblas_",
    "dfftw_",
    "fftw_",
    "fftwf_",
    "gsl_",
    "mkl_",
    "nc_",
    "ncmpi_",
    "scipy_cblas_",
];

/// Whether a function is the routine of a well-known library.
pub fn is_library_routine(name: &str) -> bool {
    let routine = name.trim_end_matches('_').strip_prefix(PRECISIONS);
    routine.is_some_and(|routine| LINEAR_ALGEBRA.contains(&routine))
        || PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

#[test]
fn a_precision_and_a_routine_make_a_name() {
    assert!(["dgemm_", "zhegvx", "fftw_execute"].into_iter().all(is_library_routine));
    assert!(!["copy", "dot", "swap", "solve"].into_iter().any(is_library_routine));
}
