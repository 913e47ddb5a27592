//! Local questions about MPI objects. None of them communicates.
//!
//! A handle that is not valid calls the application's error handler, which may end the job. So
//! each method is `unsafe`, and needs MPI initialised and its handle valid.

#![allow(clippy::missing_safety_doc, reason = "the module states the one contract of all methods")]

mod runs;

use std::ffi::c_int;
use std::ops::Range;

use crate::{Family, Handle, Mpi, Status};

/// A rank's neighbours in a topology, in the order of a neighbourhood collective's buffers.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Neighbours {
    /// The ranks that it receives from. Past the edge of a grid they are `MPI_PROC_NULL`.
    pub sources: Vec<c_int>,
    /// The ranks that it sends to.
    pub destinations: Vec<c_int>,
}

/// Calls a function whose last argument is its result.
macro_rules! ask {
    ($mpi:ident.$function:ident($($argument:expr),*)) => {{
        let mut result = Default::default();
        // SAFETY: the caller vouches for the handles, and the result has room.
        unsafe { ($mpi.functions.$function)($($argument,)* &mut result) };
        result
    }};
}

impl Mpi {
    /// `MPI_Comm_rank`.
    pub unsafe fn rank(&self, comm: Handle) -> c_int {
        ask!(self.comm_rank(comm))
    }

    /// `MPI_Comm_size`.
    pub unsafe fn size(&self, comm: Handle) -> c_int {
        ask!(self.comm_size(comm))
    }

    /// The size of the remote group, if this is an inter-communicator.
    pub unsafe fn remote_size(&self, comm: Handle) -> Option<c_int> {
        let is_inter: c_int = ask!(self.comm_test_inter(comm));
        (is_inter != 0).then(|| ask!(self.comm_remote_size(comm)))
    }

    /// Whether this process was started by `MPI_Comm_spawn`.
    pub unsafe fn was_spawned(&self) -> bool {
        let parent: Handle = ask!(self.comm_get_parent());
        parent != self.abi.comm_null
    }

    /// The class of an error code that the library returned.
    pub unsafe fn error_class(&self, code: c_int) -> c_int {
        ask!(self.error_class(code))
    }

    /// The size of `count` elements. With no elements the type is not looked at, as it may be null.
    #[inline(always)]
    pub unsafe fn bytes(&self, count: i64, datatype: Handle) -> u64 {
        if count <= 0 {
            return 0;
        }
        let size: i64 = ask!(self.type_size(datatype));
        (count as u64).saturating_mul(size.max(0) as u64)
    }

    /// Whether `count` elements lie in memory with gaps in or between them.
    pub unsafe fn has_gaps(&self, count: i64, datatype: Handle) -> bool {
        let mut lower_bound = 0;
        let size: i64 = ask!(self.type_size(datatype));
        let true_extent: i64 = ask!(self.type_true_extent(datatype, &mut lower_bound));
        if true_extent > size || count <= 1 {
            return true_extent > size;
        }
        let extent: i64 = ask!(self.type_extent(datatype, &mut lower_bound));
        extent != size
    }

    /// The world rank of each member of a group; `MPI_UNDEFINED` for one from another world.
    pub unsafe fn group_members(&self, group: Handle) -> Vec<c_int> {
        let size: c_int = ask!(self.group_size(group));
        if size <= 0 {
            return Vec::new();
        }
        let translate = |ranks: Range<c_int>, into: Handle| {
            let ranks: Vec<c_int> = ranks.collect();
            let mut found = vec![self.abi.undefined; ranks.len()];
            let count = ranks.len() as c_int;
            let function = self.functions.group_translate_ranks;
            // SAFETY: both arrays have `count` elements, and the ranks are in the group.
            unsafe { function(group, count, ranks.as_ptr(), into, found.as_mut_ptr()) };
            found
        };
        // SAFETY: it is given only the groups that are made here.
        let free = |mut own: Handle| unsafe { (self.functions.group_free)(&mut own) };
        let world: Handle = ask!(self.comm_group(self.abi.comm_world));
        let members = if self.is_named_open_mpi() && size > runs::MAX_GUESSED {
            let confirm = |first: c_int, guess: &[c_int]| {
                let count = guess.len() as c_int;
                let guessed = ask!(self.group_incl(world, count, guess.as_ptr()));
                let places = translate(first..first + count, guessed);
                free(guessed);
                (0..).zip(places).take_while(|(expected, place)| expected == place).count()
            };
            let search = |rank| translate(rank..rank + 1, world)[0];
            runs::members(size, ask!(self.group_size(world)), search, confirm)
        } else {
            translate(0..size, world)
        };
        free(world);
        members
    }

    /// The [members](Mpi::group_members) of a communicator's local group, and of its remote group.
    pub unsafe fn members(&self, comm: Handle) -> (Vec<c_int>, Vec<c_int>) {
        // SAFETY: the group was just made, and is ours to free.
        let take = |mut group: Handle| unsafe {
            let members = self.group_members(group);
            (self.functions.group_free)(&mut group);
            members
        };
        // SAFETY: the caller's promise.
        let remote = unsafe { self.remote_size(comm) }.map(|_| ask!(self.comm_remote_group(comm)));
        (take(ask!(self.comm_group(comm))), remote.map(take).unwrap_or_default())
    }

    /// This rank's neighbours, if the intra-communicator has a topology.
    pub unsafe fn neighbours(&self, comm: Handle) -> Option<Neighbours> {
        // One spare element, because libraries check even an empty array's address.
        let array = |count: c_int| vec![0; count.max(0) as usize + 1];
        let topology: c_int = ask!(self.topo_test(comm));
        let mut sources;
        let mut destinations;
        if topology == self.abi.cart {
            let dimensions: c_int = ask!(self.cartdim_get(comm));
            sources = array(2 * dimensions);
            for (dimension, [below, above]) in (0..).zip(sources.as_chunks_mut().0) {
                *above = ask!(self.cart_shift(comm, dimension, 1, below));
            }
            destinations = sources.clone();
        } else if topology == self.abi.graph {
            let rank = ask!(self.comm_rank(comm));
            let count = ask!(self.graph_neighbors_count(comm, rank));
            sources = array(count);
            // SAFETY: the array has room for `count` ranks.
            unsafe { (self.functions.graph_neighbors)(comm, rank, count, sources.as_mut_ptr()) };
            destinations = sources.clone();
        } else if topology == self.abi.dist_graph {
            let mut in_degree = 0;
            let mut out_degree = 0;
            let _weighted: c_int =
                ask!(self.dist_graph_neighbors_count(comm, &mut in_degree, &mut out_degree));
            sources = array(in_degree);
            destinations = array(out_degree);
            let mut weights = array(in_degree.max(out_degree));
            let from = sources.as_mut_ptr();
            let to = destinations.as_mut_ptr();
            let list = self.functions.dist_graph_neighbors;
            let weights = weights.as_mut_ptr();
            // SAFETY: each array has room for its count.
            unsafe { list(comm, in_degree, from, weights, out_degree, to, weights) };
        } else {
            return None;
        }
        sources.pop();
        destinations.pop();
        Some(Neighbours { sources, destinations })
    }

    /// Reads an element of an array of statuses that a call has filled.
    #[inline(always)]
    pub unsafe fn status(&self, array: usize, index: usize) -> Status {
        let status = (array + index * self.abi.status_size) as *const u8;
        // SAFETY: the caller vouches for the status, and all offsets are within `status_size`.
        let int = |offset: usize| unsafe { status.add(offset).cast::<u32>().read() };
        // These fields are private, so asking the library is the only way with the standard ABI.
        let (bytes, cancelled) = match self.abi.family {
            Family::OpenMpi => (u64::from(int(16)) | u64::from(int(20)) << 32, int(12) != 0),
            Family::Mpich => (u64::from(int(0)) | u64::from(int(4) >> 1) << 32, int(4) & 1 != 0),
            Family::Standard => {
                let bytes: i64 = ask!(self.get_elements(status.cast(), self.abi.byte));
                let cancelled: c_int = ask!(self.test_cancelled(status.cast()));
                (bytes.max(0) as u64, cancelled != 0)
            }
        };
        let field = |index: usize| int(self.abi.source_offset + 4 * index) as c_int;
        Status { source: field(0), tag: field(1), error: field(2), bytes, cancelled }
    }
}
