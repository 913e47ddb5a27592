//! Which algorithm a library takes for a collective, unless it is told another.
//!
//! Open MPI's choices are those of `coll/tuned` and `coll/libnbc`, which are the same in 4.1 and 5.0.
//! They are followed closely below 16 ranks, and above that without the exceptions for narrow ranges of
//! sizes. MPICH's are those of `maint/tuning/coll/mpir/generic.json`. Any other library gets the
//! textbook's. All reductions are taken to commute.

use laggard_model::{CollectiveKind as Kind, CollectiveOp, MpiClass, MpiFunction};
use laggard_mpi::Family;

use crate::algorithms::Stage::{self, *};
use crate::algorithms::{LONG_VECTOR_BYTES, Tree};

const KIB: u64 = 1_024;
const MIB: u64 = KIB * KIB;
/// The size of an element of a reduction, which a run does not show.
const ELEMENT_BYTES: u64 = 8;
/// Open MPI agrees on a new communicator in three reductions, each up a tree and down again.
const AGREEMENTS: usize = 3;
/// The binomial tree whose subtrees are consecutive ranks.
const IN_ORDER: Tree = Tree::Nomial(2);

/// A collective operation, as far as its algorithm depends on it.
pub(crate) struct Operation {
    pub op: CollectiveOp,
    /// The function that started it.
    pub function: Option<MpiFunction>,
    pub ranks: u64,
    /// The most bytes that a rank other than the root gives, and gets.
    pub sent: u64,
    pub received: u64,
    pub is_blocking: bool,
    pub family: Option<Family>,
    /// Whether a reduction's bytes count its buffer once for every rank.
    pub counts_by_member: bool,
}

/// What the libraries decide by. `bytes` are a whole vector of a broadcast or a reduction, and else
/// one rank's block.
#[derive(Clone, Copy)]
struct Call {
    kind: Kind,
    ranks: u64,
    bytes: u64,
}

impl Operation {
    pub fn stages(&self) -> Vec<Stage> {
        let Some(call) = self.call() else { return self.without_data() };
        let own = match self.family {
            Some(Family::OpenMpi) if self.is_blocking => open_mpi(call),
            Some(Family::OpenMpi) => open_mpi_nonblocking(call),
            Some(Family::Mpich) => mpich(call),
            _ => None,
        };
        own.unwrap_or_else(|| textbook(call))
    }

    fn call(&self) -> Option<Call> {
        use CollectiveOp::*;
        let Operation { ranks, sent, received, .. } = *self;
        let named = self.function.and_then(MpiFunction::collective);
        let vector = if self.counts_by_member { sent / ranks } else { sent };
        let (kind, bytes) = match (self.op, named) {
            (Barrier, _) => (Kind::Barrier, 0),
            _ if sent == 0 && received == 0 => return None,
            (AllToAll, Some(kind @ (Kind::Allgather | Kind::Allgatherv))) => {
                (kind, received / ranks)
            }
            (AllToAll, Some(kind @ (Kind::ReduceScatter | Kind::ReduceScatterBlock))) => {
                (kind, sent / ranks)
            }
            (AllToAll, Some(Kind::Allreduce)) => (Kind::Allreduce, vector),
            (AllToAll, None | Some(Kind::Alltoall)) => (Kind::Alltoall, sent / ranks),
            (AllToAll | AllToSome, _) => (Kind::Alltoallv, sent / ranks),
            (OneToAll, Some(kind @ (Kind::Scatter | Kind::Scatterv))) => (kind, received),
            (OneToAll, _) => (Kind::Bcast, received),
            (AllToOne, Some(kind @ (Kind::Gather | Kind::Gatherv))) => (kind, sent),
            (AllToOne, _) => (Kind::Reduce, sent),
            (Scan, _) => (Kind::Scan, vector),
            _ => return None,
        };
        Some(Call { kind, ranks, bytes })
    }

    fn without_data(&self) -> Vec<Stage> {
        let class = self.function.map(|function| function.class);
        match self.op {
            CollectiveOp::Management if class == Some(MpiClass::FreeCommunicator) => vec![],
            CollectiveOp::Management if self.family == Some(Family::OpenMpi) => {
                let colours = (class == Some(MpiClass::SplitCommunicator)).then_some(Gathering(8));
                let agreement = [Up(IN_ORDER, 4), Down(IN_ORDER, 4)];
                colours.into_iter().chain([agreement; AGREEMENTS].concat()).collect()
            }
            CollectiveOp::Management | CollectiveOp::Fence | CollectiveOp::FileIo => {
                vec![Dissemination(0)]
            }
            _ => vec![],
        }
    }
}

/// Bruck's all-to-all passes on half of the blocks in each round.
fn bruck(ranks: u64, block: u64) -> Stage {
    Dissemination(block * (ranks / 2))
}

fn textbook(Call { kind, ranks, bytes }: Call) -> Vec<Stage> {
    vec![match kind {
        Kind::Barrier => Dissemination(0),
        Kind::Bcast if ranks >= 8 && bytes >= LONG_VECTOR_BYTES => {
            return vec![Scatter(IN_ORDER, bytes / ranks), Gathering(bytes / ranks)];
        }
        Kind::Bcast => Down(IN_ORDER, bytes),
        Kind::Reduce => Up(IN_ORDER, bytes),
        Kind::Allreduce if bytes >= LONG_VECTOR_BYTES => HalvingAndDoubling(bytes),
        Kind::Allreduce => Doubling(bytes),
        Kind::Allgather | Kind::Allgatherv => Gathering(bytes),
        Kind::ReduceScatter | Kind::ReduceScatterBlock => Halving(bytes),
        Kind::Alltoall if ranks >= 8 && bytes <= 256 => bruck(ranks, bytes),
        Kind::Alltoall | Kind::Alltoallv | Kind::Alltoallw => Everyone(bytes),
        Kind::Scatter | Kind::Scatterv => Scatter(Tree::Flat, bytes),
        Kind::Gather | Kind::Gatherv => Gather(Tree::Flat, bytes),
        Kind::Scan | Kind::Exscan => Prefix(bytes),
    }]
}

/// `None` where it does as the textbook. So it is with the two that follow.
fn mpich(Call { kind, ranks, bytes }: Call) -> Option<Vec<Stage>> {
    let block = bytes / ranks;
    let can_be_halved = bytes > ELEMENT_BYTES && bytes / ELEMENT_BYTES >= 1 << ranks.ilog2();
    let ring_from = if ranks.is_power_of_two() { 512 * KIB } else { 80 * KIB };
    Some(match kind {
        Kind::Bcast if ranks < 8 || bytes <= 12 * KIB => vec![Down(IN_ORDER, bytes)],
        Kind::Bcast if ranks.is_power_of_two() && bytes <= 512 * KIB => {
            vec![Scatter(IN_ORDER, block), Gathering(block)]
        }
        Kind::Bcast => vec![Scatter(IN_ORDER, block), Ring(block)],
        Kind::Reduce if bytes > 2 * KIB && can_be_halved => {
            vec![Halving(block), Gather(IN_ORDER, block)]
        }
        Kind::Allreduce if can_be_halved => vec![HalvingAndDoubling(bytes)],
        Kind::Allgather | Kind::Allgatherv if bytes * ranks >= ring_from => vec![Ring(bytes)],
        Kind::ReduceScatter | Kind::ReduceScatterBlock if bytes * ranks >= 512 * KIB => {
            vec![Pairwise(bytes)]
        }
        Kind::Alltoall if bytes > 32 * KIB => vec![Pairwise(bytes)],
        Kind::Scatter => vec![Scatter(IN_ORDER, bytes)],
        Kind::Gather => vec![Gather(IN_ORDER, bytes)],
        _ => return None,
    })
}

fn open_mpi_nonblocking(Call { kind, ranks, bytes }: Call) -> Option<Vec<Stage>> {
    Some(match kind {
        Kind::Allreduce if ranks < 4 || bytes < 64 * KIB => {
            vec![Up(IN_ORDER, bytes), Down(Tree::Binomial, bytes)]
        }
        Kind::Bcast if ranks <= 4 => vec![Down(Tree::Flat, bytes)],
        Kind::Bcast => vec![Down(Tree::Binomial, bytes)],
        Kind::Reduce if ranks > 2 && bytes / ELEMENT_BYTES >= ranks => {
            vec![Halving(bytes / ranks), Gather(IN_ORDER, bytes / ranks)]
        }
        Kind::Allgather | Kind::Allgatherv | Kind::Alltoall => vec![Everyone(bytes)],
        Kind::ReduceScatter | Kind::ReduceScatterBlock => {
            vec![Up(IN_ORDER, bytes * ranks), Scatter(Tree::Flat, bytes)]
        }
        Kind::Scan | Kind::Exscan => vec![Down(Tree::Chain, bytes)],
        _ => return None,
    })
}

/// The choice for a size, from a table of the sizes below which each is taken.
fn by_size<T: Copy>(bytes: u64, table: &[(u64, T)], largest: T) -> T {
    table.iter().find(|row| bytes < row.0).map_or(largest, |row| row.1)
}

fn open_mpi(call: Call) -> Option<Vec<Stage>> {
    let Call { kind, ranks, bytes } = call;
    let all = bytes * ranks;
    Some(vec![match (kind, ranks) {
        (Kind::Barrier, 4..8) => return Some(vec![Up(Tree::Flat, 0), Down(Tree::Flat, 0)]),
        (Kind::Barrier, ..64) => Doubling(0),
        (Kind::Allreduce, _) => return Some(open_mpi_allreduce(call)),
        (Kind::Bcast, 16..32) if bytes >= MIB => return None,
        (Kind::Bcast, 1_024..) if bytes >= 256 * KIB => return None,
        (Kind::Bcast, _) => Down(open_mpi_broadcast_tree(call), bytes),
        (Kind::Reduce, _) => Up(open_mpi_reduction_tree(call), bytes),
        (Kind::Alltoall, 3..8) if (512 * KIB..MIB).contains(&bytes) => Pairwise(bytes),
        (Kind::Alltoall, 16..) if bytes < 512 => bruck(ranks, bytes),
        (Kind::Alltoall, 64..1_024) if bytes >= 256 * KIB => Pairwise(bytes),
        (Kind::Alltoall, _) => Everyone(bytes),
        (Kind::Alltoallv, ..4 | 64..128 | 256..1_024) => Pairwise(bytes),
        (Kind::Allgather, 32..) if bytes >= KIB => Ring(bytes),
        (Kind::Allgatherv, 3..8) if bytes < 256 => {
            return Some(vec![Gather(Tree::Serial, bytes), Down(Tree::Binary, all)]);
        }
        (Kind::Allgatherv, 16..) if bytes >= 256 * KIB => Ring(bytes),
        (Kind::ReduceScatter, ..4) => Ring(bytes),
        (Kind::ReduceScatter, ..64) if all >= 256 * KIB => Ring(bytes),
        (Kind::ReduceScatterBlock, _) if ranks < 4 && bytes >= 128 * KIB || bytes >= MIB => {
            let tree = open_mpi_reduction_tree(Call { bytes: all, ..call });
            return Some(vec![Up(tree, all), Scatter(Tree::Serial, bytes)]);
        }
        (Kind::Gather, ..4) if bytes >= 128 * KIB => Polling(bytes),
        (Kind::Gather, 4..8) if bytes >= 256 * KIB => Polling(bytes),
        (Kind::Gather, 4..8) => {
            let table = [(KIB, IN_ORDER), (8 * KIB, Tree::Serial), (32 * KIB, IN_ORDER)];
            Gather(by_size(bytes, &table, Tree::Serial), bytes)
        }
        (Kind::Gather, _) => Gather(IN_ORDER, bytes),
        (Kind::Gatherv, _) => Gather(Tree::Serial, bytes),
        (Kind::Scatter, _) => Scatter(open_mpi_scatter_tree(call), bytes),
        (Kind::Scatterv, _) => Scatter(Tree::Serial, bytes),
        (Kind::Scan | Kind::Exscan, _) => Down(Tree::Chain, bytes),
        _ => return None,
    }])
}

fn open_mpi_allreduce(call: Call) -> Vec<Stage> {
    let Call { ranks, bytes, .. } = call;
    let is_ring = ranks < 4 && matches!(bytes / KIB, 4..8 | 16..256);
    let halved_from = match ranks {
        ..4 | 64..256 => 256 * KIB,
        4..16 => 8 * KIB,
        16..32 | 256..512 => 4 * KIB,
        32..64 => 128,
        _ => 16 * KIB,
    };
    let is_rooted = match ranks {
        ..128 => false,
        128..256 => bytes < 128 * KIB,
        256..512 => bytes < 4 * KIB,
        _ => bytes < 2 * KIB,
    };
    if is_ring {
        vec![Ring(bytes / ranks); 2]
    } else if is_rooted {
        vec![Up(open_mpi_reduction_tree(call), bytes), Down(open_mpi_broadcast_tree(call), bytes)]
    } else if bytes >= halved_from {
        vec![HalvingAndDoubling(bytes)]
    } else {
        vec![Doubling(bytes)]
    }
}

fn open_mpi_broadcast_tree(Call { ranks, bytes, .. }: Call) -> Tree {
    use Tree::*;
    match ranks {
        ..4 => by_size(bytes, &[(32, Chain), (128 * KIB, Flat), (256 * KIB, Chain)], Flat),
        4..8 => by_size(bytes, &[(2 * KIB, Binary), (8 * KIB, Binomial), (MIB, Flat)], Chain),
        8..16 => {
            let table = [(8, Nomial(4)), (64, Binary), (4 * KIB, Nomial(4)), (16 * KIB, Binary)];
            by_size(bytes, &table, if bytes < 32 * KIB { Binomial } else { Flat })
        }
        16..32 => by_size(bytes, &[(4 * KIB, Nomial(4))], Binomial),
        32..64 => by_size(bytes, &[(2 * KIB, Binomial)], Nomial(4)),
        128..256 => by_size(bytes, &[(64 * KIB, Binary)], Nomial(4)),
        _ => Nomial(4),
    }
}

fn open_mpi_reduction_tree(Call { ranks, bytes, .. }: Call) -> Tree {
    use Tree::*;
    match ranks {
        ..4 => by_size(bytes, &[(16, Binary), (32, Chain), (256 * KIB, Serial)], Chain),
        4..8 => {
            let small = [(4 * KIB, Binary), (64 * KIB, Chain), (256 * KIB, IN_ORDER)];
            let large = by_size(bytes, &[(512 * KIB, Serial), (MIB, IN_ORDER)], Serial);
            by_size(bytes, &small, large)
        }
        8..16 => by_size(bytes, &[(8 * KIB, Binary)], IN_ORDER),
        16..32 => by_size(bytes, &[(4 * KIB, Binary)], IN_ORDER),
        _ => IN_ORDER,
    }
}

fn open_mpi_scatter_tree(Call { ranks, bytes, .. }: Call) -> Tree {
    use Tree::*;
    match ranks {
        ..4 => Serial,
        4..8 => {
            let small = [(2 * KIB, IN_ORDER), (4 * KIB, Serial), (8 * KIB, IN_ORDER)];
            by_size(bytes, &small, if (32 * KIB..MIB).contains(&bytes) { Flat } else { Serial })
        }
        8..32 => by_size(bytes, &[(16 * KIB, IN_ORDER)], Flat),
        _ => by_size(bytes, &[(512, IN_ORDER)], Flat),
    }
}
