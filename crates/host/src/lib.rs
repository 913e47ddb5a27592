//! Reads a machine, and what a launcher tells the processes that it starts.
//!
//! A file that is missing or odd costs that one figure: readers give `None`, never an error.

mod cgroup;
mod cpus;
mod equipment;
mod fabric;
mod gpu;
mod launcher;
mod machine;
mod node;
mod sensors;
mod socket;
mod tasks;
mod transports;

pub use cgroup::{CpuQuota, MemoryLimit, Throttling};
pub use cpus::{CpuPlace, CpuTimes};
pub use fabric::Port;
pub use gpu::{Gpu, GpuAccess, GpuState, GpuUser, Gpus};
pub use launcher::Launch;
pub use machine::{BlockedIn, FIRST_SAFE_CPU_TIMERS, Machine};
pub use node::NodeMemory;
pub use sensors::{Quantity, Sensor};
pub use socket::{Socket, TcpState};
pub use tasks::{BlockedOn, Schedule, Stat, Switches, Task, process_cpu_time, thread_cpu_time};
pub use transports::{Setting, TransportSettings, open_mpi_parameters};
