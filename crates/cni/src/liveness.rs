//! Whether an attachment is dead. Callers gather [`Evidence`], and [`Evidence::verdict`] decides.
//!
//! A leak is better than a duplicate, so only [`Verdict::Dead`] frees anything. A namespace can
//! outlive its path, with its interfaces and addresses still in use, so a path that is gone
//! proves nothing by itself. Something else must show that the namespace has ended.

use std::fmt;

/// What is known of an attachment, or of all of a sandbox's attachments together.
///
/// Each default means "not known". A caller sets what it has looked at, and leaves the rest.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Evidence {
    /// What the runtime says.
    pub runtime: Runtime,
    /// Whether the node has rebooted since ADD.
    pub earlier_boot: bool,
    /// How far its record got.
    pub progress: Progress,
    /// What the path of its namespace leads to.
    pub namespace: Namespace,
    /// Where its device is.
    pub device: Device,
    /// Whether its device is meant for another pod.
    pub reassignment: Reassignment,
}

/// What the runtime says of an attachment.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Runtime {
    /// It was not asked, or its list would not name this attachment either way.
    #[default]
    Silent,
    /// GC's list names it.
    Listed,
    /// DEL names it, or a GC list that would have to name it does not.
    Ended,
}

/// How far an attachment's record got.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Progress {
    /// As far as is known, ADD finished and no release has begun.
    #[default]
    Attached,
    /// Its ADD never finished, and another ADD has come in its place.
    Abandoned,
    /// Nothing of it is left in the pod.
    Detached,
}

/// What the recorded path of an attachment's namespace leads to.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Namespace {
    /// No path is recorded, or what is there cannot be told from a later namespace.
    #[default]
    Unknown,
    /// The attachment's namespace.
    Present,
    /// It looks like the attachment's, but a new ADD names the same path. Inodes recur too.
    Reused,
    /// Nothing, or another namespace.
    Gone,
}

/// Where an attachment's device is.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Device {
    /// It was not looked for, or is in a namespace that cannot be entered.
    #[default]
    Unseen,
    /// In the attachment's namespace, whether or not that still has its path.
    InPod,
    /// Back on the host, where the kernel sends it when a namespace ends.
    OnHost,
    /// It had a netdev, and has since been removed or unbound from its driver.
    Removed,
    /// It never had a netdev, and nothing shows whether a process still uses it.
    Userspace,
    /// A virtual link that cannot be found. It has ended, or its namespace is out of sight.
    Missing,
    /// As `Missing`, but a VLAN. A release first makes it again, which fails while it lives.
    MissingVlan,
}

/// Whether an attachment's device is meant for another pod.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Reassignment {
    /// Not as far as is known.
    #[default]
    None,
    /// Another pod's ADD asks for it.
    Requested,
    /// Another pod has it.
    Done,
}

/// What the evidence shows.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Verdict {
    /// Nothing suggests that it has ended.
    Live,
    /// It may have ended. Finding its device may settle that.
    Unproven,
    /// It has ended, and what it holds may be freed.
    Dead(Reason),
}

/// What proves an attachment dead. It reads as the end of "it is dead, since ...".
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[non_exhaustive]
pub enum Reason {
    /// The runtime says so.
    Runtime,
    /// The node has rebooted.
    Reboot,
    /// Its ADD never finished.
    Abandoned,
    /// Nothing of it is left in the pod.
    Detached,
    /// Its namespace has lost its path, and its device is another pod's.
    Reassigned,
    /// Its namespace has lost its path, and has given its device back.
    DeviceReturned,
    /// Its namespace has lost its path, and its device no longer exists.
    DeviceGone,
}

impl Evidence {
    /// Weighs the evidence, strongest first.
    pub fn verdict(self) -> Verdict {
        match self {
            Self { runtime: Runtime::Listed, .. } => Verdict::Live,
            Self { runtime: Runtime::Ended, .. } => Verdict::Dead(Reason::Runtime),
            Self { earlier_boot: true, .. } => Verdict::Dead(Reason::Reboot),
            Self { progress: Progress::Abandoned, .. } => Verdict::Dead(Reason::Abandoned),
            Self { progress: Progress::Detached, .. } => Verdict::Dead(Reason::Detached),
            Self { namespace: Namespace::Present, .. } => Verdict::Live,
            Self { reassignment: Reassignment::Done, .. } => Verdict::Dead(Reason::Reassigned),
            _ => self.verdict_by_device(),
        }
    }

    /// The path does not settle it, so the device must show whether the namespace has ended.
    fn verdict_by_device(self) -> Verdict {
        match (self.namespace, self.device) {
            (_, Device::InPod) | (Namespace::Unknown, Device::Unseen) => Verdict::Live,
            (_, Device::OnHost) => Verdict::Dead(Reason::DeviceReturned),
            // If the namespace at that path were the old one, the link would be in it.
            (Namespace::Reused, Device::Missing | Device::MissingVlan) => {
                Verdict::Dead(Reason::DeviceGone)
            }
            (Namespace::Reused, _) => Verdict::Unproven,
            (_, Device::Removed | Device::MissingVlan) => Verdict::Dead(Reason::DeviceGone),
            // The kubelet gives a device to a new pod only when the last one's containers have ended.
            (_, Device::Userspace) if self.reassignment == Reassignment::Requested => {
                Verdict::Dead(Reason::Reassigned)
            }
            (_, Device::Unseen | Device::Userspace | Device::Missing) => Verdict::Unproven,
        }
    }
}

impl Verdict {
    /// Whether what the attachment holds may be freed.
    pub fn is_dead(self) -> bool {
        matches!(self, Self::Dead(_))
    }
}

impl fmt::Display for Reason {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Runtime => "the runtime says so",
            Self::Reboot => "the node has rebooted",
            Self::Abandoned => "its ADD never finished",
            Self::Detached => "nothing of it is left in the pod",
            Self::Reassigned => "its namespace is gone and its device is another pod's",
            Self::DeviceReturned => "its namespace is gone and its device is back on the host",
            Self::DeviceGone => "its namespace and its device are gone",
        })
    }
}
