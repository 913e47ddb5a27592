//! The energy that the job's nodes drew.

use laggard_diagnose::tables::{NodeEnergy, NodeRow};

use crate::words::count;

const JOULES_PER_KILOWATT_HOUR: f64 = 3.6e6;

/// The energy, and what it is of. `None` if no sensor could be read.
pub(crate) fn summary(nodes: &[NodeRow]) -> Option<String> {
    let sum = |figure: fn(&NodeEnergy) -> Option<f64>| {
        nodes.iter().filter_map(|node| figure(&node.energy)).reduce(|a, b| a + b)
    };
    let total = describe_joules(sum(NodeEnergy::joules)?);
    let measured: Vec<&NodeRow> =
        nodes.iter().filter(|node| node.energy.joules().is_some()).collect();
    let mut parts = Vec::new();
    for (name, joules) in [("CPUs", sum(|own| own.cpu_joules)), ("GPUs", sum(|own| own.gpu_joules))]
    {
        parts.extend(joules.map(|joules| format!("{name} {}", describe_joules(joules))));
    }
    let place = match measured.len() == nodes.len() {
        true => count(nodes.len() as u64, "node"),
        false => format!("{} of {} nodes", measured.len(), nodes.len()),
    };
    let parts = parts.join(", ");
    Some(match measured.iter().all(|node| node.energy.node_joules.is_some()) {
        true if parts.is_empty() => format!("{total} for all of {place}"),
        true => format!("{total} for all of {place} ({parts})"),
        false => format!("at least {total} on {place} ({parts})"),
    })
}

fn describe_joules(joules: f64) -> String {
    match joules {
        ..1e3 => format!("{joules:.0} J"),
        ..JOULES_PER_KILOWATT_HOUR => format!("{:.1} kJ", joules / 1e3),
        _ => format!("{:.1} kWh", joules / JOULES_PER_KILOWATT_HOUR),
    }
}
