use std::{
    env,
    io::Write,
    path::PathBuf,
    process::{Command, Stdio},
};

use crate::assert_contains;

/// The full command: `$WEBHOOK_AUTH_PROXY`, or the one that cargo built for this test.
pub fn binary() -> PathBuf {
    let beside_the_test = || {
        env::current_exe()
            .unwrap()
            .ancestors()
            .nth(2)
            .unwrap()
            .join("webhook-auth-proxy")
    };
    let path = env::var_os("WEBHOOK_AUTH_PROXY").map_or_else(beside_the_test, PathBuf::from);
    assert!(
        path.exists(),
        "{} is not built; use integration/run",
        path.display()
    );
    path
}

/// What runs the commands of a pod: `$WEBHOOK_AUTH_SIDECAR`, such as the slim binary, or the full one.
pub fn sidecar_binary() -> PathBuf {
    env::var_os("WEBHOOK_AUTH_SIDECAR").map_or_else(binary, PathBuf::from)
}

#[derive(Debug)]
pub struct Ran {
    pub code: i32,
    pub stdout: String,
    pub stderr: String,
}

pub fn cli(args: &[&str], stdin: impl AsRef<[u8]>) -> Ran {
    let program = match args {
        ["serve" | "check" | "drain" | "explain", ..] => sidecar_binary(),
        _ => binary(),
    };
    run(Command::new(program).args(args), stdin)
}

pub fn run(command: &mut Command, stdin: impl AsRef<[u8]>) -> Ran {
    let spawned = command
        .stdin(Stdio::piped())
        .stdout(Stdio::piped())
        .stderr(Stdio::piped())
        .spawn();
    let mut child = spawned.unwrap_or_else(|error| {
        panic!("cannot run {command:?}: {error}; integration/run installs it")
    });
    let (mut pipe, input) = (child.stdin.take().unwrap(), stdin.as_ref().to_vec());
    std::thread::spawn(move || pipe.write_all(&input));
    let output = child.wait_with_output().unwrap();
    let text = |bytes| String::from_utf8_lossy(bytes).into_owned();
    Ran {
        code: output.status.code().expect("ended by a signal"),
        stdout: text(&output.stdout),
        stderr: text(&output.stderr),
    }
}

impl Ran {
    #[track_caller]
    pub fn succeeds(self) -> String {
        assert_eq!(self.code, 0, "{}\n{}", self.stdout, self.stderr);
        self.stdout
    }

    /// Exit 1, nothing on stdout, and these parts on stderr.
    #[track_caller]
    pub fn fails_with(self, parts: &[&str]) {
        assert_eq!(
            (self.code, self.stdout.as_str()),
            (1, ""),
            "{}",
            self.stderr
        );
        assert_contains(&self.stderr, parts);
    }
}
