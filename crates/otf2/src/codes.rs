//! The values of OTF2's enumerations. They are open sets: newer writers add to them.

macro_rules! codes {
    ($($(#[$doc:meta])* $set:ident: $type:ty { $($name:ident = $value:expr),* $(,)? })*) => {$(
        $(#[$doc])*
        pub mod $set {
            $(
                #[doc = concat!("The value that OTF2 calls `", stringify!($name), "`.")]
                pub const $name: $type = $value;
            )*
        }
    )*};
}

/// A reference to nothing.
pub const UNDEFINED: u32 = u32::MAX;

codes! {
    /// What provides a region or a group.
    paradigm: u8 { UNKNOWN = 0, COMPILER = 2, OPENMP = 3, MPI = 4, CUDA = 5, OPENCL = 19, HIP = 23 }
    /// What a region is for.
    role: u8 {
        UNKNOWN = 0, FUNCTION = 1, PARALLEL = 5, BARRIER = 15, IMPLICIT_BARRIER = 16,
        COLL_ONE2ALL = 23, COLL_ALL2ONE = 24, COLL_ALL2ALL = 25, COLL_OTHER = 26, POINT2POINT = 28,
        RMA = 29, ARTIFICIAL = 31,
    }
    /// What a location is.
    location: u8 { CPU_THREAD = 1, ACCELERATOR_STREAM = 2, METRIC = 3 }
    /// What the members of a group are.
    group: u8 { REGIONS = 2, COMM_LOCATIONS = 4, COMM_GROUP = 5, COMM_SELF = 6 }
    /// The flags of a group.
    group_flag: u32 { GLOBAL_MEMBERS = 1 }
    /// The flags of an I/O operation.
    io_flag: u32 { COLLECTIVE = 2 }
    /// What a one-sided call synchronises, as flags.
    sync_level: u32 { PROCESS = 1, MEMORY = 2 }
    /// Whether events are recorded.
    measurement: u8 { ON = 1, OFF = 2 }
    /// The root of a collective operation, where it is not a rank.
    root: u32 { NONE = u32::MAX, SELF = u32::MAX - 1, THIS_GROUP = u32::MAX - 2 }
    /// Collective operations. All values from `CREATE_HANDLE` on create or destroy something.
    collective: u8 {
        BARRIER = 0, BCAST = 1, GATHER = 2, GATHERV = 3, SCATTER = 4, SCATTERV = 5, ALLGATHER = 6,
        ALLGATHERV = 7, ALLTOALL = 8, ALLTOALLV = 9, ALLTOALLW = 10, ALLREDUCE = 11, REDUCE = 12,
        REDUCE_SCATTER = 13, SCAN = 14, EXSCAN = 15, REDUCE_SCATTER_BLOCK = 16, CREATE_HANDLE = 17,
        DESTROY_HANDLE = 18,
    }
}
