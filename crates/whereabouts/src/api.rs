//! The requests, all in one namespace, and what each failure means for the user.

use std::cell::Cell;
use std::path::Path;
use std::time::{Duration, Instant};

use ferrule_cni::{Code, Error};
use ferrule_k8s::{Objects, RetryingClient, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

const GROUP: &str = "apis/whereabouts.cni.cncf.io/v1alpha1";

#[derive(Clone, Copy)]
pub(crate) struct Kind {
    group: &'static str,
    name: &'static str,
    plural: &'static str,
}

pub(crate) const POOLS: Kind = Kind { group: GROUP, name: "IPPool", plural: "ippools" };
pub(crate) const RESERVATIONS: Kind = Kind {
    group: GROUP,
    name: "OverlappingRangeIPReservation",
    plural: "overlappingrangeipreservations",
};
pub(crate) const SLICES: Kind =
    Kind { group: GROUP, name: "NodeSlicePool", plural: "nodeslicepools" };
pub(crate) const LEASES: Kind =
    Kind { group: "apis/coordination.k8s.io/v1", name: "Lease", plural: "leases" };
pub(crate) const NODES: Kind = Kind { group: "api/v1", name: "Node", plural: "nodes" };
pub(crate) const PODS: Kind = Kind { group: "api/v1", name: "Pod", plural: "pods" };
pub(crate) const STATEFUL_SETS: Kind =
    Kind { group: "apis/apps/v1", name: "StatefulSet", plural: "statefulsets" };

/// Whether a request that gets no answer is made again.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Patience {
    Retry,
    Once,
}

pub(crate) struct Api {
    client: RetryingClient,
    pub namespace: String,
    deadline: Instant,
    patience: Patience,
    /// The writes that were sent and not answered.
    unanswered: Cell<u32>,
}

impl Api {
    /// All requests share `timeout`. With no namespace, it is the kubeconfig's.
    pub(crate) fn new(
        kubeconfig: &Path,
        namespace: Option<&str>,
        timeout: Duration,
        patience: Patience,
    ) -> Result<Self, Error> {
        let namespace = match namespace {
            Some(namespace) => namespace.into(),
            None => namespace_of(kubeconfig)?,
        };
        let client = RetryingClient::new("whereabouts", Some(kubeconfig), timeout);
        let client = client.ok_or_else(|| Error::new(Code::INTERNAL, "there is no kubeconfig"))?;
        Ok(Self {
            client,
            namespace,
            deadline: Instant::now() + timeout,
            patience,
            unanswered: Cell::new(0),
        })
    }

    /// The same connection, with a new deadline and no retries.
    pub(crate) fn briefly(&self, timeout: Duration) -> Self {
        let client = self.client.with_timeout(timeout);
        Self {
            client,
            namespace: self.namespace.clone(),
            deadline: Instant::now() + timeout,
            patience: Patience::Once,
            unanswered: Cell::new(0),
        }
    }

    pub(crate) fn time_left(&self) -> Duration {
        self.deadline.saturating_duration_since(Instant::now())
    }

    pub(crate) fn unanswered(&self) -> u32 {
        self.unanswered.get()
    }

    pub(crate) async fn get<T: DeserializeOwned>(
        &self,
        kind: Kind,
        name: &str,
    ) -> Result<Option<T>, Error> {
        self.get_in(&self.namespace, kind, name).await
    }

    pub(crate) async fn get_in<T: DeserializeOwned>(
        &self,
        namespace: &str,
        kind: Kind,
        name: &str,
    ) -> Result<Option<T>, Error> {
        self.call(kind, namespace, async |all| all.get(name).await)
            .await
            .map_err(|error| explain(error, "get", kind))
    }

    pub(crate) async fn get_cached<T: DeserializeOwned>(
        &self,
        kind: Kind,
        name: &str,
    ) -> Result<Option<T>, Error> {
        self.call(kind, &self.namespace, async |all| all.get_cached(name).await)
            .await
            .map_err(|error| explain(error, "get", kind))
    }

    pub(crate) async fn list<T: DeserializeOwned>(&self, kind: Kind) -> Result<Vec<T>, Error> {
        self.call(kind, &self.namespace, async |all| all.list().await)
            .await
            .map_err(|error| explain(error, "list", kind))
    }

    /// False if there is one of that name. `object` lacks its version and its kind.
    pub(crate) async fn create(&self, kind: Kind, mut object: Value) -> Result<bool, Error> {
        object["apiVersion"] = kind.group.trim_start_matches("apis/").into();
        object["kind"] = kind.name.into();
        self.write("create", kind, &[StatusCode::CONFLICT], async |all| all.create(&object).await)
            .await
    }

    /// False if a test fails, or the object is gone.
    pub(crate) async fn patch(
        &self,
        kind: Kind,
        name: &str,
        operations: &[Value],
    ) -> Result<bool, Error> {
        let lost = [StatusCode::UNPROCESSABLE_ENTITY, StatusCode::CONFLICT, StatusCode::NOT_FOUND];
        self.write("patch", kind, &lost, async |all| all.patch(name, operations).await).await
    }

    /// False if the object has changed, or is gone.
    pub(crate) async fn delete(
        &self,
        kind: Kind,
        name: &str,
        version: &str,
    ) -> Result<bool, Error> {
        let lost = [StatusCode::CONFLICT, StatusCode::NOT_FOUND];
        self.write("delete", kind, &lost, async |all| all.delete(name, version).await).await
    }

    /// A write that is made again can lose to its own first attempt, so the caller reads after a loss.
    async fn write(
        &self,
        verb: &str,
        kind: Kind,
        lost: &[StatusCode],
        request: impl AsyncFn(Objects) -> Result<(), ferrule_k8s::Error>,
    ) -> Result<bool, Error> {
        let counted = async |all: Objects| {
            self.unanswered.update(|count| count + 1);
            let outcome = request(all).await;
            let is_answered = outcome
                .as_ref()
                .err()
                .is_none_or(|error| error.status().is_some_and(|it| it.is_client_error()));
            self.unanswered.update(|count| count - u32::from(is_answered));
            outcome
        };
        match self.call(kind, &self.namespace, counted).await {
            Ok(()) => Ok(true),
            Err(error) if error.status().is_some_and(|status| lost.contains(&status)) => Ok(false),
            Err(error) => Err(explain(error, verb, kind)),
        }
    }

    async fn call<T>(
        &self,
        kind: Kind,
        namespace: &str,
        request: impl AsyncFn(Objects) -> Result<T, ferrule_k8s::Error>,
    ) -> Result<T, ferrule_k8s::Error> {
        let namespace = Some(namespace).filter(|_| kind.plural != NODES.plural);
        let request = async |client: &ferrule_k8s::Client| {
            request(client.objects(kind.group, namespace, kind.plural)?).await
        };
        match self.patience {
            Patience::Retry => self.client.retry(request).await,
            Patience::Once => self.client.once(request).await,
        }
    }
}

/// Where a kubeconfig has the objects. As in Go, that is its context's namespace, or else `kube-system`.
pub fn namespace_of(kubeconfig: &Path) -> Result<String, Error> {
    Ok(ferrule_k8s::context_namespace(kubeconfig)?.unwrap_or_else(|| "kube-system".into()))
}

fn explain(error: ferrule_k8s::Error, verb: &str, kind: Kind) -> Error {
    let (plural, fix) = (kind.plural, "set the chart's whereabouts.enabled, which");
    let refused = |text: String| Error::new(Code::INVALID_CONFIG, text);
    match error.status() {
        Some(StatusCode::FORBIDDEN) => {
            refused(format!("the credential may not {verb} {plural}; {fix} grants that"))
        }
        Some(StatusCode::NOT_FOUND) if !error.to_string().contains("namespaces") => {
            refused(format!("the cluster has no CRD for {plural}; {fix} installs it"))
        }
        _ => Error::from(error).context(format_args!("cannot {verb} {plural}")),
    }
}

/// An operation of a JSON Patch. A `test` for null passes if there is nothing at the path.
pub(crate) fn operation(op: &str, path: &[&str], value: impl serde::Serialize) -> Value {
    let path: String = path
        .iter()
        .map(|step| format!("/{}", step.replace('~', "~0").replace('/', "~1")))
        .collect();
    json!({"op": op, "path": path, "value": value})
}
