//! The reloader, with files in memory and a clock that the test sets.

use std::{cell::RefCell, collections::HashMap, io, path::PathBuf};

use webhook_auth_proxy_config::Mode;
use webhook_auth_proxy_sandbox::{Ca, Pair};

use super::*;
use crate::files;

const CONFIG: &str = "/etc/config.yaml";
const DAY: Duration = Duration::from_secs(24 * 3600);

#[derive(Default)]
struct Memory(RefCell<HashMap<PathBuf, String>>);

impl Disk for &Memory {
    async fn read(&self, path: &Path) -> Result<Vec<u8>, files::Error> {
        let contents = self.0.borrow().get(path).cloned();
        contents
            .map(String::into_bytes)
            .ok_or_else(|| files::Error::Unreadable {
                path: path.to_owned(),
                cause: io::ErrorKind::NotFound.into(),
            })
    }
}

impl Memory {
    fn put(&self, path: &str, contents: &str) {
        self.0.borrow_mut().insert(path.into(), contents.into());
    }

    fn put_pair(&self, pair: &Pair) {
        self.put("/etc/tls.crt", &pair.cert);
        self.put("/etc/tls.key", &pair.key);
    }

    async fn start(&self, text: &str) -> Reloader<&Self> {
        self.put(CONFIG, text);
        let config = Config::parse(text.as_bytes(), Path::new("/etc")).unwrap();
        let mut reloader = Reloader::new(Path::new(CONFIG), config, self);
        reloader.poll(SystemTime::now()).await;
        reloader
    }
}

fn config(mode: &str) -> String {
    format!(
        "apiVersion: webhook-auth-proxy/v1
mode: {mode}
listen: 127.0.0.1:8443
tls: {{certFile: tls.crt, keyFile: tls.key}}
upstream: {{url: 'http://127.0.0.1:8080'}}
origins: ['https://hook.demo.svc:443']
routes: [{{path: /validate}}]
"
    )
}

fn leaf() -> Pair {
    Ca::new("test").unwrap().issue(&["hook.demo.svc"]).unwrap()
}

/// Whether each of two polls found a change.
async fn poll_twice(reloader: &mut Reloader<&Memory>) -> [bool; 2] {
    let now = SystemTime::now();
    [reloader.poll(now).await, reloader.poll(now).await]
}

#[tokio::test]
async fn an_edit_counts_once_two_polls_agree() {
    let disk = Memory::default();
    let mut reloader = disk.start(&config("observe")).await;
    assert_eq!(poll_twice(&mut reloader).await, [false, false]);
    disk.put(CONFIG, "half a fi");
    assert!(!reloader.poll(SystemTime::now()).await);
    disk.put(CONFIG, &config("enforce"));
    assert_eq!(poll_twice(&mut reloader).await, [false, true]);
    assert_eq!(reloader.in_force.mode, Mode::Enforce);
}

#[tokio::test]
async fn a_broken_file_is_reported_once_and_the_last_good_one_stays() {
    let disk = Memory::default();
    disk.put_pair(&leaf());
    let mut reloader = disk.start(&config("enforce")).await;
    let good = reloader.certificate.value.clone().unwrap();
    disk.put("/etc/tls.key", &leaf().key);
    assert_eq!(poll_twice(&mut reloader).await, [false, true]);
    assert_eq!(poll_twice(&mut reloader).await, [false, false]);
    assert!(Arc::ptr_eq(
        &good,
        reloader.certificate.value.as_ref().unwrap()
    ));
    assert_eq!(
        reloader.certificate.problem.as_ref().unwrap().to_string(),
        "/etc/tls.key: the key is not the first certificate's. Use a matching pair"
    );
    disk.put_pair(&leaf());
    poll_twice(&mut reloader).await;
    assert_eq!(reloader.certificate.problem, None);
}

#[tokio::test]
async fn a_configuration_waits_for_the_files_that_it_adds() {
    let disk = Memory::default();
    let mut reloader = disk.start(&config("observe")).await;
    let issuers = "issuers: [{issuer: 'https://127.0.0.1:1', caFile: ca.crt}]";
    disk.put(CONFIG, &(config("enforce") + issuers));
    poll_twice(&mut reloader).await;
    assert_eq!(reloader.in_force.mode, Mode::Observe);
    assert_eq!(
        reloader.blocked.as_ref().unwrap().to_string(),
        "the new configuration waits for a file: /etc/ca.crt is missing or empty"
    );
    disk.put("/etc/ca.crt", &leaf().cert);
    assert_eq!(poll_twice(&mut reloader).await, [true, false]);
    assert_eq!(reloader.in_force.mode, Mode::Enforce);
    assert_eq!(reloader.blocked, None);
}

#[tokio::test]
async fn an_issued_leaf_is_renewed_by_the_clock_alone() {
    let disk = Memory::default();
    disk.put_pair(&Ca::new("test").unwrap().pair());
    let text = config("enforce").replace("tls.key", "tls.key, issueFor: [hook.demo.svc]");
    let mut reloader = disk.start(&text).await;
    let first = reloader.certificate.value.clone().unwrap();
    assert!(!reloader.poll(SystemTime::now() + DAY / 2).await);
    assert!(reloader.poll(SystemTime::now() + DAY).await);
    assert!(reloader.certificate.value.unwrap().not_after >= first.not_after + DAY);
}
