//! Keeps text from a job from acting on a terminal.

use std::borrow::Cow;

/// Control characters, and those that break a line or reverse the direction of what follows.
pub(crate) fn is_active(c: char) -> bool {
    c.is_control()
        || matches!(c, '\u{61c}' | '\u{200e}' | '\u{200f}' | '\u{2028}'..='\u{202e}' | '\u{2066}'..='\u{2069}')
}

/// The text as one inert line: what a terminal would act on is spelt out, as in `\n` or `\u{1b}`.
pub fn sanitise(text: &str) -> Cow<'_, str> {
    if !text.contains(is_active) {
        return Cow::Borrowed(text);
    }
    let mut inert = String::new();
    for c in text.chars() {
        match is_active(c) {
            true => inert.extend(c.escape_default()),
            false => inert.push(c),
        }
    }
    Cow::Owned(inert)
}
