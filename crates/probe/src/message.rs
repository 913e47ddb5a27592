//! The few lines that the probe says.

use std::fmt::{self, Write};
use std::fs::File;
use std::io;
use std::path::Path;

use laggard_format::folder::REASON_FILE;
use laggard_probe_core::sys::{self, Signals};

/// A longer line is cut.
const MAX_LINE_BYTES: usize = 1024;

/// A line of text that needs no heap.
struct LineBuffer {
    bytes: [u8; MAX_LINE_BYTES],
    length: usize,
}

impl Write for LineBuffer {
    fn write_str(&mut self, text: &str) -> fmt::Result {
        for character in text.chars() {
            let character = if character.is_control() { ' ' } else { character };
            // The last byte is kept for the line's end.
            let room = self.bytes.get_mut(self.length..MAX_LINE_BYTES - 1);
            let room = room.filter(|room| room.len() >= character.len_utf8()).ok_or(fmt::Error)?;
            self.length += character.encode_utf8(room).len();
        }
        Ok(())
    }
}

/// Writes one line to standard error, in one piece so that ranks' lines do not mix. It neither locks
/// nor allocates.
#[cold]
pub fn say(message: fmt::Arguments) {
    let mut line = LineBuffer { bytes: [b'\n'; MAX_LINE_BYTES], length: 0 };
    let _ = write!(line, "laggard: {message}");
    let arguments = [libc::STDERR_FILENO as usize, sys::pointer(&line.bytes), line.length + 1];
    // SAFETY: the line has that length.
    without_write_signals(|| _ = unsafe { sys::call(libc::SYS_write, arguments) });
}

/// Tells the user why the job is not recorded: now, and in the report. One rank speaks for all.
pub fn leave_reason(folder: &Path, reason: &str) {
    match File::create_new(folder.join(REASON_FILE)) {
        Err(error) if error.kind() == io::ErrorKind::AlreadyExists => return,
        Err(_) => {}
        Ok(mut file) => {
            without_write_signals(|| _ = io::Write::write_all(&mut file, reason.as_bytes()))
        }
    }
    say(format_args!("{reason}"));
}

/// A write to a closed pipe, or past `ulimit -f`, raises a signal that would end the job.
pub fn without_write_signals(write: impl FnOnce()) {
    let mask = Signals::of(libc::SIGPIPE).with(libc::SIGXFSZ).block();
    let pending = Signals::pending();
    write();
    for signal in [libc::SIGPIPE, libc::SIGXFSZ] {
        if !pending.has(signal) {
            Signals::of(signal).discard_one();
        }
    }
    mask.set_mask();
}
