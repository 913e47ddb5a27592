//! The algorithms that collectives are assumed to use.

use laggard_model::CollectiveOp;

/// From this many bytes on, an allreduce scatters its sums and gathers them again.
const LARGE_REDUCTION: u64 = 16_384;
/// Open MPI also does so for these sizes, among fewer than four ranks.
const OPEN_MPI_RING: std::ops::Range<u64> = 4_096..8_192;
/// Up to this size of a block, an all-to-all of many ranks passes blocks on.
const SMALL_BLOCK: u64 = 256;
/// Open MPI agrees on a new communicator in three reductions, each up a tree and down again.
const AGREEMENTS: usize = 3;

/// One stage of an algorithm. Sizes are those of one rank's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(super) enum Stage {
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
    /// Each sends to the ranks 1, 2, 4 and so on above it.
    Prefix(u64),
}

/// A collective operation, as far as its algorithm depends on it.
pub(super) struct Operation<'a> {
    pub op: CollectiveOp,
    /// The function that started it.
    pub name: &'a str,
    pub ranks: u64,
    /// The most bytes that a rank other than the root gives, and gets.
    pub sent: u64,
    pub received: u64,
    pub is_blocking: bool,
    pub is_open_mpi: bool,
    /// Whether a reduction's bytes count its buffer once for every rank.
    pub counts_by_member: bool,
}

impl Operation<'_> {
    pub fn stages(&self) -> Vec<Stage> {
        use CollectiveOp::*;
        use Stage::*;
        let Operation { op, ranks, sent, received, is_open_mpi, .. } = *self;
        let named = |part: &str| self.name.contains(part);
        let buffer = if self.counts_by_member { sent / ranks } else { sent };
        match op {
            AllToAll | AllToSome | OneToAll | AllToOne | Scan if sent == 0 && received == 0 => {
                vec![]
            }
            AllToAll if named("llgather") => vec![Gathering(received / ranks)],
            AllToAll if named("educe_scatter") => vec![Halving(sent / ranks)],
            AllToAll if named("llreduce") => {
                let is_ring = is_open_mpi && ranks < 4 && OPEN_MPI_RING.contains(&buffer);
                if is_open_mpi && !self.is_blocking && (ranks < 4 || buffer < 65_536) {
                    vec![Up(buffer), Down(buffer)]
                } else if buffer >= LARGE_REDUCTION || is_ring {
                    vec![Halving(buffer / ranks), Gathering(buffer / ranks)]
                } else {
                    vec![Doubling(buffer)]
                }
            }
            AllToAll | AllToSome => vec![Everyone(sent / ranks)],
            OneToAll if named("catter") => vec![Scatter(received)],
            OneToAll => vec![Down(received)],
            AllToOne if named("ather") => vec![Gather(sent)],
            AllToOne => vec![Up(sent)],
            Scan => vec![Prefix(buffer)],
            Management if named("Comm_free") => vec![],
            Management if is_open_mpi => {
                let colours = named("split").then_some(Gathering(8));
                colours.into_iter().chain([[Up(4), Down(4)]; AGREEMENTS].concat()).collect()
            }
            Barrier | Management | Fence | FileIo => vec![Doubling(0)],
            Init | Finalize | Neighbourhood => vec![],
        }
    }
}

/// Who sends how much to whom. The root is 0.
pub(super) type Round = Vec<(usize, usize, u64)>;

impl Stage {
    /// Its messages among so many ranks.
    pub fn rounds(self, ranks: usize) -> Vec<Round> {
        let distances = || (0..ranks.next_power_of_two().ilog2()).map(|round| 1usize << round);
        let exchange = |distance: usize, bytes: u64| -> Round {
            let to = |from| {
                if ranks.is_power_of_two() { from ^ distance } else { (from + distance) % ranks }
            };
            (0..ranks).map(|from| (from, to(from), bytes)).collect()
        };
        let blocks = |distance: usize, block: u64| {
            block.saturating_mul(distance.min(ranks - distance) as u64)
        };
        let level = |distance: usize| {
            (0..distance.min(ranks - distance)).map(move |up| (up, up + distance))
        };
        match self {
            Stage::Doubling(block) => distances().map(|d| exchange(d, block)).collect(),
            Stage::Gathering(block) => distances().map(|d| exchange(d, blocks(d, block))).collect(),
            Stage::Halving(block) => {
                distances().rev().map(|d| exchange(d, blocks(d, block))).collect()
            }
            Stage::Everyone(block) => vec![(1..ranks).flat_map(|d| exchange(d, block)).collect()],
            Stage::Down(block) => distances()
                .map(|d| level(d).map(|(up, down)| (up, down, block)).collect())
                .collect(),
            Stage::Up(block) => distances()
                .rev()
                .map(|d| level(d).map(|(up, down)| (down, up, block)).collect())
                .collect(),
            Stage::Scatter(block) => vec![(1..ranks).map(|to| (0, to, block)).collect()],
            Stage::Gather(block) => vec![(1..ranks).map(|from| (from, 0, block)).collect()],
            Stage::Prefix(block) => {
                distances().map(|d| (d..ranks).map(|to| (to - d, to, block)).collect()).collect()
            }
        }
    }

    /// Among many ranks: the latencies on its longest path, and the bytes through one host's link.
    /// The ranks of a host are taken to combine their data first.
    pub fn cost(self, ranks: u64, hosts: u64, eager_limit: u64) -> (u32, f64) {
        let levels = hosts.next_power_of_two().ilog2();
        let (local, remote) = ((ranks / hosts) as f64, (ranks - ranks / hosts) as f64);
        let trips = |bytes: f64| if bytes > eager_limit as f64 { 3 } else { 1 };
        match self {
            Stage::Doubling(block)
            | Stage::Down(block)
            | Stage::Up(block)
            | Stage::Prefix(block) => {
                // A long vector is cut up, and passes each link about twice.
                let passes = if block >= LARGE_REDUCTION { levels.min(2) } else { levels };
                (levels * trips(block as f64), block as f64 * f64::from(passes))
            }
            Stage::Gathering(block) | Stage::Halving(block) => {
                let level = |level: u32| trips(block as f64 * local * f64::from(level).exp2());
                ((0..levels).map(level).sum(), block as f64 * remote)
            }
            Stage::Scatter(block) | Stage::Gather(block) => {
                (levels * trips(block as f64), block as f64 * remote)
            }
            Stage::Everyone(block) => {
                let rounds = if block <= SMALL_BLOCK { levels } else { levels.min(1) };
                (rounds * trips(block as f64), block as f64 * local * remote)
            }
        }
    }
}

#[test]
fn every_rank_hears_from_all_that_it_depends_on() {
    for ranks in 2..=8usize {
        let heard = |stages: &[Stage]| {
            let mut heard: Vec<u32> = (0..ranks).map(|rank| 1 << rank).collect();
            for round in stages.iter().flat_map(|stage| stage.rounds(ranks)) {
                let before = heard.clone();
                round.into_iter().for_each(|(from, to, _)| heard[to] |= before[from]);
            }
            heard
        };
        let all = (1 << ranks) - 1;
        for stage in [Stage::Doubling, Stage::Gathering, Stage::Halving, Stage::Everyone] {
            assert_eq!(heard(&[stage(8)]), vec![all; ranks]);
        }
        assert_eq!(heard(&[Stage::Up(8), Stage::Down(8)]), vec![all; ranks]);
        assert_eq!(heard(&[Stage::Gather(8), Stage::Scatter(8)]), vec![all; ranks]);
        assert!(heard(&[Stage::Prefix(8)]).into_iter().eq((0..ranks).map(|rank| (2 << rank) - 1)));
    }
}
