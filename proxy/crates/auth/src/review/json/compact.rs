//! A fast lane through the insides of an object that nobody reads, which is nearly all of a review.
//!
//! It knows only what Go's encoder usually writes: no whitespace, plain strings and short integers. At anything
//! else it stops, and the parser goes on from there. So it never refuses, and it takes nothing that the parser would not.

use super::{State, nesting::ShallowNesting, string::first_stop};

/// Starts before a value. Returns the state in which the parser finds the rest of `input`.
#[inline(never)]
pub(super) fn skip_values(input: &mut &[u8], nesting: &mut ShallowNesting) -> State {
    // Copies, so that they stay in registers.
    let (mut rest, mut open) = (*input, *nesting);
    let Err(state) = run(&mut rest, &mut open);
    (*input, *nesting) = (rest, open);
    state
}

#[inline(always)]
fn run(input: &mut &[u8], nesting: &mut ShallowNesting) -> Result<std::convert::Infallible, State> {
    loop {
        // Five bytes hold every literal, and the start of all else.
        let Some(start) = input.first_chunk::<5>() else {
            return Err(State::Value);
        };
        if start[0] == b'"' {
            *input = &input[1..];
            skip_past_quote(input, State::RestOfString)?;
        } else if start.starts_with(b"{\"") {
            nesting.push_object().ok_or(State::Value)?;
            *input = &input[2..];
            skip_rest_of_key(input)?;
            continue;
        } else if start.starts_with(b"{}") || start.starts_with(b"[]") {
            *input = &input[2..];
        } else if start[0] == b'[' && start[1] > b' ' {
            nesting.push_array().ok_or(State::Value)?;
            *input = &input[1..];
            continue;
        } else {
            *input = after_scalar(input).ok_or(State::Value)?;
        }
        skip_to_next_value(input, nesting)?;
    }
}

/// Closes containers up to a comma. In an object it takes the next key too.
#[inline(always)]
fn skip_to_next_value(input: &mut &[u8], nesting: &mut ShallowNesting) -> Result<(), State> {
    loop {
        match (*input, nesting.is_in_object()) {
            ([b',', b'"', rest @ ..], true) => {
                *input = rest;
                return skip_rest_of_key(input);
            }
            ([b',', rest @ ..], false) => {
                *input = rest;
                return Ok(());
            }
            ([b'}', rest @ ..], true) | ([b']', rest @ ..], false) => {
                nesting.pop().ok_or(State::CommaOrClose)?;
                *input = rest;
            }
            _ => return Err(State::CommaOrClose),
        }
    }
}

#[inline(always)]
fn skip_rest_of_key(input: &mut &[u8]) -> Result<(), State> {
    skip_past_quote(input, State::RestOfKey)?;
    *input = input.strip_prefix(b":").ok_or(State::Colon)?;
    Ok(())
}

#[inline(always)]
fn skip_past_quote(input: &mut &[u8], otherwise: State) -> Result<(), State> {
    while let Some((block, rest)) = input.split_first_chunk() {
        match first_stop(block) {
            None => *input = rest,
            Some(stop) if block[stop] == b'"' => {
                *input = &input[stop + 1..];
                return Ok(());
            }
            // managedFields has these in most of its keys.
            Some(stop) if input[stop..].starts_with(b"\\\"") => *input = &input[stop + 2..],
            Some(_) => break,
        }
    }
    Err(otherwise)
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
