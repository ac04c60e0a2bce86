//! The workspace keeps its layers, and small crates that do not are caught.

use std::fs;

use ferrule_layers::{Crate, crates, dependency_faults, module_faults};

#[test]
fn the_workspace_keeps_its_layers() {
    let workspace = crates();
    assert!(workspace.iter().any(|krate| krate.name == env!("CARGO_PKG_NAME")));
    let mut faults = Vec::new();
    // The cluster tests have no library or program.
    for krate in workspace.iter().filter(|krate| !krate.roots.is_empty()) {
        faults.extend(dependency_faults(krate, &workspace));
        faults.extend(module_faults(krate));
    }
    assert!(faults.is_empty(), "\n{}\n", faults.join("\n"));
}

/// The faults of a crate with these layers and files.
fn faults(layers: &[&str], files: &[(&str, &str)]) -> Vec<String> {
    let dir = tempfile::tempdir().unwrap();
    for (name, text) in files {
        let path = dir.path().join(name);
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, text).unwrap();
    }
    let layers = Some(layers.iter().map(ToString::to_string).collect());
    let krate = Crate { roots: vec![dir.path().join("lib.rs")], layers, ..Crate::default() };
    let prefix = format!("{}/", dir.path().display());
    module_faults(&krate).iter().map(|fault| fault.replace(&prefix, "")).collect()
}

#[test]
fn an_upward_import_is_caught_however_it_is_written() {
    let lib = "mod high; mod low; pub use high::{Item as Renamed, inner};";
    let high = "pub mod inner {} pub struct Item;";
    for (low, written) in [
        ("use crate::high::Item;", "crate::high::Item"),
        ("use super::{high::{self as other,},};", "super::high"),
        ("use crate::high::*;", "crate::high"),
        ("use crate::Renamed;", "crate::Renamed"),
        ("fn f() { println!(\"{}\", crate::inner::g::<u8>()) }", "crate::inner::g"),
        ("#[cfg(test)] use a::{b}; #[cfg(not(test))] fn f(_: crate::Renamed) {}", "crate::Renamed"),
    ] {
        let files = [("lib.rs", lib), ("high.rs", high), ("low.rs", low)];
        let expected =
            format!("low.rs imports `{written}` from high.rs, but `high` is above `low`");
        assert_eq!(faults(&["lib", "high", "low"], &files), [expected]);
        assert_eq!(faults(&["lib", "low", "high"], &files), [""; 0]);
    }
}

#[test]
fn a_cycle_is_caught_below_the_top_and_through_a_re_export() {
    let files = [
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod a; mod b; mod c; pub use c::C;"),
        ("top/a.rs", "use super::b::B;"),
        ("top/b.rs", "mod deep;"),
        ("top/b/deep.rs", "use crate::top::C;"),
        ("top/c.rs", "fn f() -> super::a::A {}"),
    ];
    let expected = "import cycle:
  top/a.rs imports `super::b::B` from top/b.rs
  top/b/deep.rs imports `crate::top::C` from top/c.rs
  top/c.rs imports `super::a::A` from top/a.rs";
    assert_eq!(faults(&["lib", "top"], &files), [expected]);
}

#[test]
fn a_cycle_is_caught_between_a_module_and_its_child() {
    let files = [
        ("lib.rs", "mod top;"),
        ("top/mod.rs", "mod child; struct Shared; fn f() { child::g() }"),
        ("top/child.rs", "use super::Shared;"),
    ];
    let expected = "import cycle:
  top/mod.rs imports `child::g` from top/child.rs
  top/child.rs imports `super::Shared` from top/mod.rs";
    assert_eq!(faults(&["lib", "top"], &files), [expected]);
}

#[test]
fn tests_comments_visibility_and_other_crates_items_are_no_imports() {
    let lib = "mod high; mod low; #[cfg(any(test, fuzzing))] mod fuzz; pub use std::io::Error;";
    let low = "
        use anyhow::anyhow;
        use crate::Error;
        /// See [`crate::high::Item`].
        pub(in crate::high) fn f() -> &'static str { \"crate::high\" }
        #[cfg(test)]
        mod tests { use crate::high::Item; }";
    let files = [("lib.rs", lib), ("high.rs", "use crate::low::f;"), ("low.rs", low)];
    assert_eq!(faults(&["lib", "high", "low"], &files), [""; 0]);
}

#[test]
fn the_layers_name_every_module_and_no_other() {
    let expected = [
        "lib.rs: `new` is in no layer",
        "lib.rs: `old` has a layer, but is no module or only for tests",
    ];
    assert_eq!(faults(&["lib", "old"], &[("lib.rs", "mod new {}")]), expected);
    let undeclared = Crate { dir: "multus".into(), ..Crate::default() };
    assert_eq!(
        module_faults(&undeclared),
        ["multus/Cargo.toml has no `package.metadata.ferrule.layers`"]
    );
}

#[test]
fn a_dependency_that_points_the_wrong_way_is_caught() {
    let member = |dir: &str| Crate { name: dir.into(), dir: dir.into(), ..Crate::default() };
    let workspace = ["crates/cni", "crates/json", "crates/new", "multus", "tests/lab"].map(member);
    for (from, to, broken) in [
        ("crates/cni", "crates/json", None),
        ("crates/json", "crates/cni", Some("that crate is in a higher layer")),
        ("crates/cni", "crates/new", Some("give both crates a layer in tests/layers/src/rules.rs")),
        ("sriov-cni", "crates/cni", None),
        ("deploy", "multus", None),
        ("fuzz", "multus", None),
        ("sriov-cni", "multus", Some("only deploy, fuzz and tests/ use a top folder")),
        ("crates/cni", "multus", Some("only deploy, fuzz and tests/ use a top folder")),
        ("deploy", "tests/lab", Some("what is shipped uses no test crate")),
        ("crates/link", "rtnetlink", None),
        ("hwtests", "netlink-sys", Some("only crates/link speaks netlink")),
        ("crates/k8s", "kube", None),
        ("tests/cluster", "kube", None),
        ("deploy", "kube-client", Some("only crates/k8s speaks to the API server")),
    ] {
        let krate = Crate { dependencies: vec![to.into()], ..member(from) };
        let expected = broken.map(|rule| format!("{from}/Cargo.toml depends on {to}: {rule}"));
        assert_eq!(dependency_faults(&krate, &workspace), Vec::from_iter(expected));
    }
}
