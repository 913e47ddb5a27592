//! Which arguments each collective has, and how much a rank sends and gets in it.

use std::ffi::c_int;

use laggard_format::event::Pattern;
use laggard_mpi::Mpi;
use laggard_probe_core::guard::guarded;

use crate::entry::Frame;
use crate::wrappers::datatype::MIN_PACKED_BYTES;

/// Which arguments size a buffer: its count or counts, then its type or types.
#[derive(Clone, Copy)]
enum Buffer {
    None,
    /// One block.
    One(usize, usize),
    /// An equal block for each peer.
    Each(usize, usize),
    /// A count for each peer.
    Counts(usize, usize),
    /// A count and a type for each peer.
    Types(usize, usize),
}

/// The arguments of a collective's blocking form, which its other forms begin with.
pub struct Shape {
    pub pattern: Pattern,
    send: Buffer,
    receive: Buffer,
    /// One count and type describe both buffers, so they hold also with `MPI_IN_PLACE`.
    shared: bool,
    /// The communicator. A root comes right before it.
    pub comm: usize,
}

/// Names a [`Shape`], so that each gets a wrapper of its own.
pub trait Shaped {
    const SHAPE: Shape;
}

macro_rules! shapes {
    ($($name:ident: $pattern:ident, $send:expr, $receive:expr, $shared:literal, $comm:literal;)*) => {$(
        pub struct $name;

        impl Shaped for $name {
            const SHAPE: Shape = {
                use Buffer::*;
                Shape { pattern: Pattern::$pattern, send: $send, receive: $receive, shared: $shared, comm: $comm }
            };
        }
    )*
        const SHAPES: &[(&str, Shape)] = &[$((stringify!($name), $name::SHAPE)),*];
    };
}

shapes! {
    Barrier: Barrier, None, None, true, 0;
    Bcast: OneToAll, One(1, 2), One(1, 2), true, 4;
    Gather: AllToOne, One(1, 2), Each(4, 5), false, 7;
    Gatherv: AllToOne, One(1, 2), Counts(4, 6), false, 8;
    Scatter: OneToAll, Each(1, 2), One(4, 5), false, 7;
    Scatterv: OneToAll, Counts(1, 3), One(5, 6), false, 8;
    Allgather: AllToAll, One(1, 2), Each(4, 5), false, 6;
    Allgatherv: AllToAll, One(1, 2), Counts(4, 6), false, 7;
    Alltoall: AllToAll, Each(1, 2), Each(4, 5), false, 6;
    Alltoallv: AllToSome, Counts(1, 3), Counts(5, 7), false, 8;
    Alltoallw: AllToSome, Types(1, 3), Types(5, 7), false, 8;
    Reduce: AllToOne, One(2, 3), One(2, 3), true, 6;
    Allreduce: AllToAll, One(2, 3), One(2, 3), true, 5;
    ReduceScatter: AllToAll, Counts(2, 3), Counts(2, 3), true, 5;
    ReduceScatterBlock: AllToAll, Each(2, 3), Each(2, 3), true, 5;
    Scan: Scan, One(2, 3), One(2, 3), true, 5;
    NeighbourAllgather: Neighbourhood, One(1, 2), Each(4, 5), false, 6;
    NeighbourAllgatherv: Neighbourhood, One(1, 2), Counts(4, 6), false, 7;
    NeighbourAlltoall: Neighbourhood, Each(1, 2), Each(4, 5), false, 6;
    NeighbourAlltoallv: Neighbourhood, Counts(1, 3), Counts(5, 7), false, 8;
    NeighbourAlltoallw: Neighbourhood, Types(1, 3), Types(5, 7), false, 8;
}

impl Buffer {
    /// The bytes of these peers' blocks.
    ///
    /// # Safety
    /// The call succeeded, it does not ignore this buffer, and the peers are its own.
    unsafe fn bytes(self, mpi: &Mpi, frame: &Frame, peers: impl Iterator<Item = usize>) -> u64 {
        // SAFETY: the caller's promise covers all arrays and types.
        unsafe {
            let count_at = |counts: usize, peer: usize| match frame.function.large {
                true => (frame.word(counts) as *const i64).add(peer).read(),
                false => (frame.word(counts) as *const c_int).add(peer).read().into(),
            };
            let of_type = |count, datatype| mpi.bytes(count, mpi.abi.handle(frame.word(datatype)));
            match self {
                Buffer::None => 0,
                Buffer::One(count, datatype) => of_type(frame.count(count), datatype),
                Buffer::Each(count, datatype) => {
                    of_type(frame.count(count).saturating_mul(peers.count() as i64), datatype)
                }
                Buffer::Counts(counts, datatype) => {
                    of_type(peers.map(|peer| count_at(counts, peer)).sum(), datatype)
                }
                Buffer::Types(counts, types) => peers
                    .map(|peer| (count_at(counts, peer), peer))
                    .filter(|&(count, _)| count > 0)
                    .map(|(count, peer)| {
                        mpi.bytes(count, mpi.abi.handle_at(frame.word(types), peer))
                    })
                    .sum(),
            }
        }
    }

    /// Whether its type has gaps. Of a type for each peer, the first stands for all.
    ///
    /// # Safety
    /// The call succeeded, and moved bytes through this buffer.
    unsafe fn has_gaps(self, mpi: &Mpi, frame: &Frame) -> bool {
        let datatype = |argument| mpi.abi.handle(frame.word(argument));
        // SAFETY: the library has accepted each type that has elements, and there is a first peer.
        unsafe {
            match self {
                Buffer::None => false,
                Buffer::One(count, of) | Buffer::Each(count, of) => {
                    mpi.has_gaps(frame.count(count), datatype(of))
                }
                Buffer::Counts(_, of) => mpi.has_gaps(2, datatype(of)),
                Buffer::Types(_, types) => {
                    self.bytes(mpi, frame, 0..1) > 0
                        && mpi.has_gaps(1, mpi.abi.handle_at(frame.word(types), 0))
                }
            }
        }
    }
}

impl Shape {
    /// The shape of a collective that has a payload, by a name such as `neighbor_alltoall`.
    pub fn named(name: &str) -> Option<&'static Shape> {
        let name = name.replace('_', "").replace("neighbor", "neighbour").replace("exscan", "scan");
        let shape = &SHAPES.iter().find(|shape| shape.0.eq_ignore_ascii_case(&name))?.1;
        (shape.pattern != Pattern::Barrier).then_some(shape)
    }

    pub fn root(&self, frame: &Frame) -> Option<c_int> {
        matches!(self.pattern, Pattern::OneToAll | Pattern::AllToOne)
            .then(|| frame.int(self.comm - 1))
    }

    /// The bytes that this rank sends and gets, from only the arguments that count on this rank.
    ///
    /// # Safety
    /// The call succeeded.
    #[inline(always)]
    pub unsafe fn volume(&self, mpi: &Mpi, frame: &Frame) -> (u64, u64) {
        let comm = mpi.abi.handle(frame.word(self.comm));
        // SAFETY: the call accepted the communicator, and each arm follows the standard's rules on
        // which arguments are significant.
        unsafe {
            if self.pattern == Pattern::Neighbourhood {
                return self.neighbourhood_volume(mpi, frame);
            }
            let rank = mpi.rank(comm);
            let size = mpi.size(comm);
            let remote = mpi.remote_size(comm);
            let peers = if self.shared { size } else { remote.unwrap_or(size) } as usize;
            let all = |buffer: Buffer| buffer.bytes(mpi, frame, 0..peers);
            let own = |buffer: Buffer| buffer.bytes(mpi, frame, std::iter::once(rank as usize));
            let in_place = !self.shared && frame.word(0) == mpi.abi.in_place;
            let contribution = || match self.send {
                Buffer::One(..) if in_place => own(self.receive),
                _ if in_place => all(self.receive),
                _ => all(self.send),
            };
            let Some(root) = self.root(frame) else {
                let received = if self.shared { own(self.receive) } else { all(self.receive) };
                return (contribution(), received);
            };
            let is_root = root == if remote.is_some() { mpi.abi.root } else { rank };
            match (self.pattern, is_root) {
                _ if root == mpi.abi.proc_null => (0, 0),
                (Pattern::OneToAll, true) => (all(self.send), 0),
                (Pattern::OneToAll, false) => (0, all(self.receive)),
                (_, true) if remote.is_some() => (0, all(self.receive)),
                (_, true) => (contribution(), all(self.receive)),
                (_, false) => (all(self.send), 0),
            }
        }
    }

    /// Whether a large part of the payload goes through a type with gaps.
    ///
    /// # Safety
    /// The call succeeded, and `sent` and `received` are its [volume](Self::volume).
    #[cold]
    pub unsafe fn has_gaps(&self, mpi: &Mpi, frame: &Frame, sent: u64, received: u64) -> bool {
        let in_place = !self.shared && frame.word(0) == mpi.abi.in_place;
        // SAFETY: a buffer that has moved bytes is not ignored, but for that of a send in place.
        unsafe {
            sent >= MIN_PACKED_BYTES && !in_place && self.send.has_gaps(mpi, frame)
                || received >= MIN_PACKED_BYTES && self.receive.has_gaps(mpi, frame)
        }
    }

    /// # Safety
    /// The call succeeded.
    #[inline(never)]
    unsafe fn neighbourhood_volume(&self, mpi: &Mpi, frame: &Frame) -> (u64, u64) {
        // SAFETY: the call accepted the communicator, and has a block for each neighbour.
        let volume = guarded(|| unsafe {
            let neighbours =
                mpi.neighbours(mpi.abi.handle(frame.word(self.comm))).unwrap_or_default();
            let bytes = |buffer: Buffer, ranks: &[c_int]| {
                let mut real = (0..ranks.len()).filter(|&i| ranks[i] >= 0).peekable();
                if real.peek().is_some() { buffer.bytes(mpi, frame, real) } else { 0 }
            };
            (bytes(self.send, &neighbours.destinations), bytes(self.receive, &neighbours.sources))
        });
        volume.unwrap_or_default()
    }
}
