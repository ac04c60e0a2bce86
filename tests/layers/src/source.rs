//! The paths that one module's text mentions.
//!
//! It reads tokens and not a syntax tree, so it also sees the arguments of macros.

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Such as `["crate", "store", "Record"]`.
pub(crate) type ItemPath = Vec<String>;

#[derive(Default)]
pub(crate) struct Source {
    /// Each `mod`, with its body if that is inline.
    pub children: Vec<(String, Option<TokenStream>)>,
    /// Each name that a `use` brings in, with what it stands for.
    pub names: Vec<(String, ItemPath)>,
    /// Every path, in a `use` or in code.
    pub paths: Vec<ItemPath>,
}

impl Source {
    pub(crate) fn new(tokens: TokenStream) -> Self {
        let mut source = Self::default();
        source.scan(tokens);
        source
    }

    fn scan(&mut self, tokens: TokenStream) {
        use TokenTree::{Group, Ident};

        let tokens = Vec::from_iter(tokens);
        let mut rest = &tokens[..];
        while let [first, tail @ ..] = rest {
            rest = match (first, tail) {
                (hash, [Group(attribute), item @ ..])
                    if is(hash, '#') && marks_test_code(attribute.stream()) =>
                {
                    let end = item.iter().position(|token| is(token, ';') || is_block(token));
                    &item[end.map_or(item.len(), |end| end + 1)..]
                }
                (Ident(word), [Ident(name), body, after @ ..]) if word == "mod" => {
                    let body = if let Group(body) = body { Some(body.stream()) } else { None };
                    self.children.push((name.to_string(), body));
                    after
                }
                // `use<'a>` is a bound.
                (Ident(word), [next, ..]) if word == "use" && !is(next, '<') => {
                    let end = tail.iter().position(|token| is(token, ';')).unwrap_or(tail.len());
                    self.add_use(Vec::new(), &tail[..end]);
                    &tail[end..]
                }
                // `pub(in crate::x)` imports nothing.
                (Ident(word), [Group(scope), after @ ..])
                    if word == "pub" && scope.stream().to_string().starts_with("in ") =>
                {
                    after
                }
                (Ident(_), _) => {
                    let (path, after) = split_path(rest);
                    if path.len() > 1 {
                        self.paths.push(path);
                    }
                    after
                }
                (Group(group), _) => {
                    self.scan(group.stream());
                    tail
                }
                _ => tail,
            };
        }
    }

    /// Adds each leaf of a `use` tree.
    fn add_use(&mut self, mut path: ItemPath, tree: &[TokenTree]) {
        let (segments, after) = split_path(tree);
        path.extend(segments);
        if let [.., TokenTree::Group(branches)] = after {
            let branches = Vec::from_iter(branches.stream());
            for branch in branches.split(|token| is(token, ',')).filter(|b| !b.is_empty()) {
                self.add_use(path.clone(), branch);
            }
            return;
        }
        path.pop_if(|last| last == "self");
        let name = match after {
            [] => path.last().cloned(),
            [TokenTree::Ident(_as), TokenTree::Ident(name)] => Some(name.to_string()),
            _glob => None,
        };
        self.names.extend(name.map(|name| (name, path.clone())));
        self.paths.push(path);
    }
}

/// Splits `a::b::c` from what follows it.
fn split_path(mut tokens: &[TokenTree]) -> (ItemPath, &[TokenTree]) {
    let mut path = Vec::new();
    while let [TokenTree::Ident(segment), after @ ..] = tokens {
        path.push(segment.to_string());
        match after {
            [a, b, next @ ..] if is(a, ':') && is(b, ':') => tokens = next,
            _ => return (path, after),
        }
    }
    (path, tokens)
}

fn marks_test_code(attribute: TokenStream) -> bool {
    let text = attribute.to_string().replace(' ', "");
    matches!(text.as_str(), "test" | "cfg(test)" | "cfg(any(test,fuzzing))")
}

fn is(token: &TokenTree, wanted: char) -> bool {
    matches!(token, TokenTree::Punct(punct) if punct.as_char() == wanted)
}

fn is_block(token: &TokenTree) -> bool {
    matches!(token, TokenTree::Group(group) if group.delimiter() == Delimiter::Brace)
}
