//! Time that ranks spend in a GPU's runtime, or on getting the GPU started.

use laggard_analysis::blame::Manner;
use laggard_model::{PathId, RegionKind};

use super::calls::Calls;

impl Calls<'_> {
    /// Whether the time in a path is spent in a GPU's runtime, waiting or not.
    pub fn is_in_gpu_runtime(&self, path: PathId) -> bool {
        self.manner(path) == Manner::Gpu || self.tree.kind(path) == RegionKind::GpuRuntime
    }

    /// The nanoseconds in the chosen paths before the ranks' GPUs first had work.
    pub fn time_before_gpu_work(&self, is_chosen: &[bool]) -> f64 {
        let rows = self.summary.delays.gpus.set_up.iter();
        rows.filter(|row| is_chosen[row.path as usize]).map(|row| row.time as f64).sum()
    }

    /// Whether these paths call a GPU's runtime, and are mostly before its first work. The runtime
    /// starts in its first call, and tracers miss most of that time.
    pub fn sets_up_gpu(&self, paths: &[PathId]) -> bool {
        let early = self.time_before_gpu_work(&self.functions.mask(paths));
        2.0 * early > self.times.total(paths)
            && paths.iter().any(|&path| self.is_in_gpu_runtime(path))
    }
}
