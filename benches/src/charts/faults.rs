//! Latency and throughput against time, with a pair of panels for each load.

use std::ops::Range;
use std::path::Path;

use anyhow::Result;
use plotters::coord::ranged1d::{AsRangedCoord, ValueFormatter};
use plotters::prelude::*;
use plotters::style::text_anchor::{HPos, Pos, VPos};

use super::{Area, GREY, GRID, draw, legend, stroke, text};
use crate::sections::faults::{Run, SECONDS, Trial, seconds};

const FAULT: RGBColor = RGBColor(253, 231, 170);
const PANEL_HEIGHT: u32 = 270;
const LATENCIES_MS: Range<f64> = 70.0..90_000.0;

pub fn faults(file: &Path, trials: &[Trial]) -> Result<()> {
    let (columns, rows) = (trials.len().min(2), 2 * trials.len().div_ceil(2));
    let height = PANEL_HEIGHT * rows as u32;
    draw(file, (1000, height + 80), |area| {
        let title = "PostgreSQL through faults: a pool of 10, 100 ms queries, default settings";
        let (panels, below) = area.titled(title, text(20))?.split_vertically(height);
        let cells = panels.split_evenly((rows / 2, columns));
        for (cell, trial) in cells.iter().zip(trials) {
            let (upper, lower) = cell.split_vertically(PANEL_HEIGHT);
            let title = format!("{}: p99 latency, ms", trial.load);
            panel(&upper, &title, trial, LATENCIES_MS.log_scale(), Run::p99_ms)?;
            let title = format!("{}: answers per second", trial.load);
            let rates = 0.0..f64::from(trial.load.rate()) * 4.0;
            panel(&lower, &title, trial, rates, Run::answers_per_second)?;
        }
        let contenders = trials[0].runs.iter().map(|run| run.contender);
        legend(&below.margin(0, 0, 330, 300), (1, 2), contenders)
    })
}

fn panel<Y>(
    area: &Area,
    title: &str,
    trial: &Trial,
    y_axis: Y,
    quantity: fn(&Run, Range<f64>) -> f64,
) -> Result<()>
where
    Y: AsRangedCoord<Value = f64, CoordDescType: ValueFormatter<f64>>,
{
    let whole_run = 0.0..f64::from(SECONDS);
    let mut chart = ChartBuilder::on(area)
        .caption(title, text(17))
        .margin(8)
        .x_label_area_size(42)
        .y_label_area_size(56)
        .build_cartesian_2d(whole_run.clone(), y_axis)?;
    let whole = |value: &f64| format!("{value:.0}");
    chart
        .configure_mesh()
        .disable_x_mesh()
        .max_light_lines(0)
        .bold_line_style(GRID)
        .axis_style(GREY)
        .label_style(text(16))
        .x_labels(7)
        .y_labels(5)
        .x_label_formatter(&whole)
        .y_label_formatter(&whole)
        .x_desc("seconds")
        .draw()?;
    let (plot, y) = (chart.plotting_area(), chart.y_range());
    for (fault, span) in &trial.faults {
        let corners = [(span.start, y.start), (span.end, y.end)];
        plot.draw(&Rectangle::new(corners, FAULT.filled()))?;
        let style = text(14).pos(Pos::new(HPos::Left, VPos::Top));
        plot.draw(&Text::new(fault.to_string(), (span.start, y.end), style))?;
    }
    for run in &trial.runs {
        let point = |second: Range<f64>| (second.start + 0.5, quantity(run, second));
        let points = seconds(whole_run.clone()).map(point);
        let points = points.take_while(|(_, y)| y.is_finite());
        chart.draw_series(LineSeries::new(points, stroke(run.contender)))?;
    }
    Ok(())
}
