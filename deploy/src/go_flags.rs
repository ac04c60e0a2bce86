//! Flags as Go reads them, for the programs that stand in for upstream's.

use std::ffi::OsString;

use clap::{Arg, ArgAction, CommandFactory, FromArgMatches};

/// Parses as Go does: a switch may have `=true` or `=false`, and the last of a repeated flag wins.
pub(crate) fn parse<T: CommandFactory + FromArgMatches>(arguments: &[OsString]) -> T {
    let as_in_go = |flag: Arg| match flag.get_action() {
        ArgAction::SetTrue => flag
            .action(ArgAction::Set)
            .value_parser(go_bool)
            .num_args(0..=1)
            .require_equals(true)
            .value_name("BOOL")
            .default_value("false")
            .default_missing_value("true"),
        _ => flag,
    };
    let command = T::command().args_override_self(true).mut_args(as_in_go);
    T::from_arg_matches(&command.get_matches_from(arguments)).unwrap_or_else(|error| error.exit())
}

pub(crate) fn go_bool(text: &str) -> Result<bool, &'static str> {
    match text.to_ascii_lowercase().as_str() {
        "true" | "t" | "1" => Ok(true),
        "false" | "f" | "0" => Ok(false),
        _ => Err("use true or false"),
    }
}
