//! A fuzz target for the private parser. It returns `Some` if its input was accepted.

use ferrule_cni::Request;

use crate::config::Config;
use crate::range::address_in;

/// Each range has addresses, and its first and last are inside its subnet and no gateway.
pub fn config(input: &[u8]) -> Option<()> {
    let request = Request::from_config(ferrule_json::from_slice(input).ok()?).ok()?;
    let config = Config::without_node(&request).ok()?;
    for range in &config.ranges {
        for rank in [0, range.usable.count() - 1] {
            let address = address_in(range.subnet, range.usable.nth(rank).unwrap()).unwrap();
            assert!(range.has(address) && Some(address) != config.gateway);
            assert!(address != range.subnet.network() && address != range.subnet.broadcast());
        }
    }
    Some(())
}

#[test]
fn the_seed_is_accepted() {
    config(include_bytes!("../../../fuzz/seeds/whereabouts-config/ranges")).unwrap();
}
