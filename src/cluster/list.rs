//! Consistent lists, in pages whose size follows the size of the objects.

use http::Request;
use http::header::ACCEPT;
use kube::client::Body;
use serde_json::Value;

use super::api::{CALL_TIMEOUT, date};
use super::frames::Frames;
use super::{Api, ApiError};
use crate::model::Time;

/// We never hold a page, but the API server does.
const PAGE_BYTES: usize = 4 << 20;
const FIRST_PAGE: usize = 50;
const PAGE_ITEMS: (usize, usize) = (10, 500);
const METADATA_ONLY: &str = "application/json;as=PartialObjectMetadataList;g=meta.k8s.io;v=v1";

/// Which objects of a collection to ask for.
#[derive(Clone, Debug, Default)]
pub struct Query {
    /// A label selector, or empty.
    pub labels: String,
    /// A field selector, or empty.
    pub fields: String,
    /// Whether a list is to leave out all but each object's metadata.
    pub metadata_only: bool,
}

impl Query {
    pub(super) fn request(&self, path: &str, more: &[(&str, &str)]) -> http::Result<Request<Body>> {
        let selectors = [("labelSelector", &*self.labels), ("fieldSelector", &*self.fields)];
        let pairs = selectors.iter().chain(more).filter(|(_, value)| !value.is_empty());
        let query = form_urlencoded::Serializer::new(String::new()).extend_pairs(pairs).finish();
        let accept = if self.metadata_only { METADATA_ONLY } else { "application/json" };
        Request::get(format!("{path}?{query}")).header(ACCEPT, accept).body(Body::empty())
    }
}

/// A list that is being read.
pub struct List<'a> {
    api: &'a Api,
    path: &'a str,
    query: &'a Query,
    page: Option<Frames>,
    /// The token for the next page: empty for the first, `None` after the last.
    next: Option<String>,
    limit: usize,
    /// The items and the bytes of this page so far.
    read: (usize, usize),
    /// The resourceVersion to watch from, once the list has ended.
    pub resource_version: String,
    /// The server's time when it answered for the first page.
    pub date: Option<Time>,
}

impl<'a> List<'a> {
    /// Asks for nothing until [`next`](Self::next).
    pub fn new(api: &'a Api, path: &'a str, query: &'a Query) -> Self {
        let next = Some(String::new());
        Self {
            api,
            path,
            query,
            page: None,
            next,
            limit: FIRST_PAGE,
            read: (0, 0),
            resource_version: String::new(),
            date: None,
        }
    }

    /// The JSON of the next item. Items of built-in kinds have no `kind` or `apiVersion`.
    pub async fn next(&mut self) -> Result<Option<&[u8]>, ApiError> {
        loop {
            let Some(page) = &mut self.page else {
                let Some(token) = self.next.take() else { return Ok(None) };
                let request =
                    self.query.request(self.path, &[("limit", &self.limit.to_string()), ("continue", &token)]);
                let response = self.api.open(request?).await?;
                self.date.get_or_insert(date(&response));
                self.page = Some(Frames::of_list(response.into_body(), CALL_TIMEOUT));
                continue;
            };
            if page.advance().await? {
                self.read = (self.read.0 + 1, self.read.1 + page.object().len());
                return Ok(self.page.as_ref().map(Frames::object));
            }
            let envelope: Value = serde_json::from_slice(page.envelope())?;
            let field = |name: &str| envelope["metadata"][name].as_str().filter(|it| !it.is_empty()).map(str::to_owned);
            (self.next, self.resource_version) = (field("continue"), field("resourceVersion").unwrap_or_default());
            let (items, bytes) = std::mem::take(&mut self.read);
            self.limit =
                (PAGE_BYTES * items).checked_div(bytes).unwrap_or(self.limit).clamp(PAGE_ITEMS.0, PAGE_ITEMS.1);
            self.page = None;
        }
    }
}

impl Api {
    /// Hands the JSON of each item of a collection to `each`, and returns the server's time.
    pub async fn list(&self, path: &str, query: &Query, mut each: impl FnMut(&[u8])) -> Result<Time, ApiError> {
        let mut list = List::new(self, path, query);
        while let Some(item) = list.next().await? {
            each(item);
        }
        Ok(list.date.unwrap_or_default())
    }
}
