//! The config as it changes on disk.

use std::path::{Path, PathBuf};

use anyhow::{Context, Result, anyhow};
use ferrule_cni::log::Log;

use super::document::Config;

pub(crate) struct ConfigFile {
    path: PathBuf,
    default_prefix: String,
    /// The bytes last read, or why there were none.
    seen: Result<Vec<u8>, String>,
    /// The last good one.
    pub config: Config,
}

impl ConfigFile {
    pub(crate) fn load(path: &Path, default_prefix: &str, log: &Log) -> Result<Self> {
        let mut file = Self {
            path: path.into(),
            default_prefix: default_prefix.into(),
            seen: read(path),
            config: Config::default(),
        };
        file.apply(log)?;
        Ok(file)
    }

    /// Reads the file again. `None` if it is as it was; after an error the config is unchanged.
    pub(crate) fn reload(&mut self, log: &Log) -> Option<Result<()>> {
        let seen = read(&self.path);
        (seen != self.seen).then(|| {
            self.seen = seen;
            self.apply(log)
        })
    }

    fn apply(&mut self, log: &Log) -> Result<()> {
        let path = self.path.display();
        let text = self.seen.as_ref().map_err(|cause| anyhow!("cannot read {path}: {cause}"))?;
        self.config = Config::parse(text, &self.default_prefix, &self.config)
            .with_context(|| path.to_string())?;
        self.config.warnings.iter().for_each(|text| log.warning(format_args!("{path}: {text}")));
        self.config.errors.iter().for_each(|text| log.error(format_args!("{path}: {text}")));
        Ok(())
    }
}

fn read(path: &Path) -> Result<Vec<u8>, String> {
    ferrule_files::read(path, ferrule_json::MAX_BYTES).map_err(|error| error.to_string())
}
