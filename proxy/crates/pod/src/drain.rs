//! `drain` signals the `serve` of its own container. With no port or socket involved, nothing else can ask for it.

use std::{
    fs,
    os::unix::{ffi::OsStrExt, fs::MetadataExt},
    path::{Path, PathBuf},
};

use rustix::process::{Pid, Signal, kill_process};

use crate::console::{Outcome, print};

/// Start closing connections while still serving: the sidecar's preStop
#[derive(clap::Args)]
#[command(
    after_help = "Example:\n  lifecycle: {preStop: {exec: {command: [/webhook-auth-proxy, drain]}}}"
)]
pub struct Args {
    /// Where several proxies run side by side: the one that was started with this file
    #[arg(long, value_name = "FILE")]
    config: Option<PathBuf>,
}

#[derive(Debug, thiserror::Error)]
enum Error {
    #[error("cannot list /proc: {0}")]
    NoProcessList(std::io::Error),
    #[error("cannot signal `serve`: {0}")]
    Signal(rustix::io::Errno),
    #[error("no `serve` is running here. Run `drain` inside the sidecar's container")]
    NoServer,
    #[error("several proxies are running here. Pick one with --config FILE")]
    SeveralServers,
}

pub(super) fn run(args: &Args) -> Outcome {
    let processes = fs::read_dir("/proc").map_err(Error::NoProcessList)?;
    let pids = processes.filter_map(|entry| entry.ok()?.file_name().to_str()?.parse().ok());
    let found: Vec<_> = pids
        .filter(|&pid| is_our_server(pid, args.config.as_deref()))
        .filter_map(Pid::from_raw)
        .collect();
    match found.as_slice() {
        [server] => kill_process(*server, Signal::USR1).map_err(Error::Signal)?,
        [] => return Err(Error::NoServer.into()),
        _ => return Err(Error::SeveralServers.into()),
    }
    print("draining\n").map(|()| true)
}

fn is_our_server(pid: i32, config: Option<&Path>) -> bool {
    let shares = |entry: &str| {
        let identity = |process: &str| {
            fs::metadata(format!("/proc/{process}/{entry}"))
                .ok()
                .map(|file| (file.dev(), file.ino()))
        };
        identity(&pid.to_string()).is_some_and(|theirs| Some(theirs) == identity("self"))
    };
    let command_line = fs::read(format!("/proc/{pid}/cmdline")).unwrap_or_default();
    let mut arguments = command_line.split(|&byte| byte == 0).skip(1);
    let is_config = |argument: &[u8], path: &Path| {
        argument.strip_prefix(b"--config=").unwrap_or(argument) == path.as_os_str().as_bytes()
    };
    arguments.next() == Some(b"serve")
        && config.is_none_or(|path| arguments.any(|argument| is_config(argument, path)))
        && shares("exe")
        && shares("ns/mnt")
}
