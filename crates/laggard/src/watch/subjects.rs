//! What a figure of a running rank is about: which thread, CPU, GPU or sensor.

use laggard_model::resources::{Resources, ThreadState, unpair};
use serde_json::{Map, Value, json};

/// The fields that say what a subject is. There are none for a process or its node, and `None` is
/// for a subject that is left out.
pub fn identity(resources: &Resources, group: &str, subject: u64) -> Option<Map<String, Value>> {
    let index = subject as usize;
    let (pid, device) = unpair(subject);
    let fields = match (group, resources.threads.get(&(subject as u32))) {
        ("thread", Some(thread)) => {
            let state = match resources.state(thread.tid) {
                ThreadState::Running => "running",
                ThreadState::Lock => "lock",
                ThreadState::Idle => "idle",
                ThreadState::Asleep => "asleep",
                ThreadState::Ended => return None,
            };
            json!({"tid": thread.tid, "name": thread.name, "role": thread.role, "state": state})
        }
        ("cpu", _) => json!({"cpu": subject}),
        ("neighbour", _) => {
            json!({"pid": pid, "name": resources.neighbours.get(&pid), "cpu": device})
        }
        ("sensor", _) => json!({"name": resources.sensors.get(index)}),
        ("gpu", _) => {
            let facts = resources.gpus.get(index);
            let part = facts.and_then(|gpu| gpu.part);
            json!({"gpu": subject, "bus": facts.map(|gpu| &gpu.bus), "part": part})
        }
        ("gpu_user", _) => json!({"pid": pid, "gpu": device}),
        ("process" | "cgroup" | "node", _) => json!({}),
        _ => return None,
    };
    fields.as_object().cloned()
}
