//! A run's results as Markdown, with every round's figures as JSON beside it.

mod cost;
mod plot;

use std::fs;
use std::path::Path;

use anyhow::Result;
use serde::Serialize;

use crate::contender::{DEDICATED, QUINN};
use crate::figure::Figure;
use crate::results::Entry;
use crate::rows::{NEIGHBOURS, RowResults, TRACE_PREFIX};
use crate::target::{Target, Verdict, judge_neighbours};

#[derive(Serialize)]
pub struct Report {
    pub arguments: String,
    pub machine: String,
    pub versions: String,
    pub rounds: u16,
    pub rows: Vec<RowResults>,
}

impl Report {
    pub fn write(&self, directory: &Path) -> Result<()> {
        fs::write(directory.join("results.md"), self.markdown())?;
        fs::write(directory.join("results.json"), serde_json::to_string_pretty(self)?)?;
        for results in &self.rows {
            for index in 0..results.row.tables.len() {
                let path = directory.join(plot_name(results, index));
                fs::write(path, plot::bars(results, results.row.tables[index][0])?)?;
            }
        }
        let arenas: Vec<_> =
            self.rows.iter().filter(|results| results.row.name.starts_with("arena-")).collect();
        if arenas.len() > 1 {
            fs::write(directory.join("cost.svg"), cost::against_players(&arenas)?)?;
        }
        Ok(())
    }

    pub fn markdown(&self) -> String {
        let command = "cargo bench --manifest-path benches/Cargo.toml --bench compare --";
        let mut blocks = vec![
            "# drumfire beside its peers".to_owned(),
            format!(
                "- Command: `{}`\n- Machine: {}\n- Versions: {}\n- Rounds: {}. Figures are medians; \
                 brackets give the least and the greatest round.",
                format!("{command} {}", self.arguments).trim_end_matches(" -- "),
                self.machine,
                self.versions,
                self.rounds
            ),
            "## Targets".to_owned(),
            self.targets(),
        ];
        for results in &self.rows {
            let row = &results.row;
            let link =
                row.link.as_ref().map(|link| format!(" Link: `{link}`.")).unwrap_or_default();
            blocks.push(format!("## {}", row.name));
            blocks.push(format!("{}{link} Measured for {} s.", row.about, row.seconds));
            for (index, columns) in row.tables.iter().enumerate() {
                blocks.push(figures(&results.entries, columns, index == 0));
                blocks.push(format!("![{}]({})", columns[0].heading(), plot_name(results, index)));
            }
        }
        blocks.join("\n\n") + "\n"
    }

    fn targets(&self) -> String {
        let lines = self.rows.iter().flat_map(|RowResults { row, entries }| {
            row.targets.iter().map(|target| (row.name.as_str(), target.judge(entries)))
        });
        let traces = self.rows.iter().filter(|results| results.row.name.starts_with(TRACE_PREFIX));
        let traces: Vec<_> = traces.map(|it| &it.entries[..]).collect();
        let over_traces = [
            Target::new(Figure::MegabitsPerSecond, DEDICATED, 0.8).times(QUINN),
            Target::new(Figure::Timely, DEDICATED, 85.0),
        ];
        let over_traces = over_traces.iter().filter(|_| !traces.is_empty());
        let mean = over_traces.map(|target| ("traces", target.judge_mean(&traces)));
        let neighbours = self.rows.iter().filter(|results| results.row.name == NEIGHBOURS);
        let neighbours = neighbours.map(|results| (NEIGHBOURS, judge_neighbours(&results.entries)));
        let lines = lines.chain(neighbours).chain(mean).map(|(name, judgement)| {
            let verdict = match judgement.verdict {
                Verdict::Met => "met",
                Verdict::Missed => "**missed**",
                Verdict::Undecided => "undecided",
            };
            vec![name.to_owned(), judgement.target, judgement.measured, verdict.to_owned()]
        });
        table(&["Row", "Target", "Measured", "Result"], "|---|---|---|---|", lines)
    }
}

fn plot_name(results: &RowResults, table: usize) -> String {
    match table {
        0 => format!("{}.svg", results.row.name),
        _ => format!("{}-{}.svg", results.row.name, table + 1),
    }
}

/// One line per entry. Only a row's main table lists entries that have no figures.
fn figures(entries: &[Entry], columns: &[Figure], main: bool) -> String {
    let shown = entries.iter().filter(|entry| main || entry.median(columns[0]).is_some());
    let lines = shown.map(|entry| {
        let mut cells = vec![entry.label.clone()];
        cells.extend(columns.iter().map(|&figure| {
            entry.median(figure).map(|value| figure.format(value)).unwrap_or_default()
        }));
        if let [least, .., greatest] = entry.sorted(columns[0])[..] {
            cells[1] += &format!(" ({}–{})", columns[0].format(least), columns[0].format(greatest));
        }
        cells.push(entry.notes().join("; "));
        cells
    });
    let names = columns.iter().map(|figure| figure.heading());
    let headings: Vec<_> = ["Contender"].into_iter().chain(names).chain(["Notes"]).collect();
    table(&headings, &format!("|---|{}---|", "--:|".repeat(columns.len())), lines)
}

fn table(headings: &[&str], rule: &str, lines: impl Iterator<Item = Vec<String>>) -> String {
    let mut text = format!("| {} |\n{rule}", headings.join(" | "));
    for cells in lines {
        let cells: Vec<_> = cells.iter().map(|cell| escape(cell)).collect();
        text += &format!("\n| {} |", cells.join(" | "));
    }
    text
}

/// Keeps the text of an error from breaking out of its cell.
fn escape(cell: &str) -> String {
    cell.replace('|', "\\|").replace('<', "&lt;").replace('\n', " ")
}
