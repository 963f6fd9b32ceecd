//! Finds the controller's ledger for `status`, in a cluster or in files. Events stand in for one that is forbidden.

use std::path::PathBuf;

use serde_json::Value;

use super::answer::Gaps;
use super::error::Error;
use super::files::Reader;
use super::live::{Live, is_refusal};
use super::status::Report;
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
        let mut errors = Vec::new();
        let mut add = |object, _| {
            errors.extend(self.add(&mut report, &object).err());
            Ok(())
        };
        Reader::new(gaps, &mut add).paths(paths, &[]);
        gaps.errors.extend(errors);
        if report.ledgers.is_empty() && gaps.errors.is_empty() {
            gaps.errors.push(Error::NoLedger);
        }
        report
    }

    pub async fn in_cluster(&self, live: &Live, gaps: &mut Gaps) -> Result<Report, Error> {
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
                Err(error) => return Err(Error::api("read the ledger")(error)),
            }
        }
        let Some(refusal) = refusal else { return Ok(report) };
        for place in [self.namespace, self.namespace.or(Some(live.default_namespace()))] {
            if let Ok(events) = live.list(&Api::path("v1", "events", place), "", false).await {
                let place = place.unwrap_or("all namespaces");
                gaps.warnings.push(format!(
                    "cannot read the ledger: {refusal}; this is from the events in {place}, which soon expire"
                ));
                return Ok(Report { events: Some(events), ..report });
            }
        }
        Err(Error::NoState(refusal))
    }

    fn add(&self, report: &mut Report, secret: &Value) -> Result<(), Error> {
        let metadata = &secret["metadata"];
        let (namespace, install) = (text(&metadata["namespace"]), text(&metadata["labels"][ledger::INSTALL_LABEL]));
        if secret["type"] != ledger::SECRET_TYPE || self.install.is_some_and(|wanted| wanted != install) {
            return Ok(());
        }
        let shard =
            ledger::decode(secret).map_err(|cause| Error::Shard { name: text(&metadata["name"]).into(), cause })?;
        let written = report.ledgers.entry((namespace.into(), install.into())).or_default();
        *written = shard.written_at.max(*written);
        report.records.extend(shard.records);
        Ok(())
    }
}
