//! File I/O, and the delay that it is to other ranks. They are one cause.

use super::overlap::is_about_who;
use super::{Conclusion, Remark};
use crate::Nature;
use crate::rules::Finding;
use crate::rules::delay::Delay;
use crate::rules::file_io::{FileIo, Habit};

pub(super) fn explain(conclusions: &mut Vec<Conclusion>) {
    let is_file_io = |own: &mut Conclusion| matches!(own.finding, Finding::FileIo(_));
    for conclusion in conclusions.extract_if(.., is_file_io).collect::<Vec<_>>() {
        let Finding::FileIo(io) = &conclusion.finding else { continue };
        if io.habit != Habit::Bulk {
            for own in conclusions.iter_mut() {
                fold_into(&conclusion, io, own);
            }
        } else if conclusions.iter().filter_map(|own| delay_by(io, own)).any(is_about_who)
            && !io.is_through_mpi
        {
            // With no habit to change, who does the I/O is all that there is to say.
            continue;
        } else {
            conclusions.retain(|own| delay_by(io, own).is_none());
        }
        conclusions.push(conclusion);
    }
}

/// The finding's delay, if that is mostly this I/O.
fn delay_by<'a>(io: &FileIo, conclusion: &'a Conclusion) -> Option<&'a Delay> {
    let Finding::Delay(delay) = &conclusion.finding else { return None };
    delay.paths.iter().all(|path| io.delayed_paths.binary_search(path).is_ok()).then_some(delay)
}

/// Makes a delay a part of the finding on its I/O, unless another order of work would save more. It
/// keeps its gain only if that is for the same remedy.
fn fold_into(whole: &Conclusion, io: &FileIo, part: &mut Conclusion) {
    let Some(delay) = delay_by(io, part) else { return };
    if delay.nature != Nature::Order || part.saving_seconds() <= whole.saving_seconds() {
        part.gain = part.gain.filter(|_| part.gain == whole.gain);
        part.remarks.push(Remark::PartOfFileIo);
    }
}
