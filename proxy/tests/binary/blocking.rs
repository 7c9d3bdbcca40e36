//! Calls go on while something that the process reads or writes is stuck.

use std::{
    fs,
    io::{self, BufRead, BufReader},
    process::Command,
};

use integration::*;

#[test]
fn a_log_that_nobody_reads_holds_up_neither_calls_nor_the_exit() {
    let stage = Stage::default();
    let config = stage.configure(json!({"log": {"level": "debug"}, "shutdown": {"delay": "0s"}}));
    let (reader, writer) = io::pipe().unwrap();
    let mut command = Command::new(sidecar_binary());
    command.args(["serve", "--config", &config]).env_clear();
    let process = Daemon::start_with_stderr(&mut command, Some(writer.into()));
    // The pipe stays open to the end, but is not read past this line.
    let mut lines = BufReader::new(reader).lines().map(Result::unwrap);
    let listening = lines.find(|line| line.contains("\"listening\"")).unwrap();
    let listening: serde_json::Value = serde_json::from_str(&listening).unwrap();
    let address = |key: &str| listening[key].as_str().unwrap().parse().unwrap();
    let mut proxy = Proxy {
        process,
        addresses: vec![address("listen")],
        admin: address("admin"),
        client: Client::new(&stage.ca.pem()),
    }
    .ready();

    let dropped = |proxy: &Proxy| proxy.metric("log_lines_dropped_total", &[]);
    assert_eq!(dropped(&proxy), 0.0);
    let (mut connection, call) = (proxy.connect(), stage.call());
    let is_full = (0..200).any(|_| {
        for _ in 0..100 {
            assert_eq!(connection.send(&call).verdict(), "ok");
        }
        dropped(&proxy) > 0.0
    });
    assert!(is_full, "no line was dropped");
    assert_eq!(connection.send(&call).verdict(), "ok");
    drop(connection);
    proxy.process.terminate();
    assert_eq!(proxy.process.exit_code(), Some(0));
}

/// Puts a FIFO with no writer in the file's place, and waits until the proxy has given up on it.
fn hang(stage: &Stage, proxy: &Proxy, file: &str) {
    let fifo = stage.files.path("fifo");
    assert!(
        Command::new("mkfifo")
            .arg(&fifo)
            .status()
            .unwrap()
            .success()
    );
    fs::rename(fifo, stage.files.path(file)).unwrap();
    eventually("the hung read is reported", || {
        assert_eq!(proxy.verdict(&stage.call()), "ok");
        let status = proxy.admin("/status").body;
        status.contains(&format!("{file}: the read hangs"))
    });
}

#[test]
fn a_key_file_that_hangs_keeps_its_keys_and_is_read_once() {
    let stage = Stage::default();
    let jwks = json!({"keys": [stage.key.jwk()]}).to_string();
    stage.files.put("keys.json", &jwks);
    let proxy =
        stage.start(json!({"issuers": [{"issuer": stage.issuer.url, "jwksFile": "keys.json"}]}));
    hang(&stage, &proxy, "keys.json");

    let tasks = format!("/proc/{}/task", proxy.process.pid());
    let threads = || fs::read_dir(&tasks).unwrap().count();
    let failures = || proxy.metric("key_fetches_total", &["failure"]);
    let (threads_before, failures_before) = (threads(), failures());
    eventually("it has tried again", || failures() >= failures_before + 4.0);
    // The reloader and the fetch may each need one at the same moment.
    assert!(threads() <= threads_before + 2);

    fs::write(stage.files.path("mended"), jwks).unwrap();
    fs::rename(stage.files.path("mended"), stage.files.path("keys.json")).unwrap();
    eventually("the file that took its place is read", || {
        proxy.status()["keys"][0]["error"].is_null()
    });
}

#[test]
fn files_that_hang_hold_up_neither_probes_nor_the_exit() {
    let stage = Stage::default();
    let mut proxy =
        stage.start(json!({"limits": {"keyRefreshInterval": "1s"}, "shutdown": {"delay": "0s"}}));
    hang(&stage, &proxy, "ca.crt");
    hang(&stage, &proxy, "tls.crt");
    assert_eq!(proxy.admin("/livez").status, 200);
    assert_eq!(proxy.admin("/readyz").status, 200);
    proxy.process.terminate();
    assert_eq!(proxy.process.exit_code(), Some(0));
    assert_eq!(proxy.logged("stopped").len(), 1);
}
