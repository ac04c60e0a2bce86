//! The three places in which a pod names its ResourceClaims.

use serde::Deserialize;

use crate::error::Result;
use crate::pod::Pod;

/// A claim that a container gets devices of.
#[derive(Debug)]
#[non_exhaustive]
pub struct ClaimUse {
    /// The ResourceClaim's name.
    pub claim: String,
    /// Set if it gets only those of one request.
    pub request: Option<String>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimSpec {
    resource_claims: Vec<PodClaim>,
    init_containers: Vec<Container>,
    containers: Vec<Container>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct ClaimStatus {
    resource_claim_statuses: Vec<PodClaim>,
    extended_resource_claim_status: Option<ExtendedClaim>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct PodClaim {
    name: String,
    resource_claim_name: Option<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct ExtendedClaim {
    resource_claim_name: String,
    request_mappings: Vec<Mapping>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Mapping {
    container_name: String,
    request_name: String,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Container {
    name: String,
    resources: Resources,
}

#[derive(Default, Deserialize)]
#[serde(default)]
struct Resources {
    claims: Vec<ContainerClaim>,
}

#[derive(Deserialize)]
struct ContainerClaim {
    name: String,
    request: Option<String>,
}

impl Pod {
    /// The names of its ResourceClaims: named, made from a template, or made for extended resources.
    pub fn claims(&self) -> Result<Vec<String>> {
        let (spec, status) = self.claim_parts()?;
        let all = spec.resource_claims.into_iter().chain(status.resource_claim_statuses);
        let extended = status.extended_resource_claim_status.map(|it| it.resource_claim_name);
        let mut names: Vec<_> =
            all.filter_map(|it| it.resource_claim_name).chain(extended).collect();
        names.sort();
        names.dedup();
        Ok(names)
    }

    /// For each container, what it uses of those claims.
    pub fn claim_uses(&self) -> Result<Vec<Vec<ClaimUse>>> {
        let (spec, status) = self.claim_parts()?;
        let named = |used: &ContainerClaim| {
            let all = spec.resource_claims.iter().chain(&status.resource_claim_statuses);
            let claim = all
                .filter(|it| it.name == used.name)
                .find_map(|it| it.resource_claim_name.clone())?;
            Some(ClaimUse { claim, request: used.request.clone() })
        };
        let of = |container: &Container| {
            let extended = status.extended_resource_claim_status.iter().flat_map(|claim| {
                let own =
                    claim.request_mappings.iter().filter(|it| it.container_name == container.name);
                own.map(|it| ClaimUse {
                    claim: claim.resource_claim_name.clone(),
                    request: Some(it.request_name.clone()),
                })
            });
            container.resources.claims.iter().filter_map(named).chain(extended).collect()
        };
        Ok(spec.init_containers.iter().chain(&spec.containers).map(of).collect())
    }

    fn claim_parts(&self) -> Result<(ClaimSpec, ClaimStatus)> {
        Ok((serde_json::from_str(self.spec.get())?, serde_json::from_str(self.status.get())?))
    }
}
