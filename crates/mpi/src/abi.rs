//! What differs between the binary interfaces of MPI libraries.

use std::ffi::{CStr, c_int};

/// A family of libraries, which share a binary interface.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Family {
    /// The standard ABI of MPI 5.0.
    Standard,
    /// Open MPI and its derivatives.
    OpenMpi,
    /// MPICH, MVAPICH, Intel MPI and Cray MPICH.
    Mpich,
}

impl Family {
    /// The family that a library's [version](crate::Mpi::version) names. One that is built for the
    /// standard ABI still names the family of its code.
    pub fn of_version(version: &str) -> Option<Family> {
        if version.starts_with("Open MPI") || version.starts_with("FUJITSU MPI") {
            return Some(Family::OpenMpi);
        }
        let is_mpich =
            ["MPICH", "MVAPICH", "Intel(R) MPI"].iter().any(|name| version.contains(name));
        is_mpich.then_some(Family::Mpich)
    }
}

/// Any MPI object. An `int` handle and a pointer travel in the same register or stack slot, so one
/// word serves for both in calls; only in memory does the width matter.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Handle(pub usize);

/// What a status says of a message.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Status {
    /// `MPI_SOURCE`.
    pub source: c_int,
    /// `MPI_TAG`.
    pub tag: c_int,
    /// `MPI_ERROR`.
    pub error: c_int,
    /// The size of the message.
    pub bytes: u64,
    /// Whether the request was cancelled.
    pub cancelled: bool,
}

/// Large enough for one `MPI_Status` of any library.
pub type StatusBuffer = [u64; 4];

/// The constants and layouts of one library. Each is named as in `mpi.h`.
#[derive(Clone, Debug, PartialEq, Eq)]
#[allow(missing_docs, reason = "the standard documents them")]
pub struct Abi {
    pub family: Family,
    /// The size of every handle but `MPI_File`, which is a pointer everywhere.
    pub handle_size: usize,
    pub status_size: usize,
    /// Where `MPI_SOURCE` is in a status. `MPI_TAG` and `MPI_ERROR` follow it.
    pub source_offset: usize,
    pub comm_world: Handle,
    pub comm_self: Handle,
    pub comm_null: Handle,
    pub request_null: Handle,
    pub byte: Handle,
    pub no_op: Handle,
    /// `MPI_LOCK_EXCLUSIVE`.
    pub lock_exclusive: c_int,
    pub status_ignore: usize,
    pub in_place: usize,
    pub any_source: c_int,
    pub any_tag: c_int,
    pub proc_null: c_int,
    pub root: c_int,
    pub undefined: c_int,
    pub cart: c_int,
    pub graph: c_int,
    pub dist_graph: c_int,
    pub err_truncate: c_int,
    pub err_in_status: c_int,
    pub err_pending: c_int,
}

impl Abi {
    pub(crate) const STANDARD: Abi = Abi {
        family: Family::Standard,
        handle_size: 8,
        status_size: 32,
        source_offset: 0,
        comm_world: Handle(0x101),
        comm_self: Handle(0x102),
        comm_null: Handle(0x100),
        request_null: Handle(0x180),
        byte: Handle(0x247),
        no_op: Handle(0x3d),
        lock_exclusive: 301,
        status_ignore: 0,
        in_place: 1,
        any_source: -1,
        any_tag: -2,
        proc_null: -3,
        root: -4,
        undefined: -32766,
        cart: 211,
        graph: 212,
        dist_graph: 213,
        err_truncate: 15,
        err_in_status: 19,
        err_pending: 18,
    };

    pub(crate) const MPICH: Abi = Abi {
        family: Family::Mpich,
        handle_size: 4,
        status_size: 20,
        source_offset: 8,
        comm_world: Handle(0x4400_0000),
        comm_self: Handle(0x4400_0001),
        comm_null: Handle(0x0400_0000),
        request_null: Handle(0x2c00_0000),
        byte: Handle(0x4c00_010d),
        no_op: Handle(0x5800_000e),
        lock_exclusive: 234,
        status_ignore: 1,
        in_place: usize::MAX,
        any_source: -2,
        any_tag: -1,
        proc_null: -1,
        root: -3,
        undefined: -32766,
        cart: 2,
        graph: 1,
        dist_graph: 3,
        err_truncate: 14,
        err_in_status: 17,
        err_pending: 18,
    };

    /// Open MPI's predefined handles are the addresses of its variables.
    pub(crate) fn open_mpi(address: impl Fn(&CStr) -> Option<usize>) -> Option<Abi> {
        let handle = |name| address(name).map(Handle);
        Some(Abi {
            family: Family::OpenMpi,
            handle_size: 8,
            status_size: 24,
            source_offset: 0,
            comm_world: handle(c"ompi_mpi_comm_world")?,
            comm_self: handle(c"ompi_mpi_comm_self")?,
            comm_null: handle(c"ompi_mpi_comm_null")?,
            request_null: handle(c"ompi_request_null")?,
            byte: handle(c"ompi_mpi_byte")?,
            no_op: handle(c"ompi_mpi_op_no_op")?,
            lock_exclusive: 1,
            status_ignore: 0,
            in_place: 1,
            any_source: -1,
            any_tag: -1,
            proc_null: -2,
            root: -4,
            undefined: -32766,
            cart: 1,
            graph: 2,
            dist_graph: 3,
            err_truncate: 15,
            err_in_status: 18,
            err_pending: 19,
        })
    }

    /// The handle in an argument's word. Above an `int` the word holds anything.
    #[inline(always)]
    pub fn handle(&self, word: usize) -> Handle {
        Handle(if self.handle_size == 4 { word as u32 as usize } else { word })
    }

    /// An element of an array of handles.
    ///
    /// # Safety
    /// `array` holds more than `index` handles of this library.
    #[inline(always)]
    pub unsafe fn handle_at(&self, array: usize, index: usize) -> Handle {
        // SAFETY: the caller vouches for the element, and `handle_size` for its type.
        Handle(unsafe {
            match self.handle_size {
                4 => (array as *const u32).add(index).read() as usize,
                _ => (array as *const usize).add(index).read(),
            }
        })
    }
}
