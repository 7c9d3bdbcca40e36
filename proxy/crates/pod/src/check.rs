use std::{fmt::Arguments, path::PathBuf};

use webhook_auth_proxy_config::Config;

use crate::console::{Outcome, print};
use webhook_auth_proxy_sidecar::{ConfigFile, preflight};

/// Validate a configuration with the loader that `serve` uses
#[derive(clap::Args)]
#[command(after_help = "Example:\n  webhook-auth-proxy check --config config.yaml")]
pub struct Args {
    /// The configuration. Files that it names and that exist only in the pod are warnings
    #[arg(long, value_name = "FILE")]
    config: PathBuf,
}

pub(super) fn run(args: &Args, note: impl Fn(Arguments<'_>)) -> Outcome {
    let config = ConfigFile::open(&args.config)?;
    let files = preflight(&config);
    for warning in &config.warnings {
        note(format_args!("warning: {warning}"));
    }
    for path in &files.absent {
        note(format_args!(
            "warning: {} is missing or empty here. Make sure that the pod has it",
            path.display()
        ));
    }
    for error in &files.errors {
        note(format_args!("error: {error}"));
    }
    if files.errors.is_empty() {
        print(summary(&config))?;
    }
    Ok(files.errors.is_empty())
}

fn summary(config: &Config) -> String {
    let routes = config
        .routes
        .iter()
        .map(|route| format!("  {:<10}  {route}\n", route.kind));
    format!(
        "valid, in {} mode, with these routes:\n{}",
        config.mode,
        routes.collect::<String>()
    )
}
