//! Small typed ids, and the unit of time.

use serde::{Deserialize, Serialize};

/// A time on the run's common clock, or a duration, in nanoseconds.
pub type Nanos = i64;

macro_rules! ids {
    ($($(#[$doc:meta])* $name:ident;)*) => {$(
        $(#[$doc])*
        #[derive(Clone, Copy, Debug, Default, PartialEq, Eq, PartialOrd, Ord, Hash, Serialize, Deserialize)]
        pub struct $name(pub u32);

        impl $name {
            /// The id as an index into its table.
            #[inline]
            pub fn index(self) -> usize {
                self.0 as usize
            }
        }
    )*};
}

ids! {
    /// A rank of `MPI_COMM_WORLD`.
    Rank;
    /// A function, an MPI call or a state such as sleeping, in a [`CallTree`](crate::CallTree).
    RegionId;
    /// A call path in a [`CallTree`](crate::CallTree).
    PathId;
    /// An index into [`Run::communicators`](crate::Run::communicators).
    CommId;
    /// An index into [`Timeline::distributions`](crate::Timeline::distributions).
    DistributionId;
    /// A stretch of a [`Timeline`](crate::Timeline). An MPI call is exactly one segment.
    Segment;
}

impl Segment {
    /// Stands for a call that the input does not hold, such as a completion that never came.
    pub const NONE: Segment = Segment(u32::MAX);
}
