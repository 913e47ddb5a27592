//! The energy that a host drew while it was watched, from sensors that overlap.

use laggard_model::resources::{Metric, Resources};
use schemars::JsonSchema;
use serde::Serialize;

use crate::evidence::hosts::gpus::Gpu;
use crate::evidence::hosts::{Host, from_micros};

/// How the names of the sensors of a whole node begin, the best first: Cray's, and RAPL's.
const NODE_SENSORS: [&str; 2] = ["node", "psys"];
/// The same for its processors.
const CPU_SENSORS: [&str; 2] = ["package-", "cpu"];

/// A host's energy, also that of other jobs there. A figure that could not be read is `None`.
#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, JsonSchema)]
pub struct NodeEnergy {
    /// Of the whole node, which includes the other two.
    pub node_joules: Option<f64>,
    /// Of its processors.
    pub cpu_joules: Option<f64>,
    /// Of the cards that the job used or was given, from readings of their power.
    pub gpu_joules: Option<f64>,
}

impl NodeEnergy {
    pub(super) fn of(host: &Host, gpus: &[Gpu]) -> NodeEnergy {
        let first_of = |names: [&str; 2]| names.iter().find_map(|name| joules(host.reader, name));
        let mut cards: Vec<&Gpu> = gpus.iter().filter(|gpu| gpu.is_given).collect();
        // Each part of a card has the power of the whole.
        cards.dedup_by_key(|gpu| &gpu.listed.facts.bus);
        NodeEnergy {
            node_joules: first_of(NODE_SENSORS),
            cpu_joules: first_of(CPU_SENSORS),
            gpu_joules: cards.into_iter().filter_map(card_joules).reduce(|a, b| a + b),
        }
    }

    /// All that was measured, with nothing counted twice.
    pub fn joules(&self) -> Option<f64> {
        let parts = [self.cpu_joules, self.gpu_joules].into_iter().flatten();
        self.node_joules.or(parts.reduce(|a, b| a + b))
    }
}

/// The sum of the energy counters whose names begin alike. One that stands still counts as none.
fn joules(reader: &Resources, prefix: &str) -> Option<f64> {
    let sensors = reader.sensors.iter().zip(0u32..).filter(|(name, _)| name.starts_with(prefix));
    let counters = sensors.filter_map(|(_, subject)| reader.series(Metric::Energy, subject));
    let millijoules: f64 = counters.map(|counter| counter.peak as f64).sum();
    (millijoules > 0.0).then_some(millijoules / 1e3)
}

fn card_joules(gpu: &Gpu) -> Option<f64> {
    let watts = gpu.listed.mean(Metric::GpuPower)? / 1e3;
    Some(watts * from_micros(Some(gpu.listed.reader.time)))
}
