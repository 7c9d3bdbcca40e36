//! The commands that people will paste, taken from the manual's pages.

use std::process::Command;

use crate::{Volume, binary, read};

/// The `sh` blocks of a page.
pub fn scripts(page: &str) -> Vec<String> {
    blocks(&read(page))
}

/// The `sh` blocks from a heading, given with its `#` signs, to the next one of that level.
#[track_caller]
pub fn scripts_under(page: &str, heading: &str) -> Vec<String> {
    let text = read(page);
    let (level, _) = heading.split_once(' ').unwrap();
    let (_, rest) = text.split_once(&format!("\n{heading}\n")).expect(heading);
    blocks(rest.split(&format!("\n{level} ")).next().unwrap())
}

fn blocks(text: &str) -> Vec<String> {
    text.split("```sh\n")
        .skip(1)
        .map(|block| block.split("```").next().unwrap().to_owned())
        .collect()
}

/// Makes `ca.crt`, `ca.key`, `client.crt` and `client.key`.
pub fn client_certificate_script() -> String {
    scripts_under("docs/self-managed.md", "## Set it up").remove(0)
}

/// With the binary on PATH.
pub fn shell(script: &str, directory: &Volume) -> Command {
    let path = format!(
        "{}:{}",
        binary().parent().unwrap().display(),
        std::env::var("PATH").unwrap()
    );
    let mut bash = Command::new("bash");
    bash.args(["-euo", "pipefail", "-c", script])
        .current_dir(directory.path(""))
        .env("PATH", path);
    bash
}
