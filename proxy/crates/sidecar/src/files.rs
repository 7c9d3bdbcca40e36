//! Reading mounted files, with errors that name them.

use std::{error::Error, fs, path::Path};

use webhook_auth_proxy_config::decode_text;

pub fn read(path: &Path) -> Result<Vec<u8>, String> {
    fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))
}

/// A file with one word in it, such as a token.
pub fn read_word(path: &Path) -> Result<String, String> {
    match decode_text(&read(path)?).map_err(in_file(path))?.trim() {
        "" => Err(format!("{} is empty", path.display())),
        word => Ok(word.to_owned()),
    }
}

/// For `map_err`: says which file a problem is in.
pub fn in_file<E: std::fmt::Display>(path: &Path) -> impl Fn(E) -> String {
    move |problem| format!("{}: {problem}", path.display())
}

/// An error with all its causes. The outermost alone is often just "error sending request".
pub fn causes(error: &(dyn Error + 'static)) -> String {
    let chain = std::iter::successors(Some(error), |&error| error.source());
    chain
        .map(ToString::to_string)
        .collect::<Vec<_>>()
        .join(": ")
}
