//! Finds out which library is there, and binds the functions that Laggard itself calls.

use std::ffi::{CStr, CString, c_char, c_int, c_void};
use std::os::unix::ffi::OsStrExt;
use std::path::Path;

use crate::{Abi, Family, Handle};

/// Why a library cannot be used.
#[derive(Debug, thiserror::Error)]
pub enum Error {
    /// The dynamic loader refused it.
    #[error("cannot load the MPI library: {0}")]
    Load(String),
    /// It lacks a function of MPI 3.0.
    #[error("the MPI library has no {0}; Laggard needs MPI 3.0 or later")]
    Missing(&'static str),
    /// It belongs to no known family.
    #[error(
        "the MPI library ({0}) is not of the Open MPI or MPICH family, nor has it the standard ABI"
    )]
    Unknown(String),
    /// It passes calls on to another library, in a binary interface of its own.
    #[error(
        "the program calls MPI through {0}, whose binary interface is not supported; link it to the MPI library itself"
    )]
    Wrapper(&'static str),
    /// It does not behave as its family does.
    #[error(
        "the MPI library ({0}) does not have the binary interface of its family: {1}; if it wraps another, link the program to that one"
    )]
    Unlike(String, &'static str),
    /// Its variables can be read only through private structures, which may have changed.
    #[error(
        "the settings and queues of {0} are not read, since only Open MPI's own releases 4.1 and 5.0 were tested; all else is recorded"
    )]
    Untested(String),
    /// A call returned an error.
    #[error("{0} failed with error code {1}")]
    Call(&'static str, c_int),
}

/// The function at an address.
///
/// # Safety
/// `F` is that function's type.
pub(crate) unsafe fn bind<F>(
    address: &impl Fn(&CStr) -> Option<usize>,
    name: &'static CStr,
) -> Result<F, Error> {
    let found = address(name).ok_or(Error::Missing(name.to_str().unwrap_or_default()))?;
    // SAFETY: the caller's promise.
    Ok(unsafe { std::mem::transmute_copy(&found) })
}

macro_rules! functions {
    ($($field:ident = $name:literal($($argument:ty),*);)*) => {
        /// Local queries. They are bound by their profiling names, so that no tool counts them.
        #[derive(Debug)]
        pub(crate) struct Functions {
            $(pub $field: unsafe extern "C" fn($($argument),*) -> c_int,)*
        }

        impl Functions {
            /// # Safety
            /// `address` gives the addresses of one MPI library's functions.
            unsafe fn bind(address: &impl Fn(&CStr) -> Option<usize>) -> Result<Self, Error> {
                Ok(Functions {$($field: {
                    let name = CString::new(concat!("P", $name)).expect("a name has no NUL");
                    let found = address(&name).ok_or(Error::Missing($name))?;
                    // SAFETY: the standard gives the function this signature.
                    unsafe {
                        std::mem::transmute::<usize, unsafe extern "C" fn($($argument),*) -> c_int>(found)
                    }
                },)*})
            }
        }
    };
}

/// An `int` that a function writes, or an array of them.
pub(crate) type IntOut = *mut c_int;

functions! {
    library_version = "MPI_Get_library_version"(*mut c_char, IntOut);
    error_class = "MPI_Error_class"(c_int, IntOut);
    comm_rank = "MPI_Comm_rank"(Handle, IntOut);
    comm_size = "MPI_Comm_size"(Handle, IntOut);
    comm_remote_size = "MPI_Comm_remote_size"(Handle, IntOut);
    comm_test_inter = "MPI_Comm_test_inter"(Handle, IntOut);
    comm_group = "MPI_Comm_group"(Handle, *mut Handle);
    comm_remote_group = "MPI_Comm_remote_group"(Handle, *mut Handle);
    comm_get_parent = "MPI_Comm_get_parent"(*mut Handle);
    group_size = "MPI_Group_size"(Handle, IntOut);
    group_translate_ranks = "MPI_Group_translate_ranks"(Handle, c_int, *const c_int, Handle, IntOut);
    group_incl = "MPI_Group_incl"(Handle, c_int, *const c_int, *mut Handle);
    group_free = "MPI_Group_free"(*mut Handle);
    type_size = "MPI_Type_size_x"(Handle, *mut i64);
    type_extent = "MPI_Type_get_extent_x"(Handle, *mut i64, *mut i64);
    type_true_extent = "MPI_Type_get_true_extent_x"(Handle, *mut i64, *mut i64);
    get_elements = "MPI_Get_elements_x"(*const c_void, Handle, *mut i64);
    test_cancelled = "MPI_Test_cancelled"(*const c_void, IntOut);
    topo_test = "MPI_Topo_test"(Handle, IntOut);
    cartdim_get = "MPI_Cartdim_get"(Handle, IntOut);
    cart_shift = "MPI_Cart_shift"(Handle, c_int, c_int, IntOut, IntOut);
    graph_neighbors_count = "MPI_Graph_neighbors_count"(Handle, c_int, IntOut);
    graph_neighbors = "MPI_Graph_neighbors"(Handle, c_int, c_int, IntOut);
    dist_graph_neighbors_count = "MPI_Dist_graph_neighbors_count"(Handle, IntOut, IntOut, IntOut);
    dist_graph_neighbors = "MPI_Dist_graph_neighbors"(Handle, c_int, IntOut, IntOut, c_int, IntOut, IntOut);
}

/// An MPI library in this process.
#[derive(Debug)]
pub struct Mpi {
    /// Its constants and layouts.
    pub abi: Abi,
    /// Its name and version, such as "Open MPI v4.1.4".
    pub version: String,
    /// Whether `MPI_Psend_init` takes an `int` as its count. It took an `MPI_Count` until MPI 5.0
    /// gave it a large-count form.
    pub has_small_partitions: bool,
    pub(crate) functions: Functions,
}

impl Mpi {
    /// Recognises the library. It need not be initialised.
    ///
    /// # Safety
    /// `address` gives the addresses of one library's symbols as the application sees them, and
    /// that library stays loaded.
    pub unsafe fn detect(address: impl Fn(&CStr) -> Option<usize>) -> Result<Mpi, Error> {
        // SAFETY: the caller's promise.
        let functions = unsafe { Functions::bind(&address) }?;
        // No library's MPI_MAX_LIBRARY_VERSION_STRING is above 8192.
        let mut text = vec![0u8; 1 << 14];
        // SAFETY: the buffer is long enough, and the standard allows the call at any time.
        unsafe { (functions.library_version)(text.as_mut_ptr().cast(), &mut 0) };
        let text = CStr::from_bytes_until_nul(&text).unwrap_or_default().to_string_lossy();
        let version = headline(&text);

        // SAFETY: the caller's promise.
        let abi = if unsafe { has_standard_abi(&address) } {
            Some(Abi::STANDARD)
        } else if let Some(name) = wrapper(&version, &address) {
            return Err(Error::Wrapper(name));
        } else if Family::of_version(&version) == Some(Family::Mpich)
            || address(c"MPIR_Dup_fn").is_some()
        {
            Some(Abi::MPICH)
        } else {
            Abi::open_mpi(&address)
        };
        let abi = abi.ok_or_else(|| Error::Unknown(version.clone()))?;
        let has_small_partitions = address(c"PMPI_Psend_init_c").is_some();
        Ok(Mpi { abi, version, has_small_partitions, functions })
    }

    /// Whether its code is Open MPI's, whichever ABI it is built for.
    pub(crate) fn is_named_open_mpi(&self) -> bool {
        Family::of_version(&self.version) == Some(Family::OpenMpi)
    }
}

/// # Safety
/// As for [`Mpi::detect`].
unsafe fn has_standard_abi(address: &impl Fn(&CStr) -> Option<usize>) -> bool {
    let mut major = 0;
    // SAFETY: the standard gives the function this type, and allows the call at any time.
    unsafe {
        if let Ok(get_version) =
            bind::<extern "C" fn(IntOut, IntOut) -> c_int>(address, c"PMPI_Abi_get_version")
        {
            get_version(&mut major, &mut 0);
        }
    }
    major > 0
}

/// The name of the layer between the program and its MPI library, if there is a known one.
fn wrapper(headline: &str, address: &impl Fn(&CStr) -> Option<usize>) -> Option<&'static str> {
    let is_trampoline =
        ["MPIwrapper", "MPItrampoline"].iter().any(|name| headline.starts_with(name));
    if is_trampoline || address(c"mpitrampoline_version").is_some() {
        return Some("MPItrampoline");
    }
    // It passes the text of the library behind it on unchanged.
    address(c"wi4mpi_free").map(|_| "Wi4MPI")
}

/// The name and version at the head of what `MPI_Get_library_version` says. Further on, that text
/// may quote another library's.
fn headline(text: &str) -> String {
    // Cray's begins "MPI VERSION    : CRAY MPICH version 8.1.28".
    let text = text.strip_prefix("MPI VERSION").unwrap_or(text);
    let head = text.split(['\n', ',']).next().unwrap_or_default();
    let words =
        head.split([' ', '\t', ':']).filter(|word| !matches!(*word, "" | "Version" | "version"));
    words.collect::<Vec<_>>().join(" ")
}

/// Loads a library into the global scope for good, as if the program had been linked to it, and
/// gives the lookup for that scope.
pub fn load_globally(library: &Path) -> Result<impl Fn(&CStr) -> Option<usize> + use<>, Error> {
    let path = CString::new(library.as_os_str().as_bytes())
        .map_err(|error| Error::Load(error.to_string()))?;
    // SAFETY: the path is a C string, and `dlerror` gives one right after a failure.
    unsafe {
        if libc::dlopen(path.as_ptr(), libc::RTLD_LAZY | libc::RTLD_GLOBAL).is_null() {
            return Err(Error::Load(CStr::from_ptr(libc::dlerror()).to_string_lossy().into()));
        }
    }
    Ok(|name: &CStr| {
        // SAFETY: the name is a C string.
        let address = unsafe { libc::dlsym(libc::RTLD_DEFAULT, name.as_ptr()) };
        (!address.is_null()).then_some(address as usize)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn versions_are_cut_to_name_and_number() {
        assert_eq!(headline("Open MPI v4.1.4, package: Debian OpenMPI"), "Open MPI v4.1.4");
        assert_eq!(headline("MPICH Version:\t4.0.2\nMPICH Release date:\tThu"), "MPICH 4.0.2");
    }

    #[test]
    fn a_quoted_version_says_nothing_of_the_family() {
        let wrapped =
            headline("MPIwrapper 2.11.0, using MPIABI 2.10.0, wrapping:\nMPICH Version: 4.0.2");
        assert_eq!(Family::of_version(&wrapped), None);
        let wrapped_open_mpi = "MPIwrapper 2.11.0 around Open MPI v4.1.4";
        assert_eq!(Family::of_version(wrapped_open_mpi), None);
        assert_eq!(Family::of_version("Open MPI v4.1.4"), Some(Family::OpenMpi));
        assert_eq!(wrapper(&wrapped, &|_| None), Some("MPItrampoline"));
        let cray = headline("MPI VERSION    : CRAY MPICH version 8.1.28.15 (ANL base 3.4a2)\n");
        assert_eq!(cray, "CRAY MPICH 8.1.28.15 (ANL base 3.4a2)");
        let fujitsu = headline("FUJITSU MPI Library 4.0.0 (4.0.1fj4.0.0)");
        assert_eq!(Family::of_version(&fujitsu), Some(Family::OpenMpi));
        assert_eq!(Family::of_version(&cray), Some(Family::Mpich));
    }
}
