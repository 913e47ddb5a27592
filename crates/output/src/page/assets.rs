//! The page's styles and script, which are built into the executable.

macro_rules! joined {
    ($($file:literal),* $(,)?) => {
        concat!($(include_str!(concat!("../../page/", $file))),*)
    };
}

pub(super) const STYLES: &str =
    joined!("styles/base.css", "styles/summary.css", "styles/timeline.css", "styles/views.css");

/// Each module comes after those that it imports.
const MODULES: &str = joined!(
    "src/dom.js",
    "src/words.js",
    "src/data.js",
    "src/profile.js",
    "src/store.js",
    "src/theme.js",
    "src/lanes.js",
    "src/chain.js",
    "src/frame.js",
    "src/paint.js",
    "src/overlay.js",
    "src/explanation.js",
    "src/gestures.js",
    "src/closer.js",
    "src/timeline.js",
    "src/list.js",
    "src/linked.js",
    "src/flame.js",
    "src/matrix.js",
    "src/chart.js",
    "src/efficiency.js",
    "src/main.js",
);

/// The modules as one. They import on single lines and share no name, so that is all it takes.
pub(super) fn script() -> String {
    MODULES.split_inclusive('\n').filter(|line| !line.starts_with("import ")).collect()
}
