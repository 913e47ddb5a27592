//! The evidence on machines, on files and on MPI memory as tables. The rows are parts of the document of
//! `report --json`.

mod energy;
mod files;
mod memory;
mod memory_nodes;
mod resources;

pub use energy::NodeEnergy;
pub(crate) use files::file_rows;
pub use files::{FileRow, MpiIoCalls};
pub use memory::{
    LeakRow, MemoryKind, MemoryOrigin, MemoryPoint, MemoryRow, MemoryTables, VariableRow,
};
pub use memory_nodes::NodeMemoryRow;
pub use resources::{CpuRow, GpuRow, NodeRow, RankRow, ResourceTables, SensorRow, ThreadRow};
