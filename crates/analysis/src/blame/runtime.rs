//! The functions of the C, C++ and Fortran runtimes, by their symbols.

const SLEEPS: &[&str] = &["sleep", "usleep", "nanosleep", "clock_nanosleep", "pause", "thrd_sleep"];

/// Functions of files that find, make or remove one by its name, or end its use.
const LOOKUP_CALLS: &[&str] = &[
    "access",
    "close",
    "closedir",
    "creat",
    "faccessat",
    "fclose",
    "fopen",
    "freopen",
    "fstatat",
    "fxstatat",
    "lstat",
    "lxstat",
    "mkdir",
    "mkostemp",
    "mkstemp",
    "open",
    "open_2",
    "open64_2",
    "openat",
    "opendir",
    "readdir",
    "rename",
    "stat",
    "statx",
    "unlink",
    "unlinkat",
    "xstat",
];

const LOOKUP_PREFIXES: &[&str] = &[
    "_IO_new_fopen",
    "_IO_new_fclose",
    "_gfortran_st_open",
    "_gfortran_st_close",
    "_gfortran_st_inquire",
    "for_open",
    "for_close",
    "for_inquire",
    "std::filesystem::",
];

/// The other functions of files.
const FILE_CALLS: &[&str] = &[
    "fdatasync",
    "fflush",
    "fgetc",
    "fgets",
    "fputc",
    "fputs",
    "fread",
    "fseek",
    "fseeko",
    "fstat",
    "fsync",
    "ftruncate",
    "fwrite",
    "getc",
    "getdelim",
    "getline",
    "lseek",
    "msync",
    "pread",
    "preadv",
    "putc",
    "puts",
    "pwrite",
    "pwritev",
    "read",
    "readv",
    "rewind",
    "sync",
    "write",
    "writev",
];

const FILE_PREFIXES: &[&str] =
    &["_IO_", "_gfortran_st_", "_gfortran_flush", "for_write", "for_read", "std::basic_filebuf"];

/// Functions that turn numbers into text, or text into numbers.
const FORMATTING_CALLS: &[&str] = &[
    "atof",
    "fprintf",
    "fscanf",
    "printf",
    "scanf",
    "snprintf",
    "sprintf",
    "sscanf",
    "strtod",
    "strtof",
    "strtol",
    "vfprintf",
    "vsnprintf",
    "vsprintf",
];

/// gfortran hands each item of a `read` or `write` statement to its runtime, which converts it.
const FORMATTING_PREFIXES: &[&str] = &[
    "_gfortran_st_read",
    "_gfortran_st_write",
    "_gfortran_transfer_",
    "for_read_seq_fmt",
    "for_read_seq_lis",
    "for_write_seq_fmt",
    "for_write_seq_lis",
    "fmt::",
    "std::num_get",
    "std::num_put",
    "std::to_string",
    "std::__cxx11::to_string",
];

/// The classes of C++ streams, as they are demangled with and without their abbreviations.
const STREAM_PREFIXES: &[&str] =
    &["std::basic_istream", "std::basic_ostream", "std::istream", "std::ostream"];
/// Those of their methods that convert.
const STREAM_CONVERSIONS: &[&str] =
    &["::operator<<", "::operator>>", "::_M_insert", "::_M_extract"];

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
    for prefix in ["GI_", "libc_", "vdso_", "isoc99_", "isoc23_"] {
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
        || looks_up_files(name)
        || has_prefix(name, FILE_PREFIXES)
        || has_prefix(name, STREAM_PREFIXES)
}

pub(super) fn looks_up_files(name: &str) -> bool {
    LOOKUP_CALLS.contains(&undecorated(name)) || has_prefix(name, LOOKUP_PREFIXES)
}

pub(super) fn formats_text(name: &str) -> bool {
    let is_conversion = STREAM_CONVERSIONS.iter().any(|method| name.contains(method));
    FORMATTING_CALLS.contains(&undecorated(name.strip_prefix("_IO_").unwrap_or(name)))
        || has_prefix(name, FORMATTING_PREFIXES)
        || has_prefix(name, STREAM_PREFIXES) && is_conversion
}

pub(super) fn is_helper(name: &str) -> bool {
    HELPERS.contains(&undecorated(name)) || has_prefix(name, HELPER_PREFIXES)
}

fn has_prefix(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}
