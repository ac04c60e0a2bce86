//! Forcing a card back to a snapshot, with no help from the plugin under test.

use std::time::Duration;

use anyhow::{Result, anyhow, ensure};
use ferrule_link::{Errno, Link, LinkChange, Netlink, VfSetting, VfVlan, VlanProtocol};
use ferrule_pci::Function;

use super::card::Card;
use super::state::{Netdev, Snapshot, VfState};
use crate::wait::poll;

impl Snapshot {
    /// Works in rounds: VFs come back from dead namespaces and from resets in their own time.
    pub(crate) fn restore(&self, card: &Card, limit: Duration) -> Result<()> {
        let mut obstacle = anyhow!("the changes did not hold");
        let restored = poll(limit, || {
            card.await_udev()?;
            let now = Snapshot::take(card)?;
            let done = self.changes(&now).is_empty();
            if !done && let Err(error) = self.approach(card, &now) {
                obstacle = error;
            }
            anyhow::Ok(done)
        })?;
        ensure!(restored, "{} ({obstacle:#})", self.changes(&Snapshot::take(card)?).join("; "));
        Ok(())
    }

    /// Makes the VF table read as it did, where the driver takes a zero MAC.
    pub(crate) fn clear_mirrored_macs(&self, card: &Card) -> Result<()> {
        for (index, (was, is)) in (0..).zip(self.vfs.iter().zip(Snapshot::take(card)?.vfs)) {
            if was.is_mirrored_in(&is) {
                let _ = card.set(index, VfSetting::Mac(was.admin_mac.0));
            }
        }
        Ok(())
    }

    /// One round. The PF comes last, since VFs take changes only while it is up.
    fn approach(&self, card: &Card, now: &Self) -> Result<()> {
        if self.vfs.len() != now.vfs.len() {
            return Ok(card.function.set_num_vfs(self.vf_count())?);
        }
        let vfs_only = Self { pf: now.pf.clone(), ..self.clone() };
        if vfs_only.changes(now).is_empty() {
            return Ok(self.pf.apply(&card.host, &card.link()?)?);
        }
        card.host.set_link(card.index, LinkChange::new().up(true))?;
        let vfs = (0..).zip(card.vf_links()?).zip(self.vfs.iter().zip(&now.vfs));
        let outcomes =
            vfs.filter(|(_, (was, is))| was != is).map(|((index, (function, link)), (was, is))| {
                was.apply(card, index, &function, link, is)
            });
        // One VF's failure must not keep the others from their turn.
        outcomes.collect::<Vec<_>>().into_iter().collect()
    }
}

impl VfState {
    fn apply(
        &self,
        card: &Card,
        index: u32,
        function: &Function,
        link: Option<Link>,
        now: &Self,
    ) -> Result<()> {
        if self.driver != now.driver {
            return Ok(self
                .driver
                .as_ref()
                .map_or_else(|| function.unbind(), |d| function.bind(d))?);
        }
        if let Some(up) = self.representor_up
            && let Some(representor) = card.representors()?.get(&index)
        {
            card.host.set_link(representor.index, LinkChange::new().up(up))?;
        }
        let held = card.settings(index)?;
        for setting in self.settings().filter(|&setting| !held.has(setting)) {
            card.set(index, setting)?;
        }
        let set_admin_mac = |mac| card.set(index, VfSetting::Mac(mac));
        let (Some(netdev), Some(link)) = (&self.netdev, link) else {
            return Ok(set_admin_mac(self.admin_mac.0)?);
        };
        let own = netdev.mac.0;
        if link.mac != Some(own) {
            // An untrusted VF may take a new MAC only if the PF has set none, or that very one.
            set_admin_mac([0; 6]).or_else(|_| set_admin_mac(own))?;
        } else if self.admin_mac != now.admin_mac && !self.is_mirrored_in(now) {
            set_admin_mac(self.admin_mac.0).or_else(|_| set_admin_mac(own))?;
        }
        match netdev.apply(&card.host, &link) {
            // New VFs may have each other's names. Stepping aside frees this one's for the next round.
            Err(error) if error.errno() == Some(Errno::EXIST) => {
                let aside = format!("hwtests{index}");
                Ok(card.host.set_link(link.index, LinkChange::new().name(&aside))?)
            }
            applied => Ok(applied?),
        }
    }

    fn settings(&self) -> impl Iterator<Item = VfSetting> {
        let protocol = VlanProtocol::from_ether_type(self.vlan_protocol);
        let always = [
            VfSetting::Vlan(VfVlan { id: self.vlan, qos: self.qos, protocol }),
            VfSetting::Rate { min: self.min_tx_rate, max: self.max_tx_rate },
            VfSetting::LinkState(self.link_state.into()),
        ];
        let reported = [self.spoofchk.map(VfSetting::SpoofCheck), self.trust.map(VfSetting::Trust)];
        always.into_iter().chain(reported.into_iter().flatten())
    }
}

impl Netdev {
    /// Changes what differs, and only that: many drivers reset on any change of MAC or MTU.
    pub(super) fn apply(&self, host: &Netlink, link: &Link) -> ferrule_link::Result<()> {
        let set = |differs: bool, change| match differs {
            true => host.set_link(link.index, change),
            false => Ok(()),
        };
        let change = LinkChange::new;
        for extra in link.altnames.iter().filter(|name| !self.altnames.contains(name)) {
            host.delete_altname(link.index, extra)?;
        }
        set(link.up && (link.name != self.name || !self.up), change().up(false))?;
        set(link.name != self.name, change().name(&self.name))?;
        for lost in self.altnames.iter().filter(|name| !link.altnames.contains(name)) {
            host.add_altname(link.index, lost)?;
        }
        set(link.mac != Some(self.mac.0), change().mac(self.mac.0))?;
        set(link.mtu != self.mtu, change().mtu(self.mtu))?;
        set(link.alias != self.alias, change().alias(&self.alias))?;
        let flags = change().promiscuous(self.promiscuous).all_multicast(self.all_multicast);
        host.set_link(link.index, flags.up(self.up))
    }
}
