//! One PF with one VF: what the kernel shows of them, and what it does not.

use std::time::Duration;

use ferrule_link::{NetnsId, Vf};

pub(crate) type Mac = [u8; 6];
pub(crate) const NONE: Mac = [0; 6];
/// The address that the VF's driver chose at its start.
pub(crate) const OWN: Mac = [2, 0, 0, 0, 0, 0xa];

// From linux/if.h.
pub(crate) const UP: u32 = 0x1;
pub(crate) const NOARP: u32 = 0x80;
pub(crate) const MULTICAST: u32 = 0x1000;

pub(crate) const fn ms(count: u64) -> Duration {
    Duration::from_millis(count)
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Card {
    pub now: Duration,
    pub pf_mtu: u32,
    pub has_link: bool,
    /// Only ixgbe's model follows this.
    pub is_pf_down: bool,

    /// What is really in force. A driver may report something else.
    pub vf: Vf,
    /// The MAC in `vf` was set through the PF.
    pub pinned: bool,
    /// The address for which the VF receives frames.
    pub filter: Mac,
    /// The PF ignores the VF until that resets.
    pub cut_off: bool,
    /// The PF is resetting the VF, and knows nothing of it until then.
    pub unlisted_until: Duration,
    /// How many more requests find the PF busy.
    pub busy_answers: u32,
    /// The VF's driver is starting afresh until then.
    pub restarts_at: Option<Duration>,

    /// Whether the VF has a kernel driver, and so `dev`.
    pub is_bound: bool,
    pub dev: Netdev,

    /// The writes that the card has accepted, in words.
    pub log: Vec<String>,
    /// A request has been refused or ignored for a reason that will not pass.
    pub refused_for_good: bool,
}

#[derive(Debug, Clone, Default, PartialEq)]
pub(crate) struct Netdev {
    /// None on the host.
    pub pod: Option<NetnsId>,
    pub name: String,
    pub mac: Mac,
    pub permanent: Mac,
    /// The address that the driver will take at its next reset, and the last that its PF told it.
    pub wanted: Mac,
    pub told: Mac,
    pub mtu: u32,
    pub flags: u32,
    pub txqueuelen: u32,
    pub features: u32,
    pub opened_at: Duration,
    /// As they were sent.
    pub addresses: Vec<Vec<u8>>,
}

impl Card {
    /// As it is after `sriov_numvfs` was written, but for the VF's driver.
    pub(crate) fn new() -> Self {
        let vf = Vf { spoofchk: Some(true), trust: Some(false), ..Vf::default() };
        Self { pf_mtu: 9000, has_link: true, vf, ..Self::default() }
    }

    /// Gives the VF a new netdev.
    pub(crate) fn bind(&mut self, random: Mac) {
        let mac = if self.pinned { self.vf.mac } else { random };
        self.is_bound = true;
        self.dev = Netdev {
            name: "vf0".into(),
            mac,
            permanent: mac,
            wanted: mac,
            told: mac,
            mtu: 1500,
            flags: MULTICAST,
            txqueuelen: 1000,
            features: 1,
            ..Netdev::default()
        };
    }

    pub(crate) fn is_up(&self) -> bool {
        self.is_bound && self.dev.flags & UP != 0
    }

    pub(crate) fn is_unlisted(&self) -> bool {
        self.now < self.unlisted_until
    }

    /// Whether the PF lets the VF choose its address.
    pub(crate) fn may_choose(&self) -> bool {
        !self.pinned || self.vf.trust == Some(true)
    }
}
