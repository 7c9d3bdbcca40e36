//! JSON's grammar as Go's `json.Valid` has it, checked piece by piece. Nothing here knows a review.
//!
//! Like Go, it takes any byte in a string but a control character, whether or not it is UTF-8.

mod compact;
mod nesting;
mod number;
mod string;
#[cfg(test)]
mod tests;

use self::{
    nesting::{Container, Nesting},
    number::Number,
    string::Escape,
};
use super::ScanError;

/// Is told of the document, and of the members of each object that it enters. The rest is only checked.
///
/// Strings come as they are written, without their quotes.
pub(super) trait Reader {
    /// A value starts with this byte. Returns whether to enter it, if it is an object.
    fn value(&mut self, first: u8) -> Result<bool, ScanError>;
    /// The input ran out within a key or a string.
    fn part(&mut self, part: &[u8]);
    fn key(&mut self, last_part: &[u8]) -> Result<(), ScanError>;
    fn string(&mut self, last_part: &[u8]) -> Result<(), ScanError>;
    fn leave(&mut self);
}

/// What comes next.
#[derive(Clone, Copy, Default, PartialEq, Eq)]
enum State {
    CommaOrClose,
    KeyOrClose,
    Key,
    RestOfKey,
    Colon,
    ValueOrClose,
    #[default]
    Value,
    RestOfString,
    RestOfNumber,
    RestOfLiteral,
}

/// Why a step did not reach the next state.
enum Stop {
    OutOfInput,
    /// The first byte of the remaining input cannot stand there.
    Unexpected,
    Failed(ScanError),
}

impl From<ScanError> for Stop {
    fn from(error: ScanError) -> Self {
        Self::Failed(error)
    }
}

#[derive(Default)]
pub(super) struct Parser {
    state: State,
    nesting: Nesting,
    /// How many of the open containers, from the outermost, the reader has entered.
    entered: usize,
    escape: Escape,
    number: Number,
    rest_of_literal: &'static [u8],
    bytes_fed: u64,
}

impl Parser {
    pub(super) fn feed(&mut self, piece: &[u8], reader: &mut impl Reader) -> Result<(), ScanError> {
        let (mut input, mut state) = (piece, self.state);
        let Err(stop) = self.run(&mut state, &mut input, reader);
        self.state = state;
        self.bytes_fed += (piece.len() - input.len()) as u64;
        match stop {
            Stop::OutOfInput => Ok(()),
            Stop::Unexpected => Err(ScanError::Syntax {
                offset: self.bytes_fed,
            }),
            Stop::Failed(error) => Err(error),
        }
    }

    pub(super) fn is_closed(&self) -> bool {
        self.state == State::CommaOrClose && self.nesting.depth() == 0
    }

    /// The steps stand in the order of a member, `,"key":"value"`, so each falls into the next.
    /// A `match` would cost an indirect jump for every token.
    #[inline(always)]
    fn run(
        &mut self,
        state: &mut State,
        input: &mut &[u8],
        reader: &mut impl Reader,
    ) -> Result<std::convert::Infallible, Stop> {
        loop {
            while *state == State::CommaOrClose {
                *state = self.comma_or_close(input, reader)?;
            }
            if matches!(state, State::Key | State::KeyOrClose) {
                *state = match peek_token(input)? {
                    b'"' => consume(input, State::RestOfKey),
                    b'}' if *state == State::KeyOrClose => self.close(input, reader),
                    _ => return Err(Stop::Unexpected),
                };
            }
            if *state == State::RestOfKey {
                if let Some(key) = self.rest_of_string(input, reader)? {
                    reader.key(key)?;
                }
                *state = State::Colon;
            }
            if *state == State::Colon {
                *state = match peek_token(input)? {
                    b':' => consume(input, State::Value),
                    _ => return Err(Stop::Unexpected),
                };
            }
            if *state == State::Value {
                let skip = |nesting: &mut _| compact::skip_values(input, nesting);
                if let Some(skipped) = self.nesting.with_shallow(self.entered + 1, skip) {
                    (*input, *state) = skipped;
                }
            }
            if matches!(state, State::Value | State::ValueOrClose) {
                *state = match peek_token(input)? {
                    b']' if *state == State::ValueOrClose => self.close(input, reader),
                    first => self.value(first, input, reader)?,
                };
            }
            if *state == State::RestOfString {
                if let Some(string) = self.rest_of_string(input, reader)? {
                    reader.string(string)?;
                }
                *state = State::CommaOrClose;
            }
            if *state == State::RestOfNumber {
                self.number.skip_rest(input)?;
                *state = State::CommaOrClose;
            }
            if *state == State::RestOfLiteral {
                self.rest_of_literal(input)?;
                *state = State::CommaOrClose;
            }
        }
    }

    fn is_reading(&self) -> bool {
        self.nesting.depth() == self.entered
    }

    #[inline(always)]
    fn comma_or_close(
        &mut self,
        input: &mut &[u8],
        reader: &mut impl Reader,
    ) -> Result<State, Stop> {
        match (peek_token(input)?, self.nesting.innermost()) {
            (b',', Some(Container::Object)) => Ok(consume(input, State::Key)),
            (b',', Some(Container::Array)) => Ok(consume(input, State::Value)),
            (b'}', Some(Container::Object)) | (b']', Some(Container::Array)) => {
                Ok(self.close(input, reader))
            }
            _ => Err(Stop::Unexpected),
        }
    }

    #[inline(always)]
    fn close(&mut self, input: &mut &[u8], reader: &mut impl Reader) -> State {
        if self.is_reading() {
            self.entered -= 1;
            reader.leave();
        }
        self.nesting.pop();
        consume(input, State::CommaOrClose)
    }

    #[inline(always)]
    fn value(
        &mut self,
        first: u8,
        input: &mut &[u8],
        reader: &mut impl Reader,
    ) -> Result<State, Stop> {
        let is_reading = self.is_reading();
        let next = match first {
            b'"' => State::RestOfString,
            b'{' => {
                self.nesting.push(Container::Object)?;
                State::KeyOrClose
            }
            b'[' => {
                self.nesting.push(Container::Array)?;
                State::ValueOrClose
            }
            b't' => self.start_literal(b"rue"),
            b'f' => self.start_literal(b"alse"),
            b'n' => self.start_literal(b"ull"),
            _ => {
                self.number = Number::starting_with(first).ok_or(Stop::Unexpected)?;
                State::RestOfNumber
            }
        };
        if is_reading && reader.value(first)? {
            self.entered += 1;
        }
        Ok(consume(input, next))
    }

    /// Returns the string's last part, if the reader is to see it.
    #[inline(always)]
    fn rest_of_string<'a>(
        &mut self,
        input: &mut &'a [u8],
        reader: &mut impl Reader,
    ) -> Result<Option<&'a [u8]>, Stop> {
        let start = *input;
        if let Err(stop) = string::skip_to_quote(input, &mut self.escape) {
            if self.is_reading() {
                reader.part(start);
            }
            return Err(stop);
        }
        let part = self
            .is_reading()
            .then(|| &start[..start.len() - input.len()]);
        Ok(consume(input, part))
    }

    fn start_literal(&mut self, rest: &'static [u8]) -> State {
        self.rest_of_literal = rest;
        State::RestOfLiteral
    }

    #[inline(always)]
    fn rest_of_literal(&mut self, input: &mut &[u8]) -> Result<(), Stop> {
        while let [expected, rest @ ..] = self.rest_of_literal {
            if peek(input)? != *expected {
                return Err(Stop::Unexpected);
            }
            self.rest_of_literal = consume(input, rest);
        }
        Ok(())
    }
}

#[inline(always)]
fn peek(input: &[u8]) -> Result<u8, Stop> {
    input.first().copied().ok_or(Stop::OutOfInput)
}

/// Skips whitespace, and returns the byte after it.
#[inline(always)]
fn peek_token(input: &mut &[u8]) -> Result<u8, Stop> {
    loop {
        let byte = peek(input)?;
        // The API server writes no whitespace, so the first comparison settles it.
        if byte > b' ' || !matches!(byte, b' ' | b'\t' | b'\n' | b'\r') {
            return Ok(byte);
        }
        *input = &input[1..];
    }
}

/// Steps over the byte that was peeked at, on the way to `next`.
#[inline(always)]
fn consume<T>(input: &mut &[u8], next: T) -> T {
    *input = &input[1..];
    next
}
