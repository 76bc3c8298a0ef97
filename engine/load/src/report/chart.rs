//! A line chart. The lines are SVG that stretches, and all text is HTML, so it has the page's size on any
//! screen.

use super::escape::escape;

/// Okabe and Ito's colours, which stay apart for the colour-blind.
const COLOURS: [&str; 6] = ["#0072b2", "#d55e00", "#009e73", "#cc79a7", "#e69f00", "#000"];
/// Each line is thinner or more broken than those under it, so that equal ones all show.
const STROKES: [(f64, &str); 4] = [(4.0, "none"), (2.5, "8 5"), (2.0, "2 4"), (1.25, "none")];
/// No figure of a real run comes near it.
const MAX_VALUE: f64 = 1e12;
/// Each axis has at most so many steps.
const STEPS: f64 = 4.0;

pub type Line = (String, Vec<(f64, f64)>);

#[derive(Debug)]
pub struct Chart {
    pub title: String,
    pub unit: &'static str,
    pub axis: Axis,
    /// The vertical axis goes at least this high.
    pub least_top: f64,
    /// A single one without a name gets no legend.
    pub lines: Vec<Line>,
}

#[derive(Clone, Copy, Debug)]
pub enum Axis {
    /// Up to so many.
    Seconds(f64),
    /// As [`quantile_at`] has it.
    Nines,
}

/// The median at 0, and from there on a nine for each unit: p90, p99, p99.9.
pub fn quantile_at(x: f64) -> f64 {
    1.0 - if x < 1.0 { 0.5 * 0.2f64.powf(x) } else { 0.1f64.powf(x) }
}

impl Chart {
    pub fn to_html(&self) -> String {
        let body = match self.drawn().next() {
            Some(_) => format!("{}<ul>{}</ul>", self.plot(), self.legend()),
            None => "<p>Not measured in this run.</p>".into(),
        };
        format!(
            "<section><h3>{} <small>{}</small></h3>\n{body}</section>\n",
            escape(&self.title),
            self.unit
        )
    }

    /// Each with the attributes of its stroke.
    fn drawn(&self) -> impl Iterator<Item = (&Line, String)> {
        let lines = self.lines.iter().filter(|(_, points)| !points.is_empty());
        // A line that has the chart to itself need not be heavy.
        let strokes = if self.lines.len() == 1 { &[(2.0, "none")] } else { &STROKES[..] };
        let styles = COLOURS.iter().cycle().zip(strokes.iter().cycle());
        lines.zip(styles.map(|(colour, (width, dashes))| {
            format!("stroke=\"{colour}\" stroke-width=\"{width}\" stroke-dasharray=\"{dashes}\"")
        }))
    }

    fn legend(&self) -> String {
        let named = self.drawn().filter(|((name, _), _)| !name.is_empty());
        let item = |((name, _), stroke): (&Line, String)| {
            format!("<li><svg><path d=\"M0 6h28\" {stroke}/></svg>{}</li>", escape(name))
        };
        named.map(item).collect()
    }

    fn plot(&self) -> String {
        let points = || self.lines.iter().flat_map(|(_, points)| points);
        let highest = points().map(|point| point.1).fold(self.least_top.max(0.001), f64::max);
        let step = round_step(highest.min(MAX_VALUE));
        let top = (highest.min(MAX_VALUE) / step).ceil() * step;
        let (right, across) = match self.axis {
            Axis::Seconds(length) => (length, round_step(length)),
            Axis::Nines => (points().map(|point| point.0).fold(1.0, f64::max), 1.0),
        };
        let mut html = String::new();
        for y in marks(step, top) {
            html += &format!(
                "<span class=\"y\" style=\"bottom: {:.1}%\"><i>{}</i></span>",
                100.0 * y / top,
                short(y)
            );
        }
        for x in marks(across, right) {
            let label = match self.axis {
                Axis::Seconds(_) => format!("{} s", x as f32),
                Axis::Nines => format!("p{}", (100.0 * quantile_at(x)) as f32),
            };
            html += &format!(
                "<span class=\"x\" style=\"left: {:.1}%\"><i>{label}</i></span>",
                100.0 * x / right
            );
        }
        html += "<svg viewBox=\"0 0 100 100\" preserveAspectRatio=\"none\">";
        for ((_, points), stroke) in self.drawn() {
            // The figures may come from a file.
            let percent =
                |share: f64| 100.0 * if share.is_nan() { 0.0 } else { share.clamp(0.0, 1.0) };
            let points = points.iter().map(|(x, y)| {
                format!("{:.2} {:.2} ", percent(x / right), 100.0 - percent(y / top))
            });
            // The last stretch makes a dot of a single point.
            html += &format!("<path d=\"M{}h0.01\" {stroke}/>", points.collect::<String>());
        }
        format!("<div class=\"plot\">{html}</svg></div>")
    }
}

/// The least of 1, 2, 2.5, 5, 10 and so on that reaches the end within [`STEPS`].
fn round_step(end: f64) -> f64 {
    let power = 10f64.powf((end / STEPS).log10().floor());
    let mut steps = [1.0, 2.0, 2.5, 5.0].into_iter().map(|factor| factor * power);
    steps.find(|step| step * STEPS >= end).unwrap_or(10.0 * power)
}

fn marks(step: f64, end: f64) -> impl Iterator<Item = f64> {
    (0..10).map(move |count| f64::from(count) * step).take_while(move |mark| *mark <= end * 1.0001)
}

fn short(value: f64) -> String {
    let units = [(1e9, "G"), (1e6, "M"), (1e3, "k")];
    let (size, unit) = units.into_iter().find(|(size, _)| value >= *size).unwrap_or((1.0, ""));
    format!("{}{unit}", (value / size) as f32)
}
