//! Every public item of release 0.1.0. This stops compiling if one goes or changes.

use std::ffi::OsString;
use std::io;
use std::net::IpAddr;
use std::path::{Path, PathBuf};
use std::process::ExitCode;
use std::time::Duration;

use ferrule_cni::log::{Level, Log};
use ferrule_cni::{
    AddResult, Args, Attachment, Call, Code, ContainerId, Dns, Error, IfName, Interface, Invalid,
    IpConfig, Mac, Network, NetworkName, Plugin, Request, Route, ValidAttachment, Verb, Version,
    files,
};
use ferrule_json::Object;
use ipnet::IpNet;
use serde_json::Value;

type Result<T> = std::result::Result<T, Error>;
type Checked<T> = std::result::Result<T, Invalid>;
type Text = &'static str;
type Pairs = Vec<(String, String)>;

const _: () = {
    let _: for<'a> fn(&'a Args, &str) -> Option<&'a str> = Args::get;
    let _: fn(&mut Args, &str, &str) -> Checked<()> = Args::set;
    let _: fn(&Args) -> Option<(&str, &str)> = |args| args.iter().next();
    let _: fn(Pairs) -> Checked<Args> = Args::try_from;

    let _: fn(Code, Text) -> Error = Error::new;
    let _: fn(&Error) -> Code = Error::code;
    let _: [fn(Error, Text) -> Error; 2] = [Error::context, Error::and];
    let _: fn(Vec<Error>) -> Result<()> = Error::all;
    let _: fn(ferrule_json::Error) -> Error = Error::from;
    let _: fn(Text, &str, Text) -> Invalid = Invalid::new;

    let _: fn(&ContainerId) -> &str = ContainerId::as_str;
    let _: fn(&NetworkName) -> &str = NetworkName::as_str;
    let _: fn(&IfName) -> &str = IfName::as_str;
    let _: fn([u8; 6]) -> Mac = Mac;
    let _: [fn(Mac) -> bool; 2] = [Mac::is_zero, Mac::is_multicast];
    let _: fn(Verb, Version) -> bool = Verb::exists_in;
    let _: fn(Version) -> Text = Version::as_str;
    let _: fn(&str, &[PathBuf]) -> Result<PathBuf> = ferrule_cni::find_plugin;

    let _: fn(&Value) -> Result<Network> = Network::from_json;
    let _: fn(&Network) -> Value = Network::to_json;
    let _: fn(&Network) -> bool = Network::is_list;
    let _: fn(&Network) -> Option<&str> = |network| network.types().next();
    let _: fn(&Network, &str) -> bool = Network::has_capability;
    let _: fn(&Network, Verb) -> bool = Network::takes;

    let _: fn(Value) -> Result<Request> = Request::from_config;
    let _: fn(&Request) -> Result<Option<AddResult>> = Request::prev_result;
    let _: fn(&[u8]) -> Result<AddResult> = AddResult::from_slice;
    let _: fn(&Value) -> Result<AddResult> = AddResult::from_json;
    let _: fn(&AddResult, Version) -> Value = AddResult::to_json;
    let _: fn(IpNet, Option<IpAddr>) -> Route = Route::new;

    let _: fn(&Path, u32) -> Result<()> = files::create_dir;
    let _: fn(&Path, usize) -> Result<Option<Vec<u8>>> = files::read;
    let _: fn(&Path, &[u8], u32) -> Result<()> = files::replace;
    let _: [fn(&Path) -> Result<()>; 2] = [files::sync, files::remove];
    let _: fn() -> Result<String> = files::boot_id;
    let _: fn(&str, &Path, io::Error) -> Error = |verb, path, e| files::failed(verb, path)(e);

    let _: fn(&str) -> Option<Level> = Level::from_name;
    let _: fn(Level, Text, Option<&Path>, bool) -> Log = Log::new;
    let _: fn() -> Log = Log::off;
    let _: [fn(&Log, Text); 4] = [Log::error, Log::warning, Log::info, Log::debug];
};

/// The fields, with no `..` where a caller can build the struct.
const _: () =
    {
        let _ = |version: Version, name: Option<NetworkName>, config: Value, args: Args| Request {
            version,
            name,
            config,
            args,
            path: Vec::<PathBuf>::new(),
        };
        let _ = |container_id: ContainerId, ifname: IfName, netns: Option<PathBuf>| Attachment {
            container_id,
            ifname,
            netns,
        };
        let _ =
            |container_id: ContainerId, ifname: IfName| ValidAttachment { container_id, ifname };
        let _ =
            |attachment: Option<&'static Attachment>, args: &'static Args, timeout: Duration| {
                Call { attachment, args, path: <&[PathBuf]>::default(), timeout }
            };
        let _ = |network: Network| -> (Option<NetworkName>, Option<Version>, Vec<Object>) {
            (network.name, network.version, network.plugins)
        };
        let _ = |interfaces: Vec<Interface>, ips: Vec<IpConfig>, routes: Vec<Route>, dns: Dns| {
            AddResult { interfaces, ips, routes, dns }
        };
        let _ = |[name, mac, sandbox, socket_path, pci_id]: [String; 5], mtu: Option<u32>| {
            Interface { name, mac, mtu, sandbox, socket_path, pci_id }
        };
        let _ = |interface: Option<usize>, address: IpNet, gateway: Option<IpAddr>| IpConfig {
            interface,
            address,
            gateway,
        };
        let _ = |dst: IpNet, gw: Option<IpAddr>, numbers: [Option<u32>; 4], scope: Option<u8>| {
            let [mtu, advmss, priority, table] = numbers;
            Route { dst, gw, mtu, advmss, priority, table, scope }
        };
        let _ = |[nameservers, search, options]: [Vec<String>; 3], domain: String| Dns {
            nameservers,
            domain,
            search,
            options,
        };
        let _ =
            |(Verb::Add | Verb::Del | Verb::Check | Verb::Gc | Verb::Status | Verb::Version)| ();
        let _ = |(Level::Off | Level::Error | Level::Warning | Level::Info | Level::Debug)| ();
        let _ = |version| match version {
            Version::V0_1_0 | Version::V0_2_0 | Version::V0_3_0 | Version::V0_3_1 => (),
            Version::V0_4_0 | Version::V1_0_0 | Version::V1_1_0 => (),
        };
    };

#[expect(dead_code, reason = "it only has to compile")]
async fn asynchronous<P: Plugin>(
    (plugin, request, attachment): (&P, &Request, &Attachment),
    (network, call, valid): (&Network, &Call<'_>, &[ValidAttachment]),
) -> Result<()> {
    let _: (&str, fn(&P) -> ExitCode) = (P::ABOUT, ferrule_cni::main::<P>);
    let env = |_: &str| None::<OsString>;
    let _: Option<Value> = ferrule_cni::dispatch(plugin, env, io::empty()).await?;
    let added: AddResult = plugin.add(request, attachment).await?;
    let () = plugin.del(request, attachment).await?;
    let () = plugin.check(request, attachment).await?;
    let () = plugin.gc(request, valid).await?;
    let () = plugin.status(request).await?;

    let _: Vec<u8> = call.run(Verb::Add, "type", &Value::Null).await?;
    let _: AddResult = network.add(call, &Object::new()).await?;
    let () = network.del(call, &Object::new(), Some(&added)).await?;
    let () = network.check(call, &Object::new(), Some(&added)).await?;
    let () = network.status(call).await?;
    network.gc(call, valid).await
}

#[test]
fn the_constants_keep_their_values() {
    let codes = [
        (Code::INCOMPATIBLE_VERSION, 1u32),
        (Code::UNSUPPORTED_FIELD, 2),
        (Code::UNKNOWN_CONTAINER, 3),
        (Code::INVALID_ENVIRONMENT, 4),
        (Code::IO, 5),
        (Code::DECODE, 6),
        (Code::INVALID_CONFIG, 7),
        (Code::INVALID_NETNS, 8),
        (Code::TRY_AGAIN, 11),
        (Code::NOT_AVAILABLE, 50),
        (Code::LIMITED_CONNECTIVITY, 51),
        (Code::INTERNAL, 999),
    ];
    assert_eq!(codes.map(|(code, _)| code), codes.map(|(_, number)| Code(number)));
    let versions = ["0.1.0", "0.2.0", "0.3.0", "0.3.1", "0.4.0", "1.0.0", "1.1.0"];
    assert_eq!(Version::ALL.map(Version::as_str), versions);
    assert_eq!(Version::LATEST, Version::V1_1_0);
}
