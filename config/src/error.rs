/// Everything that is wrong with a file. Each problem states its rule and its fix.
#[derive(Debug, Clone, PartialEq, Eq, thiserror::Error)]
#[error("{}", problems.join("\n"))]
pub struct Error {
    pub(crate) problems: Vec<String>,
}

impl Error {
    pub(crate) fn new(problem: String) -> Self {
        Self {
            problems: vec![problem],
        }
    }
}

/// The candidate that `word` is most likely a slip for.
pub(crate) fn near_match<'a>(word: &str, candidates: &[&'a str]) -> Option<&'a str> {
    let likeness =
        |candidate: &str| strsim::jaro_winkler(&word.to_lowercase(), &candidate.to_lowercase());
    let best = candidates
        .iter()
        .copied()
        .max_by(|a, b| likeness(a).total_cmp(&likeness(b)))?;
    (likeness(best) > 0.8).then_some(best)
}
