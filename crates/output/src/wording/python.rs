//! What Python spends on itself, and its exceptions.

use laggard_analysis::blame::Overhead;

pub(super) const COLLECT_TOGETHER: &str = "Collect in the same step on all ranks: call gc.disable() \
    once, and gc.collect() every few steps. Calling gc.freeze() after the set-up makes each collection \
    shorter.";
pub(super) const ABORT_ON_EXCEPTION: &str = "Fix the exception; its traceback is in the job's output. \
    Start the script with `python -m mpi4py SCRIPT`, so that an exception on one rank ends the whole job.";
/// It follows other advice.
pub(super) const ABORT_ON_EXIT: &str =
    " Under `python -m mpi4py SCRIPT`, sys.exit with an error on one rank ends the whole job.";

/// What follows "is spent".
pub(crate) fn doing(overhead: Overhead) -> &'static str {
    match overhead {
        Overhead::GarbageCollection => "on Python's garbage collection",
        Overhead::Gil => "waiting for Python's GIL",
        Overhead::Pickling => "pickling messages",
        Overhead::Imports => "importing modules",
    }
}

/// The subject of a sentence.
pub(super) fn subject(overhead: Overhead) -> &'static str {
    match overhead {
        Overhead::GarbageCollection => "Python's garbage collector",
        Overhead::Gil => "Waiting for Python's GIL",
        Overhead::Pickling => "Pickling messages",
        Overhead::Imports => "Importing modules",
    }
}

/// The subject of "would save".
pub(super) fn remedy(overhead: Overhead) -> &'static str {
    match overhead {
        Overhead::GarbageCollection => "avoiding the collections",
        Overhead::Gil => "an interpreter to itself",
        Overhead::Pickling => "sending buffers",
        Overhead::Imports => "avoiding the imports",
    }
}

pub(super) fn advice(overhead: Overhead) -> &'static str {
    match overhead {
        Overhead::GarbageCollection => {
            "Call gc.freeze() after the set-up, so that lasting objects are not searched again. Collect \
             less often with gc.set_threshold() or gc.disable(), or keep the data in NumPy arrays."
        }
        Overhead::Gil => {
            "Another thread of the rank runs Python meanwhile, and only one can. Move that work to \
             another rank or process, or into code that releases the GIL. If each MPI call is followed by \
             a wait, shorten those with sys.setswitchinterval()."
        }
        Overhead::Pickling => {
            "mpi4py's lower-case calls (send, bcast, allreduce) pickle what they send. Keep the data in \
             NumPy arrays and use the upper-case ones (Send, Bcast, Allreduce), or use mpi4py.util.pkl5 \
             for objects that hold large arrays."
        }
        Overhead::Imports => {
            "Import only what is used, and move work out of the modules' top level; `python -X importtime` \
             lists the cost of each. Keep the environment, compiled to .pyc, on each node's own disk or in \
             a container image."
        }
    }
}

/// "ValueError (bad input)".
pub(super) fn describe_exception(class: &str, message: &str) -> String {
    match message.lines().next() {
        Some(first_line) => format!("{class} ({first_line})"),
        None => class.to_owned(),
    }
}
