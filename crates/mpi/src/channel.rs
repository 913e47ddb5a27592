//! Messages to and from one rank, with nothing between the caller and the library.

use std::ffi::{CStr, c_int};
use std::marker::PhantomData;

use crate::{Error, Handle, World};

/// The most operations that a [`Requests`] holds.
const MAX_REQUESTS: usize = 64;

/// A send or a receive. The last word is a status or a request, and `MPI_Send` has none.
type TransferFunction =
    unsafe extern "C" fn(*const u8, c_int, Handle, c_int, c_int, Handle, usize) -> c_int;
type SendFunction = unsafe extern "C" fn(*const u8, c_int, Handle, c_int, c_int, Handle) -> c_int;
type TestFunction = unsafe extern "C" fn(*mut usize, *mut c_int, usize) -> c_int;
type WaitAllFunction = unsafe extern "C" fn(c_int, *mut usize, usize) -> c_int;

/// The way to one rank of the world. An error ends the job, as is MPI's default. Every method
/// panics at a message of 2 GiB or more.
pub struct Channel<'world> {
    send: SendFunction,
    receive: TransferFunction,
    start_send: TransferFunction,
    start_receive: TransferFunction,
    test: TestFunction,
    wait_all: WaitAllFunction,
    peer: c_int,
    byte: Handle,
    comm: Handle,
    ignore: usize,
    handle_size: usize,
    world: PhantomData<&'world World>,
}

/// Up to 64 operations under way. Starting another panics.
pub struct Requests {
    handles: [usize; MAX_REQUESTS],
    count: usize,
}

impl Default for Requests {
    fn default() -> Requests {
        Requests { handles: [0; MAX_REQUESTS], count: 0 }
    }
}

impl Requests {
    #[inline(always)]
    fn add(&mut self, handle_size: usize) -> usize {
        assert!(self.count < self.handles.len());
        self.count += 1;
        self.handles.as_mut_ptr() as usize + (self.count - 1) * handle_size
    }
}

impl World {
    /// The channel to a rank.
    pub fn channel(&self, peer: u32) -> Result<Channel<'_>, Error> {
        let find = |name: &'static CStr| {
            (self.address)(name).ok_or(Error::Missing(name.to_str().expect("a name is ASCII")))
        };
        let abi = &self.mpi.abi;
        // SAFETY: the standard gives the functions these signatures.
        Ok(unsafe {
            use std::mem::transmute;
            Channel {
                send: transmute::<usize, SendFunction>(find(c"MPI_Send")?),
                receive: transmute::<usize, TransferFunction>(find(c"MPI_Recv")?),
                start_send: transmute::<usize, TransferFunction>(find(c"MPI_Isend")?),
                start_receive: transmute::<usize, TransferFunction>(find(c"MPI_Irecv")?),
                test: transmute::<usize, TestFunction>(find(c"MPI_Test")?),
                wait_all: transmute::<usize, WaitAllFunction>(find(c"MPI_Waitall")?),
                peer: peer as c_int,
                byte: abi.byte,
                comm: abi.comm_world,
                ignore: abi.status_ignore,
                handle_size: abi.handle_size,
                world: PhantomData,
            }
        })
    }
}

#[inline(always)]
fn count(bytes: &[u8]) -> c_int {
    c_int::try_from(bytes.len()).expect("a message is under 2 GiB")
}

impl Channel<'_> {
    /// `MPI_Send`.
    #[inline(always)]
    pub fn send(&self, bytes: &[u8], tag: c_int) {
        // SAFETY: the buffer comes with its own length.
        unsafe { (self.send)(bytes.as_ptr(), count(bytes), self.byte, self.peer, tag, self.comm) };
    }

    /// `MPI_Recv`.
    #[inline(always)]
    pub fn receive(&self, bytes: &mut [u8], tag: c_int) {
        let count = count(bytes);
        let start = bytes.as_mut_ptr();
        // SAFETY: the buffer comes with its own length.
        unsafe { (self.receive)(start, count, self.byte, self.peer, tag, self.comm, self.ignore) };
    }

    /// `MPI_Isend`.
    ///
    /// # Safety
    /// The bytes stay as they are until the request is finished.
    #[inline(always)]
    pub unsafe fn start_send(&self, bytes: &[u8], tag: c_int, requests: &mut Requests) {
        let count = count(bytes);
        let start = bytes.as_ptr();
        let request = requests.add(self.handle_size);
        // SAFETY: the caller's promise, and the request has room.
        unsafe { (self.start_send)(start, count, self.byte, self.peer, tag, self.comm, request) };
    }

    /// `MPI_Irecv`.
    ///
    /// # Safety
    /// The bytes live, and are not touched, until the request is finished.
    #[inline(always)]
    pub unsafe fn start_receive(&self, bytes: &mut [u8], tag: c_int, requests: &mut Requests) {
        let count = count(bytes);
        let start = bytes.as_mut_ptr();
        let request = requests.add(self.handle_size);
        // SAFETY: the caller's promise, and the request has room.
        unsafe {
            (self.start_receive)(start, count, self.byte, self.peer, tag, self.comm, request)
        };
    }

    /// `MPI_Test`: whether the request is finished. Panics if there are several.
    #[inline(always)]
    pub fn test(&self, requests: &mut Requests) -> bool {
        assert!(requests.count <= 1);
        let mut is_done = 0;
        if requests.count == 1 {
            // SAFETY: the first handle is a request of this library.
            unsafe { (self.test)(requests.handles.as_mut_ptr(), &mut is_done, self.ignore) };
            requests.count = usize::from(is_done == 0);
        }
        requests.count == 0
    }

    /// `MPI_Waitall`.
    #[inline(always)]
    pub fn wait_all(&self, requests: &mut Requests) {
        let count = std::mem::take(&mut requests.count) as c_int;
        // SAFETY: the first `count` handles are requests of this library.
        unsafe { (self.wait_all)(count, requests.handles.as_mut_ptr(), self.ignore) };
    }
}
