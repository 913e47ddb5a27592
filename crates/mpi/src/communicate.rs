//! Being an MPI program: the calls with which Laggard's own jobs communicate.

use std::ffi::{CStr, c_int};
use std::path::Path;

use crate::{Error, Family, Handle, Mpi, load_globally};

type Lookup = Box<dyn Fn(&CStr) -> Option<usize> + Send>;

/// `MPI_COMM_WORLD` between `MPI_Init` and `MPI_Finalize`.
pub struct World {
    pub(crate) mpi: Mpi,
    pub(crate) address: Lookup,
}

/// Calls a function by its ordinary name, so that a probe sees it.
macro_rules! call {
    ($world:expr, $name:tt($($argument:expr => $type:ty),*)) => {{
        let name = $name.to_str().expect("a name is ASCII");
        let function = ($world.address)($name).ok_or(Error::Missing(name))?;
        // SAFETY: the standard gives the function this signature, and each buffer comes with its
        // own length.
        let code = unsafe {
            std::mem::transmute::<usize, extern "C" fn($($type),*) -> c_int>(function)($($argument),*)
        };
        if code == 0 { Ok(()) } else { Err(Error::Call(name, code)) }
    }};
}
pub(crate) use call;

impl World {
    /// Loads a library and initialises it.
    pub fn init(library: &Path) -> Result<World, Error> {
        let world = World::load(library)?;
        call!(world, c"MPI_Init"(0 => usize, 0 => usize))?;
        Ok(world)
    }

    /// The same for a process that has other threads, though only this one calls MPI.
    pub fn init_funneled(library: &Path) -> Result<World, Error> {
        let world = World::load(library)?;
        // `MPI_THREAD_FUNNELED`
        let level = if world.mpi.abi.family == Family::Standard { 1024 } else { 1 };
        call!(world, c"MPI_Init_thread"(0 => usize, 0 => usize, level => c_int, &mut 0 => *mut c_int))?;
        Ok(world)
    }

    fn load(library: &Path) -> Result<World, Error> {
        let address = load_globally(library)?;
        // SAFETY: the lookup is that of a library which stays loaded.
        let mpi = unsafe { Mpi::detect(&address) }?;
        Ok(World { mpi, address: Box::new(address) })
    }

    /// The library's name and version.
    pub fn version(&self) -> &str {
        &self.mpi.version
    }

    /// This process's rank.
    pub fn rank(&self) -> u32 {
        // SAFETY: MPI is initialised while `self` lives.
        unsafe { self.mpi.rank(self.mpi.abi.comm_world) as u32 }
    }

    /// The number of ranks.
    pub fn size(&self) -> u32 {
        // SAFETY: MPI is initialised while `self` lives.
        unsafe { self.mpi.size(self.mpi.abi.comm_world) as u32 }
    }

    /// Sends `bytes` to one rank and replaces them with as many from another.
    ///
    /// # Panics
    /// If there are 2 GiB or more.
    #[inline]
    pub fn shift(&self, bytes: &mut [u8], to: u32, from: u32) -> Result<(), Error> {
        let abi = &self.mpi.abi;
        let count = c_int::try_from(bytes.len()).expect("a message is under 2 GiB");
        call!(self, c"MPI_Sendrecv_replace"(
            bytes.as_mut_ptr() => *mut u8, count => c_int, abi.byte => Handle,
            to => u32, 0 => c_int, from => u32, 0 => c_int,
            abi.comm_world => Handle, abi.status_ignore => usize
        ))
    }

    /// `MPI_Finalize`.
    pub fn finalize(self) -> Result<(), Error> {
        call!(self, c"MPI_Finalize"())
    }
}
