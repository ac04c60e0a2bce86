//! What may import what.

use std::collections::{BTreeMap, BTreeSet, VecDeque};
use std::path::Path;

use crate::modules::{Import, Modules};
use crate::workspace::Crate;

/// The layers of `crates/`, highest first.
const SHARED: [&str; 10] =
    ["whereabouts", "k8s", "host", "ipam", "cni", "link", "pci kubelet", "json", "http", "files"];
/// The folders that hold nothing that is shipped.
const UNSHIPPED: [&str; 2] = ["fuzz", "tests"];

/// Each dependency of `krate` that points the wrong way.
pub fn dependency_faults(krate: &Crate, workspace: &[Crate]) -> Vec<String> {
    let mut faults = Vec::new();
    if UNSHIPPED.iter().any(|dir| krate.dir.starts_with(dir)) {
        return faults;
    }
    for name in &krate.dependencies {
        let broken = match workspace.iter().find(|member| member.name == *name) {
            Some(member) => rule_between(&krate.dir, &member.dir),
            None => rule_for_library(&krate.dir, name),
        };
        let manifest = krate.dir.join("Cargo.toml");
        faults
            .extend(broken.map(|rule| format!("{} depends on {name}: {rule}", manifest.display())));
    }
    faults
}

/// The rule that the shipped crate in `from` would break by depending on the one in `to`.
fn rule_between(from: &Path, to: &Path) -> Option<&'static str> {
    let shared_layer = |dir: &Path| layer_of(&SHARED, dir.strip_prefix("crates").ok()?.to_str()?);
    if UNSHIPPED.iter().any(|dir| to.starts_with(dir)) {
        return Some("what is shipped uses no test crate");
    }
    match (from.starts_with("crates"), to.starts_with("crates")) {
        (true, true) => match (shared_layer(from), shared_layer(to)) {
            (Some(upper), Some(lower)) if upper <= lower => None,
            (Some(_), Some(_)) => Some("that crate is in a higher layer"),
            _ => Some("give both crates a layer in tests/layers/src/rules.rs"),
        },
        (false, true) => None,
        (_, false) if from == Path::new("deploy") => None,
        (_, false) => Some("only deploy, fuzz and tests/ use a top folder"),
    }
}

/// The rule that the shipped crate in `from` would break by depending on another project's.
fn rule_for_library(from: &Path, library: &str) -> Option<&'static str> {
    let (owner, rule) = match library.split('-').next() {
        Some("kube") => ("crates/k8s", "only crates/k8s speaks to the API server"),
        _ if library.contains("netlink") => ("crates/link", "only crates/link speaks netlink"),
        _ => return None,
    };
    (from != Path::new(owner)).then_some(rule)
}

/// Each import cycle among the modules of `krate`, and each import against its declared layers.
pub fn module_faults(krate: &Crate) -> Vec<String> {
    let Some(layers) = &krate.layers else {
        let manifest = krate.dir.join("Cargo.toml");
        return vec![format!("{} has no `package.metadata.ferrule.layers`", manifest.display())];
    };
    let mut faults = Vec::new();
    for (index, root) in krate.roots.iter().enumerate() {
        let modules = Modules::read(root);
        if index == 0 {
            faults.extend(layer_faults(&modules, root, layers));
        }
        faults.extend(cycles(&modules.imports()));
    }
    faults
}

fn layer_faults(modules: &Modules, root: &Path, layers: &[String]) -> Vec<String> {
    let root_name = root.file_stem().unwrap().to_str().unwrap();
    let present: BTreeSet<&str> = modules.top_level().chain([root_name]).collect();
    let declared: BTreeSet<&str> = layers.iter().flat_map(|line| line.split(' ')).collect();
    let root = root.display();
    let mut faults = Vec::new();
    for name in present.difference(&declared) {
        faults.push(format!("{root}: `{name}` is in no layer"));
    }
    for name in declared.difference(&present) {
        faults.push(format!("{root}: `{name}` has a layer, but is no module or only for tests"));
    }
    for import in modules.imports() {
        let [from, to] = [import.from, &import.to].map(|path| match path {
            [] => root_name,
            [top, ..] => top,
        });
        if let (Some(own), Some(theirs)) = (layer_of(layers, from), layer_of(layers, to))
            && theirs < own
        {
            faults.push(format!("{import}, but `{to}` is above `{from}`"));
        }
    }
    faults.dedup();
    faults
}

fn layer_of(layers: &[impl AsRef<str>], name: &str) -> Option<usize> {
    layers.iter().position(|line| line.as_ref().split(' ').any(|member| member == name))
}

/// A child of some module with all that is below it, or that module's own file.
type Node<'a> = (&'a [String], Option<&'a String>);
/// For each node, the siblings that it imports, with the first import that does so.
type Graph<'a> = BTreeMap<Node<'a>, BTreeMap<Node<'a>, &'a Import<'a>>>;

fn cycles(imports: &[Import]) -> Vec<String> {
    let mut graph = Graph::new();
    for import in imports {
        // An import is an edge in the one folder where the paths of its two ends part.
        let depth = import.from.iter().zip(&import.to).take_while(|(a, b)| a == b).count();
        let [from, to] = [import.from, &import.to].map(|path| (&path[..depth], path.get(depth)));
        graph.entry(from).or_default().entry(to).or_insert(import);
    }
    let mut seen = BTreeSet::new();
    let mut faults = Vec::new();
    for cycle in graph.keys().filter_map(|&start| shortest_cycle(&graph, start)) {
        let steps: Vec<String> = cycle.iter().map(ToString::to_string).collect();
        if seen.insert(BTreeSet::from_iter(steps.clone())) {
            faults.push(format!("import cycle:\n  {}", steps.join("\n  ")));
        }
    }
    faults
}

fn shortest_cycle<'a>(graph: &Graph<'a>, start: Node<'a>) -> Option<Vec<&'a Import<'a>>> {
    let mut reached = BTreeSet::new();
    let mut queue = VecDeque::from([(start, Vec::new())]);
    while let Some((node, route)) = queue.pop_front() {
        for (&next, &import) in graph.get(&node).into_iter().flatten() {
            let route = [&route[..], &[import]].concat();
            if next == start {
                return Some(route);
            }
            if reached.insert(next) {
                queue.push_back((next, route));
            }
        }
    }
    None
}
