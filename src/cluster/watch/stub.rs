//! What kube-runtime's watcher sees in place of an object.

use std::borrow::Cow;

use kube::core::{DynamicResourceScope, ObjectMeta, Resource};
use serde::{Deserialize, Serialize};

/// What a stub stands for.
#[derive(Clone, Copy, Debug, Default, Deserialize, Serialize)]
pub(super) enum Meaning {
    #[default]
    Listed,
    Added,
    Modified,
    Deleted,
    /// No object: the server has accepted the watch.
    Opened,
    /// No object: nothing has been missed so far.
    UpToDate,
}

/// All that the watcher needs of an object is the resourceVersion to resume from. A list's stubs are just `{}`.
#[derive(Clone, Debug, Default, Deserialize)]
#[serde(default)]
pub(super) struct Stub {
    metadata: ObjectMeta,
    pub meaning: Meaning,
}

impl Stub {
    /// A line of a watch's response. Its type is always MODIFIED, which the watcher hands on as it is.
    pub fn watch_event(meaning: Meaning, version: &str) -> String {
        let object = serde_json::json!({"metadata": {"resourceVersion": version}, "meaning": meaning});
        format!("{{\"type\":\"MODIFIED\",\"object\":{object}}}\n")
    }
}

/// A stub's "type" is the path of its watcher's route.
impl Resource for Stub {
    type DynamicType = String;
    type Scope = DynamicResourceScope;

    fn url_path(path: &String, _: Option<&str>) -> String {
        path.clone()
    }

    fn kind(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn group(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn version(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn plural(_: &String) -> Cow<'_, str> {
        Cow::default()
    }

    fn meta(&self) -> &ObjectMeta {
        &self.metadata
    }

    fn meta_mut(&mut self) -> &mut ObjectMeta {
        &mut self.metadata
    }
}
