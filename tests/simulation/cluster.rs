//! A model of a cluster: sources, workloads, and pods that read their sources once, when they start.

use std::collections::BTreeMap;
use std::time::Duration;

use reloader::engine::Object;
use reloader::model::pod::Pod;
use reloader::model::{Family, Settings, Source, SourceKey, SourceKind, Time, Workload, WorkloadKey};
use serde_json::{Value, json};

/// A pod that reads this never becomes ready.
pub const BAD: u32 = 0;

/// One version of a source.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub struct Data {
    pub value: u32,
    /// The resourceVersion of the last change of `value`.
    pub changed: u64,
    pub version: u64,
}

#[derive(Clone, Debug)]
pub struct Replica {
    pub id: u64,
    pub created: Time,
    /// The template that it was made from: its image, and its stamp.
    pub template: (u32, String),
    pub read: Vec<u32>,
    /// For each source, whether the controller started it knowing that it would read this value.
    pub planned: Vec<bool>,
    /// For each source, whether a documented limit allows it to stay stale.
    pub excused: Vec<bool>,
    pub ready: bool,
    /// What the last list of pods said of it, which is all that an eviction can go by.
    pub listed_ready: bool,
}

#[derive(Clone, Debug, Default)]
pub struct App {
    pub uid: u64,
    pub created: Time,
    pub version: u64,
    pub generation: i64,
    pub observed: i64,
    pub annotations: BTreeMap<&'static str, String>,
    pub sources: Vec<SourceKey>,
    pub replicas: usize,
    pub image: u32,
    /// The stamp, and the source that it is named after.
    pub stamp: Option<(String, String)>,
    pub paused: bool,
    pub on_delete: bool,
    pub pods: Vec<Replica>,
    /// What the controller saw of each source when it planned its last stamp.
    pub stamped_with: Option<Vec<Data>>,
    /// When someone else last changed the template so that every pod is replaced.
    pub replaced: u64,
    /// When the rollout began that the controller started, until it is complete.
    pub rolling_since: Option<Time>,
    pub reloads: usize,
    pub evictions: usize,
}

impl App {
    pub fn template(&self) -> (u32, String) {
        (self.image, self.stamp.clone().map(|(stamp, _)| stamp).unwrap_or_default())
    }

    pub fn is_current(&self, pod: &Replica) -> bool {
        pod.template == self.template()
    }

    pub fn is_complete(&self) -> bool {
        self.pods.len() == self.replicas && self.pods.iter().all(|pod| pod.ready && self.is_current(pod))
    }

    pub fn pod_list(&mut self) -> Vec<Pod> {
        self.pods.iter_mut().for_each(|pod| pod.listed_ready = pod.ready);
        let pod = |pod: &Replica| Pod {
            name: format!("pod-{}", pod.id).into(),
            uid: pod.id.to_string().into(),
            created: Time(pod.created.seconds() * 1000),
            ready_since: pod.ready.then_some(pod.created),
            leaves_at: None,
        };
        self.pods.iter().map(pod).collect()
    }

    pub fn workload(&self, key: &WorkloadKey, settings: &Settings) -> Box<Workload> {
        let env_from = |source: &SourceKey| match source.id.kind {
            SourceKind::Secret => json!({"secretRef": {"name": source.id.name}}),
            _ => json!({"configMapRef": {"name": source.id.name}}),
        };
        let env: Vec<Value> = self.stamp.iter().map(|(stamp, name)| json!({"name": name, "value": stamp})).collect();
        let container = json!({"name": "app", "image": self.image, "env": env, "envFrom": self.sources.iter().map(env_from).collect::<Value>()});
        let ready = self.pods.iter().filter(|pod| pod.ready).count();
        let object = json!({
            "metadata": {
                "namespace": key.namespace,
                "name": key.name,
                "uid": self.uid.to_string(),
                "resourceVersion": self.version.to_string(),
                "generation": self.generation,
                "creationTimestamp": self.created.to_string(),
                "annotations": self.annotations,
            },
            "spec": {
                "replicas": self.replicas,
                "paused": self.paused,
                "selector": {"app": key.name},
                "updateStrategy": {"type": if self.on_delete { "OnDelete" } else { "RollingUpdate" }},
                "template": {"spec": {"containers": [container]}},
            },
            "status": {
                "observedGeneration": self.observed,
                "replicas": self.pods.len(),
                "updatedReplicas": self.pods.iter().filter(|pod| self.is_current(pod)).count(),
                "availableReplicas": ready,
                // A real StatefulSet has no old pod beside each new one.
                "readyReplicas": self.pods.iter().filter(|pod| pod.ready && (self.on_delete || self.is_current(pod))).count(),
            },
        });
        Box::new(Workload::read(key.kind, &object, settings).unwrap())
    }
}

#[derive(Debug, Default)]
pub struct Cluster {
    pub version: u64,
    pub sources: BTreeMap<SourceKey, Data>,
    pub apps: BTreeMap<WorkloadKey, App>,
    pods_made: u64,
}

impl Cluster {
    pub fn next_version(&mut self) -> u64 {
        self.version += 1;
        self.version
    }

    pub fn source(&self, key: &SourceKey, settings: &Settings) -> Object {
        let Data { value, version, .. } = self.sources[key];
        let (namespace, name) = (&key.namespace, &key.id.name);
        let json = format!(
            r#"{{"metadata":{{"namespace":"{namespace}","name":"{name}","resourceVersion":"{version}"}},"data":{{"k":"{value}"}}}}"#
        );
        Object::Source(Source::read(key.id.kind, json.as_bytes(), settings).unwrap())
    }

    /// Starts the pods that a workload lacks, as its controller would. `plan` is what the reloader expects them to read.
    pub fn start_pods(&mut self, key: &WorkloadKey, plan: Option<&[Data]>, now: Time) {
        let app = self.apps.get_mut(key).unwrap();
        let read: Vec<u32> = app.sources.iter().map(|source| self.sources[source].value).collect();
        let rolls = !app.paused && !app.on_delete;
        let template = match app.pods.first() {
            Some(pod) if app.paused => pod.template.clone(),
            _ => app.template(),
        };
        while app.pods.iter().filter(|pod| !rolls || pod.template == template).count() < app.replicas {
            self.pods_made += 1;
            let planned = (0..read.len()).map(|at| plan.is_some_and(|plan| plan[at].value == read[at])).collect();
            let (template, excused) = (template.clone(), vec![false; read.len()]);
            app.pods.push(Replica {
                id: self.pods_made,
                created: now,
                template,
                read: read.clone(),
                planned,
                excused,
                ready: false,
                listed_ready: false,
            });
        }
    }

    /// Lets pods become ready, and retires old ones once the new ones are. Returns whether anything moved.
    pub fn progress(&mut self, key: &WorkloadKey, now: Time) -> bool {
        let Some(app) = self.apps.get_mut(key) else { return false };
        let before = (app.observed, app.pods.len(), app.pods.iter().filter(|pod| pod.ready).count());
        app.observed = app.generation;
        for pod in &mut app.pods {
            pod.ready = !pod.read.contains(&BAD) && now - pod.created >= START_UP;
        }
        let template = app.template();
        let new_are_ready = app.pods.iter().all(|pod| pod.ready || pod.template != template);
        if new_are_ready && !app.paused && !app.on_delete {
            app.pods.retain(|pod| pod.template == template);
        }
        if app.is_complete() || app.paused {
            app.rolling_since = None;
        }
        before != (app.observed, app.pods.len(), app.pods.iter().filter(|pod| pod.ready).count())
    }
}

pub const START_UP: Duration = Duration::from_secs(2);

pub fn settings() -> Settings {
    let mut settings = Settings::default();
    settings.kinds.retain(|kind| matches!(kind.family, Family::Deployment | Family::StatefulSet));
    settings
}
