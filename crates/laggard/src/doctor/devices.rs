//! GPUs, and the signs of congestion.

use std::io::{self, Read, Write};
use std::net::{Ipv4Addr, TcpListener, TcpStream};
use std::os::fd::AsRawFd;
use std::time::{Duration, Instant};

use laggard_host::{Gpus, Machine, Socket};
use laggard_output::CheckStatus::{Absent, Limited};

use super::{CheckResult, works};

/// How long NVML may take to start, or a byte to arrive.
const TIMEOUT: Duration = Duration::from_secs(10);

pub(super) fn gpus(machine: &Machine) -> CheckResult {
    let nvidia = machine.nvidia_gpus().unwrap_or(Ok(0));
    let expects_nvidia = nvidia.as_ref().is_ok_and(|&count| count > 0);
    let reader = Gpus::find(machine);
    let since = Instant::now();
    let (found, others) = loop {
        let found = Vec::from_iter(reader.list());
        let others = found.iter().filter(|gpu| gpu.vendor != "nvidia").count();
        if !expects_nvidia || found.len() > others || since.elapsed() > TIMEOUT {
            break (found, others);
        }
        std::thread::sleep(Duration::from_millis(20));
    };
    let kinds = found.chunk_by(|a, b| a.name == b.name);
    let mut sentences: Vec<_> =
        kinds.map(|kind| format!("{} × {}.", kind.len(), kind[0].name)).collect();
    if found.iter().any(|gpu| gpu.part.is_some() && gpu.vendor != "intel") {
        sentences.push("MIG instances and partitions do not say how busy they are.".into());
    }
    let open_cards = found[..others].chunk_by(|a, b| a.bus == b.bus).count();
    let closed = machine.drm_cards().saturating_sub(open_cards);
    if closed > 0 {
        sentences.push(format!(
            "Left out: {closed} of AMD or Intel, as built-in graphics or for lack of access to /dev/dri."
        ));
    }
    if let Err(error) = nvidia {
        sentences.push(format!("NVIDIA's driver is there, but NVML does not start: {error}."));
        let advice = "Put the folder of the driver's libnvidia-ml.so.1 on LD_LIBRARY_PATH.";
        return CheckResult::new(Limited, sentences.join(" "), Some(advice));
    }
    if found.is_empty() {
        sentences.insert(0, "None of NVIDIA, AMD or Intel that this process may use.".into());
        return CheckResult::new(Absent, sentences.join(" "), None);
    }
    works(sentences.join(" "))
}

pub(super) fn tcp() -> CheckResult {
    const UNPACED: &str =
        "Round-trip times show congestion. Sockets cannot be paced, so `govern` spaces the sends.";
    const UNSEEN: &str = "The kernel tells too little of its sockets, so congestion on TCP is \
                          neither seen nor governed. That needs Linux 4.12.";
    let (stream, _peer) = match talk_to_self() {
        Ok(pair) => pair,
        Err(error) => {
            return CheckResult::new(
                Limited,
                format!("Not tried, since 127.0.0.1 cannot be used: {error}."),
                None,
            );
        }
    };
    let has_times = |socket: &Socket| socket.state().is_some_and(|state| state.delivered > 0);
    match Socket::at(stream.as_raw_fd()).filter(has_times) {
        Some(socket) if socket.set_pacing(1 << 20) => {
            works("Round-trip times show congestion, and `govern` can pace sockets.")
        }
        Some(_) => CheckResult::new(Limited, UNPACED, None),
        None => CheckResult::new(Limited, UNSEEN, None),
    }
}

/// Both ends of a connection that has made a round trip.
fn talk_to_self() -> io::Result<(TcpStream, TcpStream)> {
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, 0))?;
    let near = TcpStream::connect_timeout(&listener.local_addr()?, TIMEOUT)?;
    let (far, _) = listener.accept()?;
    for (mut from, mut to) in [(&near, &far), (&far, &near)] {
        to.set_read_timeout(Some(TIMEOUT))?;
        from.write_all(&[0])?;
        to.read_exact(&mut [0])?;
    }
    Ok((near, far))
}

pub(super) fn fabric(machine: &Machine) -> CheckResult {
    let devices = machine.fabric_devices();
    let ports = machine.fabric_ports();
    let [readable, stuck] = [true, false].map(|is_readable| {
        let chosen =
            ports.iter().filter(|port| port.stalled_seconds(machine).is_some() == is_readable);
        chosen.map(|port| port.name.as_str()).collect::<Vec<_>>().join(", ")
    });
    if devices.is_empty() {
        CheckResult::new(Absent, "No adapter of InfiniBand, Omni-Path, Slingshot or EFA.", None)
    } else if ports.is_empty() {
        let message = format!(
            "No port of {} is up and counts its stalls, so congestion there is not seen.",
            devices.join(", ")
        );
        CheckResult::new(Limited, message, None)
    } else if !stuck.is_empty() {
        let message = format!(
            "The stall counter has stopped at its greatest value on {stuck}, so congestion there is neither seen nor governed."
        );
        CheckResult::new(
            Limited,
            message,
            Some("Ask the administrators to reset the port's counters."),
        )
    } else {
        works(format!("Stall counters show congestion on {readable}."))
    }
}
