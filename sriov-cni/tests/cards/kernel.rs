//! The part of the kernel above the drivers: rtnetlink, namespaces and the VF's folder in sysfs.

use std::fs;
use std::os::unix::fs::MetadataExt;
use std::path::PathBuf;
use std::sync::{Mutex, MutexGuard, PoisonError};
use std::time::{Duration, Instant};

use ferrule_link::stand_in::Kernel;
use ferrule_link::{Errno, NetnsId, Vf, VfLinkState};

use crate::card::{Card, UP};
use crate::drivers::{Answer, Driver};
use crate::wire::{self, put, word};

pub(crate) const VF_ADDRESS: &str = "0000:01:10.0";
const VF_INDEX: u32 = 9;

// From linux/rtnetlink.h, linux/if.h and linux/ethtool.h.
const NEW_LINK: u16 = 16;
const GET_LINK: u16 = 18;
const SET_LINK: u16 = 19;
const NEW_ADDRESS: u16 = 20;
const GET_ADDRESS: u16 = 22;
const GET_ROUTE: u16 = 26;
const NEW_NEIGHBOUR: u16 = 28;
const DEL_NEIGHBOUR: u16 = 29;
const RUNNING: u32 = 0x40;
const CARRIER: u32 = 0x1_0000;
const GET_DRIVER: u32 = 3;
const GET_FEATURES: u32 = 0x3a;
const SET_FEATURES: u32 = 0x3b;

/// What a call unwinds with when it is killed.
pub(crate) struct Killed;

#[derive(Debug)]
pub(crate) struct Model {
    pub driver: &'static dyn Driver,
    host: NetnsId,
    /// The VF's `net` folder, and the netdev that it shows.
    net: Mutex<(PathBuf, Option<String>)>,
    epoch: Instant,
    card: Mutex<Card>,
    /// The caller is killed when this many more of its requests have been carried out.
    pub kill_after: Mutex<Option<u32>>,
}

impl Model {
    pub(crate) fn new(driver: &'static dyn Driver, host: NetnsId, net: PathBuf) -> Self {
        let (net, epoch) = (Mutex::new((net, None)), Instant::now());
        Self { driver, host, net, epoch, card: Mutex::default(), kill_after: Mutex::default() }
    }

    /// The card, as it is by now.
    pub(crate) fn card(&self) -> MutexGuard<'_, Card> {
        let mut card = self.card.lock().unwrap_or_else(PoisonError::into_inner);
        self.driver.tick(&mut card);
        card
    }

    /// Changes the card, and has sysfs follow.
    pub(crate) fn change<T>(&self, change: impl FnOnce(&mut Card) -> T) -> T {
        let mut card = self.card();
        let outcome = change(&mut card);
        let (dir, shown) = &mut *self.net.lock().unwrap();
        let on_host = (card.is_bound && card.dev.pod.is_none()).then_some(&card.dev.name);
        if shown.as_ref() != on_host {
            // The folder waits elsewhere while the netdev is away.
            let at = |name: Option<&String>| dir.join(name.map_or("../away", String::as_str));
            fs::rename(at(shown.as_ref()), at(on_host)).unwrap();
            *shown = on_host.cloned();
        }
        outcome
    }

    /// `__dev_change_net_namespace`
    pub(crate) fn move_netdev(&self, card: &mut Card, pod: Option<NetnsId>) {
        self.set_flags(card, card.dev.flags & !UP).unwrap();
        (card.dev.pod, card.dev.addresses) = (pod, Vec::new());
    }

    /// `__dev_change_flags`
    pub(crate) fn set_flags(&self, card: &mut Card, flags: u32) -> Answer {
        match (card.is_up(), flags & UP != 0) {
            (false, true) => {
                self.driver.open(card)?;
                card.dev.opened_at = card.now;
                card.log.push(if card.dev.pod.is_some() { "up" } else { "up on the host" }.into());
            }
            (true, false) => self.driver.close(card),
            _ => {}
        }
        card.dev.flags = flags & !(RUNNING | CARRIER);
        Ok(())
    }

    /// Whether the VF has carrier, and whether it is shown to run.
    pub(crate) fn carrier(&self, card: &Card) -> [bool; 2] {
        let has_link = match card.vf.link_state {
            VfLinkState::Auto => card.has_link,
            state => state == VfLinkState::Enable,
        };
        let can = card.is_up() && has_link && !card.cut_off;
        self.driver.carrier_delays().map(|delay| can && card.now >= card.dev.opened_at + delay)
    }

    fn has_netdev(&self, card: &Card, netns: NetnsId) -> bool {
        card.is_bound && card.dev.pod.unwrap_or(self.host) == netns
    }

    /// Each link of the namespace, by index and name.
    fn links<'a>(&self, card: &'a Card, netns: NetnsId) -> Vec<(u32, &'a str)> {
        let ports = (2..).zip(self.driver.ports().iter().map(|port| port[0]));
        let vf = self.has_netdev(card, netns).then_some((VF_INDEX, card.dev.name.as_str()));
        ports.filter(|_| netns == self.host).chain(vf).collect()
    }

    /// `rtnl_fill_ifinfo`
    fn describe(&self, card: &mut Card, index: u32, name: &str, with_vfs: bool) -> Vec<u8> {
        let flag = |is_set, flag| if is_set { flag } else { 0 };
        let [carrier, running] =
            if index == VF_INDEX { self.carrier(card) } else { [card.has_link; 2] };
        let flags = flag(carrier, CARRIER) | flag(running, RUNNING);
        let (own, mtu) = if index == VF_INDEX {
            (card.dev.flags, card.dev.mtu)
        } else {
            (flag(!card.is_pf_down, UP), card.pf_mtu)
        };
        let ethernet =
            u32::from_ne_bytes([[0; 2], 1_u16.to_ne_bytes()].concat().try_into().unwrap());
        let mut link = wire::words(&[ethernet, index, flags | own, 0]);
        put(&mut link, wire::NAME, format!("{name}\0").as_bytes());
        put(&mut link, wire::MTU, &mtu.to_ne_bytes());
        if index == VF_INDEX {
            put(&mut link, wire::ADDRESS, &card.dev.mac);
            put(&mut link, wire::PERMANENT_ADDRESS, &card.dev.permanent);
            put(&mut link, wire::TXQUEUELEN, &card.dev.txqueuelen.to_ne_bytes());
            put(&mut link, wire::DEVICE, format!("{VF_ADDRESS}\0").as_bytes());
        } else if with_vfs {
            // Another port's getter shows that port's entry, though its setters reach the VF's.
            let vf = if name == "pf0" {
                self.driver.get(card)
            } else {
                Some(Vf { spoofchk: Some(false), ..Vf::default() })
            };
            put(&mut link, wire::VF_LIST, &wire::vf_list(vf));
        }
        link
    }

    /// `do_setlink`, which stops at the first failure and undoes nothing.
    fn set_link(&self, card: &mut Card, message: &[u8], asked: &[(u16, &[u8])]) -> Answer {
        let value = |kind| asked.iter().find(|it| it.0 == kind).map(|it| it.1);
        if let Some(list) = value(wire::VF_LIST) {
            let setting = wire::vf_setting(list);
            return self.driver.set(card, setting).map(|()| card.log.push(format!("{setting:?}")));
        }
        assert_eq!(word(message, 1), VF_INDEX, "the PF's own netdev was changed");
        if let Some(fd) = value(wire::NETNS_FD) {
            let netns =
                NetnsId(fs::metadata(format!("/proc/self/fd/{}", word(fd, 0))).unwrap().ino());
            self.move_netdev(card, (netns != self.host).then_some(netns));
        }
        if let Some(mac) = value(wire::ADDRESS).map(wire::mac).filter(|&mac| mac != card.dev.mac) {
            self.driver.set_mac(card, mac)?;
        }
        if let Some(mtu) = value(wire::MTU).map(|it| word(it, 0)).filter(|&mtu| mtu != card.dev.mtu)
        {
            self.driver.set_mtu(card, mtu)?;
        }
        if let Some(name) = value(wire::NAME) {
            card.dev.name = wire::text(name).into();
        }
        let (flags, mask) = (word(message, 2), word(message, 3));
        self.set_flags(card, flags & mask | card.dev.flags & !mask)?;
        card.dev.txqueuelen = value(wire::TXQUEUELEN).map_or(card.dev.txqueuelen, |it| word(it, 0));
        Ok(())
    }

    fn carry_out(
        &self,
        card: &mut Card,
        netns: NetnsId,
        request: &[u8],
    ) -> Result<(u16, Vec<Vec<u8>>), Errno> {
        let (kind, message) = (wire::half(request, 2), &request[16..]);
        match kind {
            GET_LINK | SET_LINK => {
                let (index, asked) = (word(message, 1), wire::attributes(&message[16..]));
                let value = |kind| asked.iter().find(|it| it.0 == kind).map(|it| it.1);
                let name = value(wire::NAME).filter(|_| index == 0).map(wire::text);
                let links = self.links(card, netns).into_iter();
                let links = links.filter(|link| {
                    [0, link.0].contains(&index) && name.is_none_or(|it| it == link.1)
                });
                let links: Vec<_> = links.map(|(index, name)| (index, name.to_owned())).collect();
                if links.is_empty() && (index != 0 || name.is_some()) {
                    return Err(Errno::NODEV);
                }
                if kind == GET_LINK {
                    let with_vfs = value(wire::EXT_MASK).is_some_and(|mask| word(mask, 0) & 1 != 0);
                    let describe =
                        |(index, name): &(u32, String)| self.describe(card, *index, name, with_vfs);
                    return Ok((NEW_LINK, links.iter().map(describe).collect()));
                }
                self.set_link(card, message, &asked)?;
            }
            NEW_ADDRESS => card.dev.addresses.push(message.into()),
            GET_ADDRESS if self.has_netdev(card, netns) => {
                return Ok((NEW_ADDRESS, card.dev.addresses.clone()));
            }
            NEW_NEIGHBOUR if self.carrier(card)[0] => card.log.push("announced".into()),
            GET_ADDRESS | GET_ROUTE | NEW_NEIGHBOUR | DEL_NEIGHBOUR => {}
            _ => panic!("the model has no request {kind}"),
        }
        Ok((kind, Vec::new()))
    }
}

impl Kernel for Model {
    fn answer(&self, netns: NetnsId, request: &[u8]) -> Vec<u8> {
        let reply = wire::reply(request, self.change(|card| self.carry_out(card, netns, request)));
        let mut left = self.kill_after.lock().unwrap();
        if left.take_if(|left| std::mem::replace(left, left.saturating_sub(1)) == 0).is_some() {
            drop(left);
            std::panic::resume_unwind(Box::new(Killed));
        }
        reply
    }

    fn ethtool(&self, netns: NetnsId, link: &str, command: &mut [u32]) -> Answer {
        let mut card = self.card();
        if !self.has_netdev(&card, netns) || card.dev.name != link {
            return Err(Errno::NODEV);
        }
        match command[0] {
            GET_DRIVER => {
                let name = format!("{:\0<32}", self.driver.names()[1]);
                (0..8).for_each(|index| command[1 + index] = word(name.as_bytes(), index));
            }
            GET_FEATURES => (command[2], command[3]) = (u32::MAX, card.dev.features),
            SET_FEATURES => card.dev.features = command[3],
            _ => return Err(Errno::OPNOTSUPP),
        }
        Ok(())
    }

    fn now(&self) -> Instant {
        self.epoch + self.card().now
    }

    fn sleep(&self, time: Duration) {
        self.card().now += time;
    }
}
