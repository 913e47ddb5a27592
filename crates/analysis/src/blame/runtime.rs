//! The functions of the C, C++ and Fortran runtimes, by their symbols.

const SLEEPS: &[&str] = &["sleep", "usleep", "nanosleep", "clock_nanosleep", "pause", "thrd_sleep"];

const FILE_CALLS: &[&str] = &[
    "close",
    "creat",
    "fclose",
    "fdatasync",
    "fflush",
    "fgets",
    "fopen",
    "fprintf",
    "fputc",
    "fputs",
    "fread",
    "fscanf",
    "fseek",
    "fstat",
    "fsync",
    "ftruncate",
    "fwrite",
    "lseek",
    "mkdir",
    "msync",
    "open",
    "openat",
    "pread",
    "printf",
    "puts",
    "pwrite",
    "pwritev",
    "read",
    "readv",
    "rename",
    "stat",
    "sync",
    "unlink",
    "vfprintf",
    "write",
    "writev",
];

const FILE_PREFIXES: &[&str] = &[
    "_IO_",
    "_gfortran_st_",
    "_gfortran_transfer_",
    "for_write",
    "for_read",
    "std::basic_filebuf",
];

/// Functions of the runtime that programs call as part of their own work. The list is for inputs that do
/// not say which library a function is in, and for what was inlined.
const HELPERS: &[&str] = &[
    "MPI_Wtick",
    "MPI_Wtime",
    "PMPI_Wtime",
    "acos",
    "asin",
    "atan",
    "atan2",
    "calloc",
    "clock",
    "clock_gettime",
    "cos",
    "erf",
    "erfc",
    "exp",
    "free",
    "gettimeofday",
    "log",
    "malloc",
    "memcmp",
    "memcpy",
    "memmove",
    "memset",
    "omp_get_wtime",
    "pow",
    "rand",
    "realloc",
    "sin",
    "sincos",
    "sqrt",
    "syscall",
    "tan",
    "tanh",
];

const HELPER_PREFIXES: &[&str] =
    &["std::", "__gnu_cxx::", "core::", "alloc::", "operator new", "operator delete", "_mm"];

/// A C library's function without the decorations of its internal name: `__GI___libc_write`.
fn undecorated(name: &str) -> &str {
    let mut name = name.split('@').next().unwrap_or(name);
    for prefix in ["GI_", "libc_", "vdso_"] {
        name = name.trim_start_matches('_');
        name = name.strip_prefix(prefix).unwrap_or(name);
    }
    let suffixes = ["_chk", "_nocancel", "_unlocked", "64"];
    suffixes.iter().fold(name, |name, suffix| name.strip_suffix(suffix).unwrap_or(name))
}

pub(super) fn sleeps(name: &str) -> bool {
    SLEEPS.contains(&undecorated(name)) || name.contains("this_thread::sleep")
}

pub(super) fn does_file_io(name: &str) -> bool {
    FILE_CALLS.contains(&undecorated(name))
        || FILE_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}

pub(super) fn is_helper(name: &str) -> bool {
    HELPERS.contains(&undecorated(name))
        || HELPER_PREFIXES.iter().any(|prefix| name.starts_with(prefix))
}
