//! What every command shares. Exit 0 for fine, 1 for a negative verdict or a failure, 2 for wrong
//! usage. Results go to stdout, notes to stderr.

use std::{
    fmt::{Arguments, Display},
    io::{self, Read, Write},
    num::NonZeroUsize,
    path::Path,
    process::ExitCode,
};

use webhook_auth_proxy_sidecar::files;

/// `Ok(false)` is a negative verdict that has been printed already.
pub type Outcome = Result<bool, Failure>;

/// Any command's error. Here, at the top, all that is left to do with it is to print it.
pub type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot write the result: {0}")]
    Stdout(io::Error),
    #[error("cannot read standard input: {0}")]
    Stdin(io::Error),
    #[error("cannot start: {0}")]
    Runtime(io::Error),
}

/// Tells the user of a failure through `note`.
pub fn exit_code(outcome: Outcome, note: impl Fn(Arguments<'_>)) -> ExitCode {
    match outcome.inspect_err(|error| note(format_args!("error: {error}"))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}

/// Unlike `print!`, it does not panic when the reader has gone, as `head` does.
pub fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.to_string().as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Stdout(error).into()),
        _ => Ok(()),
    }
}

/// One line on stderr.
pub fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
}

/// A file, or standard input for `-`.
pub fn read_input(path: &Path) -> Result<Vec<u8>, Failure> {
    if path != Path::new("-") {
        return Ok(files::read(path)?);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(Error::Stdin)?;
    Ok(bytes)
}

pub fn block_on<T, E: Into<Failure>>(
    threads: Option<NonZeroUsize>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let runtime = webhook_auth_proxy_sidecar::runtime(threads).map_err(Error::Runtime)?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map_err(Into::into)
}
