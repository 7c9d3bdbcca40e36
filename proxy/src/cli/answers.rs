//! Ends open questions with the command that would answer them.

use std::env;

use webhook_auth_proxy_kube::inject::PlanError;

use super::{Failure, helm};

pub(super) fn with_command(error: PlanError) -> Failure {
    let answers = match &error {
        PlanError::Questions(questions) => questions.answers(),
        _ => Vec::new(),
    };
    if answers.is_empty() {
        return error.into();
    }
    let given: Vec<_> = env::args_os()
        .skip(1)
        .map(|word| word.to_string_lossy().into_owned())
        .collect();
    let how = match &answers[..] {
        [only] if helm::is_running_us() => {
            let flags = only
                .chunks(2)
                .map(|pair| quoted(&format!("--post-renderer-args={}", pair.join("="))));
            format!(
                "add to the helm command:\n  {}",
                flags.collect::<Vec<_>>().join(" ")
            )
        }
        _ => format!("run:\n  {}", pipeline(&given, &answers)),
    };
    format!("{error}\nFill in any word in capitals, and {how}").into()
}

/// Only the first run reads the files.
fn pipeline(given: &[String], answers: &[Vec<String>]) -> String {
    let run = |(index, answer): (usize, &Vec<String>)| {
        let mut replaced: Vec<_> = answer.iter().step_by(2).map(String::as_str).collect();
        // These add up.
        replaced.retain(|flag| !["--skip", "--ignore-flag"].contains(flag));
        if index > 0 {
            replaced.extend(["-f", "--filename"]);
        }
        let words = without(given, &replaced).into_iter().chain(answer);
        let words: Vec<_> = words.map(|word| quoted(word)).collect();
        format!("webhook-auth-proxy {}", words.join(" "))
    };
    let runs: Vec<_> = answers.iter().enumerate().map(run).collect();
    runs.join(" |\n  ")
}

/// Each of `flags` takes a value.
fn without<'a>(words: &'a [String], flags: &[&str]) -> Vec<&'a String> {
    let (mut kept, mut words) = (Vec::new(), words.iter());
    while let Some(word) = words.next() {
        match word.split_once('=') {
            Some((flag, _)) if flags.contains(&flag) => {}
            None if flags.contains(&word.as_str()) => drop(words.next()),
            _ => kept.push(word),
        }
    }
    kept
}

fn quoted(word: &str) -> String {
    let is_plain = |c: char| c.is_ascii_alphanumeric() || "-_=./:,@".contains(c);
    if !word.is_empty() && word.chars().all(is_plain) {
        return word.to_owned();
    }
    format!("'{}'", word.replace('\'', r"'\''"))
}
