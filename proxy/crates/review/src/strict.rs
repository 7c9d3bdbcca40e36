//! Reads an object's keys so that every other decoder must see the same fields.
//!
//! Go lets a repeated key win or merge, and matches keys in any letter case. A body with either could
//! name one API group to the proxy and another to the webhook, so both are errors here.

use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};

use super::{
    ScanError,
    limits::MAX_UNKNOWN_KEYS,
    schema::{Member, Place},
    text,
};

#[derive(Default)]
pub(super) struct StrictObject {
    pub(super) place: Place,
    /// A bit for each of the place's members.
    seen: u32,
    /// Sorted hashes, so that a long key costs no more than a short one. A collision can only refuse.
    unknown: Vec<u64>,
}

impl StrictObject {
    pub(super) fn new(place: Place) -> Self {
        Self {
            place,
            ..Self::default()
        }
    }

    /// Returns the member that a key names, or nothing if it is unknown.
    pub(super) fn key(&mut self, written: &[u8]) -> Result<Option<&'static Member>, ScanError> {
        if let Some(member) = self.known_key(written)? {
            return Ok(Some(member));
        }
        // A custom resource may keep any number of keys of any length, and none of them may fail a call.
        let is_stored = self.place.is_stored();
        let key = match text::decode(written) {
            Ok(key) => key,
            Err(ScanError::TextTooLong) if is_stored => return Ok(None),
            Err(error) => return Err(error),
        };
        if let Some(member) = self.known_key(key.as_bytes())? {
            return Ok(Some(member));
        }
        let mut members = self.place.members().iter();
        if let Some((known, _)) = members.find(|(known, _)| folds_onto(&key, known)) {
            return Err(ScanError::FoldedKey(known));
        }
        if !is_stored {
            self.unknown_key(&key)?;
        }
        Ok(None)
    }

    fn known_key(&mut self, key: &[u8]) -> Result<Option<&'static Member>, ScanError> {
        let members = self.place.members();
        let Some(index) = members
            .iter()
            .position(|(known, _)| known.as_bytes() == key)
        else {
            return Ok(None);
        };
        if self.seen & (1 << index) != 0 {
            return Err(ScanError::RepeatedKey(members[index].0));
        }
        self.seen |= 1 << index;
        Ok(Some(&members[index]))
    }

    fn unknown_key(&mut self, key: &str) -> Result<(), ScanError> {
        if self.unknown.len() == MAX_UNKNOWN_KEYS {
            return Err(ScanError::TooManyKeys);
        }
        let hash = BuildHasherDefault::<DefaultHasher>::new().hash_one(key);
        let Err(index) = self.unknown.binary_search(&hash) else {
            return Err(ScanError::RepeatedUnknownKey);
        };
        self.unknown.insert(index, hash);
        Ok(())
    }
}

fn folds_onto(key: &str, known: &str) -> bool {
    // All the letters outside ASCII whose case mappings lead into it: long s, Kelvin, and Turkish i.
    let fold = |c: char| match c {
        '\u{17F}' => 's',
        '\u{212A}' => 'k',
        '\u{130}' | '\u{131}' => 'i',
        _ => c.to_ascii_lowercase(),
    };
    key.chars().map(fold).eq(known.chars().map(fold))
}
