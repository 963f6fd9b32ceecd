//! `KubernetesSecret` and `KubernetesConfigMap`: an event for each change of data, in this cluster or another.

use std::collections::{HashMap, HashSet};
use std::convert::Infallible;
use std::sync::Mutex;
use std::time::Duration;

use futures::future::join_all;
use jiff::Timestamp;
use kube::core::GroupVersionKind;
use kube_runtime::watcher;

use super::Outlet;
use super::remote::Remote;
use crate::ledger;
use crate::model::source::HELM_RELEASE;
use crate::notifications::event::{Event, Object};
use crate::notifications::plan::{self, Guards};
use crate::notifications::status::Health;
use crate::notifications::watch::{Watch, Watched};
use crate::notifications::{Backoff, crd, lock};

pub struct Settings {
    secrets: bool,
    labels: String,
    remote: Option<Remote>,
}

impl Settings {
    pub fn new(spec: &crd::Kubernetes, secrets: bool, guards: Guards) -> Result<Self, String> {
        Ok(Self {
            secrets,
            labels: plan::selector("labelSelector", spec.label_selector.as_ref())?.to_string(),
            remote: spec.auth.as_ref().map(|auth| Remote::new(&spec.server_url, auth, guards)).transpose()?,
        })
    }
}

pub async fn run(settings: &Settings, outlet: &Outlet) {
    let host = &outlet.context().host;
    if host.dry_run && matches!(settings.remote, Some(Remote::ServiceAccount(..))) {
        return tracing::info!("{outlet} is not watched in a dry run, which requests no tokens");
    }
    let namespaces: Vec<Option<&str>> = match &host.scope.namespaces {
        some if !some.is_empty() && settings.remote.is_none() => some.iter().map(|name| Some(name.as_str())).collect(),
        _ => vec![None],
    };
    let healths = Mutex::new(vec![Health::Starting; namespaces.len()]);
    let followers = namespaces.into_iter().enumerate().map(|(index, namespace)| {
        Follower { settings, outlet, namespace, index, healths: &healths, known: HashMap::new(), since: None }.run()
    });
    join_all(followers.collect::<Vec<_>>()).await;
}

/// Follows one namespace, or all. What it knows outlives its watches, so a change between two of them is not lost.
struct Follower<'a> {
    settings: &'a Settings,
    outlet: &'a Outlet,
    namespace: Option<&'a str>,
    index: usize,
    healths: &'a Mutex<Vec<Health>>,
    /// By UID.
    known: HashMap<String, [[u8; 16]; 2]>,
    /// When the first list began, once it has ended.
    since: Option<Timestamp>,
}

impl Follower<'_> {
    async fn run(mut self) {
        let mut backoff = Backoff::up_to(Duration::from_secs(15));
        loop {
            if let Err(why) = self.session().await {
                self.report(Health::Failed(why));
            }
            backoff.wait().await;
        }
    }

    async fn session(&mut self) -> Result<(), String> {
        let (settings, context) = (self.settings, self.outlet.context());
        let Some(remote) = &settings.remote else { return self.follow(context.host.client.clone()).await.map(drop) };
        let session = remote.connect(&context.api).await?;
        tokio::select! {
            failure = self.follow(session.client.clone()) => failure.map(drop),
            () = remote.outdated(&session, &context.api) => Ok(()),
        }
    }

    async fn follow(&mut self, client: kube::Client) -> Result<Infallible, String> {
        let Settings { secrets, labels, .. } = self.settings;
        let kind = GroupVersionKind::gvk("", "v1", if *secrets { "Secret" } else { "ConfigMap" });
        let selectors = watcher::Config {
            label_selector: (!labels.is_empty()).then(|| labels.clone()),
            // Our own ledger changes with every reload, and so could cause the next. Helm's releases are large and many.
            field_selector: secrets.then(|| format!("type!={},type!={HELM_RELEASE}", ledger::SECRET_TYPE)),
            ..Default::default()
        };
        let mut watch = Watch::start(client, &kind, self.namespace, selectors);
        let (began, mut listed) = (Timestamp::now(), HashSet::new());
        loop {
            match watch.next().await? {
                watcher::Event::Init => listed.clear(),
                watcher::Event::InitApply(object) => {
                    listed.extend(object.metadata.uid.clone());
                    self.see(object).await;
                }
                watcher::Event::InitDone => {
                    let listed = std::mem::take(&mut listed);
                    self.known.retain(|uid, _| listed.contains(uid));
                    self.since.get_or_insert(began);
                    self.report(Health::Listening);
                }
                watcher::Event::Apply(object) => self.see(object).await,
                watcher::Event::Delete(object) => drop(self.known.remove(&object.metadata.uid.unwrap_or_default())),
            }
        }
    }

    async fn see(&mut self, object: Watched) {
        let (digest, created, meta) = (object.digest(), object.created(), object.metadata);
        let (uid, name) = (meta.uid.unwrap_or_default(), meta.name.unwrap_or_default());
        let changed = match (self.known.get(&uid), self.since) {
            (Some(before), _) => *before != digest,
            (None, None) => false,
            // To a watch with a selector, an old object that gains the label looks just like a new one.
            (None, Some(since)) => {
                self.settings.labels.is_empty() || created.is_none_or(|at| at.as_second() >= since.as_second())
            }
        };
        if changed && let Some(mut event) = Event::new(&format!("KubernetesSecret/{name}"), &name) {
            event.object = Some(Object {
                namespace: meta.namespace.unwrap_or_default(),
                is_secret: self.settings.secrets,
                in_own_cluster: self.settings.remote.is_none(),
            });
            let id = format!("{uid}/{}", meta.resource_version.unwrap_or_default());
            self.outlet.send(event.with_id(Some(&id))).await;
        }
        // Only now, since a session may end while the event waits for room.
        self.known.insert(uid, digest);
    }

    /// The source is as healthy as the worst of its namespaces.
    fn report(&self, health: Health) {
        let mut healths = lock(self.healths);
        if let Some(own) = healths.get_mut(self.index) {
            *own = health;
        }
        let failed = healths.iter().find(|health| matches!(health, Health::Failed(_)));
        let worst = failed.or(healths.iter().find(|health| **health == Health::Starting));
        self.outlet.set(worst.cloned().unwrap_or(Health::Listening));
    }
}
