//! The evidence on machines and on MPI memory as tables. The rows are parts of the document of
//! `report --json`.

mod energy;
mod memory;
mod memory_nodes;
mod resources;

pub use energy::NodeEnergy;
pub use memory::{
    LeakRow, MemoryKind, MemoryOrigin, MemoryPoint, MemoryRow, MemoryTables, VariableRow,
};
pub use memory_nodes::NodeMemoryRow;
pub use resources::{CpuRow, GpuRow, NodeRow, RankRow, ResourceTables, SensorRow, ThreadRow};
