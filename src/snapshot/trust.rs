//! The one answer to whether input can be trusted.

use super::Kind;

/// What holds of a table. Each includes those before it.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Trust {
    Unsynced,
    /// The API server has answered once.
    Synced,
    /// It still answers, if only with a refusal.
    Current,
    Listed,
    /// Each of the objects could be read.
    Understood,
    /// An object that is not here does not exist, which files cannot show of a kind that they omit.
    Whole,
}

/// The input that an answer rests on.
#[derive(Clone, Copy)]
pub enum Inputs<'k> {
    All,
    /// All but the kinds that only add to what the others show.
    Essential,
    Kinds(&'k [Kind]),
}

impl Inputs<'_> {
    pub(super) fn has(self, kind: Kind) -> bool {
        match self {
            Self::All => true,
            Self::Essential => !kind.is_supplementary(),
            Self::Kinds(kinds) => kinds.contains(&kind),
        }
    }
}

pub trait Doubts {
    /// Why the input falls short of `needed`, in one sentence for each part that does.
    fn doubts(&self, input: Inputs<'_>, needed: Trust) -> impl Iterator<Item = String>;

    fn doubt(&self, input: Inputs<'_>, needed: Trust) -> Option<String> {
        self.doubts(input, needed).next()
    }

    fn is(&self, needed: Trust) -> bool {
        self.doubt(Inputs::All, needed).is_none()
    }

    /// What could not be read, in order and each once.
    fn problems(&self) -> Vec<String> {
        let all: std::collections::BTreeSet<_> =
            self.doubts(Inputs::All, Trust::Understood).collect();
        all.into_iter().collect()
    }
}
