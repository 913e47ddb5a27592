//! The algorithms of collectives, as rounds of messages. `selection` says which a library takes.

/// From this many bytes on, libraries cut a vector up rather than pass it whole over many hosts.
pub(crate) const LONG_VECTOR_BYTES: u64 = 16_384;

/// The shape of a tree whose root is rank 0.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Tree {
    /// All are the root's children, and it serves them at once.
    Flat,
    /// The same, one after another.
    Serial,
    Chain,
    Binary,
    /// A rank's parent is the rank without its highest bit.
    Binomial,
    /// It is the rank without its lowest digit in this base, so that a subtree's ranks are consecutive.
    Nomial(usize),
}

/// One stage of an algorithm. Sizes are those of one rank's block.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) enum Stage {
    /// Each sends the block to the ranks 1, 2, 4 and so on away: dissemination, or Bruck's all-to-all.
    Dissemination(u64),
    /// Recursive doubling. Ranks beyond a power of two first hand their block to a neighbour.
    Doubling(u64),
    /// Rabenseifner's allreduce of a whole vector: recursive halving and doubling, with the same handing over.
    HalvingAndDoubling(u64),
    /// Partners at distances 1, 2, 4 and so on exchange all the blocks that each has so far.
    Gathering(u64),
    /// The reverse: each passes on half of what it has left.
    Halving(u64),
    /// Each passes a block to the next rank, until that has gone round.
    Ring(u64),
    /// Every rank sends a block to every other at once.
    Everyone(u64),
    /// The same, one partner after another.
    Pairwise(u64),
    /// The block goes down a tree, or up.
    Down(Tree, u64),
    Up(Tree, u64),
    /// Each rank's own block does, so an edge carries those of its subtree.
    Scatter(Tree, u64),
    Gather(Tree, u64),
    /// The root asks one rank after another for its block.
    Polling(u64),
    /// Each sends to the ranks 1, 2, 4 and so on above it.
    Prefix(u64),
}

/// One message of a round. Ranks are counted from the root.
#[derive(Clone, Copy)]
pub(crate) struct Block {
    pub from: usize,
    pub to: usize,
    pub bytes: u64,
}

/// A rank starts its messages of a round when it is done with those of the rounds before.
pub(crate) type Round = Vec<Block>;

/// What a stage takes among many ranks.
pub(crate) struct StageCost {
    /// On its longest path.
    pub latencies: u32,
    /// Through one host's link.
    pub bytes: f64,
    /// Whether all hosts send that much to distant ones at the same time.
    pub loads_fabric: bool,
}

/// 1, 2, 4 and so on, below the number of ranks.
fn distances(ranks: usize) -> impl DoubleEndedIterator<Item = usize> {
    (0..ranks.next_power_of_two().ilog2()).map(|round| 1 << round)
}

/// Each rank sends to the one that is this far ahead.
fn shift(ranks: usize, distance: usize, bytes: u64) -> Round {
    (0..ranks).map(|from| Block { from, to: (from + distance) % ranks, bytes }).collect()
}

/// The same in pairs, where the ranks are a power of two.
fn exchange(ranks: usize, distance: usize, bytes: u64) -> Round {
    match ranks.is_power_of_two() {
        true => (0..ranks).map(|from| Block { from, to: from ^ distance, bytes }).collect(),
        false => shift(ranks, distance, bytes),
    }
}

fn reversed(round: Round) -> Round {
    round.into_iter().map(|block| Block { from: block.to, to: block.from, ..block }).collect()
}

/// Rounds among the largest power of two of the ranks. The first ranks pair up to make them so few.
fn folded(ranks: usize, bytes: u64, rounds_among: impl Fn(usize) -> Vec<Round>) -> Vec<Round> {
    let active = 1 << ranks.ilog2();
    let pairs = ranks - active;
    let rank_of = |place: usize| if place < pairs { 2 * place + 1 } else { place + pairs };
    let fold: Round =
        (0..pairs).map(|pair| Block { from: 2 * pair, to: 2 * pair + 1, bytes }).collect();
    let mut rounds = rounds_among(active);
    for block in rounds.iter_mut().flatten() {
        *block = Block { from: rank_of(block.from), to: rank_of(block.to), ..*block };
    }
    rounds.insert(0, fold.clone());
    rounds.push(reversed(fold));
    rounds
}

impl Tree {
    fn parent(self, rank: usize) -> usize {
        match self {
            Tree::Flat | Tree::Serial => 0,
            Tree::Chain => rank - 1,
            // Open MPI deals a level's ranks out to those above in turn.
            Tree::Binary => {
                let above = 1 << ((rank + 1).ilog2() - 1);
                above - 1 + (rank + 1) % above
            }
            Tree::Binomial => rank - (1 << rank.ilog2()),
            Tree::Nomial(base) => {
                let mut place = base;
                while rank.is_multiple_of(place) {
                    place *= base;
                }
                rank - rank % place
            }
        }
    }

    /// Downwards, a round for each parent. `bytes` is given the number of ranks below an edge.
    fn rounds(self, ranks: usize, bytes: impl Fn(u64) -> u64) -> Vec<Round> {
        let mut sizes = vec![1; ranks];
        let mut rounds = vec![Round::new(); ranks];
        for to in (1..ranks).rev() {
            let from = self.parent(to);
            sizes[from] += sizes[to];
            rounds[from].push(Block { from, to, bytes: bytes(sizes[to]) });
        }
        // The tree of digits serves its largest subtree first, and the others go by rank.
        if !matches!(self, Tree::Nomial(_)) {
            rounds.iter_mut().for_each(|round| round.reverse());
        }
        match self {
            Tree::Serial | Tree::Nomial(2) => {
                rounds.into_iter().flatten().map(|block| vec![block]).collect()
            }
            _ => rounds,
        }
    }

    fn rounds_up(self, ranks: usize, bytes: impl Fn(u64) -> u64) -> Vec<Round> {
        self.rounds(ranks, bytes).into_iter().rev().map(reversed).collect()
    }

    /// The edges from the root to the furthest of so many.
    fn depth(self, hosts: u64) -> u32 {
        match self {
            _ if hosts < 2 => 0,
            Tree::Flat | Tree::Serial => 1,
            Tree::Chain => hosts as u32 - 1,
            Tree::Binary | Tree::Binomial => hosts.ilog2(),
            Tree::Nomial(base) => (hosts - 1).ilog(base as u64) + 1,
        }
    }

    /// How many copies of a block follow one another on the way to the last rank.
    fn copies(self, hosts: u64) -> u32 {
        match self {
            Tree::Flat | Tree::Serial => hosts as u32 - 1,
            Tree::Chain | Tree::Binomial => self.depth(hosts),
            Tree::Binary => 2 * self.depth(hosts),
            Tree::Nomial(base) => (base as u32 - 1) * self.depth(hosts),
        }
    }
}

impl Stage {
    /// Its messages among this many ranks, round by round.
    pub fn rounds(self, ranks: usize) -> Vec<Round> {
        let gathered = |distance: usize, block: u64| {
            exchange(ranks, distance, block.saturating_mul(distance.min(ranks - distance) as u64))
        };
        match self {
            Stage::Dissemination(block) => {
                distances(ranks).map(|distance| shift(ranks, distance, block)).collect()
            }
            Stage::Doubling(block) => folded(ranks, block, |active| {
                distances(active).map(|distance| exchange(active, distance, block)).collect()
            }),
            Stage::HalvingAndDoubling(vector) => folded(ranks, vector, |active| {
                let both_ways = distances(active).chain(distances(active).rev());
                both_ways.map(|d| exchange(active, d, vector / (2 * d as u64))).collect()
            }),
            Stage::Gathering(block) => distances(ranks).map(|d| gathered(d, block)).collect(),
            Stage::Halving(block) => distances(ranks).rev().map(|d| gathered(d, block)).collect(),
            Stage::Ring(block) => vec![shift(ranks, 1, block); ranks - 1],
            Stage::Everyone(block) => vec![Stage::Pairwise(block).rounds(ranks).concat()],
            Stage::Pairwise(block) => (1..ranks).map(|d| shift(ranks, d, block)).collect(),
            Stage::Down(tree, block) => tree.rounds(ranks, |_| block),
            Stage::Up(tree, block) => tree.rounds_up(ranks, |_| block),
            Stage::Scatter(tree, block) => tree.rounds(ranks, |size| block.saturating_mul(size)),
            Stage::Gather(tree, block) => tree.rounds_up(ranks, |size| block.saturating_mul(size)),
            Stage::Polling(bytes) => (1..ranks)
                .flat_map(|rank| {
                    [Block { from: 0, to: rank, bytes: 0 }, Block { from: rank, to: 0, bytes }]
                })
                .map(|block| vec![block])
                .collect(),
            Stage::Prefix(bytes) => distances(ranks)
                .map(|d| (d..ranks).map(|to| Block { from: to - d, to, bytes }).collect())
                .collect(),
        }
    }

    /// At most so many messages are in its rounds.
    pub fn message_count(self, ranks: u64) -> u64 {
        let levels = u64::from(ranks.next_power_of_two().ilog2());
        ranks
            * match self {
                Stage::Ring(_) | Stage::Everyone(_) | Stage::Pairwise(_) => ranks,
                Stage::HalvingAndDoubling(_) => 2 * levels,
                Stage::Down(..) | Stage::Up(..) | Stage::Scatter(..) | Stage::Gather(..) => 1,
                Stage::Polling(_) => 2,
                _ => levels,
            }
    }

    /// The ranks of a host are taken to combine their data first.
    pub fn cost(self, ranks: u64, hosts: u64, eager_limit: u64) -> StageCost {
        let levels = hosts.next_power_of_two().ilog2();
        let others = hosts as u32 - 1;
        let local = (ranks / hosts) as f64;
        let remote = (ranks - ranks / hosts) as f64;
        // A handshake adds a trip each way.
        let trips = |bytes: f64| if bytes > eager_limit as f64 { 3 } else { 1 };
        let doubling_trips = |first: f64| -> u32 {
            (0..levels).map(|level| trips(first * f64::from(level).exp2())).sum()
        };
        let (latencies, bytes) = match self {
            Stage::Dissemination(block) | Stage::Doubling(block) | Stage::Prefix(block) => {
                (levels * trips(block as f64), block as f64 * f64::from(levels))
            }
            Stage::HalvingAndDoubling(vector) => {
                let part = vector as f64 / hosts as f64;
                (2 * doubling_trips(part), 2.0 * part * f64::from(others))
            }
            Stage::Down(tree, block) | Stage::Up(tree, block) => (
                tree.depth(hosts) * trips(block as f64),
                block as f64 * f64::from(tree.copies(hosts)),
            ),
            Stage::Scatter(Tree::Flat, block) | Stage::Gather(Tree::Flat, block) => {
                (others.min(1) * trips(block as f64), block as f64 * remote)
            }
            Stage::Gathering(block)
            | Stage::Halving(block)
            | Stage::Scatter(_, block)
            | Stage::Gather(_, block) => {
                (doubling_trips(block as f64 * local), block as f64 * remote)
            }
            Stage::Ring(block) => (others * trips(block as f64), block as f64 * remote),
            Stage::Polling(block) => (others * (1 + trips(block as f64)), block as f64 * remote),
            Stage::Everyone(block) => {
                (others.min(1) * trips(block as f64), block as f64 * local * remote)
            }
            Stage::Pairwise(block) => {
                (remote as u32 * trips(block as f64), block as f64 * local * remote)
            }
        };
        let loads_fabric = matches!(
            self,
            Stage::Dissemination(_) | Stage::Doubling(_) | Stage::Everyone(_) | Stage::Pairwise(_)
        );
        StageCost { latencies, bytes, loads_fabric }
    }
}

#[test]
fn every_rank_hears_from_all_that_it_depends_on() {
    use Stage::*;
    for ranks in 2..=20usize {
        let heard = |stages: &[Stage]| {
            let mut heard: Vec<u32> = (0..ranks).map(|rank| 1 << rank).collect();
            for stage in stages {
                let rounds = stage.rounds(ranks);
                assert!(rounds.concat().len() as u64 <= stage.message_count(ranks as u64));
                for round in rounds {
                    let before = heard.clone();
                    round.into_iter().for_each(|block| heard[block.to] |= before[block.from]);
                }
            }
            heard
        };
        let all = vec![(1 << ranks) - 1; ranks];
        let stages =
            [Dissemination, Doubling, HalvingAndDoubling, Gathering, Halving, Ring, Everyone];
        for stage in stages.into_iter().chain([Pairwise as fn(u64) -> Stage]) {
            assert_eq!(heard(&[stage(8)]), all, "{:?} of {ranks}", stage(8));
        }
        use Tree::*;
        for tree in [Flat, Serial, Chain, Binary, Binomial, Nomial(2), Nomial(4)] {
            assert_eq!(heard(&[Up(tree, 8), Down(tree, 8)]), all, "{tree:?} of {ranks}");
            assert_eq!(heard(&[Polling(8), Scatter(tree, 8)]), all);
            let to_root =
                Gather(tree, 8).rounds(ranks).concat().into_iter().filter(|it| it.to == 0);
            assert_eq!(to_root.map(|block| block.bytes).sum::<u64>(), 8 * (ranks as u64 - 1));
        }
        assert!(heard(&[Prefix(8)]).into_iter().eq((0..ranks).map(|rank| (2 << rank) - 1)));
    }
}
