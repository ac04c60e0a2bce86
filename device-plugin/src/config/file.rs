//! The config as it changes on disk.

use std::fs::File;
use std::sync::Arc;

use anyhow::{Context as _, Result, anyhow};

use super::Config;
use crate::context::Context;

pub(crate) struct ConfigFile {
    context: Arc<Context>,
    /// The bytes last read, or why there were none.
    seen: Result<Vec<u8>, String>,
    /// The last good one.
    pub config: Config,
}

impl ConfigFile {
    pub(crate) fn load(context: &Arc<Context>) -> Result<Self> {
        let mut file =
            Self { context: context.clone(), seen: read(context), config: Config::default() };
        file.apply()?;
        Ok(file)
    }

    /// Reads the file again. `None` if it is as it was; after an error the config is unchanged.
    pub(crate) fn reload(&mut self) -> Option<Result<()>> {
        let seen = read(&self.context);
        (seen != self.seen).then(|| {
            self.seen = seen;
            self.apply()
        })
    }

    fn apply(&mut self) -> Result<()> {
        let Context { flags, log, .. } = &*self.context;
        let path = flags.config_file.display();
        let text = self.seen.as_ref().map_err(|cause| anyhow!("cannot read {path}: {cause}"))?;
        self.config = Config::parse(text, &flags.resource_prefix, &self.config)
            .with_context(|| path.to_string())?;
        self.config.warnings.iter().for_each(|text| log.warning(format_args!("{path}: {text}")));
        self.config.errors.iter().for_each(|text| log.error(format_args!("{path}: {text}")));
        Ok(())
    }
}

fn read(context: &Context) -> Result<Vec<u8>, String> {
    File::open(&context.flags.config_file)
        .and_then(|file| ferrule_json::read_up_to(file, ferrule_json::MAX_BYTES))
        .map_err(|error| error.to_string())
}
