//! Who holds what, as the runtime would see it.

use std::collections::HashMap;
use std::sync::Mutex;

use anyhow::{Result, bail};

/// The addresses and VFs of the pods that are live: from a successful ADD to the start of teardown.
#[derive(Default)]
pub(super) struct Ledger(Mutex<HashMap<String, String>>);

impl Ledger {
    pub(super) fn claim(&self, thing: &str, pod: &str) -> Result<()> {
        match self.0.lock().expect("no holder panics").insert(thing.into(), pod.into()) {
            Some(other) => bail!("the live pods {other} and {pod} share {thing}"),
            None => Ok(()),
        }
    }

    pub(super) fn release(&self, pod: &str) {
        self.0.lock().expect("no holder panics").retain(|_, holder| holder != pod);
    }
}

#[cfg(test)]
mod tests {
    #[test]
    fn a_thing_has_one_holder_at_a_time() {
        let ledger = super::Ledger::default();
        ledger.claim("198.51.100.2", "a").unwrap();
        ledger.release("a");
        ledger.claim("198.51.100.2", "b").unwrap();
        let error = ledger.claim("198.51.100.2", "c").unwrap_err();
        assert_eq!(error.to_string(), "the live pods b and c share 198.51.100.2");
    }
}
