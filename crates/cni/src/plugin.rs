//! The plugin's side of the protocol: variables and a config in, JSON and an exit code out.

use std::ffi::OsString;
use std::io::{self, Read, Write};
use std::os::unix::fs::MetadataExt;
use std::panic::{self, AssertUnwindSafe};
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::str::FromStr;
use std::time::Instant;

use serde::Deserialize;
use serde_json::{Value, json};
use tokio::time::timeout;

use crate::calls::Ended;
use crate::{
    AddResult, Args, Attachment, Call, Code, Error, Invalid, NetworkName, ValidAttachment, Verb,
    Version,
};

/// What every verb is given.
#[derive(Debug, Clone)]
pub struct Request {
    /// The config's `cniVersion`.
    pub version: Version,
    /// The config's `name`. Configs from 2018 have none.
    pub name: Option<NetworkName>,
    /// The whole config, always an object. Read your own keys with [`ferrule_json::from_value`].
    pub config: Value,
    /// `CNI_ARGS`.
    pub args: Args,
    /// `CNI_PATH`.
    pub path: Vec<PathBuf>,
}

/// A CNI plugin. Each verb is called only with a config whose version has it.
#[expect(async_fn_in_trait, reason = "plugins run on one thread")]
pub trait Plugin {
    /// The first line that the binary prints when it is run by hand.
    const ABOUT: &str;

    /// Attaches the container. The result is converted to the config's version.
    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult, Error>;
    /// Undoes ADD, or whatever part of it happened. Must be safe to repeat.
    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error>;
    /// Confirms that the attachment is still as ADD left it.
    async fn check(&self, request: &Request, attachment: &Attachment) -> Result<(), Error>;
    /// Releases this network's attachments that are not `valid`.
    async fn gc(&self, request: &Request, valid: &[ValidAttachment]) -> Result<(), Error>;
    /// Confirms that ADD can be served.
    async fn status(&self, request: &Request) -> Result<(), Error>;
}

impl Request {
    /// Reads a config, with no `CNI_ARGS` or `CNI_PATH`.
    pub fn from_config(config: Value) -> Result<Self, Error> {
        #[derive(Deserialize)]
        struct Header {
            #[serde(rename = "cniVersion", default)]
            version: String,
            #[serde(default, deserialize_with = "ferrule_json::empty_as_none")]
            name: Option<NetworkName>,
        }
        if !config.is_object() {
            return Err(Error::new(Code::DECODE, "the config is not a JSON object"));
        }
        let Header { version, name } = ferrule_json::from_value(&config)?;
        let version = Version::declared(&version)?.unwrap_or_default();
        Ok(Self { version, name, config, args: Args::default(), path: Vec::new() })
    }

    /// The config's `prevResult`.
    pub fn prev_result(&self) -> Result<Option<AddResult>, Error> {
        let value =
            self.config.as_object().and_then(|config| ferrule_json::get(config, "prevResult"));
        value.map(AddResult::from_json).transpose().map_err(|error| error.context("prevResult"))
    }

    /// libcni sends `null` when nothing is valid. A config with neither key was not sent by a
    /// runtime, and taking it to mean "nothing" would tear down every pod.
    fn valid_attachments(&self) -> Result<Vec<ValidAttachment>, Error> {
        const KEY: &str = "cni.dev/valid-attachments";
        let list = self.config.get(KEY).or_else(|| self.config.get("cni.dev/attachments"));
        let list = list
            .ok_or_else(|| Error::new(Code::INVALID_CONFIG, format_args!("GC needs \"{KEY}\"")))?;
        ferrule_json::from_value(list).map_err(|error| Error::from(error).context(KEY))
    }
}

/// Runs `plugin` as this process, on a single-threaded runtime.
pub fn main<P: Plugin>(plugin: &P) -> ExitCode {
    let env = |name: &str| std::env::var_os(name);
    if env("CNI_COMMAND").is_none_or(|command| command.is_empty()) {
        let versions = Version::ALL.map(Version::as_str).join(", ");
        let about = format!("{}\nCNI protocol versions supported: {versions}\n", P::ABOUT);
        let asked =
            std::env::args_os().any(|arg| arg == "--version" || arg == "-version" || arg == "-v");
        let _ = if asked {
            io::stdout().write_all(about.as_bytes())
        } else {
            io::stderr().write_all(about.as_bytes())
        };
        return ExitCode::SUCCESS;
    }
    let outcome = panic::catch_unwind(AssertUnwindSafe(|| {
        let runtime = tokio::runtime::Builder::new_current_thread().enable_all().build();
        let runtime =
            runtime.map_err(|error| Error::new(Code::IO, format_args!("cannot start: {error}")))?;
        let start = Instant::now();
        let outcome = runtime.block_on(dispatch(plugin, env, io::stdin()));
        runtime.block_on(count(env("CNI_COMMAND"), start, outcome.as_ref().err()));
        // A name lookup that outlived its deadline must not hold up the exit.
        runtime.shutdown_background();
        outcome
    }));
    let (output, code) =
        match outcome.unwrap_or_else(|_| Err(Error::new(Code::INTERNAL, "panicked; see stderr"))) {
            Ok(None) => return ExitCode::SUCCESS,
            Ok(Some(output)) => (output, ExitCode::SUCCESS),
            Err(error) => (json!(error), ExitCode::FAILURE),
        };
    io::stdout().write_all(format!("{output}\n").as_bytes()).map_or(ExitCode::FAILURE, |()| code)
}

/// Tells the node's metrics of an ADD or a DEL.
async fn count(verb: Option<OsString>, start: Instant, failure: Option<&Error>) {
    let program = PathBuf::from(std::env::args_os().next().unwrap_or_default());
    let Some(verb) = verb.filter(|verb| verb == "ADD" || verb == "DEL") else { return };
    let ended = Ended {
        plugin: program.file_name().unwrap_or_default().display().to_string(),
        verb: verb.display().to_string(),
        code: failure.map(Error::code),
        seconds: start.elapsed().as_secs_f64(),
    };
    let _ = ended.send().await;
}

/// Serves one call from the given variables and input, and returns what is to be printed.
pub async fn dispatch(
    plugin: &impl Plugin,
    env: impl Fn(&str) -> Option<OsString>,
    stdin: impl Read,
) -> Result<Option<Value>, Error> {
    let env = Variables(&env);
    let verb: Verb = env.parse("CNI_COMMAND")?;
    let request = || env.request(verb, stdin);
    match verb {
        Verb::Version => {
            return Ok(Some(
                json!({"cniVersion": Version::LATEST, "supportedVersions": Version::ALL}),
            ));
        }
        Verb::Add => {
            let (attachment, request) = (env.attachment(verb)?, request()?);
            return Ok(Some(plugin.add(&request, &attachment).await?.to_json(request.version)));
        }
        Verb::Del => plugin.del(&request()?, &env.attachment(verb)?).await?,
        Verb::Check => plugin.check(&request()?, &env.attachment(verb)?).await?,
        Verb::Status => plugin.status(&request()?).await?,
        Verb::Gc => {
            let request = request()?;
            plugin.gc(&request, &request.valid_attachments()?).await?;
        }
    }
    Ok(None)
}

impl Call<'_> {
    /// As [`run`](Self::run), for a plugin that is part of this program.
    pub async fn serve(
        &self,
        plugin: &impl Plugin,
        verb: Verb,
        config: &Value,
    ) -> Result<Vec<u8>, Error> {
        let env = |name: &str| match name {
            "CNI_COMMAND" => Some(verb.as_str().into()),
            "CNI_CONTAINERID" => Some(self.attachment?.container_id.as_str().into()),
            "CNI_IFNAME" => Some(self.attachment?.ifname.as_str().into()),
            "CNI_NETNS" => self.attachment?.netns.clone().map(Into::into),
            "CNI_ARGS" => Some(self.args.to_string().into()),
            _ => None,
        };
        let late = |_| Error::new(Code::TRY_AGAIN, format_args!("no answer in {:?}", self.timeout));
        let output = timeout(self.timeout, dispatch(plugin, env, config.to_string().as_bytes()))
            .await
            .map_err(late)??;
        Ok(output.map(|output| output.to_string().into()).unwrap_or_default())
    }
}

struct Variables<'a>(&'a dyn Fn(&str) -> Option<OsString>);

impl Variables<'_> {
    fn get(&self, name: &str) -> Option<OsString> {
        self.0(name).filter(|value| !value.is_empty())
    }

    fn text(&self, name: &str) -> Result<String, Error> {
        let invalid = |why| {
            Error::new(Code::INVALID_ENVIRONMENT, format_args!("the variable {name} is {why}"))
        };
        self.get(name)
            .ok_or_else(|| invalid("missing"))?
            .into_string()
            .map_err(|_| invalid("not UTF-8"))
    }

    fn parse<T: FromStr<Err = Invalid>>(&self, name: &str) -> Result<T, Error> {
        self.text(name)?
            .parse()
            .map_err(|error| Error::new(Code::INVALID_ENVIRONMENT, error).context(name))
    }

    fn request(&self, verb: Verb, stdin: impl Read) -> Result<Request, Error> {
        let text = ferrule_files::read_up_to(stdin, ferrule_json::MAX_BYTES)
            .map_err(|error| Error::new(Code::IO, error).context("cannot read the config"))?;
        let config =
            ferrule_json::parse(&text).map_err(|error| Error::from(error).context("config"))?;
        let mut request = Request::from_config(config)?;
        if !verb.exists_in(request.version) {
            let message = format_args!("config version {} does not allow {verb}", request.version);
            return Err(Error::new(Code::INCOMPATIBLE_VERSION, message));
        }
        request.path = self.get("CNI_PATH").iter().flat_map(std::env::split_paths).collect();
        if self.get("CNI_ARGS").is_some() {
            request.args = match self.parse("CNI_ARGS") {
                // Arguments that failed ADD must not also block the clean-up after it.
                Err(_) if verb == Verb::Del => Args::default(),
                args => args?,
            };
        }
        Ok(request)
    }

    fn attachment(&self, verb: Verb) -> Result<Attachment, Error> {
        let (container_id, ifname) = (self.parse("CNI_CONTAINERID")?, self.parse("CNI_IFNAME")?);
        let netns = match self.text("CNI_NETNS") {
            Err(_) if verb == Verb::Del => None,
            netns => Some(PathBuf::from(netns?)),
        };
        let overridden = self
            .get("CNI_NETNS_OVERRIDE")
            .is_some_and(|on| on == "1" || on.eq_ignore_ascii_case("true"));
        if verb == Verb::Add && !overridden && netns.as_deref().is_some_and(is_own_netns) {
            return Err(Error::new(
                Code::INVALID_NETNS,
                "CNI_NETNS is the plugin's own network namespace",
            ));
        }
        Ok(Attachment { container_id, ifname, netns })
    }
}

fn is_own_netns(path: &Path) -> bool {
    let identity = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
    identity(path)
        .is_some_and(|theirs| Some(theirs) == identity(Path::new("/proc/thread-self/ns/net")))
}
