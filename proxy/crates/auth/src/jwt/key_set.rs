//! One source's keys, and the signatures that they have verified.

use std::{
    collections::HashMap,
    sync::Arc,
    time::{Duration, SystemTime},
};

use aws_lc_rs::digest::{Digest, SHA256, digest};

use super::claims::Claims;
use crate::{keys::Key, lock::Lock};

/// Each API server holds one token for each hook, for ten minutes, so this is seldom reached.
const REMEMBERED_TOKENS: usize = 256;

/// The memory belongs to the set, so a token is forgotten together with a withdrawn key.
pub struct KeySet {
    /// Empty while the cluster has yet to say what its `iss` is.
    issuers: Vec<String>,
    keys: Vec<Key>,
    state: Lock<State>,
}

struct State {
    confirmed_at: SystemTime,
    /// By the digest of the token's end.
    verified: HashMap<Box<[u8]>, Verified>,
}

struct Verified {
    start: Box<[u8]>,
    claims: Arc<Claims>,
}

/// Stands for every byte of a token. Its end is hashed, so no usable token is kept and only someone who
/// holds the signature gets as far as a comparison. Hashing it all would cost 3% of a call.
pub(crate) struct Fingerprint<'a> {
    start: &'a [u8],
    end: Digest,
}

impl<'a> Fingerprint<'a> {
    pub(crate) fn of(token: &'a [u8]) -> Self {
        /// What SHA-256 takes in one block: 326 bits or more, all of them the signature's.
        const ONE_BLOCK: usize = 55;
        /// An ML-DSA signature ends in up to 112 characters of hints, which may be easy to guess.
        const PAST_HINTS: usize = ONE_BLOCK + 128;
        const SHORTEST_ML_DSA: usize = 3227;
        let hashed = match token.len() {
            ..SHORTEST_ML_DSA => ONE_BLOCK,
            _ => PAST_HINTS,
        };
        let (start, end) = token.split_at(token.len().saturating_sub(hashed));
        Self {
            start,
            end: digest(&SHA256, end),
        }
    }
}

impl KeySet {
    pub fn new(issuers: Vec<String>, mut keys: Vec<Key>, now: SystemTime) -> Self {
        keys.sort();
        Self {
            issuers,
            keys,
            state: Lock::new(State {
                confirmed_at: now,
                verified: HashMap::new(),
            }),
        }
    }

    pub fn issuers(&self) -> &[String] {
        &self.issuers
    }

    pub fn keys(&self) -> &[Key] {
        &self.keys
    }

    pub fn may_be_for(&self, issuer: &str) -> bool {
        self.issuers.iter().any(|own| own == issuer)
            || (self.issuers.is_empty() && self.keys.is_empty())
    }

    /// The time since the issuer last confirmed these keys, if there are any.
    pub fn age(&self, now: SystemTime) -> Option<Duration> {
        (!self.keys.is_empty()).then(|| {
            now.duration_since(self.state.lock().confirmed_at)
                .unwrap_or_default()
        })
    }

    /// If `fetched` says the same, this set counts as fresh again and keeps its memory.
    pub fn confirm(&self, fetched: &Self) -> bool {
        let is_same = self.issuers == fetched.issuers && self.keys == fetched.keys;
        if is_same {
            let confirmed_at = fetched.state.lock().confirmed_at;
            self.state.lock().confirmed_at = confirmed_at;
        }
        is_same
    }

    pub(crate) fn recall(&self, token: &Fingerprint<'_>) -> Option<Arc<Claims>> {
        let state = self.state.lock();
        let known = state.verified.get(token.end.as_ref())?;
        (*known.start == *token.start).then(|| Arc::clone(&known.claims))
    }

    pub(crate) fn remember(&self, token: &Fingerprint<'_>, claims: &Arc<Claims>) {
        let verified = &mut self.state.lock().verified;
        // Starting over costs each live token one more verification.
        if verified.len() >= REMEMBERED_TOKENS {
            verified.clear();
        }
        let known = Verified {
            start: token.start.into(),
            claims: Arc::clone(claims),
        };
        verified.insert(token.end.as_ref().into(), known);
    }
}

/// Every source's keys, at one moment.
pub struct Keys<'a> {
    pub sets: &'a [Arc<KeySet>],
    pub max_age: Duration,
    pub now: SystemTime,
}

impl<'a> Keys<'a> {
    pub fn is_usable(&self, set: &KeySet) -> bool {
        set.age(self.now).is_some_and(|age| age <= self.max_age)
    }

    pub(crate) fn all(&self) -> impl Iterator<Item = &'a KeySet> + use<'a> {
        self.sets.iter().map(Arc::as_ref)
    }

    pub(crate) fn usable(&self) -> impl Iterator<Item = &'a KeySet> {
        self.all().filter(|set| self.is_usable(set))
    }
}

#[cfg(test)]
mod tests {
    use super::Fingerprint;

    #[test]
    fn more_than_its_hints_is_left_out_of_a_remembered_ml_dsa_token() {
        // ML-DSA-44 has the shortest signature, and the most bytes of hints.
        let (signature, hints) = (2420_usize, 84_usize);
        let token = vec![b'A'; (signature * 4).div_ceil(3)];
        let left_out = token.len() - Fingerprint::of(&token).start.len();
        assert!((left_out - hints * 4 / 3) * 6 >= 256);
    }
}
