//! One VF, or one attachment that has none.

use ferrule_cni::{Mac, printable};
use ferrule_pci::PciAddress;
use serde::{Deserialize, Serialize};

pub(super) const HEADER: &str =
    "DEVICE\tPF\tVF\tDRIVER\tPOD\tNETWORK\tINTERFACE\tVLAN\tMAC\tADDRESSES\tPOOL";

#[derive(Debug, Default, Serialize, Deserialize)]
#[serde(default)]
pub(super) struct Row {
    pub device: Option<PciAddress>,
    pub pf: Option<String>,
    pub vf: Option<u32>,
    pub driver: Option<String>,
    pub pod: Option<String>,
    pub container: Option<String>,
    pub network: Option<String>,
    /// In the pod, else on the host.
    pub interface: Option<String>,
    pub vlan: Option<u32>,
    pub mac: Option<Mac>,
    pub addresses: Vec<String>,
    pub pool: Option<String>,
    /// The ResourceClaim that holds it.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub claim: Option<String>,
    /// Its allocator could give it to a pod now.
    pub free: bool,
}

impl Row {
    /// Its cells, with tabs between them.
    pub(super) fn line(&self) -> String {
        fn cell(value: Option<impl ToString>) -> String {
            value.map_or("-".into(), |value| printable(&value.to_string()))
        }
        let container = self.container.as_ref().map(|id| format!("{id:.13}"));
        [
            cell(self.device),
            cell(self.pf.as_ref()),
            cell(self.vf),
            cell(self.driver.as_ref()),
            cell(self.pod.clone().or(container)),
            cell(self.network.as_ref()),
            cell(self.interface.as_deref().or(self.container.as_ref().map(|_| "(lost)"))),
            cell(self.vlan),
            cell(self.mac),
            cell(Some(self.addresses.join(",")).filter(|list| !list.is_empty())),
            match (&self.pool, &self.claim) {
                (Some(pool), Some(claim)) => cell(Some(format!("{pool}, by claim {claim}"))),
                (pool, _) => cell(pool.as_ref()),
            },
        ]
        .join("\t")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn columns_are_two_spaces_apart_whatever_a_cell_holds() {
        let row = Row { pod: Some("ns/a\tb".into()), vf: Some(123), ..Row::default() };
        assert_eq!(
            crate::output::table(HEADER, [row.line()]).unwrap(),
            "DEVICE  PF  VF   DRIVER  POD     NETWORK  INTERFACE  VLAN  MAC  ADDRESSES  POOL\n\
             -       -   123  -       ns/a b  -        -          -     -    -          -"
        );
    }
}
