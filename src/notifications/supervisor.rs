//! Follows the Configs, and keeps each one's tasks in step with its spec.

use std::collections::{HashMap, HashSet};
use std::sync::Arc;
use std::time::Duration;

use kube::core::GroupVersionKind;
use kube_runtime::watcher::{self, Event};
use serde_json::json;
use tokio_util::task::AbortOnDropHandle;

use super::plan::{Guards, Plan};
use super::sources::Outlet;
use super::status::{self, Health};
use super::watch::{Watch, Watched};
use super::{Backoff, Context, Served, crd, destinations, spawn};

const UPSTREAM_FINALIZER: &str = "reloader.external-secrets.io/finalizer";

pub fn path(config: &str) -> String {
    format!("/apis/reloader.external-secrets.io/v1alpha1/configs/{config}")
}

/// Never returns. While the watch is down, the Configs go on as they last were.
pub async fn run(context: &Arc<Context>) {
    let mut configs = HashMap::new();
    let mut backoff = Backoff::up_to(Duration::from_secs(10));
    let mut reported = None;
    loop {
        let Err(error) = follow(context, &mut configs, &mut reported).await;
        if reported.as_ref() != Some(&error) {
            tracing::warn!("configs.reloader.external-secrets.io (is the CRD installed?): {error}");
            reported = Some(error);
        }
        backoff.wait().await;
    }
}

async fn follow(
    context: &Arc<Context>,
    configs: &mut HashMap<String, Running>,
    reported: &mut Option<String>,
) -> Result<std::convert::Infallible, String> {
    let kind = GroupVersionKind::gvk("reloader.external-secrets.io", "v1alpha1", "Config");
    let mut watch = Watch::start(context.host.client.clone(), &kind, None, watcher::Config::default());
    let mut listed = HashSet::new();
    loop {
        match watch.next().await? {
            Event::Init => listed.clear(),
            Event::InitApply(config) => {
                listed.extend(config.metadata.name.clone());
                apply(context, configs, &config).await;
            }
            Event::InitDone => configs.retain(|name, _| listed.contains(name)),
            Event::Apply(config) => {
                *reported = None;
                apply(context, configs, &config).await;
            }
            Event::Delete(config) => drop(configs.remove(config.metadata.name.as_deref().unwrap_or_default())),
        }
    }
}

async fn apply(context: &Arc<Context>, configs: &mut HashMap<String, Running>, config: &Watched) {
    let name = config.metadata.name.clone().unwrap_or_default();
    if configs.get(&name).is_some_and(|running| running.uid != config.metadata.uid) {
        configs.remove(&name);
    }
    configs.entry(name.clone()).or_insert_with(|| Running::new(context, name, config)).update(config).await;
}

/// One Config's tasks, which end when this is dropped. Its queue outlives any edit.
struct Running {
    served: Arc<Served>,
    uid: Option<String>,
    /// The generation in force, and whether upstream's finalizer was there.
    applied: Option<(Option<i64>, bool)>,
    sources: Vec<(crd::Source, AbortOnDropHandle<()>)>,
    delivery: Option<AbortOnDropHandle<()>>,
    finalizer: Option<AbortOnDropHandle<()>>,
    _status: AbortOnDropHandle<()>,
}

impl Running {
    fn new(context: &Arc<Context>, name: String, config: &Watched) -> Self {
        let served =
            Arc::new(Served { context: context.clone(), name, queue: Arc::default(), report: Default::default() });
        Self {
            uid: config.metadata.uid.clone(),
            applied: None,
            sources: Vec::new(),
            delivery: None,
            finalizer: None,
            _status: spawn(status::publish(served.clone(), config.status["conditions"].clone())),
            served,
        }
    }

    async fn update(&mut self, config: &Watched) {
        let (served, meta) = (self.served.clone(), &config.metadata);
        let (flags, host) = (&served.context.flags, &served.context.host);
        let leftover = meta.finalizers.iter().flatten().any(|finalizer| finalizer == UPSTREAM_FINALIZER);
        // Marking an object for deletion moves its generation too.
        if self.applied.replace((meta.generation, leftover)) == Some((meta.generation, leftover)) {
            return;
        }
        let remove = leftover && flags.remove_upstream_finalizer && !host.dry_run;
        self.finalizer = remove.then(|| spawn(remove_finalizer(served.clone())));

        let plan = match meta.deletion_timestamp {
            Some(_) => Err("the Config is being deleted".into()),
            None => Plan::new(&config.spec, Guards { flags, own_namespace: &host.namespace }),
        };
        let invalid = plan.as_ref().err().cloned();
        let Plan { sources, destinations, mut warnings } = plan.unwrap_or_default();
        if leftover && !remove {
            warnings.push(format!(
                "the finalizer {UPSTREAM_FINALIZER} blocks deletion once External Secrets Reloader is uninstalled; \
                 --notifications-remove-upstream-finalizer removes it"
            ));
        }
        match &invalid {
            Some(why) => tracing::warn!("Config {} is not served: {why}", served.name),
            None => tracing::info!("Config {}: serving generation {}", served.name, meta.generation.unwrap_or(0)),
        }
        warnings.iter().for_each(|warning| tracing::warn!("Config {}: {warning}", served.name));

        let mut kept = self.stop_changed(&sources).await;
        self.delivery = invalid.is_none().then(|| spawn(destinations::run(served.clone(), destinations)));
        served.report.update(|state| {
            let health = |index: usize| kept.contains_key(&index).then(|| state.sources.get(index).cloned()).flatten();
            let all = sources.iter().enumerate();
            state.sources = all.map(|(at, (spec, _))| health(at).unwrap_or((spec.r#type, Health::Starting))).collect();
            (state.generation, state.invalid, state.warnings) = (meta.generation, invalid, warnings);
        });
        for (index, (spec, source)) in sources.into_iter().enumerate() {
            let outlet = Outlet { served: served.clone(), index, kind: spec.r#type };
            self.sources.push((spec, kept.remove(&index).unwrap_or_else(|| spawn(source.run(outlet)))));
        }
    }

    /// Returns the sources that stay. The others have let go of their ports by then.
    async fn stop_changed(
        &mut self,
        wanted: &[(crd::Source, super::sources::Source)],
    ) -> HashMap<usize, AbortOnDropHandle<()>> {
        let mut kept = HashMap::new();
        for (index, (spec, task)) in std::mem::take(&mut self.sources).into_iter().enumerate() {
            if wanted.get(index).is_some_and(|(new, _)| *new == spec) {
                kept.insert(index, task);
            } else {
                task.abort();
                task.await.ok();
            }
        }
        kept
    }
}

impl Drop for Running {
    fn drop(&mut self) {
        tracing::info!("Config {}: stopped", self.served.name);
        self.served.context.metrics.forget(&self.served.name);
    }
}

async fn remove_finalizer(served: Arc<Served>) {
    let (api, path) = (&served.context.api, path(&served.name));
    let remove = async || {
        let meta = api.get(&path).await?["metadata"].take();
        let finalizers = meta["finalizers"].as_array().into_iter().flatten();
        let others: Vec<_> = finalizers.filter(|finalizer| *finalizer != UPSTREAM_FINALIZER).collect();
        api.patch(&path, &json!({"metadata": {"finalizers": others, "resourceVersion": meta["resourceVersion"]}})).await
    };
    let mut backoff = Backoff::up_to(Duration::from_secs(60));
    while let Err(error) = remove().await
        && !error.is_not_found()
    {
        tracing::warn!("Config {}: cannot remove the finalizer {UPSTREAM_FINALIZER}: {error}", served.name);
        backoff.wait().await;
    }
}
