//! What is the same for all ranks on a node, and is read by one of them.

use laggard_format::resources::{CpuFacts, Metric, Node};
use laggard_host::{CpuPlace, Machine, Quantity, Sensor};

use crate::reading::ReadingBuilder;
use crate::schedule::ReadingDepth;

pub struct NodeReader {
    sensors: Vec<Sensor>,
}

impl NodeReader {
    pub fn new(machine: &Machine, reading: &mut ReadingBuilder) -> NodeReader {
        let cpus = machine.topology().into_iter();
        let cpus = cpus.map(|CpuPlace { cpu, core, cache, numa, socket }| CpuFacts {
            cpu,
            core,
            cache,
            numa,
            socket,
        });
        let memory = machine.memory().map(|memory| memory.total);
        reading.facts.node = Some(Node { memory, cpus: cpus.collect() });
        let sensors = machine.sensors();
        reading.facts.sensors = sensors.iter().map(|sensor| sensor.name.clone()).collect();
        NodeReader { sensors }
    }

    pub fn read(
        &mut self,
        machine: &Machine,
        depth: ReadingDepth,
        has_grown: bool,
        reading: &mut ReadingBuilder,
    ) {
        if has_grown || depth == ReadingDepth::Full {
            reading.put(Metric::Available, 0u32, machine.memory().map(|memory| memory.available));
        }
        if depth < ReadingDepth::Threads {
            return;
        }
        for times in machine.cpu_times() {
            for (metric, time) in [
                (Metric::CpuUser, times.user),
                (Metric::CpuSystem, times.system),
                (Metric::CpuIdle, times.idle),
                (Metric::CpuIoWait, times.iowait),
                (Metric::CpuIrq, times.irq),
                (Metric::CpuSteal, times.steal),
            ] {
                reading.put(metric, times.cpu, Some(time));
            }
        }
        if depth < ReadingDepth::Full {
            return;
        }
        let (received, sent) = machine.traffic().unzip();
        for (metric, value) in [
            (Metric::MemoryPressure, machine.pressure("memory")),
            (Metric::CpuPressure, machine.pressure("cpu")),
            (Metric::IoPressure, machine.pressure("io")),
            (Metric::NodeKills, machine.kills()),
            (Metric::Received, received),
            (Metric::Sent, sent),
        ] {
            reading.put(metric, 0u32, value);
        }
        for (sensor, index) in self.sensors.iter_mut().zip(0u32..) {
            let metric = match sensor.quantity {
                Quantity::Temperature => Metric::Temperature,
                Quantity::Power => Metric::Power,
                Quantity::Energy => Metric::Energy,
            };
            reading.put(metric, index, sensor.read(machine));
        }
    }
}
