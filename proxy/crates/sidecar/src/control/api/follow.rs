//! Follows one named object, with no more than `get` and `watch` on that one object.

use std::{path::PathBuf, time::Duration};

use serde_json::Value;
use tokio::{
    task::AbortHandle,
    time::{Instant, sleep_until},
};

use super::{ApiServer, Error};

/// A watch that died silently is noticed after this long.
const WATCH_DURATION: Duration = Duration::from_secs(60);
/// Where the Role allows `get` but not `watch`, this makes it a poll.
const RETRY: Duration = Duration::from_secs(2);

#[derive(Clone, PartialEq)]
pub(crate) struct NamedObject {
    pub collection: Collection,
    pub name: String,
    pub service_account_dir: PathBuf,
}

#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Collection {
    /// The Secrets of the pod's own namespace.
    OwnSecrets,
    At(&'static str),
}

impl NamedObject {
    async fn collection_path(&self) -> Result<String, Error> {
        match self.collection {
            Collection::At(path) => Ok(path.to_owned()),
            Collection::OwnSecrets => {
                let namespace =
                    super::read_word(&self.service_account_dir.join("namespace")).await?;
                Ok(format!("/api/v1/namespaces/{namespace}/secrets"))
            }
        }
    }

    pub(crate) async fn path(&self) -> Result<String, Error> {
        Ok(format!("{}/{}", self.collection_path().await?, self.name))
    }

    pub(crate) async fn get(&self, server: &ApiServer) -> Result<Value, Error> {
        let document = server.get(&self.path().await?).await?;
        serde_json::from_slice(&document).or(Err(Error::ObjectNotJson))
    }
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
                let started = Instant::now();
                if let Err(error) = get_and_watch(&followed, |version| on_read(Ok(version))).await {
                    on_read(Err(error));
                }
                // After a watch that ran its course, the next begins at once, so that no change waits.
                sleep_until(started + RETRY).await;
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
    let server = ApiServer::connect(&object.service_account_dir).await?;
    on_version(&object.get(&server).await?);
    let (collection, name) = (object.collection_path().await?, &object.name);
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
            collection,
            name,
            error,
            "the watch ended; reading the object again"
        );
    }
    Ok(())
}
