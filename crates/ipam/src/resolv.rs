use std::path::Path;

use ferrule_cni::{Dns, Error, files};

use crate::error::invalid;

const MAX_BYTES: usize = 64 << 10;

/// Reads a file in the format of resolv.conf(5).
pub(crate) fn read(path: &Path) -> Result<Dns, Error> {
    let missing =
        || invalid(format_args!("resolvConf {} does not exist on this node", path.display()));
    let bytes = files::read(path, MAX_BYTES)?.ok_or_else(missing)?;
    let mut dns = Dns::default();
    for line in ferrule_files::text(&bytes).lines() {
        let mut words = line
            .split_whitespace()
            .take_while(|word| !word.starts_with(['#', ';']))
            .map(str::to_owned);
        match words.next().as_deref() {
            Some("nameserver") => dns.nameservers.extend(words.next()),
            Some("domain") => dns.domain = words.next().unwrap_or(dns.domain),
            Some("search") => dns.search.extend(words),
            Some("options") => dns.options.extend(words),
            _ => {}
        }
    }
    Ok(dns)
}
