//! Checks a binary interface against what the library does.
//!
//! A name can deceive: a library that wraps another passes its version text on. So each step here
//! gives the library only what an earlier step has confirmed, and gives it a large buffer to write in.

use std::ffi::{CStr, c_int};

use crate::library::bind;
use crate::{Error, Family, Handle, Mpi, Status};

/// What a buffer is filled with, so that it shows what the library has written.
const UNTOUCHED: u8 = 0xa5;

/// Many times the size of two statuses or handles of any library.
#[repr(align(16))]
struct ScratchBuffer([u8; 512]);

impl ScratchBuffer {
    fn new() -> ScratchBuffer {
        ScratchBuffer([UNTOUCHED; 512])
    }

    fn address(&mut self) -> usize {
        self.0.as_mut_ptr().expose_provenance()
    }

    fn is_untouched_from(&self, offset: usize) -> bool {
        self.0[offset..].iter().all(|&byte| byte == UNTOUCHED)
    }
}

impl Mpi {
    /// Checks the width and the values of handles, and the size and layout of a status. It does not
    /// communicate.
    ///
    /// # Safety
    /// MPI is initialised, the calling thread may call it, and `address` gives its symbols.
    pub unsafe fn confirm_abi(
        &self,
        address: impl Fn(&CStr) -> Option<usize>,
    ) -> Result<(), Error> {
        let require = |holds: bool, otherwise| {
            holds.then_some(()).ok_or_else(|| Error::Unlike(self.version.clone(), otherwise))
        };
        // SAFETY: the caller's promise, and each check comes after those that it relies on.
        unsafe {
            require(self.handles_match(&address)?, "its handles differ")?;
            require(self.bytes(1, self.abi.byte) == 1, "its datatypes differ")?;
            require(self.statuses_match(&address)?, "its statuses differ")
        }
    }

    /// Making and freeing an info object shows a null handle, with no handle given.
    unsafe fn handles_match(
        &self,
        address: &impl Fn(&CStr) -> Option<usize>,
    ) -> Result<bool, Error> {
        let info_null = match self.abi.family {
            Family::Standard => Some(0x130),
            Family::Mpich => Some(0x1c00_0000),
            Family::OpenMpi => address(c"ompi_mpi_info_null"),
        };
        let mut info = ScratchBuffer::new();
        // SAFETY: the standard gives the functions these types, and the handle has room.
        unsafe {
            let create: unsafe extern "C" fn(usize) -> c_int = bind(address, c"PMPI_Info_create")?;
            let free: unsafe extern "C" fn(usize) -> c_int = bind(address, c"PMPI_Info_free")?;
            let is_freed = create(info.address()) == 0 && free(info.address()) == 0;
            let handle = self.abi.handle_at(info.address(), 0);
            Ok(is_freed
                && info.is_untouched_from(self.abi.handle_size)
                && Some(handle.0) == info_null)
        }
    }

    /// Testing two null requests gives two empty statuses, and so shows how far apart they are. The
    /// private fields are then set through the library, and read back as the probe reads them.
    unsafe fn statuses_match(
        &self,
        address: &impl Fn(&CStr) -> Option<usize>,
    ) -> Result<bool, Error> {
        /// A message size that needs more than 32 bits.
        const BYTES: u64 = 0x1_2345_6789;
        let abi = &self.abi;
        let mut requests = ScratchBuffer::new();
        for request in requests.0.chunks_exact_mut(abi.handle_size) {
            request.copy_from_slice(&abi.request_null.0.to_le_bytes()[..abi.handle_size]);
        }
        let mut statuses = ScratchBuffer::new();
        let first = statuses.address();
        // SAFETY: the standard gives the functions these types, and the statuses have room.
        unsafe {
            let test_all: unsafe extern "C" fn(c_int, usize, *mut c_int, usize) -> c_int =
                bind(address, c"PMPI_Testall")?;
            let set_elements: unsafe extern "C" fn(usize, Handle, i64) -> c_int =
                bind(address, c"PMPI_Status_set_elements_x")?;
            let set_cancelled: unsafe extern "C" fn(usize, c_int) -> c_int =
                bind(address, c"PMPI_Status_set_cancelled")?;
            let is_empty =
                |status: Status| status.source == abi.any_source && status.tag == abi.any_tag;
            let are_empty = test_all(2, requests.address(), &mut 0, first) == 0
                && (0..2).all(|index| is_empty(self.status(first, index)));
            if !are_empty
                || set_elements(first, abi.byte, BYTES as i64) != 0
                || set_cancelled(first, 1) != 0
            {
                return Ok(false);
            }
            let status = self.status(first, 0);
            Ok(status.bytes == BYTES
                && status.cancelled
                && statuses.is_untouched_from(2 * abi.status_size))
        }
    }
}
