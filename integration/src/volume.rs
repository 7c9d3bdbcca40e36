use std::{fs, os::unix::fs::symlink, path::PathBuf, sync::Mutex};

use tempfile::TempDir;

use crate::Pair;

/// A directory that changes as the kubelet changes a mounted volume: by swapping the `..data` link.
pub struct Volume {
    directory: TempDir,
    generation: Mutex<u32>,
}

impl Default for Volume {
    fn default() -> Self {
        Self {
            directory: TempDir::new().unwrap(),
            generation: Mutex::new(0),
        }
    }
}

impl Volume {
    pub fn path(&self, name: &str) -> PathBuf {
        self.directory.path().join(name)
    }

    /// The path as text, for a command line.
    pub fn arg(&self, name: &str) -> String {
        self.path(name).display().to_string()
    }

    /// Returns the file's path.
    pub fn put(&self, name: &str, contents: impl AsRef<[u8]>) -> String {
        self.put_all(&[(name, contents.as_ref())]);
        self.arg(name)
    }

    /// Writes `STEM.crt` and `STEM.key` in one swap.
    pub fn put_pair(&self, stem: &str, pair: &Pair) {
        self.put_all(&[
            (&format!("{stem}.crt"), pair.cert.as_bytes()),
            (&format!("{stem}.key"), pair.key.as_bytes()),
        ]);
    }

    fn put_all(&self, files: &[(&str, &[u8])]) {
        let mut generation = self.generation.lock().unwrap();
        *generation += 1;
        let next = self.path(&format!("..{generation}"));
        fs::create_dir(&next).unwrap();
        for kept in fs::read_dir(self.path("..data"))
            .into_iter()
            .flatten()
            .map(Result::unwrap)
        {
            fs::copy(kept.path(), next.join(kept.file_name())).unwrap();
        }
        for (name, contents) in files {
            fs::write(next.join(name), contents).unwrap();
        }
        symlink(&next, self.path("..data_tmp")).unwrap();
        fs::rename(self.path("..data_tmp"), self.path("..data")).unwrap();
        for (name, _) in files
            .iter()
            .filter(|(name, _)| !self.path(name).is_symlink())
        {
            symlink(format!("..data/{name}"), self.path(name)).unwrap();
        }
    }
}
