//! `laggard watch`: the [state of a running job](view), on a [screen], in [lines] or for [prometheus].

pub mod lines;
pub mod prometheus;
mod rates;
pub mod screen;
mod subjects;
mod view;

pub use self::view::View;
