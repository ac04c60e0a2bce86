//! How a plugin lets its caller start the next one early.
//!
//! Once a link has its addresses, all that remains is to wait for its carrier and for the kernel's
//! search for duplicates. A caller that sets [`VARIABLE`] is told of that moment by [`SIGN`] on
//! stdout, which is only white space before the JSON of the result.

use std::io::{self, Write};

pub(crate) const VARIABLE: &str = "FERRULE_CNI_OVERLAP";
pub(crate) const SIGN: &[u8] = b"\t\n";

/// For a plugin's ADD: says that it will change nothing more in the pod, unless it fails.
pub fn only_waiting_remains() {
    if std::env::var_os(VARIABLE).is_some() {
        let _ = io::stdout().write_all(SIGN);
    }
}
