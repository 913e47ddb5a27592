//! A TCP socket that someone else in this process owns, and may close at any moment.

use std::ffi::c_int;
use std::mem::ManuallyDrop;
use std::net::TcpStream;
use std::os::fd::{AsRawFd, FromRawFd, OwnedFd, RawFd};

const SO_COOKIE: c_int = 57;

/// Offsets in the kernel's `struct tcp_info`, named as its fields. The struct only ever grows at its
/// end, and C libraries know just its beginning.
mod tcp_info {
    pub const SND_MSS: usize = 16;
    pub const UNACKED: usize = 24;
    pub const SACKED: usize = 28;
    pub const RTT: usize = 68;
    pub const BYTES_ACKED: usize = 120;
    pub const SEGS_IN: usize = 140;
    pub const NOTSENT_BYTES: usize = 144;
    pub const MIN_RTT: usize = 148;
    pub const DELIVERY_RATE: usize = 160;
    pub const BUSY_TIME: usize = 168;
    pub const RWND_LIMITED: usize = 176;
    /// The end of the last of these.
    pub const BYTES: usize = 184;
}

/// A descriptor, and the kernel's number for the socket that was behind it. That number is never
/// used again, so a descriptor that has gone to something else is recognised and left alone.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Socket {
    /// The descriptor.
    pub descriptor: RawFd,
    /// The kernel's number.
    pub cookie: u64,
}

/// What the kernel knows of a connection's sending side. Counters run from its start.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
#[non_exhaustive]
pub struct TcpState {
    /// The smoothed round-trip time. It includes any time by which acknowledgements are delayed.
    pub round_trip_us: u32,
    /// The least of the last five minutes, once there has been one.
    pub least_round_trip_us: Option<u32>,
    /// The bytes that have arrived.
    pub delivered: u64,
    /// The segments that have come in, bare acknowledgements too. It wraps around.
    pub segments_received: u32,
    /// The size of a full segment.
    pub segment_bytes: u32,
    /// The segments that are on their way.
    pub segments_in_flight: u32,
    /// The bytes that wait in the socket.
    pub unsent: u32,
    /// The time with data waiting or on its way.
    pub busy_us: u64,
    /// The part of that in which the receiver's window was full.
    pub window_limited_us: u64,
    /// The bytes a second that got through in a recent round trip. Of those in which the sender ran out
    /// of data, the kernel keeps the highest.
    pub delivery_rate: u64,
}

/// An option's value and its length. The kernel leaves at 0 what it does not know.
fn option<const N: usize>(
    descriptor: RawFd,
    level: c_int,
    name: c_int,
) -> Option<([u8; N], usize)> {
    let mut value = [0; N];
    let mut length = N as libc::socklen_t;
    // SAFETY: the value has room for `length` bytes. A bad descriptor is only an error.
    let code = unsafe {
        libc::getsockopt(descriptor, level, name, value.as_mut_ptr().cast(), &mut length)
    };
    (code == 0).then_some((value, length as usize))
}

impl Socket {
    /// The socket that is behind a descriptor now. It is safe in a signal handler.
    pub fn at(descriptor: RawFd) -> Option<Socket> {
        let cookie = u64::from_ne_bytes(option(descriptor, libc::SOL_SOCKET, SO_COOKIE)?.0);
        Some(Socket { descriptor, cookie })
    }

    /// Whether the descriptor still leads to it.
    pub fn is_open(self) -> bool {
        Socket::at(self.descriptor) == Some(self)
    }

    /// `None` if it is closed or not TCP.
    pub fn state(self) -> Option<TcpState> {
        let read =
            || option::<{ tcp_info::BYTES }>(self.descriptor, libc::IPPROTO_TCP, libc::TCP_INFO);
        let (info, _) = self.is_open().then(read)??;
        let word = |offset: usize| u32::from_ne_bytes(info.as_chunks().0[offset / 4]);
        let long = |offset: usize| u64::from_ne_bytes(info.as_chunks().0[offset / 8]);
        let segment_bytes = word(tcp_info::SND_MSS);
        let out_of_order_bytes = u64::from(word(tcp_info::SACKED)) * u64::from(segment_bytes);
        Some(TcpState {
            round_trip_us: word(tcp_info::RTT),
            least_round_trip_us: Some(word(tcp_info::MIN_RTT)).filter(|&least| least != u32::MAX),
            delivered: long(tcp_info::BYTES_ACKED) + out_of_order_bytes,
            segments_received: word(tcp_info::SEGS_IN),
            segment_bytes,
            segments_in_flight: word(tcp_info::UNACKED),
            unsent: word(tcp_info::NOTSENT_BYTES),
            busy_us: long(tcp_info::BUSY_TIME),
            window_limited_us: long(tcp_info::RWND_LIMITED),
            delivery_rate: long(tcp_info::DELIVERY_RATE),
        })
    }

    /// The most bytes a second that the kernel sends from it; `u64::MAX` for no limit.
    pub fn pacing(self) -> Option<u64> {
        let read = || option::<8>(self.descriptor, libc::SOL_SOCKET, libc::SO_MAX_PACING_RATE);
        let (value, length) = self.is_open().then(read)??;
        // Before Linux 4.20 the value has 32 bits.
        let short = u32::from_ne_bytes(value.as_chunks().0[0]);
        Some(match (length, short) {
            (4, u32::MAX) => u64::MAX,
            (4, _) => short.into(),
            _ => u64::from_ne_bytes(value),
        })
    }

    /// Sets that limit, and says whether it could.
    pub fn set_pacing(self, bytes_per_second: u64) -> bool {
        // The owner could close the descriptor between check and change, but not a copy of it.
        // SAFETY: a bad descriptor is only an error, and a new one is ours.
        let copy = self.is_open().then(|| unsafe {
            let copy = libc::fcntl(self.descriptor, libc::F_DUPFD_CLOEXEC, 3);
            (copy >= 0).then(|| OwnedFd::from_raw_fd(copy))
        });
        copy.flatten().is_some_and(|copy| {
            let descriptor = copy.as_raw_fd();
            let name = libc::SO_MAX_PACING_RATE;
            let value = (&raw const bytes_per_second).cast();
            // SAFETY: the value has eight bytes.
            Socket { descriptor, ..self }.is_open()
                && unsafe { libc::setsockopt(descriptor, libc::SOL_SOCKET, name, value, 8) } == 0
        })
    }

    /// Whether its other end is on this host. The kernel then gives both ends one address, or takes
    /// them from the loopback network.
    pub fn is_local(self) -> bool {
        // SAFETY: it is only asked for its addresses, and never closed. A bad descriptor is an error.
        let stream = ManuallyDrop::new(unsafe { TcpStream::from_raw_fd(self.descriptor) });
        let Ok(peer) = stream.peer_addr().map(|peer| peer.ip().to_canonical()) else {
            return false;
        };
        peer.is_loopback() || stream.local_addr().is_ok_and(|own| own.ip().to_canonical() == peer)
    }

    /// The port of its other end.
    pub fn peer_port(self) -> Option<u16> {
        // The port follows the family in the addresses of both IPv4 and IPv6.
        let (address, _) = option::<4>(self.descriptor, libc::SOL_SOCKET, libc::SO_PEERNAME)?;
        Some(u16::from_be_bytes([address[2], address[3]]))
    }
}

#[test]
fn a_socket_is_read_and_paced_until_its_descriptor_goes_to_another() {
    use std::io::{Read, Write};
    use std::net::TcpListener;
    let listener = TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    let mut stream = TcpStream::connect(address).unwrap();
    let (mut other, _) = listener.accept().unwrap();
    stream.write_all(&[0; 1000]).unwrap();
    other.read_exact(&mut [0; 1000]).unwrap();
    other.write_all(&[0]).unwrap();
    stream.read_exact(&mut [0]).unwrap();

    let socket = Socket::at(stream.as_raw_fd()).unwrap();
    let state = socket.state().unwrap();
    // The handshake counts as one byte.
    assert_eq!((state.delivered, state.unsent, state.segments_in_flight), (1001, 0, 0));
    assert!(state.least_round_trip_us.is_some_and(|least| least <= state.round_trip_us + 1));
    assert_eq!((socket.peer_port(), socket.pacing()), (Some(address.port()), Some(u64::MAX)));
    assert!(socket.is_local());
    assert!(socket.set_pacing(1234) && socket.pacing() == Some(1234));

    // SAFETY: both descriptors are this test's.
    unsafe { libc::dup2(other.as_raw_fd(), stream.as_raw_fd()) };
    assert_eq!((socket.state(), socket.set_pacing(1)), (None, false));
    assert_eq!(Socket::at(stream.as_raw_fd()).unwrap().pacing(), Some(u64::MAX));
}
