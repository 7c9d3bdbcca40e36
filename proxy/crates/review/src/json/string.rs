//! Strings, which are most of a review's bytes.

use wide::i8x16;

use super::{Stop, consume, peek};

/// How many bytes are searched at once.
pub(super) const BLOCK: usize = 16;

/// How much of an escape is still to come.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
pub(super) enum Escape {
    #[default]
    Nothing,
    Letter,
    HexDigits(u8),
}

/// Four lookups take half the instructions of four range checks, and Go writes every `<` as `\u003c`.
static IS_HEX: [bool; 256] = {
    let mut table = [false; 256];
    let mut byte = 0;
    while byte < table.len() {
        table[byte] = (byte as u8).is_ascii_hexdigit();
        byte += 1;
    }
    table
};

/// Stops before the closing quote.
#[inline(always)]
pub(super) fn skip_to_quote(input: &mut &[u8], escape: &mut Escape) -> Result<(), Stop> {
    if *escape != Escape::Nothing {
        skip_escape_bytewise(input, escape)?;
    }
    loop {
        skip_plain(input);
        match peek(input)? {
            b'"' => return Ok(()),
            b'\\' => skip_escapes(input, escape)?,
            _ => return Err(Stop::Unexpected),
        }
    }
}

/// Stops before a quote, a backslash or a control character.
#[inline(always)]
fn skip_plain(input: &mut &[u8]) {
    while let Some((block, rest)) = input.split_first_chunk() {
        if let Some(stop) = first_stop(block) {
            *input = &input[stop..];
            return;
        }
        *input = rest;
    }
    while let [byte, rest @ ..] = input
        && !matches!(byte, b'"' | b'\\' | ..=0x1F)
    {
        *input = rest;
    }
}

/// The place of the first quote, backslash or control character.
#[inline(always)]
pub(super) fn first_stop(block: &[u8; BLOCK]) -> Option<usize> {
    let block = i8x16::from_array(block.map(u8::cast_signed));
    let backslashes = block.simd_eq(i8x16::splat(0x5C));
    // This maps the control characters and the quote, and nothing else, to the 33 highest signed bytes.
    let quotes_and_controls = (block ^ i8x16::splat(0x7D)).simd_gt(i8x16::splat(i8::MAX - 33));
    let stops = (backslashes | quotes_and_controls).to_bitmask() as u16;
    (stops != 0).then(|| stops.trailing_zeros() as usize)
}

/// Skips as many as stand side by side.
#[inline(always)]
fn skip_escapes(input: &mut &[u8], escape: &mut Escape) -> Result<(), Stop> {
    while let [b'\\', after_backslash @ ..] = input {
        match after_backslash {
            [b'u', a, b, c, d, rest @ ..] if is_hex(*a) & is_hex(*b) & is_hex(*c) & is_hex(*d) => {
                *input = rest;
            }
            [letter, rest @ ..] if is_whole_escape(*letter) => *input = rest,
            // It is cut short, or wrong.
            _ => {
                *escape = consume(input, Escape::Letter);
                skip_escape_bytewise(input, escape)?;
            }
        }
    }
    Ok(())
}

#[inline(always)]
fn skip_escape_bytewise(input: &mut &[u8], escape: &mut Escape) -> Result<(), Stop> {
    while *escape != Escape::Nothing {
        let next = match (*escape, peek(input)?) {
            (Escape::Letter, b'u') => Escape::HexDigits(4),
            (Escape::Letter, letter) if is_whole_escape(letter) => Escape::Nothing,
            (Escape::HexDigits(1), digit) if is_hex(digit) => Escape::Nothing,
            (Escape::HexDigits(left), digit) if is_hex(digit) => Escape::HexDigits(left - 1),
            _ => return Err(Stop::Unexpected),
        };
        *escape = consume(input, next);
    }
    Ok(())
}

fn is_hex(byte: u8) -> bool {
    IS_HEX[usize::from(byte)]
}

fn is_whole_escape(letter: u8) -> bool {
    matches!(
        letter,
        b'"' | b'\\' | b'/' | b'b' | b'f' | b'n' | b'r' | b't'
    )
}
