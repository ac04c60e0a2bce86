//! A crate's tree of modules, and the imports between them.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};
use std::{fmt, fs};

use proc_macro2::TokenStream;

use crate::source::{ItemPath, Source};

/// The longest chain of re-exports that is followed. It also ends `use anyhow::anyhow`, which
/// looks like a name for itself.
const MAX_HOPS: usize = 16;

/// The modules of one crate, by their path from its root.
pub(crate) struct Modules(BTreeMap<ItemPath, Module>);

struct Module {
    file: PathBuf,
    source: Source,
}

/// A path in the module `from` that leads to an item of the module `to`.
pub(crate) struct Import<'a> {
    pub from: &'a [String],
    pub to: ItemPath,
    written: &'a [String],
    files: [&'a Path; 2],
}

impl fmt::Display for Import<'_> {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        let [from, to] = self.files.map(Path::display);
        write!(f, "{from} imports `{}` from {to}", self.written.join("::"))
    }
}

impl Modules {
    /// Reads the crate whose root file is `root`.
    pub(crate) fn read(root: &Path) -> Self {
        let mut modules = Self(BTreeMap::new());
        modules.add(Vec::new(), root, &root.with_file_name(""), tokens(root));
        modules
    }

    /// Adds a module and its descendants, whose files are in `dir`.
    fn add(&mut self, path: ItemPath, file: &Path, dir: &Path, body: TokenStream) {
        let source = Source::new(body);
        for (name, inline) in source.children.clone() {
            let dir = dir.join(&name);
            let path = [path.clone(), vec![name]].concat();
            match inline {
                Some(body) => self.add(path, file, &dir, body),
                None => {
                    let flat = dir.with_extension("rs");
                    let file = if flat.exists() { flat } else { dir.join("mod.rs") };
                    self.add(path, &file, &dir, tokens(&file));
                }
            }
        }
        self.0.insert(path, Module { file: file.to_owned(), source });
    }

    /// The names of the root's children.
    pub(crate) fn top_level(&self) -> impl Iterator<Item = &str> {
        self.0.keys().filter(|path| path.len() == 1).map(|path| path[0].as_str())
    }

    /// Every import by one of the modules from another.
    pub(crate) fn imports(&self) -> Vec<Import<'_>> {
        let mut imports = Vec::new();
        for (from, module) in &self.0 {
            for written in &module.source.paths {
                if let Some((to, _)) = self.resolve(from, written, MAX_HOPS)
                    && to != *from
                {
                    let files = [&*module.file, &*self.0[&to].file];
                    imports.push(Import { from, to, written, files });
                }
            }
        }
        imports
    }

    /// The module that `path` leads into when it is written in `start`, and whether it names that
    /// module itself. A name that is neither a child nor a `use` is taken to be defined where it
    /// is looked up. `None` is another crate's item, reached through a re-export.
    fn resolve(&self, start: &[String], path: &[String], hops: usize) -> Option<(ItemPath, bool)> {
        let mut at = start.to_vec();
        for segment in path {
            let child = [at.clone(), vec![segment.clone()]].concat();
            let used = self.0[&at].source.names.iter().find(|(name, _)| name == segment);
            match (segment.as_str(), used) {
                ("crate", _) => at.clear(),
                ("super", _) => drop(at.pop()),
                ("self", _) => {}
                _ if self.0.contains_key(&child) => at = child,
                (_, Some((_, target))) => match self.resolve(&at, target, hops.checked_sub(1)?)? {
                    (module, true) => at = module,
                    (module, false) => return (module != at).then_some((module, false)),
                },
                (_, None) => return Some((at, false)),
            }
        }
        Some((at, true))
    }
}

fn tokens(file: &Path) -> TokenStream {
    let text = fs::read_to_string(file).unwrap_or_else(|e| panic!("{}: {e}", file.display()));
    text.parse().unwrap_or_else(|e| panic!("{}: {e}", file.display()))
}
