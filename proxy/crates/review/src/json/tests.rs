use serde::de::IgnoredAny;

use super::*;

struct EntersNothing;

impl Reader for EntersNothing {
    fn value(&mut self, _: u8) -> Result<bool, ScanError> {
        Ok(false)
    }
    fn part(&mut self, _: &[u8]) {}
    fn key(&mut self, _: &[u8]) -> Result<(), ScanError> {
        Ok(())
    }
    fn string(&mut self, _: &[u8]) -> Result<(), ScanError> {
        Ok(())
    }
    fn leave(&mut self) {}
}

/// Parses it whole and byte by byte, which must come to the same. Only the first can take the fast lane.
fn parse(json: &[u8]) -> Result<(), ScanError> {
    // The lane leaves an input's last bytes to the parser.
    let padded = [json, &[b' '; 2 * string::BLOCK]].concat();
    let [whole, bytewise] = [usize::MAX, 1].map(|piece_size| {
        let mut parser = Parser::default();
        for piece in padded.chunks(piece_size) {
            parser.feed(piece, &mut EntersNothing)?;
        }
        parser.is_closed().then_some(()).ok_or(ScanError::Truncated)
    });
    assert_eq!(whole, bytewise, "{}", json.escape_ascii());
    whole
}

/// Tries every sequence of up to `length` symbols between `open` and `close`. Returns how many are JSON.
fn agree_with_serde_json(open: &str, symbols: &[&str], length: usize, close: &str) -> usize {
    let json = format!("{open}{close}");
    let is_valid = serde_json::from_str::<IgnoredAny>(&json).is_ok();
    assert_eq!(parse(json.as_bytes()).is_ok(), is_valid, "{json}");
    let mut valid = usize::from(is_valid);
    if length > 0 {
        for symbol in symbols {
            valid += agree_with_serde_json(&format!("{open}{symbol}"), symbols, length - 1, close);
        }
    }
    valid
}

#[test]
fn every_short_structure_is_judged_as_by_serde_json() {
    let symbols = ["{", "}", "[", "]", ",", ":", "\"k\"", "null"];
    assert!(agree_with_serde_json("[", &symbols, 5, "]") > 30);
    // The lane starts at an array's second value.
    assert!(agree_with_serde_json("[0,", &symbols, 5, "]") > 30);
    assert!(agree_with_serde_json("{\"k\":", &symbols, 5, "}") > 15);
}

#[test]
fn every_short_number_is_judged_as_by_serde_json() {
    let symbols = ["0", "9", "-", "+", ".", "e", "E", " "];
    assert!(agree_with_serde_json("[", &symbols, 5, "]") > 500);
    assert!(agree_with_serde_json("[0,", &symbols, 5, "]") > 500);
}

#[test]
fn every_short_escape_is_judged_as_by_serde_json() {
    let symbols = ["\\", "\\u", "u", "d8", "F", "g", "n", "\""];
    assert!(agree_with_serde_json("[\"", &symbols, 5, "\"]") > 500);
    assert!(agree_with_serde_json("[0,\"", &symbols, 5, "\"]") > 500);
    assert!(agree_with_serde_json("[0,{\"", &symbols, 5, "\":0}]") > 500);
}

#[test]
fn each_byte_is_taken_only_where_go_takes_it() {
    for byte in 0..=u8::MAX {
        let takes = |before: &str, after: &str| {
            parse(&[before.as_bytes(), &[byte], after.as_bytes()].concat()).is_ok()
        };
        assert_eq!(takes("{}", ""), b" \t\r\n".contains(&byte));
        assert_eq!(takes("[tru", "]"), byte == b'e');
        assert_eq!(takes("[\"\\", "\"]"), b"\"\\/bfnrt".contains(&byte));
        assert_eq!(takes("[\"\\u00", "0\"]"), byte.is_ascii_hexdigit());
        // Every lane of a block, and the bytes after the last whole one.
        for before in 0..40 {
            let (before, after) = ("x".repeat(before), "x".repeat(40 - before));
            for (open, close) in [("[", "]"), ("[0,", "]"), ("[0,{", ":0}]")] {
                assert_eq!(
                    takes(&format!("{open}\"{before}"), &format!("{after}\"{close}")),
                    byte >= b' ' && !b"\"\\".contains(&byte)
                );
            }
        }
    }
}

#[test]
fn the_parser_goes_on_wherever_the_fast_lane_runs_out_of_input() {
    let item = r#"{"k:{\"name\":\"a\"}":{},"longer than one block of bytes":[1,true,"x\\",[]],"n":12345678901234567890123}"#;
    let json = format!("[0,{item},{item}]");
    for cut in 0..json.len() {
        let mut parser = Parser::default();
        for piece in [&json[..cut], &json[cut..]] {
            assert_eq!(parser.feed(piece.as_bytes(), &mut EntersNothing), Ok(()));
        }
        assert!(parser.is_closed(), "cut at {cut}");
    }
}

#[test]
fn each_of_ten_thousand_levels_is_closed_by_its_own_bracket() {
    let nested = |levels: usize, wrong: Option<usize>| {
        let is_object = |level: usize| level.is_multiple_of(3);
        let open = (0..levels).map(|level| if is_object(level) { "{\"k\":" } else { "[" });
        let close = (0..levels).rev().map(|level| {
            if is_object(level) == (wrong == Some(level)) {
                "]"
            } else {
                "}"
            }
        });
        parse(
            open.chain(["0"])
                .chain(close)
                .collect::<String>()
                .as_bytes(),
        )
    };
    assert_eq!(nested(10_000, None), Ok(()));
    assert_eq!(nested(10_001, None), Err(ScanError::TooDeep));
    for wrong in 0..200 {
        assert!(matches!(
            nested(200, Some(wrong)),
            Err(ScanError::Syntax { .. })
        ));
    }
}

#[test]
fn a_syntax_error_says_where() {
    assert_eq!(parse(b"[1, 2,]"), Err(ScanError::Syntax { offset: 6 }));
}
