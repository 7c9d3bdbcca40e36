//! Fitting the process to its container.

use std::{fs, io, num::NonZeroUsize, thread::available_parallelism};

use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::runtime::{Builder, Runtime};

/// One thread for each whole CPU of the container's limit. With no limit it is one, whatever the node has:
/// that serves more calls than any API server makes, and needs no wake-ups between cores.
pub fn runtime(threads: Option<NonZeroUsize>) -> io::Result<Runtime> {
    let cores = available_parallelism().map_or(1, usize::from);
    let threads = threads.map_or_else(|| cpu_limit().unwrap_or(1).clamp(1, cores), usize::from);
    let mut builder = if threads == 1 {
        Builder::new_current_thread()
    } else {
        Builder::new_multi_thread()
    };
    builder.worker_threads(threads).enable_all().build()
}

fn cpu_limit() -> Option<usize> {
    let read = |name: &str| fs::read_to_string(format!("/sys/fs/cgroup/{name}")).ok();
    let cgroup_v1 = || {
        Some(format!(
            "{} {}",
            read("cpu/cpu.cfs_quota_us")?,
            read("cpu/cpu.cfs_period_us")?
        ))
    };
    whole_cpus(&read("cpu.max").or_else(cgroup_v1)?)
}

fn whole_cpus(quota_and_period: &str) -> Option<usize> {
    let mut numbers = quota_and_period
        .split_whitespace()
        .map(|word| word.parse::<usize>().ok());
    numbers.next()??.checked_div(numbers.next()??)
}

/// For the admin port, listeners, files and fetches.
const RESERVED_FILES: usize = 128;

/// As many callers as there are file descriptors for. Each may need a second one, to the webhook.
pub(crate) fn max_open_connections() -> usize {
    let files = getrlimit(Resource::Nofile)
        .current
        .map_or(usize::MAX, |limit| limit as usize);
    files.saturating_sub(RESERVED_FILES) / 2
}

pub(crate) fn warn_of_few_files(max_connections: usize) {
    // Anonymous and authenticated connections each have that limit.
    let (wanted, connections) = (2 * max_connections, max_open_connections());
    if connections < wanted {
        tracing::warn!(
            connections,
            fix = format!(
                "Raise it to {}, or lower limits.maxConnections",
                2 * wanted + RESERVED_FILES
            ),
            "the limit on open files is low, so anonymous connections give way early"
        );
    }
}

/// The usual soft limit, 1024, is below the connection limits.
pub(crate) fn raise_open_file_limit() {
    let maximum = getrlimit(Resource::Nofile).maximum;
    let _ = setrlimit(
        Resource::Nofile,
        Rlimit {
            current: maximum,
            maximum,
        },
    );
}

#[cfg(test)]
mod tests {
    use super::whole_cpus;

    #[test]
    fn both_cgroup_formats_are_read() {
        assert_eq!(whole_cpus("250000 100000\n"), Some(2));
        assert_eq!(whole_cpus("50000\n 100000\n"), Some(0));
        assert_eq!(whole_cpus("max 100000\n"), None);
        assert_eq!(whole_cpus("-1\n 100000\n"), None);
    }
}
