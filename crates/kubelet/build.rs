//! Generates the gRPC code with protox, so that building needs no `protoc`.

fn main() -> Result<(), Box<dyn std::error::Error>> {
    println!("cargo::rerun-if-changed=proto");
    let files =
        ["device_plugin.proto", "dra.proto", "plugin_registration.proto", "pod_resources.proto"];
    tonic_prost_build::configure()
        .btree_map(".")
        .compile_fds(protox::compile(files, ["proto"])?)?;
    Ok(())
}
