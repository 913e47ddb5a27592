//! Gives work that is the same for a whole node to one of a job's processes there.

use std::os::linux::net::SocketAddrExt;
use std::os::unix::net::{SocketAddr, UnixDatagram};

/// Whether this process is the job's first on its node to ask for a duty. The token is a socket's
/// abstract name, which needs no file and ends with the process. Nothing is ever read from it.
pub fn claim(job: u64, duty: &str) -> bool {
    let name = SocketAddr::from_abstract_name(format!("laggard-{job:016x}-{duty}"));
    match name.and_then(|name| UnixDatagram::bind_addr(&name)) {
        Ok(socket) => {
            // Never closed: a program that closes all descriptors may by then own the number.
            std::mem::forget(socket);
            true
        }
        // Where sockets are forbidden, reading twice is better than not at all.
        Err(error) => error.kind() != std::io::ErrorKind::AddrInUse,
    }
}

#[test]
fn one_monitor_of_a_job_gets_a_duty() {
    let job = u64::from(std::process::id());
    assert_eq!([claim(job, "a"), claim(job, "a"), claim(job, "b")], [true, false, true]);
}
