use std::borrow::Cow;

/// Text as editors and shells save it: UTF-8, or UTF-16 with a byte-order mark (PowerShell's `>`).
pub fn decode_text(bytes: &[u8]) -> Result<Cow<'_, str>, String> {
    match bytes {
        [0xFF, 0xFE, rest @ ..] => utf16(rest, u16::from_le_bytes),
        [0xFE, 0xFF, rest @ ..] => utf16(rest, u16::from_be_bytes),
        [0xEF, 0xBB, 0xBF, rest @ ..] | rest => {
            str::from_utf8(rest).map(Cow::Borrowed).map_err(|error| {
                let line = 1 + rest
                    .iter()
                    .take(error.valid_up_to())
                    .filter(|&&byte| byte == b'\n')
                    .count();
                format!("line {line} is not valid UTF-8. Save the file as UTF-8")
            })
        }
    }
}

fn utf16(bytes: &[u8], unit: fn([u8; 2]) -> u16) -> Result<Cow<'static, str>, String> {
    let (pairs, rest) = bytes.as_chunks();
    match char::decode_utf16(pairs.iter().copied().map(unit)).collect() {
        Ok(text) if rest.is_empty() => Ok(Cow::Owned(text)),
        _ => Err("the file starts as UTF-16 but is not valid UTF-16. Save it as UTF-8".into()),
    }
}
