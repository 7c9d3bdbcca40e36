//! A report as text for a terminal: a table of hooks, and one block for each workload.

use std::{collections::BTreeMap, fmt::Write};

use serde::Serialize;
use serde_json::json;

use super::style::{Colour, Style, plain};
use crate::{
    diagnose::{Report, Row, Verdict},
    diagnostic::{Level, State},
    manifest::Object,
};

impl Report {
    pub fn to_text(&self, style: Style) -> String {
        let mut out = table(&self.webhooks, style);
        let mut blocks = BTreeMap::<_, Vec<_>>::new();
        for one in &self.diagnostics {
            blocks
                .entry(one.workload.as_deref().unwrap_or(&one.subject))
                .or_default()
                .push(one);
        }
        for (heading, found) in blocks {
            let _ = writeln!(out, "\n{}", style.paint(Colour::Bold, &plain(heading)));
            out += &style.diagnostics(&found, heading, |level| level <= Level::Warning);
        }
        if !self.diagnostics.is_empty() && !style.is_verbose {
            out += "\nx is an error, ! a warning or a risk, ? a note. --verbose gives each reason and its fix.\n";
        }
        let answer = |question: String, verdict: Verdict, because: &[String]| {
            let colour = match verdict {
                Verdict::Safe => Colour::Green,
                Verdict::Unknown => Colour::Yellow,
                Verdict::Unsafe => Colour::Red,
            };
            format!(
                "\n{} {}\n{}",
                plain(&question),
                style.paint(colour, &word(verdict)),
                indented(because)
            )
        };
        for one in &self.aggregator {
            out += &answer(
                format!(
                    "Safe to move the hooks of {} to the aggregator?",
                    one.workload
                ),
                one.verdict,
                &one.because,
            );
        }
        for one in &self.enforcement {
            out += &answer(
                format!("Safe to enforce {}?", one.workload),
                one.verdict,
                &one.because,
            );
            out += &indented(
                &one.would_refuse
                    .iter()
                    .map(|caller| caller.describe())
                    .collect::<Vec<_>>(),
            );
        }
        if !self.not_seen.is_empty() {
            out += &format!("\nNot seen:\n{}", indented(&self.not_seen));
        }
        out
    }
}

fn table(rows: &[Row], style: Style) -> String {
    if rows.is_empty() {
        return "No webhooks were found.\n".into();
    }
    let or_dash = |text: String| {
        if text.is_empty() {
            "-".into()
        } else {
            plain(&text)
        }
    };
    let name = |row: &Row| {
        or_dash(
            [&row.configuration, &row.name]
                .into_iter()
                .flatten()
                .cloned()
                .collect::<Vec<_>>()
                .join(" "),
        )
    };
    let width = rows
        .iter()
        .map(|row| name(row).chars().count())
        .fold("WEBHOOK".len(), usize::max);
    let mut out = format!("STATE        {:width$}  WORKLOAD\n", "WEBHOOK");
    for row in rows {
        let colour = match row.state {
            State::Protected => Colour::Green,
            State::Observing | State::Unproved => Colour::Yellow,
            State::Unprotected | State::Broken => Colour::Red,
        };
        let caveats = match row.caveats {
            0 => String::new(),
            1 => "  (1 caveat below)".into(),
            count => format!("  ({count} caveats below)"),
        };
        let state = style.paint(colour, &format!("{:11}", word(row.state)));
        let _ = writeln!(
            out,
            "{state}  {:width$}  {}{caveats}",
            name(row),
            or_dash(row.workloads.join(", "))
        );
    }
    out
}

fn indented(lines: &[String]) -> String {
    lines
        .iter()
        .map(|line| format!("  {}\n", plain(line)))
        .collect()
}

fn word(value: impl Serialize) -> String {
    json!(value).text().to_owned()
}
