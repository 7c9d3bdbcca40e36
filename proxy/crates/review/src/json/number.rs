//! Numbers, of any length: `-?(0|[1-9][0-9]*)(\.[0-9]+)?([eE][+-]?[0-9]+)?`.

use super::{Stop, consume, peek};

/// The part that was read last.
#[derive(Clone, Copy, Default)]
pub(super) enum Number {
    Minus,
    #[default]
    Zero,
    Integer,
    Point,
    Fraction,
    E,
    ExponentSign,
    Exponent,
}

impl Number {
    #[inline(always)]
    pub(super) fn starting_with(first: u8) -> Option<Self> {
        match first {
            b'-' => Some(Self::Minus),
            b'0' => Some(Self::Zero),
            b'1'..=b'9' => Some(Self::Integer),
            _ => None,
        }
    }

    /// Stops before the first byte that is not part of the number.
    #[inline(always)]
    pub(super) fn skip_rest(&mut self, input: &mut &[u8]) -> Result<(), Stop> {
        use Number::*;
        loop {
            if matches!(self, Integer | Fraction | Exponent) {
                while let [b'0'..=b'9', rest @ ..] = input {
                    *input = rest;
                }
            }
            let next = match (*self, peek(input)?) {
                (Minus, b'0') => Zero,
                (Minus, b'1'..=b'9') => Integer,
                (Zero | Integer, b'.') => Point,
                (Point, b'0'..=b'9') => Fraction,
                (Zero | Integer | Fraction, b'e' | b'E') => E,
                (E, b'+' | b'-') => ExponentSign,
                (E | ExponentSign, b'0'..=b'9') => Exponent,
                (Zero | Integer | Fraction | Exponent, _) => return Ok(()),
                (Minus | Point | E | ExponentSign, _) => return Err(Stop::Unexpected),
            };
            *self = consume(input, next);
        }
    }
}
