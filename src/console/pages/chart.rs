//! A line chart of the last minutes, drawn as SVG.

use askama::Template;

#[derive(Template)]
#[template(path = "chart.html")]
pub struct Chart {
    title: &'static str,
    /// The value at the upper edge.
    top: String,
    lines: Vec<Line>,
}

struct Line {
    name: &'static str,
    class: &'static str,
    now: String,
    points: String,
}

/// Its name, its colour's class, and its values from the oldest on.
pub type Series = (&'static str, &'static str, Vec<f64>);

impl Chart {
    pub fn new(title: &'static str, series: impl IntoIterator<Item = Series>, show: fn(f64) -> String) -> Self {
        let series: Vec<Series> = series.into_iter().collect();
        let top = round_up(series.iter().flat_map(|series| &series.2).fold(1.0, |most, &value| value.max(most)));
        let line = |(name, class, values): Series| {
            let step = 300.0 / (values.len().max(2) - 1) as f64;
            let point = |(index, value): (u32, &f64)| {
                format!("{:.1},{:.1} ", f64::from(index) * step, 99.0 - 98.0 * value / top)
            };
            let points = (0..).zip(&values).map(point).collect();
            Line { name, class, now: show(values.last().copied().unwrap_or_default()), points }
        };
        Self { title, top: show(top), lines: series.into_iter().map(line).collect() }
    }
}

/// To 1, 2 or 5 times a power of ten.
fn round_up(value: f64) -> f64 {
    let power = 10_f64.powf(value.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|factor| factor * power >= value).unwrap_or(10.0) * power
}
