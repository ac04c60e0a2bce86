//! VLAN tags: those that the card adds for a pod, and the pod's own.

use ferrule_link::{Errno, LinkChange, VfSetting, VfVlan, VlanLink, VlanProtocol};

use super::fixtures::{OTHER_VLAN, VLAN};
use crate::plugin::Config;
use crate::report::Stage;
use crate::trial::{Step, Stop, Trial};
use crate::wire::{BROADCAST, Interface, Port, Tag};

const TAG: Tag = Tag::customer(VLAN);
const OTHER_TAG: Tag = Tag::customer(OTHER_VLAN);

pub(super) fn vlan(t: &Trial) -> Step {
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().vlan(VLAN))?);
    t.arrives("the tag is added", pod.to(peer), &[TAG])?;
    t.arrives("the tag is stripped", peer.to(&pod).tag(TAG), &[])
}

pub(super) fn isolation(t: &Trial) -> Step {
    let peer = t.peer()?;
    let on = |vf, vlan| t.tenant(vf, &Config::new().vlan(vlan));
    let (pod, friend, stranger) = (on(0, VLAN)?, on(1, VLAN)?, on(2, OTHER_VLAN)?);
    t.arrives("the stranger is live on its own VLAN", stranger.to(peer), &[OTHER_TAG])?;

    for (kind, mac) in [("unicast", pod.mac), ("broadcast", BROADCAST)] {
        let from = |port| Port::to(port, &pod).destination(mac);
        let own_vlan = || from(peer).tag(TAG);
        t.blocked(
            format!("{kind} of another VLAN stays out"),
            from(peer).tag(OTHER_TAG),
            own_vlan(),
        )?;
        t.blocked(format!("untagged {kind} stays out"), from(peer), own_vlan())?;
        t.blocked(
            format!("{kind} of a VF on another VLAN stays out"),
            from(&stranger),
            from(&friend),
        )?;
    }

    // A control from the peer shows only that the stranger hears, not that the pod can speak.
    t.passes("the pod reaches a VF on its own VLAN", pod.to(&friend))?;
    let its_vlan = || peer.to(&stranger).tag(OTHER_TAG);
    t.blocked("the pod cannot reach that VF", pod.to(&stranger), its_vlan())?;
    t.blocked("nor by tagging for itself", pod.to(&stranger).tag(OTHER_TAG), its_vlan())?;

    // From another VF, since a card may have stopped the first for tagging. It may drop such a
    // frame, retag it, or put the port's tag outside the pod's.
    t.arrives("a pod's plain frames leave on its own VLAN", friend.to(peer), &[TAG])?;
    let claim = "its own tag is never outermost on the wire";
    t.judge_beside(claim, friend.to(peer).tag(OTHER_TAG), stranger.to(peer), |series| {
        series
            .arrived
            .values()
            .all(|packet| packet.tags().first().is_some_and(|tag| tag.id == VLAN))
    })
}

pub(super) fn qos(t: &Trial) -> Step {
    const PRIORITY: u8 = 5;
    let vlan = VfVlan { id: VLAN.into(), qos: PRIORITY.into(), ..VfVlan::default() };
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().with(VfSetting::Vlan(vlan)))?);
    t.arrives("the tag has the priority", pod.to(peer), &[Tag { priority: PRIORITY, ..TAG }])
}

pub(super) fn qinq(t: &Trial) -> Step {
    let vlan = VfVlan { id: VLAN.into(), qos: 0, protocol: VlanProtocol::Dot1Ad };
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new().with(VfSetting::Vlan(vlan)))?);
    let outer = Tag::service(VLAN);
    t.arrives("the outer tag is 802.1ad", pod.to(peer), &[outer])?;
    let inner = subinterface(t, &pod, OTHER_VLAN)?;
    t.arrives("the pod's tag stays inside it", inner.to(peer), &[outer, OTHER_TAG])?;
    let inward = peer.to(&pod).tag(outer).tag(OTHER_TAG);
    t.arrives("only the outer tag is stripped", inward, &[OTHER_TAG])
}

pub(super) fn guest(t: &Trial) -> Step {
    let (peer, pod) = (t.peer()?, t.tenant(0, &Config::new())?);
    let own = subinterface(t, &pod, VLAN)?;
    t.arrives("the pod's tag reaches the wire", own.to(peer), &[TAG])?;
    t.arrives("tagged frames reach the sub-interface", peer.to(&own).tag(TAG), &[])?;

    let mut working = 1;
    while working < t.options.guest_vlans {
        let id = VLAN + working;
        let inward = peer.to(&pod).tag(Tag::customer(id));
        if add_vlan(&pod, id).is_err() || !t.opens(&inward, t.options.reaction())? {
            t.note("the VLAN filter's limit", working);
            return Ok(());
        }
        working += 1;
    }
    t.note("the VLAN filter's limit", format!("not reached at {working}"));
    Ok(())
}

/// A VLAN interface that the pod makes on its VF.
fn subinterface(t: &Trial, pod: &Interface, id: u16) -> Step<Interface> {
    let (what, added) = (format!("a sub-interface for VLAN {id}"), add_vlan(pod, id));
    if added.as_ref().is_err_and(|error| error.errno() == Some(Errno::OPNOTSUPP))
        && !std::path::Path::new("/sys/module/8021q").exists()
    {
        return Err(Stop::Skip("needs `modprobe 8021q`".into()));
    }
    t.accepted(&what, added)?;
    let port = pod.neighbour(&format!("vlan{id}"))?;
    let read = port.link()?.vlan.map_or(0, |vlan| vlan.id);
    t.expect_at(Stage::ReadBack, what, read == id, format!("the interface has VLAN {read}"));
    Ok(port)
}

fn add_vlan(pod: &Interface, id: u16) -> ferrule_link::Result<()> {
    let name = format!("vlan{id}");
    pod.netlink().add_vlan_link(&name, pod.index(), &VlanLink { id, ..VlanLink::default() })?;
    pod.netlink().set_link(pod.netlink().link_by_name(&name)?.index, LinkChange::new().up(true))
}
