//! Progress bars on standard error. They show only on a terminal, and leave nothing behind.

use indicatif::{ProgressBar, ProgressFinish, ProgressStyle};

/// For work of a known length. `position` is an indicatif template for how far it has come.
pub fn bar(label: &'static str, length: u64, position: &str) -> ProgressBar {
    styled(ProgressBar::new(length), label, &format!("{{bar:40}} {position}"))
}

/// For an unknown number of objects.
pub fn counter(label: &'static str) -> ProgressBar {
    styled(ProgressBar::no_length(), label, "{human_pos} objects")
}

fn styled(bar: ProgressBar, label: &'static str, template: &str) -> ProgressBar {
    let style = ProgressStyle::with_template(&format!("{{prefix:9}} {template}")).expect("the templates are fixed");
    let bar = bar.with_style(style).with_prefix(label).with_finish(ProgressFinish::AndClear);
    bar.tick();
    bar
}
