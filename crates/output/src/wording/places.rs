//! Places in the program, as parts of sentences.

use laggard_diagnose::code::CallSite;
use laggard_model::{Frame, SourceLine};

/// "MPI_Send in exchange (halo.c:12)".
pub(super) fn describe_site(site: &CallSite) -> String {
    let call = match &site.caller {
        Some(caller) => format!("{} in {}", site.call, caller.name),
        None => site.call.clone(),
    };
    with_line(call, site.source.as_ref())
}

/// "exchange (halo.c:12)".
pub(super) fn describe_frame(frame: &Frame) -> String {
    with_line(frame.function.clone(), frame.source.as_ref())
}

fn with_line(name: String, source: Option<&SourceLine>) -> String {
    match source {
        Some(source) => format!("{name} ({})", source.short()),
        None => name,
    }
}
