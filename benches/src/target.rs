//! drumfire's targets, and how each is judged from the medians of one run.

use crate::contender::Contender;
use crate::figure::{Figure, three_digits};
use crate::results::Entry;

pub struct Target {
    pub figure: Figure,
    /// The entries that are judged, by the best among them.
    pub subject: Who,
    /// If set, the bound is on the subject's ratio to the best of these.
    pub reference: Option<Who>,
    /// A least value if more is better, else a greatest.
    pub bound: f64,
}

/// Some of a row's entries.
#[derive(Clone)]
pub struct Who {
    contenders: Vec<Contender>,
    players: Option<usize>,
}

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Verdict {
    Met,
    Missed,
    /// The reference is missing or unsound.
    Undecided,
}

pub struct Judgement {
    pub target: String,
    pub measured: String,
    pub verdict: Verdict,
}

impl<const N: usize> From<[Contender; N]> for Who {
    fn from(contenders: [Contender; N]) -> Self {
        Self { contenders: contenders.into(), players: None }
    }
}

impl From<Contender> for Who {
    fn from(contender: Contender) -> Self {
        [contender].into()
    }
}

impl From<(Contender, usize)> for Who {
    fn from((contender, players): (Contender, usize)) -> Self {
        Self { contenders: vec![contender], players: Some(players) }
    }
}

impl Who {
    fn describe(&self) -> String {
        let labels: Vec<_> = self.contenders.iter().map(|contender| contender.label()).collect();
        match (&labels[..], self.players) {
            ([one], None) => one.clone(),
            ([one], Some(players)) => format!("{one} at {players} players"),
            _ => format!("the best of ({})", labels.join("; ")),
        }
    }

    fn among<'a>(&self, entries: &'a [Entry]) -> impl Iterator<Item = &'a Entry> {
        entries.iter().filter(|Entry { job, .. }| {
            self.contenders.contains(&job.contender)
                && self.players.is_none_or(|players| players == job.players)
        })
    }

    /// The best sound entry and its value.
    fn best<'a>(&self, entries: &'a [Entry], figure: Figure) -> Option<(&'a Entry, f64)> {
        let sound = self.among(entries).filter(|entry| entry.is_sound());
        let values = sound.filter_map(|entry| Some((entry, entry.median(figure)?)));
        let sign = if figure.more_is_better() { 1.0 } else { -1.0 };
        values.max_by(|a, b| (sign * a.1).total_cmp(&(sign * b.1)))
    }

    /// Names the entries that cannot be used, and why.
    fn unsound(&self, entries: &[Entry]) -> Vec<String> {
        let unsound = self.among(entries).filter(|entry| !entry.is_sound());
        unsound.map(|entry| format!("{}: {}", entry.label, entry.notes().join(", "))).collect()
    }
}

impl Target {
    pub fn new(figure: Figure, subject: impl Into<Who>, bound: f64) -> Self {
        Self { figure, subject: subject.into(), reference: None, bound }
    }

    pub fn times(self, reference: impl Into<Who>) -> Self {
        Self { reference: Some(reference.into()), ..self }
    }

    pub fn judge(&self, entries: &[Entry]) -> Judgement {
        let sign = if self.figure.more_is_better() { "≥" } else { "≤" };
        let times = self.reference.as_ref().map(|who| format!(" × {}", who.describe()));
        let target = format!(
            "{}: {} {sign} {}{}",
            self.figure.heading(),
            self.subject.describe(),
            self.bound,
            times.unwrap_or_default()
        );
        let (verdict, measured) = self.measure(entries);
        Judgement { target, measured, verdict }
    }

    /// Judges the mean of the subject's figures, or of its ratios to the reference, in one row or more.
    pub fn judge_mean(&self, rows: &[&[Entry]]) -> Judgement {
        let ratio = |entries: &&[Entry]| {
            let value = |who: &Who| Some(who.best(entries, self.figure)?.1);
            Some(value(&self.subject)? / self.reference.as_ref().map_or(Some(1.0), value)?)
        };
        let target = format!("{}, on average", self.judge(rows[0]).target);
        let Some(ratios) = rows.iter().map(ratio).collect::<Option<Vec<_>>>() else {
            let measured = "a row lacks a figure".into();
            return Judgement { target, measured, verdict: Verdict::Undecided };
        };
        let mean = ratios.iter().sum::<f64>() / ratios.len() as f64;
        let each: Vec<_> = ratios.into_iter().map(three_digits).collect();
        let times = if self.reference.is_some() { " ×" } else { "" };
        let measured = format!("{}{times}, the mean of {}", three_digits(mean), each.join(", "));
        Judgement { target, measured, verdict: self.verdict(mean) }
    }

    fn measure(&self, entries: &[Entry]) -> (Verdict, String) {
        let show = |(entry, value): (&Entry, f64)| {
            let about = [vec![entry.label.clone()], entry.notes()].concat();
            format!("{} ({})", self.figure.format(value), about.join("; "))
        };
        let Some(subject) = self.subject.best(entries, self.figure) else {
            let why = self.subject.unsound(entries).join("; ");
            return (Verdict::Missed, format!("no figure. {why}"));
        };
        let Some(who) = &self.reference else { return (self.verdict(subject.1), show(subject)) };
        let absent = who.unsound(entries).join("; ");
        let Some(reference) = who.best(entries, self.figure) else {
            return (Verdict::Undecided, format!("{}. {absent}", show(subject)));
        };
        let ratio = subject.1 / reference.1;
        let measured =
            format!("{} ×: {} to {}", three_digits(ratio), show(subject), show(reference));
        match self.verdict(ratio) {
            // The one that is absent might have been the best.
            Verdict::Met if !absent.is_empty() => {
                (Verdict::Undecided, format!("{measured}. {absent}"))
            }
            verdict => (verdict, measured),
        }
    }

    fn verdict(&self, value: f64) -> Verdict {
        let met =
            if self.figure.more_is_better() { value >= self.bound } else { value <= self.bound };
        if met { Verdict::Met } else { Verdict::Missed }
    }
}

/// Judges what is left of a large troubled arena's cost without what the same troubles add to a small
/// one. The entries are the large arena with troubles and without, and then the small one.
pub fn judge_neighbours(entries: &[Entry]) -> Judgement {
    const BOUND: f64 = 1.1;
    let target = format!("the cost of the untroubled players ≤ {BOUND} × a clean run's");
    let costs = entries.iter().filter(|entry| entry.is_sound());
    let costs: Vec<_> = costs.filter_map(|entry| entry.median(Figure::ServerCpu)).collect();
    let [troubled, clean, few_troubled, few_clean] = costs[..] else {
        let measured = "an entry lacks a figure".into();
        return Judgement { target, measured, verdict: Verdict::Undecided };
    };
    let ratio = (troubled - (few_troubled - few_clean)) / clean;
    let verdict = if ratio <= BOUND { Verdict::Met } else { Verdict::Missed };
    Judgement { target, measured: format!("{} ×", three_digits(ratio)), verdict }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::contender::{COMPACT, DEDICATED, ENET, QUINN};
    use crate::figure::Figures;
    use crate::job::Job;
    use crate::job::Workload;

    const COST: Figure = Figure::MicrosPerPlayerTick;

    fn entry(contender: Contender, costs: &[f64], delivered: f64) -> Entry {
        let workload = Workload::Arena { hz: 30, reliable: true, keyed: false };
        let round = |&cost| Figures::from([(COST, cost), (Figure::Delivered, delivered)]);
        Entry {
            label: contender.label(),
            job: Job::new(contender, workload, 10),
            rounds: costs.iter().map(round).collect(),
            skipped: None,
            failures: Vec::new(),
        }
    }

    fn verdict(entries: &[Entry]) -> Verdict {
        Target::new(COST, [DEDICATED, COMPACT], 0.85).times([ENET, QUINN]).judge(entries).verdict
    }

    #[test]
    fn the_better_median_is_set_against_the_best_peer() {
        let with_enet = |cost| {
            verdict(&[
                entry(DEDICATED, &[12.0], 100.0),
                entry(COMPACT, &[1.0, 30.0, 8.0], 100.0),
                entry(ENET, &[cost], 100.0),
                entry(QUINN, &[40.0], 100.0),
            ])
        };
        assert_eq!(with_enet(10.0), Verdict::Met);
        assert_eq!(with_enet(9.0), Verdict::Missed);
    }

    #[test]
    fn several_rows_are_judged_by_the_mean_of_their_ratios() {
        let row = |ours, theirs| [entry(DEDICATED, &[ours], 100.0), entry(QUINN, &[theirs], 100.0)];
        let (first, second) = (row(1.0, 2.0), row(100.0, 100.0));
        let judge = |bound, rows: &[&[Entry]]| {
            Target::new(COST, DEDICATED, bound).times(QUINN).judge_mean(rows).verdict
        };
        assert_eq!(judge(0.8, &[&first, &second]), Verdict::Met);
        assert_eq!(judge(0.7, &[&first, &second]), Verdict::Missed);
        assert_eq!(judge(0.8, &[&first, &second[..1]]), Verdict::Undecided);
    }

    #[test]
    fn shedding_work_is_no_saving() {
        let entries = [entry(COMPACT, &[1.0], 90.0), entry(ENET, &[10.0], 100.0)];
        assert_eq!(verdict(&entries), Verdict::Missed);
    }

    #[test]
    fn one_bad_round_is_not_hidden_by_the_median() {
        let mut entries = [entry(COMPACT, &[1.0; 3], 100.0), entry(ENET, &[10.0], 100.0)];
        entries[0].rounds[1].insert(Figure::Corrupt, 1.0);
        assert_eq!(verdict(&entries), Verdict::Missed);
    }

    #[test]
    fn a_missing_peer_is_not_beaten() {
        let entries =
            [entry(COMPACT, &[1.0], 100.0), entry(ENET, &[], 0.0), entry(QUINN, &[40.0], 100.0)];
        assert_eq!(verdict(&entries), Verdict::Undecided);
    }
}
