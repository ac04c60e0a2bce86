//! What the commands print.

use std::io::{self, ErrorKind, Write};

use clap::ValueEnum;
use ferrule_cni::printable;
use ferrule_http::{Reply, StatusCode};
use prometheus::{Registry, TextEncoder};
use serde::Serialize;
use tabwriter::TabWriter;

#[derive(Debug, Clone, Copy, PartialEq, Eq, ValueEnum)]
pub(crate) enum Format {
    Table,
    Json,
}

/// Prints a result. A reader that has seen enough, such as `head`, is no error.
pub(crate) fn print(text: &str) -> io::Result<()> {
    match writeln!(io::stdout(), "{text}") {
        Err(error) if error.kind() == ErrorKind::BrokenPipe => Ok(()),
        written => written,
    }
}

/// Prints indented JSON. serde_json leaves some characters raw that can steer a terminal.
pub(crate) fn print_json(value: &impl Serialize) -> io::Result<()> {
    let lines: Vec<_> = serde_json::to_string_pretty(value)?.lines().map(printable).collect();
    print(&lines.join("\n"))
}

/// Aligns the columns of lines whose cells have tabs between them.
pub(crate) fn table(
    header: &str,
    lines: impl IntoIterator<Item = String>,
) -> anyhow::Result<String> {
    let mut table = TabWriter::new(Vec::new());
    write!(table, "{header}")?;
    lines.into_iter().try_for_each(|line| write!(table, "\n{line}"))?;
    Ok(String::from_utf8(table.into_inner()?)?)
}

/// The answer to a scrape of these metrics.
pub(crate) fn scrape(registry: &Registry) -> Reply {
    match TextEncoder.encode_to_string(&registry.gather()) {
        Ok(text) => Reply::text(StatusCode::OK, text).with_content_type(prometheus::TEXT_FORMAT),
        Err(error) => Reply::text(StatusCode::INTERNAL_SERVER_ERROR, error.to_string()),
    }
}
