//! The reasons to think that a Secret has the webhook's certificate, and how they rank.

use std::fmt;

/// A reason to think that a Secret is the one. The weakest comes first.
#[derive(Clone, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Clue {
    Mounted,
    NamedAfterService,
    WritablePlaceholder,
    WritableByName,
    NamedBy(String),
    MountedForTls,
    MountedForTheWebhook,
    // Each of the rest settles it.
    NamedAsTheWebhooksBy(String),
    ReadBy(String),
    LeafForHost(String),
    IssuedForHostBy(String),
    FitsBundle,
    GivesBundle(String),
}

impl Clue {
    fn is_proof(&self) -> bool {
        *self > Self::MountedForTheWebhook
    }

    pub(super) fn is_a_mount(&self) -> bool {
        matches!(
            self,
            Self::Mounted | Self::MountedForTls | Self::MountedForTheWebhook
        )
    }
}

impl fmt::Display for Clue {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Mounted | Self::MountedForTls | Self::MountedForTheWebhook => {
                f.write_str("the webhook mounts it")
            }
            Self::NamedAfterService => f.write_str("it is named after the Service"),
            Self::WritablePlaceholder => f.write_str("it is empty and the webhook may fill it"),
            Self::WritableByName => f.write_str("a role lets the webhook write it"),
            Self::NamedBy(flag) | Self::NamedAsTheWebhooksBy(flag) => write!(f, "{flag} names it"),
            Self::ReadBy(flag) => write!(f, "{flag} reads from it"),
            Self::LeafForHost(host) => write!(f, "it has a certificate for {host}"),
            Self::IssuedForHostBy(source) => write!(f, "{source} fills it for the webhook's name"),
            Self::FitsBundle => f.write_str("its certificate fits the caBundle"),
            Self::GivesBundle(source) => write!(f, "{source} gives the caBundle"),
        }
    }
}

pub(super) struct Candidate<'a> {
    pub name: &'a str,
    /// The strongest first.
    pub clues: Vec<Clue>,
}

impl Candidate<'_> {
    pub(super) fn proofs(&self) -> usize {
        self.clues.iter().filter(|clue| clue.is_proof()).count()
    }

    /// Which flag or object gave a clue must not break a tie.
    pub(super) fn rank(&self) -> Vec<Clue> {
        let nameless = |clue: &Clue| match clue {
            Clue::NamedBy(_) => Clue::NamedBy(String::new()),
            Clue::NamedAsTheWebhooksBy(_) => Clue::NamedAsTheWebhooksBy(String::new()),
            Clue::ReadBy(_) => Clue::ReadBy(String::new()),
            Clue::LeafForHost(_) => Clue::LeafForHost(String::new()),
            Clue::IssuedForHostBy(_) => Clue::IssuedForHostBy(String::new()),
            Clue::GivesBundle(_) => Clue::GivesBundle(String::new()),
            other => other.clone(),
        };
        self.clues.iter().map(nameless).collect()
    }

    pub(super) fn grounds(&self) -> Vec<String> {
        self.clues.iter().take(2).map(ToString::to_string).collect()
    }
}
