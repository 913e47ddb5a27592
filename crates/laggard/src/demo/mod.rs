//! A small MPI program with a planted imbalance, and a real recording of it.

use std::hint::black_box;
use std::path::Path;

use anyhow::{Result, ensure};
use laggard_mpi::World;

/// Enough for the samples to name the function, and few enough not to keep the user waiting.
const STEPS: usize = 120;

/// Each step relaxes equal parts of a mesh, refines unequal parts, and exchanges a halo.
#[inline(never)]
pub fn simulate(library: &Path) -> Result<()> {
    let world = World::init(library)?;
    let rank = world.rank();
    let size = world.size();
    ensure!(
        size > 1,
        "{} does not belong to the launcher; choose it with --mpi-library",
        library.display()
    );
    let mut value = 1.0f64;
    for _ in 0..STEPS {
        value = relax(value, 1_500_000);
        value = refine(value, if rank == 0 { 1_200_000 } else { 150_000 });
        world.shift(&mut value.to_ne_bytes(), (rank + 1) % size, (rank + size - 1) % size)?;
    }
    Ok(world.finalize()?)
}

#[inline(never)]
fn relax(mut value: f64, mut cells: u32) -> f64 {
    while cells > 0 {
        value = black_box(0.5 * value + 1.0);
        cells -= 1;
    }
    value
}

#[inline(never)]
fn refine(mut value: f64, mut cells: u32) -> f64 {
    while cells > 0 {
        value = black_box(0.25 * value + 3.0);
        cells -= 1;
    }
    value
}

/// Writes the recording that ships inside the executable.
pub fn unpack_recording(folder: &Path) -> std::io::Result<()> {
    macro_rules! files {
        ($($name:literal),*) => { [$(($name, &include_bytes!(concat!("recording/", $name))[..])),*] };
    }
    std::fs::create_dir_all(folder)?;
    let files = files!("rank-0.laggard", "rank-1.laggard", "names.json");
    files.into_iter().try_for_each(|(name, bytes)| std::fs::write(folder.join(name), bytes))
}
