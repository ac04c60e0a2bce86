//! A network config or config list, and running its plugins as the specification's section 3 says.

use ferrule_json::Object;
use serde::Deserialize;
use serde_json::{Value, json};
use tokio::sync::Notify;

use crate::{AddResult, Call, Code, Error, NetworkName, ValidAttachment, Verb, Version};

/// One plugin's config, or a list of them. Keys that are not the specification's pass through.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Network {
    /// Configs from 2018 have no name.
    pub name: Option<NetworkName>,
    /// The newest supported one of `cniVersion` and `cniVersions`, if it has either.
    pub version: Option<Version>,
    /// The plugins' configs, in the order of ADD.
    pub plugins: Vec<Object>,
    /// The keys beside `plugins`, for a list.
    list: Option<Object>,
}

#[derive(Default, Deserialize)]
#[serde(default, rename_all = "camelCase")]
struct Header {
    #[serde(deserialize_with = "ferrule_json::empty_as_none")]
    name: Option<NetworkName>,
    cni_version: String,
    cni_versions: Vec<String>,
    r#type: String,
}

impl Network {
    /// Reads a config, or a config list if it has no `type`.
    pub fn from_json(config: &Value) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct List {
            #[serde(default)]
            plugins: Vec<Object>,
        }
        let header: Header = ferrule_json::from_value(config)?;
        let newest = header.cni_versions.iter().filter_map(|version| version.parse().ok()).max();
        let version = match Version::declared(&header.cni_version) {
            Ok(declared) => declared.max(newest),
            Err(unsupported) => Some(newest.ok_or(unsupported)?),
        };
        let mut keys = config.as_object().cloned().unwrap_or_default();
        let (plugins, list) = if header.r#type.is_empty() {
            ferrule_json::remove(&mut keys, "plugins");
            (ferrule_json::from_value::<List>(config)?.plugins, Some(keys))
        } else {
            (vec![keys], None)
        };
        if plugins.is_empty() {
            return Err(Error::new(
                Code::INVALID_CONFIG,
                "the config has neither \"type\" nor \"plugins\"",
            ));
        }
        if let Some(index) = plugins.iter().position(|plugin| type_of(plugin).is_empty()) {
            return Err(Error::new(
                Code::INVALID_CONFIG,
                format_args!("plugins[{index}]: \"type\" is required"),
            ));
        }
        Ok(Self { name: header.name, version, plugins, list })
    }

    /// The config again, in the form that it came in.
    pub fn to_json(&self) -> Value {
        let mut config = self.list.as_ref().or(self.plugins.first()).cloned().unwrap_or_default();
        self.identify(&mut config);
        if self.is_list() {
            config.insert("plugins".to_owned(), json!(self.plugins));
        }
        config.into()
    }

    /// Whether it came as a config list.
    pub fn is_list(&self) -> bool {
        self.list.is_some()
    }

    /// Each plugin's `type`.
    pub fn types(&self) -> impl Iterator<Item = &str> {
        self.plugins.iter().map(type_of)
    }

    /// Whether any plugin declares the capability.
    pub fn has_capability(&self, name: &str) -> bool {
        self.plugins.iter().any(|plugin| declares(plugin, name))
    }

    /// Whether the network's version has the verb and its list does not disable it.
    pub fn takes(&self, verb: Verb) -> bool {
        let disabled =
            |key| self.list.as_ref().is_some_and(|list| is_true(ferrule_json::get(list, key)));
        verb.exists_in(self.version.unwrap_or_default())
            && !(verb == Verb::Check && disabled("disableCheck"))
            && !(verb == Verb::Gc && disabled("disableGC"))
    }

    /// Runs ADD, giving each plugin the result of the one before.
    pub async fn add(&self, call: &Call<'_>, capabilities: &Object) -> Result<AddResult, Error> {
        self.add_noting(call, capabilities, &mut Vec::new()).await
    }

    /// As [`add`](Self::add), and adds each plugin's [config warnings](crate::log::Log::config_warning)
    /// to `warnings`, also if it fails.
    pub async fn add_noting(
        &self,
        call: &Call<'_>,
        capabilities: &Object,
        warnings: &mut Vec<String>,
    ) -> Result<AddResult, Error> {
        self.add_overlapping(call, capabilities, warnings, None).await
    }

    /// As [`add_noting`](Self::add_noting), and notifies `waiting` if the last plugin says that
    /// [only waiting remains](crate::only_waiting_remains).
    pub async fn add_overlapping(
        &self,
        call: &Call<'_>,
        capabilities: &Object,
        warnings: &mut Vec<String>,
        waiting: Option<&Notify>,
    ) -> Result<AddResult, Error> {
        let mut result = None;
        for (index, plugin) in self.plugins.iter().enumerate() {
            let waiting = waiting.filter(|_| index + 1 == self.plugins.len());
            let config = self.input(plugin, capabilities, result.as_ref());
            let output =
                call.run_noting(Verb::Add, type_of(plugin), &config, warnings, waiting).await?;
            let decoded = AddResult::from_slice(&output);
            result = Some(
                decoded.map_err(|error| error.context(format_args!("{} ADD", type_of(plugin))))?,
            );
        }
        Ok(result.unwrap_or_default())
    }

    /// Runs DEL backwards. Unlike libcni it goes on after a failure, since the first plugin
    /// holds the device and the address.
    pub async fn del(
        &self,
        call: &Call<'_>,
        capabilities: &Object,
        added: Option<&AddResult>,
    ) -> Result<(), Error> {
        let added = added.filter(|_| self.version >= Some(Version::V0_4_0));
        let mut errors = Vec::new();
        for plugin in self.plugins.iter().rev() {
            errors.extend(
                call.run(Verb::Del, type_of(plugin), &self.input(plugin, capabilities, added))
                    .await
                    .err(),
            );
        }
        Error::all(errors)
    }

    /// Runs CHECK, if the network [takes](Self::takes) it.
    pub async fn check(
        &self,
        call: &Call<'_>,
        capabilities: &Object,
        added: Option<&AddResult>,
    ) -> Result<(), Error> {
        for plugin in self.plugins_for(Verb::Check) {
            call.run(Verb::Check, type_of(plugin), &self.input(plugin, capabilities, added))
                .await?;
        }
        Ok(())
    }

    /// Runs STATUS, if the network [takes](Self::takes) it.
    pub async fn status(&self, call: &Call<'_>) -> Result<(), Error> {
        for plugin in self.plugins_for(Verb::Status) {
            call.run(Verb::Status, type_of(plugin), &self.input(plugin, &Object::new(), None))
                .await?;
        }
        Ok(())
    }

    /// Runs GC, if the network [takes](Self::takes) it, going on after a failure.
    pub async fn gc(&self, call: &Call<'_>, valid: &[ValidAttachment]) -> Result<(), Error> {
        let mut errors = Vec::new();
        for plugin in self.plugins_for(Verb::Gc) {
            let mut config = self.input(plugin, &Object::new(), None);
            // The specification's first edition had the second key, so plugins read either.
            config["cni.dev/valid-attachments"] = json!(valid);
            config["cni.dev/attachments"] = json!(valid);
            errors.extend(call.run(Verb::Gc, type_of(plugin), &config).await.err());
        }
        Error::all(errors)
    }

    /// Each plugin's config as it is sent, but for the results and capabilities of one call.
    pub fn configs(&self) -> impl Iterator<Item = Value> {
        self.plugins.iter().map(|plugin| self.input(plugin, &Object::new(), None))
    }

    fn plugins_for(&self, verb: Verb) -> &[Object] {
        if self.takes(verb) { &self.plugins } else { &[] }
    }

    fn identify(&self, config: &mut Object) {
        if let Some(version) = self.version {
            ferrule_json::set(config, "cniVersion", version.as_str());
        }
        if let Some(name) = &self.name {
            ferrule_json::set(config, "name", name.as_str());
        }
    }

    fn input(&self, plugin: &Object, capabilities: &Object, previous: Option<&AddResult>) -> Value {
        let mut config = plugin.clone();
        self.identify(&mut config);
        if let Some(previous) = previous {
            ferrule_json::set(
                &mut config,
                "prevResult",
                previous.to_json(self.version.unwrap_or_default()),
            );
        }
        let granted = capabilities.iter().filter(|(name, _)| declares(plugin, name));
        let granted: Object = granted.map(|(name, value)| (name.clone(), value.clone())).collect();
        if !granted.is_empty() {
            ferrule_json::set(&mut config, "runtimeConfig", granted);
        }
        config.into()
    }
}

fn type_of(plugin: &Object) -> &str {
    ferrule_json::get(plugin, "type").and_then(Value::as_str).unwrap_or_default()
}

fn declares(plugin: &Object, capability: &str) -> bool {
    let declared = ferrule_json::get(plugin, "capabilities").and_then(Value::as_object);
    is_true(declared.and_then(|declared| ferrule_json::get(declared, capability)))
}

fn is_true(value: Option<&Value>) -> bool {
    value.is_some_and(|value| ferrule_json::from_value(value) == Ok(true))
}
