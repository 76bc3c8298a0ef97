//! The cost of a player-tick against the number of players, as a line chart in SVG.

use anyhow::Result;
use plotters::prelude::*;

use crate::contender::{DEDICATED, ENET, FLOOR};
use crate::figure::Figure::MicrosPerPlayerTick;
use crate::rows::RowResults;

pub fn against_players(rows: &[&RowResults]) -> Result<String> {
    let contenders = [
        (DEDICATED, "drumfire", RGBColor(214, 84, 38)),
        (ENET, "ENet", RGBColor(40, 90, 160)),
        (FLOOR, "socket floor", RGBColor(120, 138, 158)),
    ];
    let lines = contenders.map(|(contender, name, colour)| {
        let entries = rows.iter().flat_map(|row| &row.entries);
        let entries = entries.filter(|entry| entry.job.contender == contender);
        let mut points: Vec<_> = entries
            .filter_map(|entry| {
                Some((entry.job.players as f64, entry.median(MicrosPerPlayerTick)?))
            })
            .collect();
        points.sort_by(|a, b| a.0.total_cmp(&b.0));
        (name, colour, points)
    });
    let greatest = lines.iter().flat_map(|line| &line.2).fold(1.0, |most, point| point.1.max(most));

    let mut svg = String::new();
    {
        let area = SVGBackend::with_string(&mut svg, (760, 380)).into_drawing_area();
        area.fill(&WHITE)?;
        let mut chart = ChartBuilder::on(&area)
            .caption("Server CPU per player-tick (less is better)", ("sans-serif", 19))
            .margin(12)
            .x_label_area_size(44)
            .y_label_area_size(56)
            .build_cartesian_2d((10.0..1500.0).log_scale(), 0.0..greatest * 1.1)?;
        let whole = |value: &f64| format!("{value:.0}");
        let mut mesh = chart.configure_mesh();
        mesh.x_desc("players").y_desc("µs").max_light_lines(0).label_style(("sans-serif", 15));
        mesh.x_label_formatter(&whole).y_label_formatter(&whole).draw()?;
        for (name, colour, points) in lines {
            let stroke = colour.stroke_width(2);
            chart
                .draw_series(points.iter().map(|point| Circle::new(*point, 4, colour.filled())))?;
            let line = chart.draw_series([PathElement::new(points, stroke)])?;
            line.label(name).legend(move |(x, y)| PathElement::new([(x, y), (x + 20, y)], stroke));
        }
        let mut legend = chart.configure_series_labels();
        legend.position(SeriesLabelPosition::UpperRight).label_font(("sans-serif", 15)).draw()?;
        area.present()?;
    }
    Ok(svg)
}
