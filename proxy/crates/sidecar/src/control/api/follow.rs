//! Follows one named object, with no more than `get` and `watch` on that one object.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;
use tokio::task::AbortHandle;

use super::{ApiServer, Error};

/// A watch that died silently is noticed after this long.
const WATCH_DURATION: Duration = Duration::from_secs(60);
/// Where the Role allows `get` but not `watch`, this makes it a poll.
const RETRY: Duration = Duration::from_secs(2);

/// An object of the core group, in the pod's own namespace.
#[derive(Clone, PartialEq)]
pub(crate) struct NamedObject {
    /// As in a Role, such as `secrets`.
    pub resource: &'static str,
    pub name: String,
    pub service_account_dir: PathBuf,
}

/// It stops when it is dropped.
pub(crate) struct Follower {
    pub object: NamedObject,
    task: AbortHandle,
}

impl Follower {
    /// `on_read` gets every version that is seen, perhaps more than once, and every failure to read one.
    pub(crate) fn start(
        object: NamedObject,
        on_read: impl Fn(Result<&Value, Error>) + Send + Sync + 'static,
    ) -> Self {
        let followed = object.clone();
        let task = tokio::spawn(async move {
            loop {
                if let Err(error) = get_and_watch(&followed, |version| on_read(Ok(version))).await {
                    on_read(Err(error));
                }
                tokio::time::sleep(RETRY).await;
            }
        });
        Self {
            object,
            task: task.abort_handle(),
        }
    }
}

impl Drop for Follower {
    fn drop(&mut self) {
        self.task.abort();
    }
}

async fn get_and_watch(object: &NamedObject, on_version: impl Fn(&Value)) -> Result<(), Error> {
    let NamedObject {
        resource,
        name,
        service_account_dir,
    } = object;
    let server = ApiServer::connect(service_account_dir).await?;
    let namespace = super::read_word(&service_account_dir.join("namespace")).await?;
    let collection = format!("/api/v1/namespaces/{namespace}/{resource}");
    let current = server.get(&format!("{collection}/{name}")).await?;
    on_version(&serde_json::from_slice(&current).or(Err(Error::ObjectNotJson))?);
    // The selector is what lets a Role that names this one object allow the watch.
    let query = format!("{collection}?fieldSelector=metadata.name%3D{name}");
    let watched = server.watch(&query, WATCH_DURATION, |event| {
        if matches!(event["type"].as_str(), Some("ADDED" | "MODIFIED")) {
            on_version(&event["object"]);
        }
    });
    if let Err(error) = watched.await {
        let error = error.to_string();
        tracing::debug!(
            resource,
            name,
            error,
            "the watch ended; reading the object again"
        );
    }
    Ok(())
}
