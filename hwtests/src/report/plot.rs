//! Measurements as inline SVG.

use maud::{Markup, html};

use super::model::Report;
use super::summary::{percentile, printable};

const WIDTH: f64 = 960.0;
const LEFT: f64 = 130.0;
const RIGHT: f64 = 780.0;
const ROW: f64 = 20.0;
const TICKS: u8 = 5;

/// A row for each check, and a dot for each ADD.
pub(super) fn attach_times(report: &Report) -> Option<Markup> {
    let rows: Vec<_> = report.checks.iter().filter(|check| !check.attach_ms.is_empty()).collect();
    let slowest = rows.iter().flat_map(|check| &check.attach_ms).copied().reduce(f64::max)?;
    let step = tick_step(slowest);
    let x = |ms: f64| format!("{:.1}", LEFT + length(ms, step));
    let dots = html! {
        @for (row, check) in rows.iter().enumerate() {
            @let y = ROW * (row as f64 + 0.5);
            @let [p50, p99] = [50, 99].map(|p| percentile(&check.attach_ms, p).unwrap_or(0.0));
            text x=(LEFT - 12.0) y=(y + 4.0) text-anchor="end" { (printable(&check.id)) }
            @for &ms in &check.attach_ms { circle cx=(x(ms)) cy=(y) r="3.5" {} }
            line.median x1=(x(p50)) x2=(x(p50)) y1=(y - 7.0) y2=(y + 7.0) {}
            text x=(WIDTH) y=(y + 4.0) text-anchor="end" {
                (format!("n {}, p50 {p50:.0}, p99 {p99:.0}", check.attach_ms.len()))
            }
        }
    };
    Some(chart("Time taken by each ADD, by check", rows.len(), (step, "ms"), &dots))
}

/// A bar for each frame size and direction.
pub(super) fn throughput(report: &Report) -> Option<Markup> {
    let rows: Vec<_> = report.checks.iter().flat_map(|check| &check.throughput).collect();
    let step = tick_step(rows.iter().map(|row| row.mbit_per_second()).reduce(f64::max)?);
    let bars = rows.iter().enumerate().map(|(number, row)| {
        let (y, rate) = (ROW * (number as f64 + 0.5), row.mbit_per_second());
        let way = if row.outward { "out" } else { "in" };
        html! {
            text x=(LEFT - 12.0) y=(y + 4.0) text-anchor="end" { (row.frame_bytes) " bytes " (way) }
            rect class=(way) x=(LEFT) y=(y - 6.0) width=(format!("{:.1}", length(rate, step))) height="12" {}
            text x=(WIDTH) y=(y + 4.0) text-anchor="end" {
                (format!("{rate:.1} Mbit/s, {:.1}% lost", row.lost_percent))
            }
        }
    });
    let bars = html! { @for bar in bars { (bar) } };
    Some(chart("Throughput by frame size", rows.len(), (step, "Mbit/s"), &bars))
}

/// Rows of marks over a grid, whose lines are `step` apart.
fn chart(label: &str, rows: usize, (step, unit): (f64, &str), marks: &Markup) -> Markup {
    let bottom = ROW * rows as f64;
    html! {
        svg.plot viewBox={ "0 0 " (WIDTH) " " (bottom + ROW) } role="img" aria-label=(label) {
            @for value in (0..=TICKS).map(|tick| f64::from(tick) * step) {
                @let x = LEFT + length(value, step).round();
                line.grid x1=(x) x2=(x) y1="0" y2=(bottom) {}
                text x=(x) y=(bottom + 15.0) text-anchor="middle" { (value) " " (unit) }
            }
            (marks)
        }
    }
}

fn length(value: f64, step: f64) -> f64 {
    value / (step * f64::from(TICKS)) * (RIGHT - LEFT)
}

/// The smallest of 1, 2, 5, 10, 20 and so on that lets the ticks reach `slowest`.
fn tick_step(slowest: f64) -> f64 {
    let least = (slowest / f64::from(TICKS)).max(1.0);
    let decade = 10f64.powf(least.log10().floor());
    [1.0, 2.0, 5.0].into_iter().find(|factor| factor * decade >= least).unwrap_or(10.0) * decade
}
