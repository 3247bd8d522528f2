//! The charts of the docs.

mod faults;

use std::fs;
use std::ops::Range;
use std::path::Path;

use anyhow::{Context, Result};
use collapse_benches::contenders::{Contender, Setup};
use collapse_benches::report::figure;
use collapse_benches::sampling::{Samples, Series};
use plotters::coord::Shift;
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

pub use self::faults::faults;
use crate::sections::{cpu, open_loop};

type Area<'a> = DrawingArea<SVGBackend<'a>, Shift>;

const INK: RGBColor = RGBColor(36, 41, 47);
const GRID: RGBColor = RGBColor(225, 228, 232);
const GREY: RGBColor = RGBColor(150, 156, 164);

fn text(size: u32) -> TextStyle<'static> {
    ("sans-serif", size).into_font().color(&INK)
}

/// From the Okabe-Ito palette, which colour-blind readers can tell apart.
fn colour(contender: Contender) -> RGBColor {
    match contender {
        Contender::Attribute => RGBColor(213, 94, 0),
        Contender::Direct | Contender::Floor => INK,
        Contender::HandWritten => GREY,
        Contender::AsyncGraphql => RGBColor(0, 114, 178),
        Contender::ScuffleBatching => RGBColor(0, 158, 115),
        Contender::BatchAintOne => RGBColor(86, 180, 233),
        Contender::Dataloader => RGBColor(204, 121, 167),
        Contender::UltraBatch => RGBColor(230, 159, 0),
    }
}

/// On a white ground of its own, so that it reads on a dark page too.
fn draw(file: &Path, size: (u32, u32), content: impl FnOnce(&Area) -> Result<()>) -> Result<()> {
    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, size).into_drawing_area();
        area.fill(&WHITE)?;
        content(&area.margin(12, 8, 12, 12))?;
        area.present()?;
    }
    fs::write(file, svg).with_context(|| format!("cannot write {}", file.display()))
}

/// A bar for each contender in the first scenario, with a whisker from its best run to its worst.
pub fn cpu(file: &Path, results: &cpu::Results) -> Result<()> {
    let (scenario, all) = &results[0];
    let batchers = all
        .iter()
        .filter(|series| series.entry.contender != Contender::Direct);
    let mut bars: Vec<_> = batchers
        .map(|series| (series.entry.contender, series.of(cpu::cpu_ns)))
        .collect();
    bars.sort_by(|a, b| b.1.median().total_cmp(&a.1.median()));
    let longest = bars
        .iter()
        .map(|(_, ns)| ns.percentile(100))
        .fold(1.0, f64::max);

    draw(file, (760, 90 + 32 * bars.len() as u32), |area| {
        let area = area.titled(
            &format!("CPU time per call: {scenario}, instant backend"),
            text(20),
        )?;
        let mut chart = ChartBuilder::on(&area)
            .margin_top(8)
            .margin_left(190)
            .x_label_area_size(42)
            .build_cartesian_2d(0.0..longest * 1.1, -0.5..bars.len() as f64 - 0.5)?;
        chart
            .configure_mesh()
            .disable_y_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(GREY)
            .label_style(text(16))
            .x_labels(8)
            .x_label_formatter(&|ns| format!("{ns:.0}"))
            .x_desc("nanoseconds (median and range; lower is better)")
            .draw()?;
        let plot = chart.plotting_area();
        for (row, (contender, ns)) in bars.iter().enumerate() {
            let (y, [least, median, most]) = (row as f64, ns.summary());
            let fill = if *contender == Contender::Attribute {
                colour(*contender)
            } else {
                GREY
            };
            plot.draw(&Rectangle::new(
                [(0.0, y - 0.33), (median, y + 0.33)],
                fill.filled(),
            ))?;
            plot.draw(&PathElement::new([(least, y), (most, y)], INK))?;
            let label = |label, x, offset, side| {
                let (left, top) = area.get_base_pixel();
                let (x, y) = chart.backend_coord(&(x, y));
                let style = text(16).pos(Pos::new(side, VPos::Center));
                area.draw(&Text::new(label, (x - left + offset, y - top), style))
            };
            label(contender.to_string(), 0.0, -8, HPos::Right)?;
            label(figure(median), most, 6, HPos::Left)?;
        }
        Ok(())
    })
}

/// Latency beside backend load, a line for each contender.
pub fn open_loop(file: &Path, results: &open_loop::Results) -> Result<()> {
    draw(file, (900, 470), |area| {
        let area = area.titled(
            "Poisson arrivals, a pool of 8, 1 ms queries, default settings",
            text(20),
        )?;
        let (panels, below) = area.split_vertically(365);
        let (left, right) = panels.split_horizontally(50.percent_width());
        panel(
            &left,
            "p99 latency, ms (a line ends at overload)",
            &lines(results, |run| run.p99_ms),
        )?;
        panel(
            &right,
            "queries per second",
            &lines(results, |run| run.queries_per_second),
        )?;
        let contenders = results[0].1.iter().map(|series| series.entry.contender);
        legend(&below.margin(8, 0, 40, 0), (2, 4), contenders)
    })
}

fn legend(
    area: &Area,
    rows_and_columns: (usize, usize),
    contenders: impl Iterator<Item = Contender>,
) -> Result<()> {
    for (contender, cell) in contenders.zip(area.split_evenly(rows_and_columns)) {
        cell.draw(&PathElement::new([(0, 12), (22, 12)], stroke(contender)))?;
        let style = text(16).pos(Pos::new(HPos::Left, VPos::Center));
        cell.draw(&Text::new(contender.to_string(), (28, 12), style))?;
    }
    Ok(())
}

type Line = (Contender, Vec<(f64, f64)>);

/// The attribute comes last, to be drawn on top.
fn lines(results: &open_loop::Results, quantity: fn(&open_loop::Run) -> f64) -> Vec<Line> {
    let line = |(index, first): (usize, &Series<Setup, _>)| {
        let points = results
            .iter()
            .map(|(rate, all)| (f64::from(*rate), all[index].of(quantity).median()));
        (
            first.entry.contender,
            points.filter(|(_, y)| y.is_finite()).collect(),
        )
    };
    let mut lines: Vec<Line> = results[0].1.iter().enumerate().map(line).collect();
    lines.sort_by_key(|(contender, _)| *contender == Contender::Attribute);
    lines
}

fn panel(area: &Area, title: &str, lines: &[Line]) -> Result<()> {
    let points = || lines.iter().flat_map(|(_, points)| points);
    let (x, y) = (
        decades(points().map(|point| point.0)),
        decades(points().map(|point| point.1)),
    );
    let mut chart = ChartBuilder::on(area)
        .caption(title, text(17))
        .margin(8)
        .margin_right(28)
        .x_label_area_size(42)
        .y_label_area_size(56)
        .build_cartesian_2d(x.log_scale(), y.log_scale())?;
    chart
        .configure_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GREY)
        .label_style(text(16))
        .x_label_formatter(&|x| format!("{x:.0}"))
        .y_label_formatter(&|y| format!("{y:.0}"))
        .x_desc("calls per second")
        .draw()?;
    for (contender, points) in lines {
        let line = LineSeries::new(points.iter().copied(), stroke(*contender).filled());
        chart.draw_series(line.point_size(3))?;
    }
    Ok(())
}

fn stroke(contender: Contender) -> ShapeStyle {
    colour(contender).stroke_width(if contender == Contender::Attribute {
        4
    } else {
        2
    })
}

/// The powers of ten around `values`.
fn decades(values: impl Iterator<Item = f64>) -> Range<f64> {
    let exponents = Samples::from_iter(values.map(f64::log10));
    let least = exponents.percentile(0).floor();
    10_f64.powf(least)..10_f64.powf(exponents.percentile(100).ceil().max(least + 1.0))
}
