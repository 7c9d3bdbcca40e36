use std::collections::HashMap;

/// Values by a key and a namespace. Charts often leave the namespace to `kubectl -n`, so a missing one may be any.
pub(super) struct Index<V>(HashMap<String, Bucket<V>>);

struct Bucket<V> {
    all: Vec<V>,
    by_namespace: HashMap<String, Vec<V>>,
    anywhere: Vec<V>,
}

impl<V> Default for Index<V> {
    fn default() -> Self {
        Self(HashMap::new())
    }
}

impl<V: Copy> Index<V> {
    pub(super) fn insert(&mut self, key: impl Into<String>, namespace: Option<&str>, value: V) {
        let bucket = self.0.entry(key.into()).or_insert_with(|| Bucket {
            all: Vec::new(),
            by_namespace: HashMap::new(),
            anywhere: Vec::new(),
        });
        bucket.all.push(value);
        match namespace {
            Some(namespace) => bucket
                .by_namespace
                .entry(namespace.to_owned())
                .or_default()
                .push(value),
            None => bucket.anywhere.push(value),
        }
    }

    /// Those that state the namespace come first.
    pub(super) fn get<'s>(
        &'s self,
        key: &str,
        namespace: Option<&str>,
    ) -> impl Iterator<Item = V> + use<'s, V> {
        let (own, anywhere): (&[V], &[V]) = match (self.0.get(key), namespace) {
            (None, _) => (&[], &[]),
            (Some(bucket), None) => (&bucket.all, &[]),
            (Some(bucket), Some(namespace)) => (
                bucket
                    .by_namespace
                    .get(namespace)
                    .map_or(&[], Vec::as_slice),
                &bucket.anywhere,
            ),
        };
        own.iter().chain(anywhere).copied()
    }
}
