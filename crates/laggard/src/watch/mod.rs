//! `laggard watch`: the [state of a running job](view), on a [screen] or in [lines].

pub mod lines;
mod rates;
pub mod screen;
mod view;

pub use self::view::View;
