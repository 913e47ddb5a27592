//! Sums samples by their stack, in a fixed amount of memory however many there are.
//!
//! The stacks form a tree of addresses, from the outermost frame in. Time is added to a leaf that
//! holds the thread's state. Adding neither locks nor allocates, so a signal handler may do it.

use laggard_format::Ticks;
use laggard_format::sample::{Codec, MAX_SAMPLE_BYTES, Sample, State};

/// A frame in a [`Profile`], which stands for the stack down to it.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct StackId(u32);

impl StackId {
    /// The stack without frames.
    pub const EMPTY: StackId = StackId(0);
}

/// The root is no node's child, so its number can end a list of children.
const NO_NODE: u32 = 0;

#[derive(Clone, Copy, PartialEq, Eq)]
enum Key {
    Root,
    /// Stands above the stacks that do not reach their thread's first frame.
    UnknownCallers,
    Frame(u64),
    State(State),
}

struct Node {
    key: Key,
    /// It comes before this node.
    parent: u32,
    first_child: u32,
    next_sibling: u32,
    first_seen: Ticks,
    nanoseconds: u64,
}

/// Time by stack and state.
pub struct Profile {
    /// It never grows past its first capacity, and only the nodes in use take memory.
    nodes: Vec<Node>,
    /// From this many nodes on, the rest is kept for states: new stacks are cut short, and still count.
    max_frames: usize,
}

impl Node {
    fn new(key: Key, parent: u32, first_seen: Ticks) -> Node {
        Node {
            key,
            parent,
            first_child: NO_NODE,
            next_sibling: NO_NODE,
            first_seen,
            nanoseconds: 0,
        }
    }
}

impl Profile {
    /// A profile that can hold this many distinct frames.
    pub fn new(max_frames: usize) -> Profile {
        let mut nodes = Vec::with_capacity(2 * max_frames);
        nodes.push(Node::new(Key::Root, NO_NODE, Ticks(0)));
        Profile { nodes, max_frames }
    }

    /// The stack with these frames, innermost first, or as much of its outer part as there is room for.
    pub fn stack(&mut self, frames: &[u64], is_whole: bool, now: Ticks) -> StackId {
        let top = (!is_whole).then_some(Key::UnknownCallers);
        let mut node = StackId::EMPTY.0;
        for key in top.into_iter().chain(frames.iter().rev().map(|&frame| Key::Frame(frame))) {
            match self.child(node, key, now, self.max_frames) {
                Some(child) => node = child,
                None => break,
            }
        }
        StackId(node)
    }

    /// The outer frames that two stacks have in common.
    pub fn common_callers(&self, StackId(mut a): StackId, StackId(mut b): StackId) -> StackId {
        while a != b {
            let later = if a > b { &mut a } else { &mut b };
            *later = self.nodes[*later as usize].parent;
        }
        StackId(a)
    }

    /// Adds time that was spent with a stack, in a state.
    pub fn add(&mut self, stack: StackId, state: State, nanoseconds: u64, now: Ticks) {
        if nanoseconds > 0
            && let Some(leaf) = self.child(stack.0, Key::State(state), now, usize::MAX)
        {
            let sum = &mut self.nodes[leaf as usize].nanoseconds;
            *sum = sum.saturating_add(nanoseconds);
        }
    }

    /// Finds a node, or adds it while there are fewer than `limit`.
    fn child(&mut self, parent: u32, key: Key, now: Ticks, limit: usize) -> Option<u32> {
        let first = self.nodes[parent as usize].first_child;
        let mut sibling = first;
        while sibling != NO_NODE {
            if self.nodes[sibling as usize].key == key {
                return Some(sibling);
            }
            sibling = self.nodes[sibling as usize].next_sibling;
        }
        let new = self.nodes.len();
        let room = self.nodes.spare_capacity_mut().first_mut().filter(|_| new < limit)?;
        room.write(Node { next_sibling: first, ..Node::new(key, parent, now) });
        // SAFETY: the next node has just been written. `push` could allocate.
        unsafe { self.nodes.set_len(new + 1) };
        self.nodes[parent as usize].first_child = new as u32;
        Some(new as u32)
    }

    /// A stream of samples with one for each stack and state, at the time that it was first seen.
    pub fn encode(&self) -> Vec<u8> {
        let mut stream = Vec::new();
        let mut codec = Codec::default();
        let mut room = [0; MAX_SAMPLE_BYTES];
        for leaf in &self.nodes {
            let Key::State(state) = leaf.key else { continue };
            let mut frames = Vec::new();
            let mut caller = &self.nodes[leaf.parent as usize];
            while let Key::Frame(frame) = caller.key {
                frames.push(frame);
                caller = &self.nodes[caller.parent as usize];
            }
            let whole = caller.key == Key::Root;
            // A sample stands for 71 minutes at most.
            let mut microseconds = leaf.nanoseconds / 1000;
            while microseconds > 0 {
                let weight = u32::try_from(microseconds).unwrap_or(u32::MAX);
                microseconds -= u64::from(weight);
                let sample = Sample {
                    time: leaf.first_seen,
                    state,
                    weight,
                    whole,
                    frames: &frames,
                    moment: None,
                };
                let length = codec.put(sample, &mut room);
                stream.extend_from_slice(&room[..length]);
            }
        }
        stream
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    const NOW: Ticks = Ticks(1);

    fn add(profile: &mut Profile, frames: &[u64], state: State, microseconds: u64) -> StackId {
        let stack = profile.stack(frames, true, NOW);
        profile.add(stack, state, microseconds * 1000, NOW);
        stack
    }

    fn decoded(profile: &Profile) -> Vec<(Vec<u64>, bool, State, u32)> {
        let stream = profile.encode();
        let mut input = &stream[..];
        let mut codec = Codec::default();
        let mut samples = Vec::new();
        while !input.is_empty() {
            let sample = codec.get(&mut input).unwrap();
            samples.push((sample.frames.to_vec(), sample.whole, sample.state, sample.weight));
        }
        samples
    }

    #[test]
    fn time_adds_up_by_stack_and_state() {
        let mut profile = Profile::new(100);
        let left = add(&mut profile, &[3, 2, 1], State::User, 5);
        let right = add(&mut profile, &[5, 4, 2, 1], State::PageFault, 7);
        add(&mut profile, &[3, 2, 1], State::User, 6);
        profile.add(profile.common_callers(left, right), State::Blocked, 8000, NOW);
        let cut = profile.stack(&[2, 1], false, NOW);
        profile.add(cut, State::User, 9000, NOW);
        assert_eq!(profile.common_callers(cut, left), StackId::EMPTY);
        let expected = [
            (vec![3, 2, 1], true, State::User, 11),
            (vec![5, 4, 2, 1], true, State::PageFault, 7),
            (vec![2, 1], true, State::Blocked, 8),
            (vec![2, 1], false, State::User, 9),
        ];
        assert_eq!(decoded(&profile), expected);
    }

    #[test]
    fn no_time_is_lost_when_it_is_full_or_the_time_is_long() {
        const TWO_HOURS: u64 = 7_200_000_000;
        let mut profile = Profile::new(10);
        for leaf in 100..200 {
            add(&mut profile, &[leaf, 1], State::User, TWO_HOURS);
        }
        let samples = decoded(&profile);
        assert_eq!(samples.iter().map(|sample| u64::from(sample.3)).sum::<u64>(), 100 * TWO_HOURS);
        assert_eq!(samples.last().unwrap().0, [1]);
    }
}
