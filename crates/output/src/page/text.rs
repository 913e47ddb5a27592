//! Text from the job, made inert and of a length that a page can bear. The templates escape it.

use maud::{Markup, html};

use crate::sanitise;
use crate::words::shorten;

/// A C++ name can be pages long. The JSON document has it whole.
const MAX_NAME_CHARS: usize = 140;
/// Several times the longest finding with names of an ordinary length.
const MAX_PROSE_CHARS: usize = 1500;

/// A function, a file, a host or the like.
pub(super) fn name(text: &str) -> String {
    shorten(&sanitise(text), MAX_NAME_CHARS).into_owned()
}

/// Sentences that may hold names.
pub(super) fn prose(text: &str) -> String {
    let words: Vec<String> = text.split(' ').map(name).collect();
    shorten(&words.join(" "), MAX_PROSE_CHARS).into_owned()
}

/// The same, with what is between backticks set as code, and `function` too.
pub(super) fn marked(text: &str, function: Option<&str>) -> Markup {
    let function = function.filter(|function| !function.is_empty());
    let around = function.and_then(|function| text.split_once(function));
    let is_word = |(before, after): &(&str, &str)| {
        (before.is_empty() || before.ends_with(' ')) && after.starts_with([' ', '.', ':', ','])
    };
    if let Some((function, (before, after))) = function.zip(around.filter(is_word)) {
        return html! { (prose(before)) code { (name(function)) } (prose(after)) };
    }
    let text = prose(text);
    let is_paired = text.matches('`').count().is_multiple_of(2);
    html! {
        @for (at, part) in text.split(|c| c == '`' && is_paired).enumerate() {
            @if at % 2 == 1 { code { (part) } } @else { (part) }
        }
    }
}

/// A share as a length in a style.
pub(super) fn percent(share: f64) -> String {
    format!("{:.2}%", if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) * 100.0 })
}
