//! Google access tokens: from a key file, through workload identity, or from the controller's own credentials.

use std::time::Duration;

use gcp_auth::{CustomServiceAccount, TokenProvider};
use serde_json::{Value, json};
use tokio::time::timeout;

use super::cloud::{self, Http};
use crate::notifications::crd::{self, SecretKey, ServiceAccount};
use crate::notifications::flags::Service;
use crate::notifications::plan::{Guards, is_word};
use crate::notifications::{Context, api, describe};

const SCOPE: &str = "https://www.googleapis.com/auth/cloud-platform";
const ACCOUNT_ANNOTATION: &str = "iam.gke.io/gcp-service-account";
/// Today's key files have the first, and older ones the second.
const TOKEN_URIS: [&str; 2] = ["https://oauth2.googleapis.com/token", "https://accounts.google.com/o/oauth2/token"];

/// A token, and how long it lasts.
type Token = (String, Duration);

pub enum Auth {
    Key(SecretKey),
    WorkloadIdentity { account: ServiceAccount, pool: String, cluster: String },
    ApplicationDefault,
}

impl Auth {
    pub fn new(spec: &crd::GooglePubSub, guards: Guards) -> Result<Self, String> {
        let Some(auth) = &spec.auth else { return Ok(Self::ApplicationDefault) };
        if let Some(secret) = &auth.secret_ref {
            let field = "auth.secretRef.secretAccessKeySecretRef";
            let key = secret.secret_access_key_secret_ref.as_ref().ok_or(format!("{field} is missing"))?;
            return Ok(Self::Key(guards.secret(field, key)?));
        }
        let Some(identity) = &auth.workload_identity else { return Ok(Self::ApplicationDefault) };
        let project = crd::given(&identity.cluster_project_id).unwrap_or(&spec.project_id);
        let (location, name) = (&identity.cluster_location, &identity.cluster_name);
        Ok(Self::WorkloadIdentity {
            account: guards.account("auth.workloadIdentity.serviceAccountRef", &identity.service_account_ref)?,
            pool: format!("{project}.svc.id.goog"),
            cluster: format!(
                "https://container.googleapis.com/v1/projects/{project}/locations/{location}/clusters/{name}"
            ),
        })
    }

    pub async fn fetch(&self, context: &Context, http: &Http) -> Result<Token, String> {
        match self {
            Self::Key(key) => {
                let account = key_file(&context.api.secret(key).await?, context.flags.endpoint(Service::GoogleOauth));
                token_of(&account.map_err(|why| format!("Secret {}/{}: {why}", key.namespace, key.name))?).await
            }
            Self::WorkloadIdentity { account, pool, cluster } => federate(account, pool, cluster, context, http).await,
            Self::ApplicationDefault => match timeout(cloud::TIMEOUT, gcp_auth::provider()).await {
                Ok(Ok(provider)) => token_of(&*provider).await,
                _ => Err("auth is not set, and the controller has no application default credentials".into()),
            },
        }
    }
}

/// Other types of file name commands to run and URLs to call, and a foreign `token_uri` would be sent the assertion.
fn key_file(text: &str, endpoint: Option<&str>) -> Result<CustomServiceAccount, &'static str> {
    let mut file: Value = serde_json::from_str(text).map_err(|_| "the key file is not JSON")?;
    if file["type"] != "service_account" {
        return Err("the key file's type is not service_account");
    }
    if !TOKEN_URIS.iter().any(|uri| file["token_uri"] == *uri) {
        return Err("the key file's token_uri is not Google's");
    }
    if let Some(endpoint) = endpoint {
        file["token_uri"] = format!("{endpoint}/token").into();
    }
    CustomServiceAccount::from_json(&file.to_string()).map_err(|error| match error {
        gcp_auth::Error::Io(..) => "the system's CA certificates cannot be loaded",
        _ => "the key file has no client_email, or no private_key in PKCS#8",
    })
}

async fn token_of(provider: &dyn TokenProvider) -> Result<Token, String> {
    match timeout(cloud::TIMEOUT, provider.token(&[SCOPE])).await {
        Ok(Ok(token)) => Ok((token.as_str().into(), api::time_left(Some(&token.expires_at().to_string())))),
        Ok(Err(gcp_auth::Error::Json(..))) => Err("cannot get an access token: the answer cannot be read".into()),
        Ok(Err(error)) => Err(format!("cannot get an access token: {}", describe(&error))),
        Err(_) => Err("cannot get an access token: no answer".into()),
    }
}

/// Trades the ServiceAccount's token for Google's, and that for a Google service account's if it names one.
async fn federate(
    account: &ServiceAccount,
    pool: &str,
    cluster: &str,
    context: &Context,
    http: &Http,
) -> Result<Token, String> {
    let post = async |url: String, bearer: Option<String>, body: Value| {
        let authorization = bearer.iter().map(|bearer| ("authorization", bearer.as_str()));
        let headers: Vec<_> = authorization.chain([("content-type", "application/json")]).collect();
        http.post(&url, &headers, body.to_string(), cloud::TIMEOUT).await?.json()
    };
    let impersonated = context.api.annotation_of(account, ACCOUNT_ANNOTATION).await?;
    let (subject, _) = context.api.token(account, Some(pool)).await?;
    let exchange = json!({
        "grant_type": "urn:ietf:params:oauth:grant-type:token-exchange",
        "subject_token_type": "urn:ietf:params:oauth:token-type:jwt",
        "requested_token_type": "urn:ietf:params:oauth:token-type:access_token",
        "subject_token": subject,
        "audience": format!("identitynamespace:{pool}:{cluster}"),
        "scope": SCOPE,
    });
    let sts = context.flags.endpoint(Service::GoogleSts).unwrap_or("https://securetoken.googleapis.com");
    let answer = post(format!("{sts}/v1/identitybindingtoken"), None, exchange).await;
    let answer = answer.map_err(|why| format!("the workload identity's token exchange: {why}"))?;
    let federated = answer["access_token"].as_str().ok_or("the workload identity's token exchange gave no token")?;
    let Some(email) = impersonated else {
        return Ok((federated.into(), Duration::from_secs(answer["expires_in"].as_u64().unwrap_or(600))));
    };

    if !is_word(&email, "-_.@") {
        return Err(format!("{ACCOUNT_ANNOTATION} of {}/{} is not an address", account.namespace, account.name));
    }
    let iam = context.flags.endpoint(Service::GoogleIam).unwrap_or("https://iamcredentials.googleapis.com");
    let url = format!("{iam}/v1/projects/-/serviceAccounts/{email}:generateAccessToken");
    let answer = post(url, Some(format!("Bearer {federated}")), json!({"scope": [SCOPE]})).await;
    let answer = answer.map_err(|why| format!("generateAccessToken for {email}: {why}"))?;
    let token = answer["accessToken"].as_str().ok_or("generateAccessToken gave no token")?;
    Ok((token.into(), api::time_left(answer["expireTime"].as_str())))
}
