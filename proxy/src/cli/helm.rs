//! Helm drops what a post-renderer writes to stderr, so under Helm it is repeated where the user is looking.

use std::{
    env,
    fmt::Display,
    fs::{self, File},
    io::Write,
    os::unix::process::parent_id,
    sync::LazyLock,
};

/// Enough for a wrapper script with a pipe in it.
const ANCESTORS: usize = 3;
/// Longer than Helm's own error line.
const ROOM_FOR_HELM: usize = 400;

static HELM: LazyLock<Option<u32>> = LazyLock::new(find_helm);
static USER: LazyLock<Option<File>> = LazyLock::new(open);

pub(super) fn is_running_us() -> bool {
    HELM.is_some()
        || env::var_os("HELM_PLUGIN_NAME").is_some_and(|name| name == "webhook-auth-proxy")
}

pub(super) fn repeat(line: impl Display) {
    if let Some(mut user) = USER.as_ref() {
        let _ = writeln!(user, "{line}");
    }
}

/// Helm's own stderr where there is a /proc, which a CI job sees too, and else the terminal.
fn open() -> Option<File> {
    let target = |process: &str| fs::read_link(format!("/proc/{process}/fd/2")).ok();
    let is_heard = HELM.is_some_and(|pid| target(&pid.to_string()) == target("self"));
    if is_heard || !is_running_us() {
        return None;
    }
    let append = |path: &str| File::options().append(true).open(path).ok();
    let mut file = HELM
        .and_then(|pid| append(&format!("/proc/{pid}/fd/2")))
        .or_else(|| append("/dev/tty"))?;
    // In a plain file Helm goes on writing at its own offset, over whatever was appended there.
    if file.metadata().is_ok_and(|metadata| metadata.is_file()) {
        let _ = writeln!(file, "{:ROOM_FOR_HELM$}", "");
    }
    Some(file)
}

fn find_helm() -> Option<u32> {
    let field = |pid: u32, name: &str| {
        let status = fs::read_to_string(format!("/proc/{pid}/status")).ok()?;
        let value = status.lines().find_map(|line| line.strip_prefix(name))?;
        Some(value.trim().to_owned())
    };
    // Such as helm, helm3 or helm-v4.2.
    let is_helm = |name: String| {
        let version = name.strip_prefix("helm");
        version.is_some_and(|version| {
            version
                .chars()
                .all(|c| c.is_ascii_digit() || "-_.v".contains(c))
        })
    };
    std::iter::successors(Some(parent_id()), |&pid| field(pid, "PPid:")?.parse().ok())
        .take(ANCESTORS)
        .find(|&pid| field(pid, "Name:").is_some_and(is_helm))
}
