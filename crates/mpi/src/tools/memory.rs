//! Chooses the variables that bear on the library's memory.

use std::ffi::CStr;

use super::{Gauge, Tools, Variable, open_mpi};
use crate::{Error, Family, Mpi};

/// The variables of a running library that bear on its memory.
#[derive(Default)]
#[non_exhaustive]
pub struct MemoryVariables {
    /// Names and values of control variables.
    pub controls: Vec<(String, String)>,
    /// Performance variables.
    pub gauges: Vec<Gauge>,
    /// Whether the tool interface was initialised for them.
    pub holds_interface: bool,
}

impl MemoryVariables {
    /// Finds them, and changes nothing that the library does. The error says why they are left alone.
    ///
    /// # Safety
    /// MPI is initialised, the calling thread may call it, and `address` gives its symbols.
    pub unsafe fn find(
        mpi: &Mpi,
        address: impl Fn(&CStr) -> Option<usize>,
    ) -> Result<MemoryVariables, Error> {
        const CONTROL_NAME_PARTS: &str = "EAGER SHM_POSIX VBUF SRQ_SIZE QUEUE_LENGTH SEND_BUFFER ON_DEMAND_THR \
                                NUM_PACK_BUFFERS SHM_CELL SHM_HEAP_VSIZE";
        const GAUGE_NAME_PARTS: &str = "mem_allocated recvq_length recvq_buffer vbuf";
        let has = |parts: &str, name: &str| parts.split(' ').any(|part| name.contains(part));
        if mpi.abi.family == Family::OpenMpi || mpi.is_named_open_mpi() {
            // SAFETY: the caller's promise.
            return unsafe { open_mpi::find(mpi, &address) };
        }
        // SAFETY: the caller's promise.
        let Ok(tools) = (unsafe { Tools::init(mpi, address) }) else { return Ok(Self::default()) };
        let controls =
            tools.control_variables().filter(|control| has(CONTROL_NAME_PARTS, &control.name));
        let with_value = |own: Variable| Some((own.name.clone(), tools.control_value(&own)?));
        Ok(MemoryVariables {
            controls: controls.filter_map(with_value).collect(),
            gauges: tools.gauges(|name| has(GAUGE_NAME_PARTS, name)),
            holds_interface: true,
        })
    }
}
