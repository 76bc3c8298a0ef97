//! Rate and queue delay over time, for both algorithms; and the chart that all plots use.

use std::error::Error;
use std::path::Path;

use drumfire_tests::scenarios::downloads::Downloads;
use drumfire_tests::scenarios::law;
use drumfire_tests::scenarios::mixed::Mixed;
use drumfire_tests::scenarios::ms;
use drumfire_tests::scenarios::targets::BOTTLENECK;
use plotters::coord::Shift;
use plotters::prelude::*;

pub const BLUE: RGBColor = RGBColor(0, 114, 178);
pub const ORANGE: RGBColor = RGBColor(213, 94, 0);
const ALGORITHMS: [(&str, RGBColor); 2] = [("udt", BLUE), ("udt-classic", ORANGE)];
const SECONDS: u32 = 30;
const STEPS_PER_SECOND: u32 = 5;

/// Called at each whole second of a download.
type Script = fn(&mut Downloads, u32);

const PLOTS: [(&str, &str, Script); 3] =
    [
        ("changing-rate", "20 Mbit/s falls to 2 at 10 s and returns at 18 s", |it, second| {
            match second {
                10 => it.sim.network.change_path(it.path, "rtt=40ms,rate=2mbit,queue=100000"),
                18 => it.sim.network.change_path(it.path, BOTTLENECK),
                _ => {}
            }
        }),
        ("random-loss", "20 Mbit/s, with 1% random loss from 10 s on", |it, second| {
            if second == 10 {
                it.sim.network.change_path(it.path, "rtt=40ms,rate=20mbit,loss=1%");
            }
        }),
        ("beside-tcp", "20 Mbit/s, shared with TCP from 5 s to 22 s", |it, second| match second {
            5 => _ = it.sim.network.add_tcp(it.path),
            22 => it.sim.network.tcp(0).stopped = true,
            _ => {}
        }),
    ];

/// Goodput and queue delay at each step.
fn trace(algorithm: &str, script: Script) -> Vec<[f64; 2]> {
    let mut it = Downloads::endless(1, &law(algorithm), BOTTLENECK, 2048);
    let steps = (0..SECONDS * STEPS_PER_SECOND).map(|step| {
        if step.is_multiple_of(STEPS_PER_SECOND) {
            script(&mut it, step / STEPS_PER_SECOND);
        }
        let interval = it.run(ms(1000) / STEPS_PER_SECOND);
        [interval.goodput[0], interval.queue.as_secs_f64() * 1e3]
    });
    steps.collect()
}

pub fn draw(folder: &Path) -> Result<(), Box<dyn Error>> {
    std::fs::create_dir_all(folder)?;
    for (name, title, script) in PLOTS {
        let (traces, file) = (
            ALGORITHMS.map(|(algorithm, _)| trace(algorithm, script)),
            folder.join(format!("{name}.svg")),
        );
        let page = SVGBackend::new(&file, (760, 440)).into_drawing_area();
        page.fill(&WHITE)?;
        let panels = page.titled(title, ("sans-serif", 20))?.split_evenly((2, 1));
        for (index, label) in ["goodput, Mbit/s", "queue delay, ms"].into_iter().enumerate() {
            let line = |(trace, (name, colour)): (&Vec<[f64; 2]>, _)| {
                let seconds = (1..).map(|step| f64::from(step) / f64::from(STEPS_PER_SECOND));
                Line {
                    name,
                    colour,
                    points: seconds.zip(trace.iter().map(|it| it[index])).collect(),
                }
            };
            let lines: Vec<_> = traces.iter().zip(ALGORITHMS).map(line).collect();
            panel(&panels[index], ["seconds", label], &lines, index == 1)?;
        }
        page.present()?;
    }
    varying_link(&folder.join("varying-link.svg"))
}

/// Capacity, goodput and the worst snapshot's delay at each step, on a generated cellular trace.
fn varying_link(file: &Path) -> Result<(), Box<dyn Error>> {
    let (mut mixed, mut points) = (Mixed::on_cellular(1, &law("udt")), [const { Vec::new() }; 3]);
    for step in 1..=SECONDS * STEPS_PER_SECOND {
        let (goodput, capacity) = mixed.step(ms(1000) / STEPS_PER_SECOND);
        let delay = mixed.0.snapshot_delays.drain(..).max().map(|it| it.as_secs_f64() * 1e3);
        let second = f64::from(step) / f64::from(STEPS_PER_SECOND);
        for (line, value) in points.iter_mut().zip([Some(capacity), Some(goodput), delay]) {
            line.extend(value.map(|value| (second, value)));
        }
    }
    let [capacity, goodput, delay] = points;
    let page = SVGBackend::new(file, (760, 440)).into_drawing_area();
    page.fill(&WHITE)?;
    let title = "A download and 60 Hz snapshots on a cellular link, 20 ms each way";
    let panels = page.titled(title, ("sans-serif", 20))?.split_evenly((2, 1));
    let rates = [
        Line { name: "capacity", colour: ORANGE, points: capacity },
        Line { name: "goodput", colour: BLUE, points: goodput },
    ];
    panel(&panels[0], ["seconds", "Mbit/s"], &rates, true)?;
    let delay = [Line { name: "udt", colour: BLUE, points: delay }];
    panel(&panels[1], ["seconds", "worst snapshot delay, ms"], &delay, false)?;
    Ok(page.present()?)
}

#[derive(Debug)]
pub struct Line {
    pub name: &'static str,
    pub colour: RGBColor,
    pub points: Vec<(f64, f64)>,
}

/// One chart, whose axes start at zero.
pub fn panel(
    area: &DrawingArea<SVGBackend<'_>, Shift>,
    [x_label, y_label]: [&str; 2],
    lines: &[Line],
    with_legend: bool,
) -> Result<(), Box<dyn Error>> {
    let points = lines.iter().flat_map(|line| &line.points);
    let (right, top) = points.fold((1.0, 1.0), |(right, top), (x, y)| (x.max(right), y.max(top)));
    let mut chart = ChartBuilder::on(area);
    chart.margin(8).margin_right(16).x_label_area_size(34).y_label_area_size(56);
    let mut chart = chart.build_cartesian_2d(0.0..right, 0.0..top * 1.1)?;
    let short = |value: &f64| ((value * 100.0).round() / 100.0).to_string();
    let mut mesh = chart.configure_mesh();
    mesh.max_light_lines(0).y_labels(6).x_label_formatter(&short).y_label_formatter(&short);
    mesh.label_style(("sans-serif", 14)).x_desc(x_label).y_desc(y_label).draw()?;
    for Line { name, colour, points } in lines {
        let style = colour.stroke_width(2);
        let line = chart.draw_series(LineSeries::new(points.iter().copied(), style))?;
        line.label(*name).legend(move |(x, y)| PathElement::new([(x, y), (x + 16, y)], style));
    }
    if with_legend {
        let peak = |from: f64| {
            let points = lines.iter().flat_map(|line| &line.points);
            let near = points.filter(|(x, _)| (from..=from + 0.2).contains(&(x / right)));
            near.fold(0.0, |peak, (_, y)| y.max(peak))
        };
        let covers_less_on_left = peak(0.8) > 0.7 * top && peak(0.0) < peak(0.8);
        let corner = match covers_less_on_left {
            true => SeriesLabelPosition::UpperLeft,
            false => SeriesLabelPosition::UpperRight,
        };
        let mut legend = chart.configure_series_labels();
        legend.position(corner).background_style(WHITE);
        legend.label_font(("sans-serif", 14)).draw()?;
    }
    Ok(())
}
