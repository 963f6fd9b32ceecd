//! Why no client can be built.

use kube::config::KubeconfigError;

/// There is no cluster to talk to.
#[derive(Debug, thiserror::Error)]
#[error("no cluster: {0}")]
pub struct ConnectError(#[from] Cause);

#[derive(Debug, thiserror::Error)]
pub(super) enum Cause {
    #[error("{}; set KUBECONFIG or --kubeconfig to a kubeconfig, or run in a pod", first_line(.0))]
    NoKubeconfig(KubeconfigError),
    #[error("the kubeconfig has no current-context; set one, or pass --context")]
    NoCurrentContext,
    #[error("the kubeconfig has no context {0:?}")]
    UnknownContext(String),
    #[error("the kubeconfig has no cluster {0:?}")]
    UnknownCluster(String),
    #[error("the kubeconfig's cluster {0:?} has no server, or one that is not a URL")]
    Server(String),
    #[error("the kubeconfig's certificate-authority {0} cannot be read: {1}")]
    AuthorityFile(String, std::io::Error),
    #[error("the kubeconfig's certificate authority is not valid PEM, or not valid base64")]
    Authority,
    #[error("the token file {0} cannot be read: {1}")]
    TokenFile(String, std::io::Error),
    /// The URL may hold a password, so it is not quoted.
    #[error("the proxy in {0} is not a URL with the scheme http, https, socks5 or socks5h")]
    Proxy(&'static str),
    #[error("the kubeconfig cannot be used: {}", first_line(.0))]
    Unusable(tower::BoxError),
}

impl Cause {
    pub fn unusable(error: impl Into<tower::BoxError>) -> Self {
        Self::Unusable(error.into())
    }
}

/// A YAML error goes on to quote the lines round it, which may hold a token.
fn first_line(error: &impl ToString) -> String {
    error.to_string().lines().next().unwrap_or_default().into()
}
