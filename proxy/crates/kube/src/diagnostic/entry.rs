//! The form of the catalogue.

/// Where a diagnostic is shown.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Level {
    Error,
    Warning,
    /// It follows from the way in which the webhook is protected.
    Risk,
    /// Its state takes this on trust, and always will.
    Assumption,
    /// It holds while a change is rolled out. Only `inject` and `protect` say it.
    Rollout,
    /// Only `doctor` says this level and the next.
    Note,
    /// Its state takes this on trust, until more is seen.
    Unseen,
}

impl Level {
    pub fn as_str(self) -> &'static str {
        match self {
            Self::Error => "error",
            Self::Warning => "warning",
            Self::Risk => "risk",
            Self::Assumption | Self::Unseen => "caveat",
            Self::Rollout => "rollout",
            Self::Note => "note",
        }
    }
}

#[derive(Debug, PartialEq)]
pub struct Entry {
    pub id: &'static str,
    pub level: Level,
    /// The manual has it under the id, and `--verbose` prints it.
    pub meaning: &'static str,
}

/// Each entry has one or more problems, each with its data, one sentence and its fix.
macro_rules! catalogue {
    ($($id:literal $level:ident $meaning:literal {
        $($problem:ident { $($field:ident: $type:ty),* } $sentence:literal, fix: $fix:literal;)+
    })+) => {
        /// Annotations store some of these: never rename a problem or a field.
        #[derive(Clone, Debug, PartialEq, Eq, Hash, serde::Serialize, serde::Deserialize)]
        #[serde(tag = "problem", rename_all = "snake_case")]
        pub enum Problem { $($($problem { $($field: $type),* },)+)+ }

        pub const CATALOGUE: &[Entry] = &[$(Entry { id: $id, level: Level::$level, meaning: $meaning }),+];

        #[expect(unused_variables, reason = "a sentence and its fix each use some of the fields")]
        impl Problem {
            pub fn entry(&self) -> Entry {
                match self { $($(Self::$problem { .. })|+ => Entry { id: $id, level: Level::$level, meaning: $meaning },)+ }
            }

            pub fn sentence(&self) -> String {
                match self { $($(Self::$problem { $($field),* } => format!($sentence),)+)+ }
            }

            pub fn fix(&self) -> String {
                match self { $($(Self::$problem { $($field),* } => format!($fix),)+)+ }
            }
        }
    };
}

pub(super) use catalogue;
