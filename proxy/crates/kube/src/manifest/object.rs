use serde_json::Value;

/// Reading that cannot fail: what is missing or of another type is empty.
pub trait Object {
    fn text(&self) -> &str;
    fn items(&self) -> &[Value];
    fn port(&self) -> Option<u16>;
    fn kind(&self) -> &str;
    fn name(&self) -> &str;
    fn namespace(&self) -> Option<&str>;

    /// Charts often leave the namespace to `kubectl -n`, so a missing one may be any.
    fn may_be_in(&self, namespace: Option<&str>) -> bool {
        self.namespace()
            .zip(namespace)
            .is_none_or(|(own, other)| own == other)
    }

    /// As `Deployment demo/web`.
    fn title(&self) -> String {
        match self.namespace() {
            Some(namespace) => format!("{} {namespace}/{}", self.kind(), self.name()),
            None => format!("{} {}", self.kind(), self.name()),
        }
    }
}

impl Object for Value {
    fn text(&self) -> &str {
        self.as_str().unwrap_or_default()
    }

    fn items(&self) -> &[Value] {
        self.as_array().map_or(&[], Vec::as_slice)
    }

    fn port(&self) -> Option<u16> {
        // Kubernetes reads 8443.0 as 8443.
        self.as_f64()
            .filter(|port| port.fract() == 0.0 && (1.0..65536.0).contains(port))
            .map(|port| port as u16)
    }

    fn kind(&self) -> &str {
        self["kind"].text()
    }

    fn name(&self) -> &str {
        self["metadata"]["name"].text()
    }

    fn namespace(&self) -> Option<&str> {
        self["metadata"]["namespace"]
            .as_str()
            .filter(|namespace| !namespace.is_empty())
    }
}

/// One that states the namespace wins over one that leaves it out.
pub fn find<'a>(
    objects: &[&'a Value],
    kind: &str,
    namespace: Option<&str>,
    name: &str,
) -> Option<&'a Value> {
    let named = objects
        .iter()
        .copied()
        .filter(|object| object.kind() == kind && object.name() == name);
    named
        .filter(|object| object.may_be_in(namespace))
        .max_by_key(|object| object.namespace() == namespace)
}
