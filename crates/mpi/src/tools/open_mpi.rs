//! Open MPI's variables, from the registry that its MPI_T calls are a thin layer over.
//!
//! `MPI_T_init_thread` would load every component that `MPI_Init` has rejected, which takes as long
//! again as `MPI_Init`, and would list variables of those that crash when they are read.

use std::ffi::{CStr, CString, c_char, c_int, c_void};

use super::{Class, Element, Gauge, HandleOut, IntOut, MemoryVariables, bind};
use crate::{Error, Family, Mpi};

/// All are integers of 32 bits or more, and those of components that are not in use are invalid.
const CONTROLS: &str = "btl_vader_eager_limit btl_vader_rndv_eager_limit btl_vader_segment_size \
    btl_vader_fbox_size btl_vader_fbox_max btl_sm_eager_limit btl_sm_rndv_eager_limit \
    btl_sm_segment_size btl_sm_fbox_size btl_sm_fbox_max btl_self_eager_limit btl_tcp_eager_limit \
    btl_openib_eager_limit btl_ofi_eager_limit btl_uct_eager_limit pml_ob1_free_list_inc \
    pml_ob1_free_list_max mpi_add_procs_cutoff";
const QUEUES: [&CStr; 2] = [c"pml_ob1_unexpected_msgq_length", c"pml_ob1_posted_recvq_length"];
/// The series whose registry has been tested to have the functions and layouts below.
const TESTED_SERIES: [&str; 2] = ["Open MPI v4.1.", "Open MPI v5.0."];

/// Whether this is a release of one of those. A vendor's build has a suffix, as in `4.1.7a1`.
fn is_tested(version: &str) -> bool {
    let mut patch_levels = TESTED_SERIES.iter().filter_map(|series| version.strip_prefix(series));
    patch_levels.any(|level| level.parse::<u32>().is_ok())
}

/// # Safety
/// As for [`MemoryVariables::find`].
pub(super) unsafe fn find(
    mpi: &Mpi,
    address: &impl Fn(&CStr) -> Option<usize>,
) -> Result<MemoryVariables, Error> {
    if mpi.abi.family != Family::OpenMpi || !is_tested(&mpi.version) {
        return Err(Error::Untested(mpi.version.clone()));
    }
    // SAFETY: the caller's promise, and the release is a known one.
    let mut controls = unsafe { controls(address) }.unwrap_or_default();
    // SAFETY: as above.
    let pml = unsafe { selected_pml(address) };
    // The queues exist only if this component is the one that matches messages.
    let has_queues = pml.as_deref() == Some("ob1");
    // SAFETY: as above.
    let gauges = has_queues.then(|| unsafe { queues(mpi, address) }).flatten().unwrap_or_default();
    controls.extend(pml.map(|name| ("pml".to_owned(), name)));
    Ok(MemoryVariables { controls, gauges, holds_interface: false })
}

/// # Safety
/// `address` gives the symbols of a known release.
unsafe fn controls(address: &impl Fn(&CStr) -> Option<usize>) -> Option<Vec<(String, String)>> {
    // SAFETY: the caller's promise covers the types. A value is a pointer to the variable itself.
    unsafe {
        let find: unsafe extern "C" fn(*const c_char, IntOut) -> c_int =
            bind(address, c"mca_base_var_find_by_name").ok()?;
        let get: unsafe extern "C" fn(c_int, *mut *const u32, usize, usize) -> c_int =
            bind(address, c"mca_base_var_get_value").ok()?;
        let control = |name: &str| {
            let mut index = 0;
            let mut value = std::ptr::null();
            let is_found = find(CString::new(name).ok()?.as_ptr(), &mut index) == 0
                && get(index, &mut value, 0, 0) == 0;
            let value = *value.as_ref().filter(|_| is_found)?;
            Some((name.to_owned(), (value as i32).to_string()))
        };
        Some(CONTROLS.split(' ').filter_map(control).collect())
    }
}

/// The name of the point-to-point layer in use, such as `ob1`, `ucx` or `cm`.
///
/// # Safety
/// `address` gives the symbols of a known release.
unsafe fn selected_pml(address: &impl Fn(&CStr) -> Option<usize>) -> Option<String> {
    /// Where a component's name is in its description.
    const NAME_OFFSET: usize = 84;
    let name = address(c"mca_pml_base_selected_component")? + NAME_OFFSET;
    // SAFETY: the caller's promise covers the layout, in which the name is a C string.
    Some(unsafe { CStr::from_ptr(name as *const c_char) }.to_string_lossy().into())
}

/// # Safety
/// As for [`find`], of a known release with the layer `ob1`.
unsafe fn queues(mpi: &Mpi, address: &impl Fn(&CStr) -> Option<usize>) -> Option<Vec<Gauge>> {
    /// The constructor's index among the words of a class.
    const CONSTRUCTOR: usize = 2;
    /// Several times the size of a session.
    const SESSION_WORDS: usize = 128;
    // SAFETY: the caller's promise covers the types and both layouts.
    unsafe {
        let find: unsafe extern "C" fn(*const c_char, c_int, IntOut) -> c_int =
            bind(address, c"mca_base_pvar_find_by_name").ok()?;
        let open: unsafe extern "C" fn(*mut u64, c_int, *const usize, HandleOut, IntOut) -> c_int =
            bind(address, c"mca_base_pvar_handle_alloc").ok()?;
        let read: unsafe extern "C" fn(usize, *mut c_void) -> c_int =
            bind(address, c"mca_base_pvar_handle_read_value").ok()?;
        let class = address(c"mca_base_pvar_session_t_class")?;
        let construct = (class as *const Option<unsafe extern "C" fn(*mut u64)>).add(CONSTRUCTOR);
        let session = Box::leak(Box::new([0; SESSION_WORDS])).as_mut_ptr();
        construct.read()?(session);
        let gauge = |name: &CStr| {
            let mut index = 0;
            let mut handle = 0;
            let mut count = 0;
            let is_open = find(name.as_ptr(), Class::Size as c_int, &mut index) == 0
                && open(session, index, &mpi.abi.comm_world.0, &mut handle, &mut count) == 0;
            let name = name.to_string_lossy().into();
            let read = move |values| read(handle, values);
            let gauge = Gauge::new(name, Class::Size, Element::Unsigned(4), count, read)?;
            is_open.then_some(Gauge { is_by_peer: true, ..gauge })
        };
        Some(QUEUES.into_iter().filter_map(gauge).collect())
    }
}

#[test]
fn only_upstream_releases_of_the_tested_series_are_trusted() {
    assert!(is_tested("Open MPI v4.1.4") && is_tested("Open MPI v5.0.11"));
    for version in [
        "Open MPI v4.0.7",
        "Open MPI v4.1.7a1",
        "Open MPI v5.1.0",
        "Open MPI v4.10.0",
        "FUJITSU MPI",
    ] {
        assert!(!is_tested(version), "{version}");
    }
}
