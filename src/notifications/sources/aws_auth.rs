//! AWS credentials, from a Secret or through a ServiceAccount's role, and the signature made with them.

use std::time::{Duration, SystemTime};

pub use aws_credential_types::Credentials;
use aws_sigv4::http_request::{SignableBody, SignableRequest, SigningSettings, sign};
use aws_sigv4::sign::v4;

use super::cloud::{self, Http};
use crate::notifications::crd::{self, SecretKey, ServiceAccount};
use crate::notifications::flags::Service;
use crate::notifications::plan::Guards;
use crate::notifications::{Context, api};

const ROLE_ANNOTATION: &str = "eks.amazonaws.com/role-arn";

pub(super) enum Auth {
    Static { id: SecretKey, secret: SecretKey },
    Irsa(ServiceAccount),
}

impl Auth {
    pub fn new(spec: &crd::AwsAuth, guards: Guards) -> Result<Self, String> {
        match spec.auth_method.as_str() {
            "static" | "credentials" => {
                let keys =
                    spec.secret_ref.as_ref().ok_or("auth.secretRef is missing, and authMethod static needs it")?;
                Ok(Self::Static {
                    id: guards.secret("auth.secretRef.accessKeyIdSecretRef", &keys.access_key_id_secret_ref)?,
                    secret: guards
                        .secret("auth.secretRef.secretAccessKeySecretRef", &keys.secret_access_key_secret_ref)?,
                })
            }
            "irsa" | "serviceAccount" => {
                let account = spec.service_account_ref.as_ref();
                let account = account.ok_or("auth.serviceAccountRef is missing, and authMethod irsa needs it")?;
                Ok(Self::Irsa(guards.account("auth.serviceAccountRef", account)?))
            }
            other => Err(format!("auth.authMethod: {other:?} is neither static nor irsa")),
        }
    }

    /// Credentials, and how long they last.
    pub async fn fetch(&self, region: &str, context: &Context, http: &Http) -> Result<(Credentials, Duration), String> {
        let api = &context.api;
        let account = match self {
            Self::Irsa(account) => account,
            Self::Static { id, secret } => {
                let credentials =
                    Credentials::new(api.secret(id).await?, api.secret(secret).await?, None, None, "Secret");
                return Ok((credentials, cloud::REREAD_AFTER));
            }
        };
        let role = api.annotation_of(account, ROLE_ANNOTATION).await?.ok_or_else(|| {
            format!("ServiceAccount {}/{} has no annotation {ROLE_ANNOTATION}", account.namespace, account.name)
        })?;
        let (token, _) = api.token(account, Some("sts.amazonaws.com")).await?;
        let form = form_urlencoded::Serializer::new(String::new())
            .append_pair("Action", "AssumeRoleWithWebIdentity")
            .append_pair("Version", "2011-06-15")
            .append_pair("RoleArn", &role)
            .append_pair("RoleSessionName", "reloader")
            .append_pair("WebIdentityToken", &token)
            .finish();
        let regional =
            format!("https://sts.{region}.amazonaws.com{}", if region.starts_with("cn-") { ".cn" } else { "" });
        let url = format!("{}/", context.flags.endpoint(Service::Sts).unwrap_or(&regional));
        let failed = |why| format!("AssumeRoleWithWebIdentity for {role}: {why}");
        let headers = [("content-type", "application/x-www-form-urlencoded")];
        let answer = http.post(&url, &headers, form, cloud::TIMEOUT).await.map_err(failed)?;
        match ["AccessKeyId", "SecretAccessKey", "SessionToken"].map(|name| answer.element(name)) {
            [Some(id), Some(secret), Some(session)] if answer.succeeded() => {
                let credentials = Credentials::new(id, secret, Some(session.into()), None, "STS");
                Ok((credentials, api::time_left(answer.element("Expiration"))))
            }
            _ => Err(failed(answer.complaint())),
        }
    }
}

/// A POST to be signed.
pub struct Post<'a> {
    pub url: &'a str,
    pub headers: &'a [(&'a str, &'a str)],
    pub body: &'a str,
    pub region: &'a str,
    pub service: &'a str,
}

impl Post<'_> {
    /// The headers to add for Signature Version 4.
    pub fn sign(&self, credentials: Credentials, now: SystemTime) -> Result<Vec<(String, String)>, String> {
        // The signer panics on what cannot go into a header.
        let printable = |text: &str| text.bytes().all(|byte| byte.is_ascii_graphic());
        if !printable(credentials.access_key_id()) || !credentials.session_token().is_none_or(printable) {
            return Err("the access key's id or session token has spaces or other characters that none has".into());
        }
        let identity = credentials.into();
        let parameters = v4::SigningParams::builder().identity(&identity).region(self.region).name(self.service);
        let parameters =
            parameters.time(now).settings(SigningSettings::default()).build().map_err(|e| e.to_string())?;
        let body = SignableBody::Bytes(self.body.as_bytes());
        let signed = SignableRequest::new("POST", self.url, self.headers.iter().copied(), body)
            .and_then(|request| sign(request, &parameters.into()))
            .map_err(|error| format!("cannot sign the request: {error}"))?;
        Ok(signed.output().headers().map(|(name, value)| (name.into(), value.into())).collect())
    }
}
