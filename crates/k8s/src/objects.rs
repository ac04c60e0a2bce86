//! Objects of any one kind, for a caller that brings its own types.

use http::header::{CONTENT_TYPE, HeaderValue};
use kube::api::{
    DeleteParams, GetParams, ListParams, Patch, PatchParams, PostParams, Preconditions,
};
use kube::core::Request;
use serde::de::DeserializeOwned;
use serde_json::Value;

use crate::client::Client;
use crate::error::{Error, Result};

/// The objects of one kind in one namespace, or in the cluster.
pub struct Objects<'a> {
    client: &'a Client,
    all: Request,
}

impl Client {
    /// `group` is such as `api/v1` or `apis/apps/v1`.
    pub fn objects(
        &self,
        group: &str,
        namespace: Option<&str>,
        plural: &str,
    ) -> Result<Objects<'_>> {
        let scope = namespace.map(plain).transpose()?.map(|it| format!("namespaces/{it}/"));
        let all = Request::new(format!("/{group}/{}{plural}", scope.unwrap_or_default()));
        Ok(Objects { client: self, all })
    }
}

impl Objects<'_> {
    /// Reads one as it is now.
    pub async fn get<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        self.client.get_raw(&self.all, plain(name)?).await
    }

    /// Reads one from the server's cache, which is cheaper and may be behind.
    pub async fn get_cached<T: DeserializeOwned>(&self, name: &str) -> Result<Option<T>> {
        let request =
            self.all.get(plain(name)?, &GetParams::any()).map_err(kube::Error::BuildRequest)?;
        self.client.find(self.client.kube.request(request)).await
    }

    /// Reads them all, page by page.
    pub async fn list<T: DeserializeOwned>(&self) -> Result<Vec<T>> {
        let mut all = Vec::new();
        self.client.list(&self.all.url_path, ListParams::default(), |it| all.push(it)).await?;
        Ok(all)
    }

    /// Creates one.
    pub async fn create(&self, object: &Value) -> Result<()> {
        self.write(self.all.create(&PostParams::default(), serde_json::to_vec(object)?)).await
    }

    /// Replaces one, if it is still at the resource version that `object` has.
    pub async fn replace(&self, name: &str, object: &Value) -> Result<()> {
        self.write(self.all.replace(
            plain(name)?,
            &PostParams::default(),
            serde_json::to_vec(object)?,
        ))
        .await
    }

    /// Applies a JSON Patch. If one of its tests fails, the status is 422.
    pub async fn patch(&self, name: &str, operations: &[Value]) -> Result<()> {
        let mut request = self.all.patch_metadata(
            plain(name)?,
            &PatchParams::default(),
            &Patch::Merge(operations),
        );
        if let Ok(request) = &mut request {
            request
                .headers_mut()
                .insert(CONTENT_TYPE, HeaderValue::from_static("application/json-patch+json"));
        }
        self.write(request).await
    }

    /// Deletes one, if it is still at this resource version.
    pub async fn delete(&self, name: &str, version: &str) -> Result<()> {
        let preconditions =
            Some(Preconditions { resource_version: Some(version.into()), uid: None });
        self.write(
            self.all
                .delete(plain(name)?, &DeleteParams { preconditions, ..DeleteParams::default() }),
        )
        .await
    }

    async fn write(
        &self,
        request: Result<http::Request<Vec<u8>>, kube::core::request::Error>,
    ) -> Result<()> {
        let request = request.map_err(kube::Error::BuildRequest)?;
        self.client.send(self.client.kube.request_text(request)).await.map(drop)
    }
}

/// A name goes into a path, where it must stay one step.
fn plain(name: &str) -> Result<&str> {
    let is_plain = name.chars().all(|c| c.is_ascii_alphanumeric() || "-._".contains(c));
    if !is_plain || name.trim_matches('.').is_empty() {
        return Err(Error::Invalid(format!("{name:?} cannot be the name of an object")));
    }
    Ok(name)
}
