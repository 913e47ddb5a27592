//! How Laggard reads an archive where OTF2 leaves that open. Whoever writes one for it must agree.

mod marks;
mod role;

use laggard_model::CollectiveOp;
use laggard_otf2::codes::collective as code;

pub use self::marks::{CREATOR, EarlyEnd, INTER_COMMUNICATOR, Mark, PARAMETERS, REGION_GROUPS};
pub use self::role::RegionRole;

/// Longer names are cut, since every call path below a region repeats its name.
const MAX_NAME_BYTES: usize = 4096;

/// As much of a name as is kept.
pub fn shorten(name: &str) -> &str {
    let end = (0..=MAX_NAME_BYTES.min(name.len())).rfind(|&end| name.is_char_boundary(end));
    &name[..end.unwrap_or(0)]
}

/// The pattern of an operation with this OTF2 code.
pub fn pattern(op: u8, on_window: bool) -> CollectiveOp {
    match op {
        code::BARRIER if on_window => CollectiveOp::Fence,
        code::BARRIER => CollectiveOp::Barrier,
        code::BCAST | code::SCATTER | code::SCATTERV => CollectiveOp::OneToAll,
        code::GATHER | code::GATHERV | code::REDUCE => CollectiveOp::AllToOne,
        code::SCAN | code::EXSCAN => CollectiveOp::Scan,
        code::ALLTOALLV | code::ALLTOALLW => CollectiveOp::AllToSome,
        code::ALLGATHER..=code::ALLREDUCE | code::REDUCE_SCATTER | code::REDUCE_SCATTER_BLOCK => {
            CollectiveOp::AllToAll
        }
        _ => CollectiveOp::Management,
    }
}
