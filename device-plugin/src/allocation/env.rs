//! The variables that tell a container which devices it has, in upstream's names and bytes.

use std::borrow::Borrow;
use std::collections::BTreeMap;

use super::share::Share;

/// `PCIDEVICE_<resource>` lists the ids in the order asked for, and `..._INFO` describes each.
pub(super) fn variables(
    resource: &str,
    shares: &[(&str, impl Borrow<Share>)],
) -> BTreeMap<String, String> {
    let variable = format!("PCIDEVICE_{resource}").replace(['.', '/'], "_").to_uppercase();
    let ids: Vec<_> = shares.iter().map(|&(id, _)| id).collect();
    let info: BTreeMap<_, _> =
        shares.iter().map(|(id, share)| (id, &share.borrow().sections)).collect();
    let info = escape_as_go(&serde_json::json!(info).to_string());
    [(format!("{variable}_INFO"), info), (variable, ids.join(","))].into()
}

/// Go's encoder also escapes what is unsafe in HTML and JavaScript.
fn escape_as_go(json: &str) -> String {
    ['<', '>', '&', '\u{2028}', '\u{2029}']
        .into_iter()
        .fold(json.to_owned(), |json, c| json.replace(c, &format!("\\u{:04x}", u32::from(c))))
}
