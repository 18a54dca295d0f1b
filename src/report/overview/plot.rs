//! Small plots of one metric over time, all on the same axes.

use std::collections::BTreeMap;

use serde::Serialize;

use super::summary::{Overview, Point, Standing, number};

const WIDTH: f64 = 200.0;
const HEIGHT: f64 = 48.0;

#[derive(Serialize)]
pub struct Plots {
    metric: String,
    /// The ends of both axes.
    from: String,
    to: String,
    least: String,
    most: String,
    lines: Vec<Line>,
}

#[derive(Serialize)]
struct Line {
    repository: String,
    pipeline: String,
    first: String,
    last: String,
    /// For an SVG polyline.
    points: String,
    end: [f64; 2],
}

/// Where a value lies between two ends, from 0 to 1.
fn share(value: f64, [least, most]: [f64; 2]) -> f64 {
    // Halved, so that no difference overflows.
    if most > least { (value / 2.0 - least / 2.0) / (most / 2.0 - least / 2.0) } else { 0.5 }
}

fn ends(values: impl Iterator<Item = f64>) -> [f64; 2] {
    values.fold([f64::MAX, f64::MIN], |[least, most], value| [least.min(value), most.max(value)])
}

/// Of the points in each column of pixels, the highest and the lowest, so that the page stays small and keeps every peak.
fn thinned(places: &[[f64; 2]]) -> Vec<[f64; 2]> {
    let mut kept = Vec::new();
    for column in places.chunk_by(|one, other| one[0].round() == other[0].round()) {
        let heights = ends(column.iter().map(|[_, y]| *y));
        let mut extremes: Vec<usize> =
            heights.iter().filter_map(|height| column.iter().position(|[_, y]| y == height)).collect();
        extremes.sort_unstable();
        extremes.dedup();
        kept.extend(extremes.into_iter().map(|at| column[at]));
    }
    kept.extend(places.last().filter(|last| kept.last() != Some(last)));
    kept
}

fn plots(metric: &str, series: &[(&Standing, &Vec<Point>)]) -> Option<Plots> {
    let all = || series.iter().flat_map(|(_, points)| points.iter());
    let moment = |point: &Point| point.at.as_millisecond() as f64;
    let (times, values) = (ends(all().map(moment)), ends(all().map(|point| point.value.0)));
    let tenth = |length: f64| (length * 10.0).round() / 10.0;
    let place = |point: &Point| {
        [tenth(WIDTH * share(moment(point), times)), tenth(HEIGHT * (1.0 - share(point.value.0, values)))]
    };
    let line = |(standing, points): &(&Standing, &Vec<Point>)| {
        let places = thinned(&points.iter().map(place).collect::<Vec<_>>());
        Some(Line {
            repository: standing.repository.clone(),
            pipeline: standing.pipeline.clone(),
            first: number(points.first()?.value.0),
            last: number(points.last()?.value.0),
            points: places.iter().map(|[x, y]| format!("{x},{y}")).collect::<Vec<_>>().join(" "),
            end: *places.last()?,
        })
    };
    let mut lines: Vec<Line> = series.iter().filter_map(line).collect();
    lines.sort_by(|one, other| one.repository.cmp(&other.repository));
    Some(Plots {
        metric: metric.to_owned(),
        from: all().map(|point| point.at).min()?.strftime("%F").to_string(),
        to: all().map(|point| point.at).max()?.strftime("%F").to_string(),
        least: number(values[0]),
        most: number(values[1]),
        lines,
    })
}

/// The metrics that rules read come first, and then those that most repositories have.
pub fn all(overview: &Overview) -> Vec<Plots> {
    let mut by_metric: BTreeMap<&str, Vec<_>> = BTreeMap::new();
    for standing in &overview.repositories {
        for (name, points) in &standing.metrics {
            by_metric.entry(name).or_default().push((standing, points));
        }
    }
    let mut all: Vec<Plots> = by_metric.iter().filter_map(|(name, series)| plots(name, series)).collect();
    let is_read = |plots: &Plots| {
        by_metric[plots.metric.as_str()].iter().any(|(one, _)| one.policy.metrics.contains(&plots.metric))
    };
    all.sort_by_cached_key(|plots| std::cmp::Reverse((is_read(plots), plots.lines.len())));
    all
}
