//! The command line on real MPI jobs. The programs that they run are in `tests/programs`.

mod causes;
mod harness;
mod hosts;
mod report;
mod testbed;
