//! The workspace's crates, as Cargo describes them.

use std::path::{Path, PathBuf};
use std::process::Command;

use serde::Deserialize;
use serde_json::Value;

/// One member of the workspace.
#[derive(Debug, Default)]
pub struct Crate {
    /// Its package name.
    pub name: String,
    /// Its folder, from the workspace's root.
    pub dir: PathBuf,
    /// The root files of its library and binaries, the library first and then `main.rs`.
    pub roots: Vec<PathBuf>,
    /// The packages that it depends on, other than for its tests.
    pub dependencies: Vec<String>,
    /// The layers that it declares.
    pub layers: Option<Vec<String>>,
}

#[derive(Deserialize)]
struct Metadata {
    workspace_root: PathBuf,
    packages: Vec<Package>,
}

#[derive(Deserialize)]
struct Package {
    name: String,
    manifest_path: PathBuf,
    targets: Vec<Target>,
    dependencies: Vec<Dependency>,
    metadata: Value,
}

#[derive(Deserialize)]
struct Target {
    kind: Vec<String>,
    src_path: PathBuf,
}

#[derive(Deserialize)]
struct Dependency {
    name: String,
    kind: Option<String>,
}

/// The members of the workspace that the current folder is in.
pub fn crates() -> Vec<Crate> {
    let arguments = ["metadata", "--format-version=1", "--no-deps", "--offline"];
    let output = Command::new(env!("CARGO")).args(arguments).output().expect("cargo should run");
    assert!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    let Metadata { workspace_root, packages } = serde_json::from_slice(&output.stdout).unwrap();
    packages.into_iter().map(|package| member(package, &workspace_root)).collect()
}

fn member(package: Package, root: &Path) -> Crate {
    let targets = |kind| package.targets.iter().filter(move |target| target.kind == [kind]);
    let dependencies = package.dependencies.into_iter();
    let mut roots: Vec<_> =
        targets("lib").chain(targets("bin")).map(|it| it.src_path.clone()).collect();
    roots.sort_by_key(|root| (!root.ends_with("lib.rs"), !root.ends_with("main.rs")));
    Crate {
        name: package.name,
        dir: package.manifest_path.strip_prefix(root).unwrap().with_file_name(""),
        roots,
        dependencies: dependencies
            .filter(|dependency| dependency.kind.as_deref() != Some("dev"))
            .map(|dependency| dependency.name)
            .collect(),
        layers: Deserialize::deserialize(&package.metadata["ferrule"]["layers"])
            .expect("`layers` should be a list of strings"),
    }
}
