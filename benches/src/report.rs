//! Markdown, ready to paste into the docs.

use std::fmt::{self, Display};

use tabled::builder::Builder;
use tabled::settings::Style;

use crate::sampling::{Samples, Series};

/// Prints at once, so that a section which takes a while says what it is doing.
pub fn heading(title: impl Display) {
    println!("### {title}\n");
}

/// Prints nothing if there are no rows.
pub fn table<const N: usize>(columns: [&str; N], rows: impl IntoIterator<Item = [String; N]>) {
    let mut table = Builder::from_iter(rows);
    if table.count_records() > 0 {
        table.insert_record(0, columns);
        println!("{}\n", table.build().with(Style::markdown()));
    }
}

/// Three significant digits, or all those before the point.
pub fn figure(value: f64) -> String {
    let decimals = match value.abs() {
        0.0 | 100.0.. => 0,
        10.0.. => 1,
        1.0.. => 2,
        _ => 3,
    };
    format!("{value:.decimals$}").replace("inf", "∞")
}

/// The median, and the range if there is one.
impl Display for Samples {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [least, median, most] = self.summary().map(figure);
        if least == most {
            write!(f, "{median}")
        } else {
            write!(f, "{median} ({least} to {most})")
        }
    }
}

/// The attribute's batches hide their failures behind the fallback, so a run must own up to them.
pub fn fallbacks<E, R>(all: &[Series<E, R>], count: impl Fn(&R) -> u64) {
    let bodies_run: u64 = all.iter().flat_map(|series| &series.runs).map(count).sum();
    if bodies_run > 0 {
        println!("**The attribute ran its body {bodies_run} times.**\n");
    }
}

/// Goals, each judged by its median.
#[derive(Default)]
pub struct Targets(Vec<[String; 4]>);

impl Targets {
    pub fn at_most(&mut self, limit: f64, what: impl Display, measured: &Samples) {
        let is_met = measured.median() <= limit;
        self.add(what, measured, format!("at most {limit}"), is_met);
    }

    pub fn at_least(&mut self, limit: f64, what: impl Display, measured: &Samples) {
        let is_met = measured.median() >= limit;
        self.add(what, measured, format!("at least {limit}"), is_met);
    }

    fn add(&mut self, what: impl Display, measured: &Samples, goal: String, is_met: bool) {
        let verdict = if is_met { "met" } else { "**missed**" };
        self.0.push([
            what.to_string(),
            measured.to_string(),
            goal,
            verdict.to_owned(),
        ]);
    }

    pub fn print(self) {
        table(["Target", "Measured", "Goal", "Result"], self.0);
    }
}
