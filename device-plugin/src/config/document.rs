//! The whole file: its good pools, and what is wrong with the others.

use std::sync::Arc;

use anyhow::{Result, bail};
use serde::Deserialize;
use serde_json::Value;

use super::pool::{self, Pool};

#[derive(Debug, Default)]
pub(crate) struct Config {
    /// In the file's order, which is their precedence.
    pub pools: Vec<Arc<Pool>>,
    /// For each bad pool: its place, its fault and what became of it.
    pub errors: Vec<String>,
    pub warnings: Vec<String>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Document {
    #[serde(default)]
    resource_list: Vec<Value>,
}

impl Config {
    /// Fails unless some pool is good. A bad one keeps its definition in `last`, if it has one,
    /// so that a slip neither empties it nor lets its devices fall to a later pool.
    pub(crate) fn parse(text: &[u8], default_prefix: &str, last: &Self) -> Result<Self> {
        let mut config = Self::default();
        let json = ferrule_json::parse(text).or_else(|error| {
            let mended = without_trailing_commas(text);
            config.warnings.push(format!("{error}; read as if trailing commas were not there"));
            ferrule_json::parse(&mended)
        })?;
        let (Document { resource_list }, unknown) = ferrule_json::from_value_with_unknown(&json)?;
        config
            .warnings
            .extend(unknown.iter().filter(|key| key.suggestion.is_some()).map(ToString::to_string));
        if resource_list.is_empty() {
            let hint = unknown.first().map(|key| format!(" ({key})")).unwrap_or_default();
            bail!("resourceList has no pool{hint}");
        }

        let mut faults = Vec::new();
        for (index, entry) in resource_list.iter().enumerate() {
            let resource = pool::resource_of(entry, default_prefix);
            let place = match &resource {
                Ok(resource) => format!("resourceList[{index}] ({resource})"),
                Err(_) => format!("resourceList[{index}]"),
            };
            let resource = resource.and_then(|resource| match config.pool(&resource) {
                Some(_) => bail!("an earlier pool has that name"),
                None => Ok(resource),
            });
            let former = resource.as_ref().ok().and_then(|resource| last.pool(resource));
            let mut warnings = Vec::new();
            match resource.and_then(|resource| Pool::parse(resource, entry, &mut warnings)) {
                Ok(pool) => config.pools.push(Arc::new(pool)),
                Err(fault) => {
                    let fate = if former.is_some() {
                        "keeps its last good definition"
                    } else {
                        "is withheld"
                    };
                    config.errors.push(format!("{place} {fate}: {fault:#}"));
                    faults.push(format!("{place}: {fault:#}"));
                    config.pools.extend(former.cloned());
                }
            }
            config.warnings.extend(warnings.iter().map(|warning| format!("{place}: {warning}")));
        }
        if faults.len() == resource_list.len() {
            bail!("no pool is valid: {}", faults[..faults.len().min(5)].join("; "));
        }
        Ok(config)
    }

    pub(crate) fn pool(&self, resource: &str) -> Option<&Arc<Pool>> {
        self.pools.iter().find(|pool| pool.resource == resource)
    }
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
