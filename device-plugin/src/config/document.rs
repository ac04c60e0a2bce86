//! The whole file: its good pools and policies, and what is wrong with the others.

use std::sync::Arc;

use anyhow::{Result, anyhow, bail, ensure};
use serde::Deserialize;
use serde_json::Value;

use super::policy::{BadPolicy, Policy};
use super::pool::{self, Pool};

#[derive(Debug, Default)]
pub(crate) struct Config {
    /// In the file's order, which is their precedence.
    pub pools: Vec<Arc<Pool>>,
    pub policies: Vec<Policy>,
    pub bad_policies: Vec<BadPolicy>,
    /// For each bad pool or policy: its place, its fault and what became of it.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(default)]
    resource_list: Vec<Value>,
    /// An empty list takes the last policy back.
    policies: Option<Vec<Value>>,
}

impl Config {
    /// Fails unless some pool or policy is good. A bad one keeps its definition in `last`, if it has one,
    /// so that a slip neither empties it nor lets its devices fall to a later pool.
    pub(crate) fn parse(text: &[u8], default_prefix: &str, last: &Self) -> Result<Self> {
        let mut config = Self::default();
        let json = ferrule_json::parse(text).or_else(|error| {
            let mended = without_trailing_commas(text);
            config.warnings.push(format!("{error}; read as if trailing commas were not there"));
            ferrule_json::parse(&mended)
        })?;
        let (Document { resource_list, policies }, unknown) =
            ferrule_json::from_value_with_unknown(&json)?;
        config
            .warnings
            .extend(unknown.iter().filter(|key| key.suggestion.is_some()).map(ToString::to_string));
        if resource_list.is_empty() && policies.is_none() {
            let hint = unknown.first().map(|key| format!(" ({key})")).unwrap_or_default();
            bail!("resourceList has no pool{hint}");
        }

        let (policies, mut faults) = (policies.unwrap_or_default(), Vec::new());
        for (index, entry) in resource_list.iter().enumerate() {
            faults.extend(config.add_pool(index, entry, default_prefix, last));
        }
        for (index, entry) in policies.iter().enumerate() {
            faults.extend(config.add_policy(index, entry, default_prefix, last));
        }
        if !faults.is_empty() && faults.len() == resource_list.len() + policies.len() {
            bail!("no pool is valid: {}", faults[..faults.len().min(5)].join("; "));
        }
        Ok(config)
    }

    /// Gives its fault, if it has one.
    fn add_pool(
        &mut self,
        index: usize,
        entry: &Value,
        prefix: &str,
        last: &Self,
    ) -> Option<String> {
        let resource = pool::resource_of(entry, prefix);
        let place = place("resourceList", index, resource.as_deref().ok());
        let resource = resource.and_then(|resource| match self.pool(&resource) {
            Some(_) => bail!("an earlier pool has that name"),
            None => Ok(resource),
        });
        let former = resource.as_ref().ok().and_then(|resource| last.pool(resource));
        let mut warnings = Vec::new();
        let pool = resource.and_then(|resource| Pool::parse(resource, entry, &mut warnings));
        self.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
        let fault = pool.map(|pool| self.pools.push(Arc::new(pool))).err()?;
        self.pools.extend(former.cloned());
        Some(self.note(&place, &fault, former.is_some()))
    }

    fn add_policy(
        &mut self,
        index: usize,
        entry: &Value,
        prefix: &str,
        last: &Self,
    ) -> Option<String> {
        let resource = match entry.get("spec") {
            Some(_) => Err(anyhow!("give only what is inside \"spec\"")),
            None => pool::resource_of(entry, prefix),
        };
        let name = resource.as_ref().ok().cloned();
        let is_namesake = |policy: &&Policy| Some(&policy.pool.resource) == name.as_ref();
        let policy = resource.and_then(|resource| {
            ensure!(self.pool(&resource).is_none(), "a pool in resourceList has that name");
            let policy = Policy::parse(index, resource, entry)?;
            match self.policies.iter().find(is_namesake).filter(|it| it.pool != policy.pool) {
                Some(first) => bail!("policies[{}] gives that pool other settings", first.index),
                None => Ok(policy),
            }
        });
        let fault = policy.map(|policy| self.policies.push(policy)).err()?;
        let is_its_own = name.as_ref().is_some_and(|name| self.pool(name).is_none());
        let bad =
            BadPolicy::new(index, name.clone().unwrap_or_default(), entry, format!("{fault:#}"));
        // It is known by its PFs, or else by being the only one of its name.
        let mut namesakes: Vec<_> = last.policies.iter().filter(is_namesake).collect();
        if namesakes.len() > 1 {
            namesakes
                .retain(|it| bad.nics.as_ref().map_or(it.index == index, |nics| *nics == it.nics));
        }
        let is_new = |former: &&&Policy| {
            !self.policies.iter().filter(is_namesake).any(|it| it.nics == former.nics)
        };
        let former = namesakes.first().filter(is_new).filter(|_| is_its_own);
        self.policies.extend(former.map(|&former| Policy { index, ..former.clone() }));
        self.bad_policies.push(bad);
        Some(self.note(&place("policies", index, name.as_deref()), &fault, former.is_some()))
    }

    fn note(&mut self, place: &str, fault: &anyhow::Error, is_kept: bool) -> String {
        let fate = if is_kept { "keeps its last good definition" } else { "is withheld" };
        self.errors.push(format!("{place} {fate}: {fault:#}"));
        format!("{place}: {fault:#}")
    }

    /// What is to be served, once the policies have given these pools. They go before the file's own.
    pub(crate) fn served(&self, mut pools: Vec<Arc<Pool>>) -> Self {
        pools.extend(self.pools.iter().cloned());
        Self { pools, ..Self::default() }
    }

    pub(crate) fn pool(&self, resource: &str) -> Option<&Arc<Pool>> {
        self.pools.iter().find(|pool| pool.resource == resource)
    }
}

pub(super) fn place(list: &str, index: usize, resource: Option<&str>) -> String {
    let name = resource.map(|resource| format!(" ({resource})")).unwrap_or_default();
    format!("{list}[{index}]{name}")
}

/// Blanks each comma that ends a list or an object, as several of upstream's documented examples
/// have. Lines and columns stay as they were. serde_json_lenient would refuse `[,]` and `{,}`, which are accepted.
fn without_trailing_commas(text: &[u8]) -> Vec<u8> {
    let mut text = text.to_vec();
    let (mut in_string, mut escaped, mut comma) = (false, false, None);
    for at in 0..text.len() {
        match text[at] {
            _ if escaped => escaped = false,
            b'\\' if in_string => escaped = true,
            b'"' => (in_string, comma) = (!in_string, None),
            byte if in_string || byte.is_ascii_whitespace() => {}
            b',' => comma = Some(at),
            b']' | b'}' => comma.take().into_iter().for_each(|comma| text[comma] = b' '),
            _ => comma = None,
        }
    }
    text
}
