//! Places in the program, as parts of sentences.

use laggard_diagnose::code::{CallSite, Function, FunctionKind, Place};
use laggard_model::{Frame, SourceLine};

use crate::words::capitalise;

/// A function's name at the start of a sentence.
pub(super) fn subject(function: &Function) -> String {
    match function.kind {
        FunctionKind::Unsampled => capitalise(&function.name),
        _ => function.name.clone(),
    }
}

/// "The function is at solve.c:12, called from main, mostly in dgemm_."
pub(super) fn describe_place(place: &Place) -> Option<String> {
    let source = place.source.as_ref().map(|source| format!("at {}", source.short()));
    let caller = place.caller.as_ref().map(|caller| format!("called from {}", caller.name));
    let inner = place.inner.as_ref().map(|inner| match &place.compiled {
        Some(routine) => format!("mostly in {} ({})", inner.name, routine.name),
        None => format!("mostly in {}", inner.name),
    });
    let parts: Vec<String> = [source, caller, inner].into_iter().flatten().collect();
    (!parts.is_empty()).then(|| format!("The function is {}.", parts.join(", ")))
}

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
