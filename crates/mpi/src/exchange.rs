//! Moves any number of bytes from every rank to every other, without keeping a CPU busy meanwhile.

use std::ffi::c_int;
use std::time::{Duration, Instant};

use crate::communicate::call;
use crate::{Error, Handle, World};

/// MPI 3 counts in 31 bits, so longer lists go as several messages, which keep their order.
const MAX_MESSAGE_BYTES: usize = 1 << 30;
/// A rank that has waited this long for the others sleeps between its tests, and frees its CPU.
const MAX_BUSY_WAIT: Duration = Duration::from_micros(500);
/// A sleep is an eighth of the wait so far, up to this, so it adds little to the wait.
const MAX_SLEEP: Duration = Duration::from_millis(2);

impl World {
    /// Gives each rank one of the words, and returns the one that each has given this rank.
    ///
    /// # Panics
    /// Unless there is a word for each rank.
    pub fn swap_words(&self, words: &[u64]) -> Result<Vec<u64>, Error> {
        assert_eq!(words.len(), self.size() as usize);
        let abi = &self.mpi.abi;
        let mut answers = vec![0u64; words.len()];
        let mut request = 0;
        call!(self, c"MPI_Ialltoall"(
            words.as_ptr() => *const u64, 8 => c_int, abi.byte => Handle,
            answers.as_mut_ptr() => *mut u64, 8 => c_int, abi.byte => Handle,
            abi.comm_world => Handle, &mut request => *mut usize
        ))?;
        let began = Instant::now();
        self.finish(request, || match began.elapsed() {
            waited if waited < MAX_BUSY_WAIT => std::thread::yield_now(),
            waited => std::thread::sleep((waited / 8).min(MAX_SLEEP)),
        })?;
        Ok(answers)
    }

    /// Sends `outgoing[r]` to rank `r` and fills `incoming[r]` from it. Both sides must agree on
    /// each length.
    pub fn swap_bytes(&self, outgoing: &[&[u8]], incoming: &mut [&mut [u8]]) -> Result<(), Error> {
        let abi = &self.mpi.abi;
        let mut requests = Vec::new();
        let mut start = |is_send: bool, peer: c_int, bytes: *const u8, length: usize| {
            let mut request = 0;
            let name = if is_send { c"MPI_Isend" } else { c"MPI_Irecv" };
            call!(self, name(
                bytes => *const u8, length as c_int => c_int, abi.byte => Handle, peer => c_int,
                0 => c_int, abi.comm_world => Handle, &mut request => *mut usize
            ))
            .map(|()| requests.push(request))
        };
        for (bytes, peer) in incoming.iter_mut().zip(0..) {
            for piece in bytes.chunks_mut(MAX_MESSAGE_BYTES) {
                start(false, peer, piece.as_mut_ptr(), piece.len())?;
            }
        }
        for (bytes, peer) in outgoing.iter().zip(0..) {
            bytes
                .chunks(MAX_MESSAGE_BYTES)
                .try_for_each(|own| start(true, peer, own.as_ptr(), own.len()))?;
        }
        // MPI's default is to end the job at an error, so no request outlives its buffer.
        requests.into_iter().try_for_each(|request| self.finish(request, std::thread::yield_now))
    }

    /// Waits for a request, which is the low bytes of a word.
    fn finish(&self, mut request: usize, mut pause: impl FnMut()) -> Result<(), Error> {
        loop {
            let mut is_done = 0;
            call!(self, c"MPI_Test"(
                &mut request => *mut usize, &mut is_done => *mut c_int,
                self.mpi.abi.status_ignore => usize
            ))?;
            if is_done != 0 {
                return Ok(());
            }
            pause();
        }
    }
}
