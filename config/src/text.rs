use std::borrow::Cow;

/// Text as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark (PowerShell's `>`).
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    let (text, encoding, is_malformed) = encoding_rs::UTF_8.decode(bytes);
    if is_malformed {
        let valid = text
            .chars()
            .take_while(|&c| c != char::REPLACEMENT_CHARACTER);
        let line = 1 + valid.filter(|&c| c == '\n').count();
        return Err(format!(
            "line {line} is not valid {}. Save the file as UTF-8",
            encoding.name()
        ));
    }
    Ok(text)
}

/// Names the first few lines that have a no-break space outside a comment. Text pasted from a web page has them, unseen.
pub fn no_break_space_advice(yaml: &str, first_line: usize) -> Option<String> {
    let has_one = |line: &str| {
        let before_comment = line.split(" #").next().unwrap_or(line);
        !line.starts_with('#') && before_comment.contains('\u{A0}')
    };
    let places: Vec<_> = yaml
        .lines()
        .flat_map(|line| line.split('\r'))
        .zip(first_line..)
        .filter(|(line, _)| has_one(line))
        .map(|(_, number)| format!("line {number}"))
        .take(10)
        .collect();
    (!places.is_empty()).then(|| {
        format!(
            "there is a no-break space on {}. YAML reads it as a letter, so unless you mean it, replace it with a plain space",
            places.join(", ")
        )
    })
}

#[cfg(test)]
mod tests {
    use super::decode_text;

    #[test]
    fn a_byte_order_mark_picks_the_encoding_and_is_dropped() {
        for bytes in [
            &b"\xC3\xA9"[..],
            b"\xEF\xBB\xBF\xC3\xA9",
            b"\xFF\xFE\xE9\0",
            b"\xFE\xFF\0\xE9",
        ] {
            assert_eq!(decode_text(bytes).as_deref(), Ok("é"));
        }
    }

    #[test]
    fn a_bad_byte_is_named_by_its_line() {
        for (bytes, start) in [
            (&b"a\nb\xE9\nc"[..], "line 2 is not valid UTF-8"),
            (b"\xFF\xFEa\0b", "line 1 is not valid UTF-16"),
        ] {
            assert!(decode_text(bytes).is_err_and(|error| error.starts_with(start)));
        }
    }
}
