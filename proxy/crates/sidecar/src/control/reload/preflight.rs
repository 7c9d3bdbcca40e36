//! What `check` finds in the files that a configuration names.

use std::path::{Path, PathBuf};

use webhook_auth_proxy_config::Config;

use super::{
    error::LoadError, front_proxy::FrontProxySource, mounted::FileSource, sources::KeyFile,
};

#[derive(Default)]
pub struct Preflight {
    /// Files that are missing or empty here, and may be filled in the pod.
    pub absent: Vec<PathBuf>,
    pub errors: Vec<LoadError>,
}

pub fn preflight(config: &Config) -> Preflight {
    let mut found = Preflight::default();
    found.try_load(&config.tls);
    if let Some(client_certificates) = &config.client_certificates {
        found.try_load(client_certificates);
    }
    if let Some(front_proxy) = FrontProxySource::of(config) {
        found.try_load(&front_proxy);
    }
    found.try_load(&config.upstream);
    for file in config.issuers.iter().flat_map(KeyFile::of) {
        found.try_load(&file);
    }
    found
}

impl Preflight {
    fn try_load(&mut self, source: &impl FileSource) {
        if let Some(directory) = source.directory() {
            match directory.read_dir().map(|mut entries| entries.next()) {
                Ok(Some(_)) => self.errors.extend(source.load_blocking().err()),
                _ => self.absent.push(directory.to_owned()),
            }
            return;
        }
        let paths = source.files();
        let is_absent = |path: &&Path| !path.metadata().is_ok_and(|file| file.len() > 0);
        let absent: Vec<_> = paths.iter().copied().filter(is_absent).collect();
        if absent.is_empty() && !paths.is_empty() {
            self.errors.extend(source.load_blocking().err());
        }
        self.absent.extend(absent.into_iter().map(Path::to_owned));
    }
}
