//! What a remedy would save.

use laggard_diagnose::Conclusion;
use laggard_units::describe_seconds;

/// The end of a headline: "; balancing it would save about 2 s of run time". `remedy` is its subject.
pub(super) fn clause(remedy: &str, conclusion: &Conclusion) -> String {
    let Some(gain) = conclusion.gain else { return String::new() };
    if !gain.is_worthwhile() {
        return format!("; {remedy} would, alone, save next to no run time");
    }
    let bound = if gain.is_upper_bound { "at most" } else { "about" };
    format!("; {remedy} would save {bound} {} of run time", describe_seconds(gain.seconds))
}
