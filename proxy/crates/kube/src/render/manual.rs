//! The catalogue as a page of the manual.

use crate::diagnostic::{CATALOGUE, Level};

const SECTIONS: [(&[Level], &str, &str); 5] = [
    (
        &[Level::Error],
        "Errors",
        "A webhook is open to any pod, or its calls fail.",
    ),
    (
        &[Level::Warning],
        "Warnings",
        "One that breaks or exposes a webhook right now is shown as an error.",
    ),
    (
        &[Level::Risk],
        "Risks",
        "These follow from the way in which a webhook is protected.",
    ),
    (
        &[Level::Rollout],
        "During a rollout",
        "Only `inject` and `protect` say these.",
    ),
    (
        &[Level::Assumption, Level::Note, Level::Unseen],
        "Caveats and notes",
        "These change no state, unless they say so.",
    ),
];

pub fn diagnostics_page() -> String {
    let mut page = "# Diagnostics\n\n`protect`, `inject` and `doctor` print each with its id, and `--verbose` adds its fix. This page is written from the code.\n".to_owned();
    for (levels, heading, introduction) in SECTIONS {
        page += &format!("\n## {heading}\n\n{introduction}\n");
        let entries = CATALOGUE
            .iter()
            .filter(|entry| levels.contains(&entry.level));
        page.extend(entries.map(|entry| format!("\n### `{}`\n\n{}\n", entry.id, entry.meaning)));
    }
    page
}
