//! Divides a single wait among its root causes, and finds the chain of waits that leads to one.
//!
//! The formulas are those of the delay analysis, read from the other end. A wait `v` is due to the
//! delays `d` of its late side, and to that side's own waits `u`, which have causes in turn:
//!
//! ```text
//! share of v that is due to c = (d(v, c) + Σ w(u) · share of u that is due to c) / D(v)
//! ```
//!
//! Where `D` is less than the wait that is asked about, the rest of that wait is unexplained. Summed
//! over all waits, the shares of a culprit are its delay cost.
//!
//! A late side may have waited thousands of times, and thousands may have waited for it. So the waits
//! are the leaves of a binary tree, whose *nodes* keep the sums of their leaves. A few nodes then cover
//! any range of waits. A node is worked out once, when it is first needed.

use std::ops::Range;

use laggard_analysis::WaitRecord;
use laggard_model::Nanos;
use rustc_hash::FxHashMap;

/// A node keeps this many of its largest causes. The others have under 6% of it each.
const MAX_CAUSES: usize = 16;

/// A function on a rank.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Hash)]
pub(super) struct Culprit {
    pub rank: u32,
    /// As in [`CauseRecord::subjects`](laggard_analysis::CauseRecord::subjects).
    pub subject: u32,
}

/// The waiting that is due to one culprit.
#[derive(Clone, Copy)]
pub(super) struct Cause {
    pub culprit: Culprit,
    pub nanos: f32,
}

/// Where a chain ends.
#[derive(Clone, Copy)]
pub(super) struct Root {
    /// The wait whose late side is the culprit.
    pub wait: u32,
    /// How many links away that is.
    pub steps: u32,
}

#[derive(Clone, Copy, Default)]
enum Node {
    #[default]
    Unknown,
    /// It needs others first. Only input that contradicts itself leads back to such a node.
    Open,
    /// Its causes are at these places of [`Chains::causes`], the largest first.
    Known { start: u32, count: u8 },
}

pub(super) struct Chains<'a> {
    waits: &'a [WaitRecord],
    /// Node `i` is the sum of `2i` and `2i + 1`. The waits are the second half.
    nodes: Vec<Node>,
    causes: Vec<Cause>,
    roots: FxHashMap<(u32, Culprit), Root>,
}

impl<'a> Chains<'a> {
    pub fn new(waits: &'a [WaitRecord]) -> Self {
        let nodes = vec![Node::Unknown; 2 * waits.len()];
        Chains { waits, nodes, causes: Vec::new(), roots: FxHashMap::default() }
    }

    /// The largest causes of a wait, in falling order.
    pub fn causes_of(&mut self, wait: u32) -> impl Iterator<Item = Cause> {
        let leaf = self.waits.len() + wait as usize;
        self.work_out(leaf);
        let record = &self.waits[wait as usize];
        let explained = (total_excess(record) / record.time as f32).min(1.0);
        self.known(leaf).iter().map(move |cause| Cause { nanos: explained * cause.nanos, ..*cause })
    }

    /// The wait of the late side through which most of a culprit's share comes. There is none where the
    /// late side's own delay has more of it.
    pub fn earlier(&self, wait: u32, culprit: Culprit) -> Option<u32> {
        let record = &self.waits[wait as usize];
        let share = |node: &usize| {
            let own = self.known(*node).iter().find(|cause| cause.culprit == culprit);
            own.map_or(0.0, |cause| cause.nanos)
        };
        let by_share = |a: &usize, b: &usize| share(a).total_cmp(&share(b));
        let leaf = self.waits.len() + wait as usize;
        let passed_on: f32 = self.parts_of(leaf).map(|node| share(&node)).sum();
        if passed_on <= own_delay(record, culprit) as f32 {
            return None;
        }
        let mut node = leaf;
        loop {
            node = self.parts_of(node).max_by(by_share)?;
            if let Some(earlier) = node.checked_sub(self.waits.len()) {
                return self.is_known_before(node, leaf).then_some(earlier as u32);
            }
        }
    }

    /// Follows [`Chains::earlier`] to its end. No stretch of a chain is followed twice.
    pub fn root(&mut self, wait: u32, culprit: Culprit) -> Root {
        let mut links = Vec::new();
        let mut last = wait;
        let mut root = loop {
            if let Some(&root) = self.roots.get(&(last, culprit)) {
                break root;
            }
            let Some(earlier) = self.earlier(last, culprit) else {
                break Root { wait: last, steps: 0 };
            };
            links.push(last);
            last = earlier;
        };
        for link in links.into_iter().rev() {
            root.steps += 1;
            self.roots.insert((link, culprit), root);
        }
        root
    }

    /// This order keeps a chain from going round in a cycle of waits.
    fn is_known_before(&self, first: usize, second: usize) -> bool {
        match [self.nodes[first], self.nodes[second]] {
            [Node::Known { start: first, .. }, Node::Known { start: second, .. }] => first < second,
            _ => false,
        }
    }

    fn known(&self, node: usize) -> &[Cause] {
        match self.nodes[node] {
            Node::Known { start, count } => &self.causes[start as usize..][..count.into()],
            Node::Unknown | Node::Open => &[],
        }
    }

    fn wait_at(&self, node: usize) -> Option<&'a WaitRecord> {
        self.waits.get(node.checked_sub(self.waits.len())?)
    }

    /// The nodes that one is made of. For a wait, those that cover the waits of its late side.
    fn parts_of(&self, node: usize) -> impl Iterator<Item = usize> + use<> {
        let first_leaf = self.waits.len();
        let (children, leaves) = match self.wait_at(node) {
            None => (2 * node..2 * node + 2, 0..0),
            Some(WaitRecord { cause, .. }) => {
                (0..0, first_leaf + cause.first_wait as usize..first_leaf + cause.end_wait as usize)
            }
        };
        children.chain(cover(leaves))
    }

    /// Chains may be millions of waits long, so this does not recurse.
    fn work_out(&mut self, node: usize) {
        let mut pending = vec![node];
        while let Some(&node) = pending.last() {
            if let Node::Unknown = self.nodes[node] {
                self.nodes[node] = Node::Open;
                let is_unknown = |part: &usize| matches!(self.nodes[*part], Node::Unknown);
                pending.extend(self.parts_of(node).filter(is_unknown));
                continue;
            }
            pending.pop();
            if let Node::Open = self.nodes[node] {
                let causes = self.sum_parts(node);
                let start = self.causes.len() as u32;
                self.nodes[node] = Node::Known { start, count: causes.len() as u8 };
                self.causes.extend(causes);
            }
        }
    }

    fn sum_parts(&self, node: usize) -> Vec<Cause> {
        let mut causes: Vec<Cause> =
            self.parts_of(node).flat_map(|part| self.known(part)).copied().collect();
        if let Some(wait) = self.wait_at(node) {
            causes.extend(own_causes(wait));
            let scale = wait.time as f32 / total_excess(wait);
            causes.iter_mut().for_each(|cause| cause.nanos *= scale);
        }
        causes.sort_unstable_by_key(|cause| cause.culprit);
        causes.dedup_by(|next, sum| {
            let is_same = next.culprit == sum.culprit;
            if is_same {
                sum.nanos += next.nanos;
            }
            is_same
        });
        causes.sort_by(|a, b| b.nanos.total_cmp(&a.nanos));
        causes.truncate(MAX_CAUSES);
        causes
    }
}

/// The fewest nodes whose leaves are just these.
fn cover(mut nodes: Range<usize>) -> impl Iterator<Item = usize> {
    std::iter::from_fn(move || {
        while !nodes.is_empty() {
            if nodes.start % 2 == 1 {
                return nodes.next();
            }
            if nodes.end % 2 == 1 {
                return nodes.next_back();
            }
            nodes = nodes.start / 2..nodes.end / 2;
        }
        None
    })
}

/// `D`.
fn total_excess(WaitRecord { cause, .. }: &WaitRecord) -> f32 {
    cause.delay.saturating_add(cause.waited).max(1) as f32
}

/// The largest delays of a wait's late side.
fn own_causes(WaitRecord { cause, .. }: &WaitRecord) -> impl Iterator<Item = Cause> {
    let parts = cause.subjects.iter().zip(&cause.largest).filter(|(_, nanos)| **nanos > 0);
    parts.map(|(&subject, &nanos)| Cause {
        culprit: Culprit { rank: cause.rank, subject },
        nanos: nanos as f32,
    })
}

/// How much longer than the waiter the late side spent in a culprit's function, if it is that rank.
pub(super) fn own_delay(WaitRecord { cause, .. }: &WaitRecord, culprit: Culprit) -> Nanos {
    let place = cause.subjects.iter().position(|&subject| subject == culprit.subject);
    place.filter(|_| cause.rank == culprit.rank).map_or(0, |place| cause.largest[place])
}
