//! What people and their tools do to the cluster.

use reloader::engine::{FeedEvent, Object, Resource};
use reloader::model::{Annotation, KindId, SourceId, SourceKey, SourceKind, WorkloadKey};

use crate::cluster::{App, Data};
use crate::world::World;

pub const DEPLOYMENT: KindId = KindId(0);
pub const STATEFULSET: KindId = KindId(1);

impl World {
    pub fn add_source(&mut self, namespace: &str, kind: SourceKind, name: &str) -> SourceKey {
        let key = SourceKey { namespace: namespace.into(), id: SourceId::new(kind, name) };
        let version = self.cluster.next_version();
        self.cluster.sources.insert(key.clone(), Data { value: 1, changed: 0, version });
        self.announce(&key);
        key
    }

    fn announce(&mut self, key: &SourceKey) {
        let event = FeedEvent::Applied(self.cluster.source(key, &self.settings));
        self.broadcast(Resource::Source(key.id.kind), &event, Some(self.cluster.sources[key]));
    }

    /// Writes a source. The same value again is a change of metadata only.
    pub fn set(&mut self, key: &SourceKey, value: u32) {
        let version = self.cluster.next_version();
        self.trace(|| format!("{}/{} = {value} @{version}", key.namespace, key.id));
        let data = self.cluster.sources.get_mut(key).unwrap();
        *data = Data { value, version, changed: if value == data.value { data.changed } else { version } };
        self.announce(key);
    }

    /// Gives a source a value that it has had before.
    ///
    /// A documented limit: a pod that started during the value in between, unknown to the controller, keeps it.
    pub fn set_back(&mut self, key: &SourceKey, value: u32) {
        for app in self.cluster.apps.values_mut() {
            if let Some(at) = app.sources.iter().position(|source| source == key) {
                app.pods.iter_mut().for_each(|pod| pod.excused[at] |= !pod.planned[at]);
            }
        }
        self.set(key, value);
    }

    pub fn recreate(&mut self, key: &SourceKey, value: u32) {
        self.cluster.sources.get_mut(key).unwrap().version = self.cluster.next_version();
        let event = FeedEvent::Deleted(self.cluster.source(key, &self.settings));
        self.broadcast(Resource::Source(key.id.kind), &event, None);
        self.set(key, value);
    }

    pub fn add_app(
        &mut self,
        kind: KindId,
        name: &str,
        sources: &[SourceKey],
        shape: impl FnOnce(&mut App),
    ) -> WorkloadKey {
        let key = WorkloadKey { namespace: sources[0].namespace.clone(), kind, name: name.into() };
        self.delete_app(&key);
        let uid = self.cluster.next_version();
        let mut app =
            App { uid, created: self.now, generation: 1, replicas: 1, sources: sources.to_vec(), ..App::default() };
        app.annotations.insert(Annotation::Auto.default_name(), "true".into());
        shape(&mut app);
        self.trace(|| format!("create {}/{name} {app:?}", key.namespace));
        self.cluster.apps.insert(key.clone(), app);
        self.commit(&key, None);
        key
    }

    pub fn delete_app(&mut self, key: &WorkloadKey) {
        let Some(mut app) = self.cluster.apps.remove(key) else { return };
        app.version = self.cluster.next_version();
        self.broadcast(
            Resource::Workload(key.kind),
            &FeedEvent::Deleted(Object::Workload(app.workload(key, &self.settings))),
            None,
        );
    }

    pub fn annotate(&mut self, key: &WorkloadKey, annotation: Annotation, value: Option<&str>) {
        self.trace(|| format!("annotate {}/{} {annotation:?} {value:?}", key.namespace, key.name));
        let app = self.cluster.apps.get_mut(key).unwrap();
        match value {
            Some(value) => app.annotations.insert(annotation.default_name(), value.into()),
            None => app.annotations.remove(annotation.default_name()),
        };
        app.generation += 1;
        self.commit(key, None);
    }

    /// Opting in reloads nothing for the past.
    pub fn opt_in(&mut self, key: &WorkloadKey) {
        let app = self.cluster.apps.get_mut(key).unwrap();
        if app.annotations.contains_key(Annotation::Auto.default_name()) {
            return;
        }
        for (at, source) in app.sources.iter().enumerate() {
            app.pods.iter_mut().for_each(|pod| pod.excused[at] |= pod.read[at] != self.cluster.sources[source].value);
        }
        self.annotate(key, Annotation::Auto, Some("true"));
    }

    pub fn new_image(&mut self, key: &WorkloadKey) {
        let version = self.cluster.version + 1;
        self.trace(|| format!("new image for {}/{} @{version}", key.namespace, key.name));
        let app = self.cluster.apps.get_mut(key).unwrap();
        (app.image, app.generation) = (app.image + 1, app.generation + 1);
        app.replaced = if app.paused || app.on_delete { 0 } else { version };
        self.commit(key, None);
    }

    /// Deletes the pods that an `OnDelete` workload has left behind.
    pub fn delete_old_pods(&mut self, key: &WorkloadKey) {
        let app = self.cluster.apps.get_mut(key).unwrap();
        let template = app.template();
        if app.on_delete {
            app.pods.retain(|pod| pod.template == template);
            self.commit(key, None);
        }
    }
}
