//! A report as text for a terminal.

use std::fmt::Write;

use serde::Serialize;
use serde_json::Value;
use webhook_auth_proxy_status::clip;

use super::report::{Caveat, Enforcement, Finding, Move, Report, Row, Verdict};
use crate::manifest::Object;

impl Report {
    /// Text from the cluster is clipped, so that it cannot send escape codes to a terminal.
    pub fn to_text(&self, in_colour: bool) -> String {
        let paint = |value: Value, width: usize| {
            let colour = match value.text() {
                "protected" | "safe" => 32,
                "observing" | "unknown" | "warning" => 33,
                "note" => 36,
                _ => 31,
            };
            let word = format!("{:width$}", value.text());
            if in_colour {
                format!("\x1b[{colour}m{word}\x1b[0m")
            } else {
                word
            }
        };
        let name = |row: &Row| {
            clip(
                &[&row.configuration, &row.name]
                    .into_iter()
                    .flatten()
                    .cloned()
                    .collect::<Vec<_>>()
                    .join(" "),
            )
        };
        let width = self
            .webhooks
            .iter()
            .map(|row| name(row).chars().count())
            .max()
            .unwrap_or(0)
            .max("WEBHOOK".len());
        let mut out = if self.webhooks.is_empty() {
            "No webhooks were found.\n".into()
        } else {
            format!("STATE        {:width$}  WORKLOAD\n", "WEBHOOK")
        };
        let or_dash = |text: String| if text.is_empty() { "-".into() } else { text };
        for row in &self.webhooks {
            let caveats = match row.caveats {
                0 => String::new(),
                1 => "  (1 caveat below)".into(),
                count => format!("  ({count} caveats below)"),
            };
            let _ = writeln!(
                out,
                "{}  {:width$}  {}{caveats}",
                paint(word(row.state), 11),
                or_dash(name(row)),
                or_dash(clip(&row.workloads.join(", ")))
            );
        }
        for Finding {
            id,
            severity,
            subject,
            message,
            fix,
            ..
        } in &self.findings
        {
            let _ = writeln!(
                out,
                "\n{} {}: {}\n  {}\n  fix: {}",
                paint(word(severity), 0),
                word(id).text(),
                clip(subject),
                clip_clauses(message),
                clip(fix)
            );
        }
        let answer = |question: String, verdict: &Verdict, because: &[String]| {
            let mut text = format!("\n{question} {}\n", paint(word(verdict), 0));
            text.extend(because.iter().map(|reason| format!("  {}\n", clip(reason))));
            text
        };
        for Move {
            workload,
            verdict,
            because,
        } in &self.aggregator
        {
            let question = format!(
                "Safe to move the hooks of {} to the aggregator?",
                clip(workload)
            );
            out += &answer(question, verdict, because);
        }
        for Enforcement {
            workload,
            verdict,
            because,
            would_refuse,
        } in &self.enforcement
        {
            let question = format!("Safe to enforce {}?", clip(workload));
            out += &answer(question, verdict, because);
            out.extend(
                would_refuse
                    .iter()
                    .map(|caller| format!("  {}\n", clip_clauses(&caller.describe()))),
            );
        }
        write_caveats(&mut out, "Not verified for", &self.not_verified);
        write_caveats(&mut out, "Risks that inject recorded for", &self.risks);
        if !self.not_seen.is_empty() {
            out += "\nNot seen:\n";
            out.extend(
                self.not_seen
                    .iter()
                    .map(|what| format!("  {}\n", clip(what))),
            );
        }
        out
    }
}

fn write_caveats(out: &mut String, heading: &str, caveats: &[Caveat]) {
    for group in caveats.chunk_by(|one, next| one.workload == next.workload) {
        let _ = writeln!(out, "\n{heading} {}:", clip(&group[0].workload));
        for caveat in group {
            let _ = writeln!(out, "  caveat: {}", clip_clauses(&caveat.message));
        }
    }
}

/// In parts, since a caller's text must not push the diagnosis after it past the limit.
fn clip_clauses(text: &str) -> String {
    text.split_inclusive("; ").map(clip).collect()
}

fn word(value: impl Serialize) -> Value {
    serde_json::json!(value)
}
