//! Where the API serves each kind of destination.

use super::crd::Kind;
use crate::cluster::Api;

impl Kind {
    /// The name, the group and version, and the plural.
    fn row(self) -> [&'static str; 3] {
        match self {
            Self::ExternalSecret => ["ExternalSecret", "external-secrets.io/v1", "externalsecrets"],
            Self::Deployment => ["Deployment", "apps/v1", "deployments"],
            Self::PushSecret => ["PushSecret", "external-secrets.io/v1alpha1", "pushsecrets"],
            Self::WorkflowRunTemplate => {
                ["WorkflowRunTemplate", "workflows.external-secrets.io/v1alpha1", "workflowruntemplates"]
            }
        }
    }

    pub fn name(self) -> &'static str {
        self.row()[0]
    }

    pub(super) fn api_version(self) -> &'static str {
        self.row()[1]
    }

    pub(super) fn path(self, namespace: Option<&str>) -> String {
        let [_, version, plural] = self.row();
        Api::path(version, plural, namespace)
    }
}
