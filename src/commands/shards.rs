//! Finds the controller's ledger for `status`, in a cluster or in files. Events stand in for one that is forbidden.

use std::path::PathBuf;

use serde_json::Value;

use super::live::{Live, is_refusal};
use super::status::Report;
use super::{Gaps, manifests};
use crate::cluster::Api;
use crate::ledger;
use crate::model::json::text;

/// Where to look.
pub struct Search<'a> {
    /// The controller's namespace, if it was given.
    pub home: Option<&'a str>,
    /// The install, if one was named.
    pub install: Option<&'a str>,
    /// `-n`
    pub namespace: Option<&'a str>,
}

impl Search<'_> {
    pub fn in_files(&self, paths: &[PathBuf], gaps: &mut Gaps) -> Report {
        let mut report = Report::default();
        manifests::read(paths, gaps, &mut |object, _| self.add(&mut report, &object));
        if report.ledgers.is_empty() && gaps.errors.is_empty() {
            gaps.errors.push(format!("the input has no ledger: no Secret of type {}", ledger::SECRET_TYPE));
        }
        report
    }

    pub async fn in_cluster(&self, live: &Live, gaps: &mut Gaps) -> Result<Report, String> {
        let guesses = [self.namespace, Some(live.default_namespace()), Some("reloader")];
        let places: Vec<Option<&str>> = [self.home]
            .into_iter()
            .chain(guesses.into_iter().filter(|guess| guess.is_some() && self.home.is_none()))
            .collect();
        let (mut report, mut refusal) = (Report::default(), None);
        let selector = format!("type={}", ledger::SECRET_TYPE);
        for (attempt, place) in places.into_iter().enumerate() {
            match live.list(&Api::path("v1", "secrets", place), &selector, false).await {
                // An empty guess proves nothing.
                Ok(secrets) if secrets.is_empty() && attempt > 0 => {}
                Ok(secrets) => {
                    for secret in secrets {
                        gaps.errors.extend(self.add(&mut report, &secret).err());
                    }
                    if report.ledgers.is_empty() {
                        gaps.warnings.push(format!(
                            "there is no ledger in {}: the controller has nothing to remember yet, runs elsewhere \
                             (see --controller-namespace and --install-name), or may not write Secrets",
                            place.unwrap_or("any namespace")
                        ));
                    }
                    return Ok(report);
                }
                Err(error) if is_refusal(&error) => refusal = refusal.or(Some(error)),
                Err(error) => return Err(format!("cannot read the ledger: {error}")),
            }
        }
        let refusal = format!("cannot read the ledger: {}", refusal.map(|it| it.to_string()).unwrap_or_default());
        for place in [self.namespace, self.namespace.or(Some(live.default_namespace()))] {
            if let Ok(events) = live.list(&Api::path("v1", "events", place), "", false).await {
                let place = place.unwrap_or("all namespaces");
                gaps.warnings.push(format!("{refusal}; this is from the events in {place}, which soon expire"));
                return Ok(Report { events: Some(events), ..report });
            }
        }
        Err(format!("{refusal}; nor may you list events, which would stand in for it"))
    }

    fn add(&self, report: &mut Report, secret: &Value) -> Result<(), String> {
        let metadata = &secret["metadata"];
        let (namespace, install) = (text(&metadata["namespace"]), text(&metadata["labels"][ledger::INSTALL_LABEL]));
        if secret["type"] != ledger::SECRET_TYPE || self.install.is_some_and(|wanted| wanted != install) {
            return Ok(());
        }
        let shard =
            ledger::decode(secret).map_err(|cause| format!("the shard {}: {cause}", text(&metadata["name"])))?;
        let written = report.ledgers.entry((namespace.into(), install.into())).or_default();
        *written = shard.written_at.max(*written);
        report.records.extend(shard.records);
        Ok(())
    }
}
