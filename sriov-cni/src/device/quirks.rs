//! All that goes by a driver's name. Every other rule holds for any driver.

/// A way in which some drivers differ, and which nothing that they report gives away.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Quirk {
    /// The VF asks its PF for its address only when it resets, and it resets when it goes down.
    /// Until then it may not set that address, and shows the one before as its permanent one.
    LearnsMacAtClose,
    /// The PF's reset tells the VF its address. A request meanwhile can hold all of rtnetlink for 2.5 s.
    LearnsMacByItself,
    /// The PF's entry is the VF's receive filter. Bringing the VF up does not fill an empty one.
    DeafWithoutEntry,
    /// The PF ignores a VF after a change of its trust or link state, or after the PF was down, until the VF resets.
    CutsOff,
    /// Spoof checking passes only the address in the PF's entry, even if that is all zeros.
    ChecksEntryOnly,
    /// A new VF has spoof checking off.
    StartsUnchecked,
    /// The table says 802.1q whichever protocol was set.
    HidesVlanProtocol,
    /// In switchdev mode the table says `disable`, though the link follows the VF's representor.
    MisreportsLinkInSwitchdev,
    /// Carrier that is there when `up` returns is usable. Before Linux 6.8 its flag lags by up to a second.
    RunsAtOpen,
}

impl Quirk {
    /// Whether the driver of this name has it.
    pub(crate) fn of(self, driver: &str) -> bool {
        let drivers: &[&str] = match self {
            Self::LearnsMacAtClose => &["igbvf", "ixgbevf"],
            Self::LearnsMacByItself => &["iavf", "i40evf"],
            Self::DeafWithoutEntry => &["igbvf"],
            Self::CutsOff => &["ixgbe", "ixgbevf"],
            Self::ChecksEntryOnly => &["mlx4_core", "mlx5_core"],
            Self::StartsUnchecked => &["bnxt_en", "mlx4_core", "mlx5_core"],
            Self::HidesVlanProtocol => &["bnxt_en"],
            Self::MisreportsLinkInSwitchdev | Self::RunsAtOpen => &["mlx5_core"],
        };
        drivers.contains(&driver)
    }
}
