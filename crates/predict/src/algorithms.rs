//! The algorithms that collectives are assumed to use.

use laggard_model::{CollectiveKind, CollectiveOp, MpiClass, MpiFunction};
use laggard_mpi::Family;

/// From this many bytes on, an allreduce scatters its sums and gathers them again.
const LARGE_REDUCTION_BYTES: u64 = 16_384;
/// MPICH does so above this size, its `MPIR_CVAR_ALLREDUCE_SHORT_MSG_SIZE`.
const MPICH_SHORT_REDUCTION_BYTES: u64 = 2_048;
/// Open MPI also does so for these sizes, among fewer than four ranks.
const OPEN_MPI_RING_BYTES: std::ops::Range<u64> = 4_096..8_192;
/// Its non-blocking allreduce goes up and down a tree below this size.
const OPEN_MPI_TREE_BYTES: u64 = 65_536;
/// Up to this size of a block, an all-to-all of many ranks passes blocks on.
const SMALL_BLOCK_BYTES: u64 = 256;
/// Open MPI agrees on a new communicator in three reductions, each up a tree and down again.
const AGREEMENTS: usize = 3;

/// One stage of an algorithm. Sizes are those of one rank's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Partners at distances 1, 2, 4 and so on exchange the block.
    Doubling(u64),
    /// The same, with all the blocks that each has so far.
    Gathering(u64),
    /// The reverse: each passes on half of what it has left.
    Halving(u64),
    /// Every rank sends a block to every other at once.
    Everyone(u64),
    /// Down a binomial tree from the root.
    Down(u64),
    /// Up such a tree.
    Up(u64),
    /// The root sends a block to each.
    Scatter(u64),
    /// Each sends a block to the root.
    Gather(u64),
    /// The blocks go down a binomial tree, each to the subtree that it is for.
    TreeScatter(u64),
    /// They go up such a tree, and gather on the way.
    TreeGather(u64),
    /// Each sends to the ranks 1, 2, 4 and so on above it.
    Prefix(u64),
}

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

impl Operation {
    pub fn stages(&self) -> Vec<Stage> {
        use CollectiveKind as Kind;
        use CollectiveOp::*;
        use Stage::*;
        let Operation { op, ranks, sent, received, family, .. } = *self;
        let is_open_mpi = family == Some(Family::OpenMpi);
        let is_mpich = family == Some(Family::Mpich);
        let class = self.function.map(|function| function.class);
        let kind = self.function.and_then(MpiFunction::collective);
        let buffer = if self.counts_by_member { sent / ranks } else { sent };
        match op {
            AllToAll | AllToSome | OneToAll | AllToOne | Scan if sent == 0 && received == 0 => {
                vec![]
            }
            AllToAll if matches!(kind, Some(Kind::Allgather | Kind::Allgatherv)) => {
                vec![Gathering(received / ranks)]
            }
            AllToAll if matches!(kind, Some(Kind::ReduceScatter | Kind::ReduceScatterBlock)) => {
                vec![Halving(sent / ranks)]
            }
            AllToAll if matches!(kind, Some(Kind::Allreduce)) => {
                let is_ring = is_open_mpi && ranks < 4 && OPEN_MPI_RING_BYTES.contains(&buffer);
                let is_long = is_mpich && buffer > MPICH_SHORT_REDUCTION_BYTES;
                if is_open_mpi && !self.is_blocking && (ranks < 4 || buffer < OPEN_MPI_TREE_BYTES) {
                    vec![Up(buffer), Down(buffer)]
                } else if buffer >= LARGE_REDUCTION_BYTES || is_ring || is_long {
                    vec![Halving(buffer / ranks), Gathering(buffer / ranks)]
                } else {
                    vec![Doubling(buffer)]
                }
            }
            AllToAll | AllToSome => vec![Everyone(sent / ranks)],
            OneToAll if is_mpich && kind == Some(Kind::Scatter) => vec![TreeScatter(received)],
            AllToOne if is_mpich && kind == Some(Kind::Gather) => vec![TreeGather(sent)],
            OneToAll if matches!(kind, Some(Kind::Scatter | Kind::Scatterv)) => {
                vec![Scatter(received)]
            }
            OneToAll => vec![Down(received)],
            AllToOne if matches!(kind, Some(Kind::Gather | Kind::Gatherv)) => vec![Gather(sent)],
            AllToOne => vec![Up(sent)],
            Scan => vec![Prefix(buffer)],
            Management if class == Some(MpiClass::FreeCommunicator) => vec![],
            Management if is_open_mpi => {
                let colours = (class == Some(MpiClass::SplitCommunicator)).then_some(Gathering(8));
                colours.into_iter().chain([[Up(4), Down(4)]; AGREEMENTS].concat()).collect()
            }
            Barrier | Management | Fence | FileIo => vec![Doubling(0)],
            Init | Finalize | Neighbourhood => vec![],
        }
    }
}

/// One message of a round. Ranks are counted from the root.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub from: usize,
    pub to: usize,
    pub bytes: u64,
}

/// What a stage takes among many ranks.
pub(crate) struct StageCost {
    /// On its longest path.
    pub latencies: u32,
    /// Through one host's link.
    pub bytes: f64,
}

/// Each rank sends to its partner at a distance.
fn exchange(ranks: usize, distance: usize, bytes: u64) -> Vec<Block> {
    let partner =
        |rank| if ranks.is_power_of_two() { rank ^ distance } else { (rank + distance) % ranks };
    (0..ranks).map(|from| Block { from, to: partner(from), bytes }).collect()
}

/// One level of a binomial tree, downwards.
fn tree_level(ranks: usize, distance: usize, bytes: u64) -> Vec<Block> {
    (0..distance.min(ranks - distance))
        .map(|from| Block { from, to: from + distance, bytes })
        .collect()
}

/// The level of a binomial tree whose subtrees have this many ranks, downwards, with a block for each.
fn subtree_level(ranks: usize, size: usize, block: u64) -> Vec<Block> {
    let send = |to: usize| {
        let bytes = block.saturating_mul(size.min(ranks - to) as u64);
        Block { from: to - size, to, bytes }
    };
    (size..ranks).step_by(2 * size).map(send).collect()
}

fn reversed(round: Vec<Block>) -> Vec<Block> {
    round.into_iter().map(|block| Block { from: block.to, to: block.from, ..block }).collect()
}

impl Stage {
    /// Its messages among this many ranks, round by round.
    pub fn rounds(self, ranks: usize) -> Vec<Vec<Block>> {
        let distances = (0..ranks.next_power_of_two().ilog2()).map(|round| 1usize << round);
        let gathered = |distance: usize, block: u64| {
            exchange(ranks, distance, block.saturating_mul(distance.min(ranks - distance) as u64))
        };
        let from_root = |bytes| (1..ranks).map(|to| Block { from: 0, to, bytes }).collect();
        match self {
            Stage::Doubling(block) => distances.map(|d| exchange(ranks, d, block)).collect(),
            Stage::Gathering(block) => distances.map(|d| gathered(d, block)).collect(),
            Stage::Halving(block) => distances.rev().map(|d| gathered(d, block)).collect(),
            Stage::Everyone(block) => {
                vec![(1..ranks).flat_map(|d| exchange(ranks, d, block)).collect()]
            }
            Stage::Down(block) => distances.map(|d| tree_level(ranks, d, block)).collect(),
            Stage::Up(block) => {
                distances.rev().map(|d| reversed(tree_level(ranks, d, block))).collect()
            }
            Stage::Scatter(block) => vec![from_root(block)],
            Stage::Gather(block) => vec![reversed(from_root(block))],
            Stage::TreeScatter(block) => {
                distances.rev().map(|d| subtree_level(ranks, d, block)).collect()
            }
            Stage::TreeGather(block) => {
                distances.map(|d| reversed(subtree_level(ranks, d, block))).collect()
            }
            Stage::Prefix(bytes) => distances
                .map(|d| (d..ranks).map(|to| Block { from: to - d, to, bytes }).collect())
                .collect(),
        }
    }

    /// The ranks of a host are taken to combine their data first.
    pub fn cost(self, ranks: u64, hosts: u64, eager_limit: u64) -> StageCost {
        let levels = hosts.next_power_of_two().ilog2();
        let local = (ranks / hosts) as f64;
        let remote = (ranks - ranks / hosts) as f64;
        // A handshake adds a trip each way.
        let trips = |bytes: f64| if bytes > eager_limit as f64 { 3 } else { 1 };
        let (latencies, bytes) = match self {
            Stage::Doubling(block)
            | Stage::Down(block)
            | Stage::Up(block)
            | Stage::Prefix(block) => {
                // A long vector is cut up, and passes each link about twice.
                let passes = if block >= LARGE_REDUCTION_BYTES { levels.min(2) } else { levels };
                (levels * trips(block as f64), block as f64 * f64::from(passes))
            }
            Stage::Gathering(block)
            | Stage::Halving(block)
            | Stage::TreeScatter(block)
            | Stage::TreeGather(block) => {
                let level = |level: u32| trips(block as f64 * local * f64::from(level).exp2());
                ((0..levels).map(level).sum(), block as f64 * remote)
            }
            Stage::Scatter(block) | Stage::Gather(block) => {
                (levels * trips(block as f64), block as f64 * remote)
            }
            Stage::Everyone(block) => {
                let rounds = if block <= SMALL_BLOCK_BYTES { levels } else { levels.min(1) };
                (rounds * trips(block as f64), block as f64 * local * remote)
            }
        };
        StageCost { latencies, bytes }
    }
}

#[test]
fn every_rank_hears_from_all_that_it_depends_on() {
    for ranks in 2..=8usize {
        let heard = |stages: &[Stage]| {
            let mut heard: Vec<u32> = (0..ranks).map(|rank| 1 << rank).collect();
            for round in stages.iter().flat_map(|stage| stage.rounds(ranks)) {
                let before = heard.clone();
                round.into_iter().for_each(|block| heard[block.to] |= before[block.from]);
            }
            heard
        };
        let all = (1 << ranks) - 1;
        for stage in [Stage::Doubling, Stage::Gathering, Stage::Halving, Stage::Everyone] {
            assert_eq!(heard(&[stage(8)]), vec![all; ranks]);
        }
        assert_eq!(heard(&[Stage::Up(8), Stage::Down(8)]), vec![all; ranks]);
        assert_eq!(heard(&[Stage::Gather(8), Stage::Scatter(8)]), vec![all; ranks]);
        assert_eq!(heard(&[Stage::TreeGather(8), Stage::TreeScatter(8)]), vec![all; ranks]);
        assert!(heard(&[Stage::Prefix(8)]).into_iter().eq((0..ranks).map(|rank| (2 << rank) - 1)));
    }
}
