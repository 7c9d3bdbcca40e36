//! A fast lane through the insides of an object that nobody reads, which is nearly all of a review.
//!
//! It knows only what Go's encoder usually writes: no whitespace, plain strings and short integers. At anything
//! else it stops, and the parser goes on from there. So it never refuses, and it takes nothing that the parser would not.

use std::convert::Infallible;

use super::{
    State,
    nesting::ShallowNesting,
    string::{BLOCK, first_stop},
};

/// Starts before a value. Returns the rest of `input`, and the state in which the parser finds it.
#[inline(never)]
pub(super) fn skip_values<'a>(input: &'a [u8], nesting: &mut ShallowNesting) -> (&'a [u8], State) {
    let Some(last_window) = input.len().checked_sub(WINDOW) else {
        return (input, State::Value);
    };
    let mut lane = Lane {
        input,
        at: 0,
        last_window,
        nesting: *nesting,
    };
    let Err(state) = lane.run();
    *nesting = lane.nesting;
    (&input[lane.at..], state)
}

/// A block of a string and the punctuation after it, so that each step checks the input's length only once.
const WINDOW: usize = BLOCK + 4;

/// All by value, so that it stays in registers. An index takes a third fewer instructions than a shrinking slice.
struct Lane<'a> {
    input: &'a [u8],
    at: usize,
    last_window: usize,
    nesting: ShallowNesting,
}

impl<'a> Lane<'a> {
    #[inline(always)]
    fn run(&mut self) -> Result<Infallible, State> {
        loop {
            let next = self.window().ok_or(State::Value)?;
            if next[0] == b'"' {
                self.at += 1;
                self.skip_string_and(b"\"").ok_or(State::RestOfString)?;
            } else if next.starts_with(b"{\"") {
                self.nesting.push_object().ok_or(State::Value)?;
                self.at += 2;
                self.skip_rest_of_key()?;
                continue;
            } else if next.starts_with(b"{}") || next.starts_with(b"[]") {
                self.at += 2;
            } else if next[0] == b'[' && next[1] > b' ' {
                self.nesting.push_array().ok_or(State::Value)?;
                self.at += 1;
                continue;
            } else {
                self.at += WINDOW - after_scalar(next).ok_or(State::Value)?.len();
            }
            self.skip_to_next_value()?;
        }
    }

    /// Closes containers up to a comma. In an object it takes the next key too.
    #[inline(always)]
    fn skip_to_next_value(&mut self) -> Result<(), State> {
        loop {
            let next = self.window().ok_or(State::CommaOrClose)?;
            if self.nesting.is_in_object() {
                if next.starts_with(b",\"") {
                    self.at += 2;
                    return self.skip_rest_of_key();
                }
                self.close_if(next[0] == b'}')?;
            } else {
                if next[0] == b',' {
                    self.at += 1;
                    return Ok(());
                }
                self.close_if(next[0] == b']')?;
            }
        }
    }

    #[inline(always)]
    fn close_if(&mut self, is_its_bracket: bool) -> Result<(), State> {
        if !is_its_bracket {
            return Err(State::CommaOrClose);
        }
        self.nesting.pop().ok_or(State::CommaOrClose)?;
        self.at += 1;
        Ok(())
    }

    #[inline(always)]
    fn skip_rest_of_key(&mut self) -> Result<(), State> {
        self.skip_string_and(b"\":").ok_or(State::RestOfKey)
    }

    /// `end` starts with the closing quote. With `None` it is still within the string, and not within an escape.
    #[inline(always)]
    fn skip_string_and<const N: usize>(&mut self, end: &[u8; N]) -> Option<()> {
        loop {
            let next = self.window()?;
            match first_stop(next.first_chunk()?) {
                None => self.at += BLOCK,
                Some(stop) if next[stop..].starts_with(end) => {
                    self.at += stop + N;
                    return Some(());
                }
                // managedFields has these in most of its keys.
                Some(stop) if next[stop..].starts_with(b"\\\"") => self.at += stop + 2,
                Some(_) => return None,
            }
        }
    }

    /// The next bytes, unless the input's end is near.
    #[inline(always)]
    fn window(&self) -> Option<&'a [u8; WINDOW]> {
        if self.at > self.last_window {
            return None;
        }
        self.input.get(self.at..self.at + WINDOW)?.first_chunk()
    }
}

/// What follows a literal, or a whole number whose end is in sight.
#[inline(always)]
fn after_scalar(input: &[u8]) -> Option<&[u8]> {
    let rest = match input {
        [b't', b'r', b'u', b'e', rest @ ..]
        | [b'n', b'u', b'l', b'l', rest @ ..]
        | [b'f', b'a', b'l', b's', b'e', rest @ ..] => {
            return Some(rest);
        }
        [b'0', rest @ ..] => rest,
        [b'1'..=b'9', rest @ ..] => &rest[rest.iter().position(|byte| !byte.is_ascii_digit())?..],
        _ => return None,
    };
    matches!(rest, [b',' | b'}' | b']', ..]).then_some(rest)
}
