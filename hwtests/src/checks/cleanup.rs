//! Whether a VF comes back as it was, however its pod ends.

use std::time::Duration;

use ferrule_link::{LinkChange, VfLinkState, VfSetting, VfVlan, VlanProtocol};

use super::fixtures::{MAC, OTHER_MAC, OTHER_VLAN, VLAN, bind_vfio, fails_cleanly};
use crate::plugin::{Config, Reply, describe};
use crate::rig::Snapshot;
use crate::trial::{Step, Stop, Trial};

const HOST_ALTNAME: &str = "hwtests-host-altname";

pub(super) fn restore(t: &Trial) -> Step {
    let config = all_settings(t)?.addressed();
    if let Some(link) = t.card.vf_links()?.swap_remove(0).1 {
        t.card.host.add_altname(link.index, HOST_ALTNAME)?;
    }
    // With no administrative MAC there is most to go wrong, so start so if the card did.
    t.prime(0)?;
    t.rig.baseline.clear_mirrored_macs(t.card)?;
    let before = Snapshot::take(t.card)?;
    t.attach(0, &config)?.del("DEL succeeds")?;
    t.unchanged("DEL undoes ADD", &before, 0)?;

    if let Some(peer) = t.peer_for("the next pod's frames")? {
        let next = t.tenant(0, &Config::new())?;
        t.arrives("the next pod's frames are untagged", next.to(peer), &[])?;
        t.passes("the next pod receives", peer.to(&next))?;
        let inherited = peer.to(&next).destination(MAC);
        t.blocked("it gets nothing for the last pod's MAC", inherited, peer.to(&next))?;
    }
    t.reset()?;

    let mut pod = t.attach(0, &config)?;
    let port = pod.port()?;
    let change = LinkChange::new;
    let made = [
        ("MAC", port.change(change().mac(OTHER_MAC.0))),
        ("MTU", port.change(change().mtu(1400))),
        ("altname", port.netlink().add_altname(port.index(), "hwtests-pod-altname")),
        ("name", port.change(change().up(false)).and_then(|()| port.change(change().name("mine")))),
    ];
    drop(port);
    let made: Vec<_> =
        made.into_iter().filter_map(|(what, done)| done.ok().map(|()| what)).collect();
    if made.is_empty() {
        t.left_out("the workload's changes", "the driver refuses each");
        return Ok(());
    }
    t.note("the workload changed", made.join(", "));
    pod.del("DEL succeeds after the workload's changes")?;
    t.pristine("DEL undoes the workload's changes")
}

pub(super) fn rollback(t: &Trial) -> Step {
    let base = Config::new().vlan(VLAN).single_address();
    let unlikely = [
        VfSetting::LinkState(VfLinkState::Disable),
        VfSetting::Rate { min: 100, max: 200 },
        VfSetting::Rate { min: 0, max: 4_000_000 },
    ];
    let refused = unlikely.into_iter().find(|&setting| t.card.set(0, setting).is_err());
    t.reset()?;
    match refused {
        Some(setting) => {
            t.note("the option that this driver refuses", describe(setting));
            fails_cleanly(t, "a refused option", &base.clone().mac(MAC).with(setting), 0)?;
            t.reset()?;
        }
        None => t.left_out("a refused option", "the driver refuses none that was tried"),
    }

    let holder = t.attach(1, &base)?;
    fails_cleanly(t, "a full address range", &base, holder.addresses.len())
}

pub(super) fn crash(t: &Trial) -> Step {
    let config = all_settings(t)?.addressed();
    let mut pod = t.attach(0, &config)?;
    pod.lose_namespace()?;
    pod.del("DEL succeeds with the namespace gone")?;
    t.pristine("DEL restores a VF whose namespace is gone")?;
    pod.del("a repeated DEL succeeds")?;
    drop(pod);
    t.reset()?;

    let hits = killed_adds(t, &config)?;
    late_del(t, &config)?;
    match hits {
        0 => Err(Stop::Skip("every ADD ended before its kill; raise --kills".into())),
        _ => Ok(()),
    }
}

/// Kills ADD at moments spread over the time that a whole one takes. Gives how many came in time.
fn killed_adds(t: &Trial, config: &Config) -> Step<u32> {
    let (kills, mut hits) = (t.options.kills, 0);
    for kill in 1..=kills {
        // The fastest so far, since the first may have been slow for cold caches.
        let fastest = t.attach_times().into_iter().reduce(f64::min).unwrap_or_default();
        let mut pod = t.pod(0, config)?;
        let reply =
            pod.add_within(Duration::from_secs_f64(fastest / 1000.0) * kill / (kills + 1))?;
        let was_killed = matches!(reply, Reply::Killed(_));
        hits += u32::from(was_killed);
        let add = if was_killed { "a killed ADD" } else { "an ADD that ended before its kill" };
        pod.del(format!("DEL succeeds after {add}"))?;
        drop(pod);
        // A runtime removes the namespace after DEL, which frees a VF that is still inside.
        t.within(t.options.settle(), || Ok(t.card.all_vfs_on_host()?))?;
        t.pristine(format!("DEL undoes {add}"))?;
        t.reset()?;
    }
    t.note("kills that came before ADD's end", format!("{hits} of {kills}"));
    Ok(hits)
}

/// The kubelet may give a VF to a new pod before the old one's DEL.
fn late_del(t: &Trial, config: &Config) -> Step {
    let mut former = t.attach(0, config)?;
    former.lose_namespace()?;
    let theirs = Config::new().vlan(OTHER_VLAN);
    let owner = t.attach(0, &theirs)?;
    let mut late = || former.del("a former owner's DEL succeeds");
    if !t.card.link()?.carrier {
        t.left_out("the new owner's stream", "the PF has no carrier");
        late()?;
        return t.read_back(0, &theirs, " after a former owner's DEL");
    }
    let (owner, sibling) = (owner.occupy()?, t.tenant(1, &theirs)?);
    t.lossless("the new owner's stream has no gap", sibling.to(&owner), late)?;
    t.read_back(0, &theirs, " after a former owner's DEL")
}

pub(super) fn vfio(t: &Trial) -> Step {
    let config = all_settings(t)?.addressed();
    bind_vfio(t, 0)?;
    let before = Snapshot::take(t.card)?;
    t.attach(0, &config)?.del("DEL succeeds")?;
    t.left_out("enforcement", "that is the part of vfio-dpdk");
    t.unchanged("DEL undoes ADD", &before, 0)
}

/// A config that changes each setting of VF 0 that the driver takes.
fn all_settings(t: &Trial) -> Step<Config> {
    let now = t.card.settings(0)?;
    let vlan =
        |qos| VfSetting::Vlan(VfVlan { id: VLAN.into(), qos, protocol: VlanProtocol::Dot1Q });
    let takes = |setting: &VfSetting| t.card.set(0, *setting).is_ok();
    let others = [
        Some(VfSetting::Mac(MAC.0)),
        Some(VfSetting::Rate { min: 0, max: 500 }),
        now.spoofchk.map(|on| VfSetting::SpoofCheck(!on)),
        now.trust.map(|on| VfSetting::Trust(!on)),
        Some(VfSetting::LinkState(VfLinkState::Enable)),
    ];
    let tag = [vlan(3), vlan(0)].into_iter().find(takes);
    let settings = tag.into_iter().chain(others.into_iter().flatten().filter(takes));
    let config = settings.fold(Config::new(), Config::with);
    t.reset()?;
    if config.settings.is_empty() {
        return Err(Stop::Unsupported("the driver takes no VF setting".into()));
    }
    Ok(config)
}
