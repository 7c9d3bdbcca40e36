//! The commands. Exit 0 for fine, 1 for a negative verdict or a failure, 2 for wrong usage.
//! Results go to stdout, notes to stderr.

mod admission_config;
mod check;
mod demo;
mod doctor;
mod drain;
mod explain;
mod helm;
mod inject;
mod serve;
mod source;

use std::{
    fmt::Display,
    io::{self, IsTerminal, Read, Write},
    path::{Path, PathBuf},
    process::ExitCode,
};

use clap::{CommandFactory, Parser, Subcommand};
use webhook_auth_proxy_config::decode_text;

use webhook_auth_proxy_kube::manifest::Stream;
use webhook_auth_proxy_sidecar::files;

/// Lets only the Kubernetes API server call an admission webhook
#[derive(Parser)]
#[command(
    name = "webhook-auth-proxy",
    version,
    after_help = "Example:\n  webhook-auth-proxy demo"
)]
struct Cli {
    #[command(subcommand)]
    command: Command,
}

#[derive(Subcommand)]
enum Command {
    Serve(serve::Args),
    Check(check::Args),
    Drain(drain::Args),
    Demo(demo::Args),
    Inject(Box<inject::Args>),
    Uninject(inject::UninjectArgs),
    Explain(explain::Args),
    Doctor(doctor::Args),
    AdmissionConfig(admission_config::Args),
    /// Print the JSON Schema of the configuration file
    #[command(
        after_help = "Example:\n  webhook-auth-proxy schema > webhook-auth-proxy.schema.json"
    )]
    Schema,
    /// Print shell completions
    #[command(after_help = "Example:\n  source <(webhook-auth-proxy completions bash)")]
    Completions {
        shell: clap_complete::Shell,
    },
}

/// `Ok(false)` is a negative verdict that has been printed already.
type Outcome = Result<bool, Failure>;

/// Any command's error. Here, at the top, all that is left to do with it is to print it.
type Failure = Box<dyn std::error::Error + Send + Sync>;

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot write the result: {0}")]
    Stdout(io::Error),
    #[error("cannot read standard input: {0}")]
    Stdin(io::Error),
    #[error("there are no manifests to read. Pipe them in, or use -f FILE")]
    NoManifests,
    #[error("cannot start: {0}")]
    Runtime(io::Error),
}

/// Runs the command line.
pub fn main() -> ExitCode {
    let cli = Cli::try_parse().unwrap_or_else(|error| {
        if error.use_stderr() {
            helm::repeat(&error);
        }
        error.exit()
    });
    let outcome = match cli.command {
        Command::Serve(args) => serve::run(&args),
        Command::Check(args) => check::run(&args),
        Command::Drain(args) => drain::run(&args),
        Command::Demo(args) => demo::run(&args),
        Command::Inject(args) => inject::run(*args),
        Command::Uninject(args) => inject::uninject(&args),
        Command::Explain(args) => explain::run(&args),
        Command::Doctor(args) => doctor::run(&args),
        Command::AdmissionConfig(args) => admission_config::run(&args),
        Command::Schema => print(webhook_auth_proxy_config::json_schema()).map(|()| true),
        Command::Completions { shell } => {
            let mut script = Vec::new();
            clap_complete::generate(
                shell,
                &mut Cli::command(),
                "webhook-auth-proxy",
                &mut script,
            );
            // For bash, clap_complete 4.6 spells a name with hyphens in two ways, and then no flag completes.
            let script = String::from_utf8_lossy(&script);
            print(script.replace(
                "webhook__subcmd__auth__subcmd__proxy",
                "webhook__auth__proxy",
            ))
            .map(|()| true)
        }
    };
    match outcome.inspect_err(|error| note(format_args!("error: {error}"))) {
        Ok(true) => ExitCode::SUCCESS,
        Ok(false) | Err(_) => ExitCode::FAILURE,
    }
}

/// Unlike `print!`, it does not panic when the reader has gone, as `head` does.
fn print(text: impl Display) -> Result<(), Failure> {
    let mut stdout = io::stdout().lock();
    match stdout
        .write_all(text.to_string().as_bytes())
        .and_then(|()| stdout.flush())
    {
        Err(error) if error.kind() != io::ErrorKind::BrokenPipe => Err(Error::Stdout(error).into()),
        _ => Ok(()),
    }
}

fn note(line: impl Display) {
    let _ = writeln!(io::stderr(), "{line}");
    helm::repeat(line);
}

/// A file, or standard input for `-`.
fn read_input(path: &Path) -> Result<Vec<u8>, Failure> {
    if path != Path::new("-") {
        return Ok(files::read(path)?);
    }
    let mut bytes = Vec::new();
    io::stdin().read_to_end(&mut bytes).map_err(Error::Stdin)?;
    Ok(bytes)
}

/// Several files become one stream of documents.
fn read_manifests(paths: &[PathBuf]) -> Result<Vec<u8>, Failure> {
    if paths.contains(&"-".into()) && io::stdin().is_terminal() {
        return Err(Error::NoManifests.into());
    }
    if let [only] = paths {
        return read_input(only);
    }
    let text = |path: &PathBuf| {
        let bytes = read_input(path)?;
        Stream::parse(&bytes).map_err(files::in_file(path))?;
        let text = decode_text(&bytes)?;
        Ok::<_, Failure>(format!(
            "---\n{text}{}",
            if text.ends_with('\n') { "" } else { "\n" }
        ))
    };
    Ok(paths
        .iter()
        .map(text)
        .collect::<Result<String, _>>()?
        .into_bytes())
}

fn block_on<T, E: Into<Failure>>(
    threads: Option<std::num::NonZeroUsize>,
    work: impl Future<Output = Result<T, E>>,
) -> Result<T, Failure> {
    let runtime = webhook_auth_proxy_sidecar::runtime(threads).map_err(Error::Runtime)?;
    let result = runtime.block_on(work);
    // A name lookup that hangs must not hold up the exit.
    runtime.shutdown_background();
    result.map_err(Into::into)
}
