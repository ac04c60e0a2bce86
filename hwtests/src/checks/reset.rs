//! Checks that take the PF down or make its VFs anew.

use std::time::Instant;

use anyhow::anyhow;
use ferrule_kubelet::device_plugin::HEALTHY;
use ferrule_link::LinkChange;

use super::fixtures::VLAN;
use super::pools;
use crate::plugin::{Config, DevicePlugin};
use crate::trial::{Need, Step, Stop, Trial};
use crate::wire::Tag;

pub(super) fn pf_flap(t: &Trial) -> Step {
    let (peer, config, tag) = (t.peer()?, Config::new().vlan(VLAN), Tag::customer(VLAN));
    let pod = t.tenant(0, &config)?;
    t.arrives("frames leave before the flap", pod.to(peer), &[tag])?;
    let plugin = match t.require(Need::Sriovdp) {
        Ok(()) => {
            // A plugin that lacks these keys ignores them.
            let mut pool = pools::vf_pool(t, "flap", 0);
            (pool["requireCarrier"], pool["carrierDampingSeconds"]) = (true.into(), 0.into());
            Some(pools::start(t, &[pool], &[])?)
        }
        Err(_) => {
            t.left_out("the VF's health", "needs sriovdp in --bin-dir");
            None
        }
    };
    let set_pf = |up| t.card.host.set_link(t.card.index, LinkChange::new().up(up));

    set_pf(false)?;
    if t.opens(&pod.to(peer), t.options.reaction())? {
        t.note("while the PF is down", "its VFs still reach the wire");
    } else if let Some(plugin) = &plugin {
        expect_health(t, plugin, "the VF is not offered as healthy while it is cut off", false)?;
    }

    set_pf(true)?;
    let (start, settle) = (Instant::now(), t.options.settle());
    let recovered = t.opens(&peer.to(&pod).tag(tag), settle)? && t.opens(&pod.to(peer), settle)?;
    let outage = format!("{:.1} s after the PF came up", start.elapsed().as_secs_f64());
    if !recovered && !peer.state()?.carrier && t.card.link()?.carrier {
        return Err(anyhow!("the PF's carrier came back, and the peer's did not").into());
    }
    t.expect(
        "traffic resumes by itself",
        recovered,
        if recovered { outage } else { format!("none {outage}") },
    );
    t.read_back(0, &config, " after the flap")?;
    t.arrives("the tag is still added", pod.to(peer), &[tag])?;
    t.blocked("untagged frames still stay out", peer.to(&pod), peer.to(&pod).tag(tag))?;
    plugin.map_or(Ok(()), |plugin| expect_health(t, &plugin, "the VF is healthy again", true))
}

fn expect_health(t: &Trial, plugin: &DevicePlugin, claim: &str, healthy: bool) -> Step {
    let mut health = String::new();
    let held = t.within(t.options.settle(), || {
        let device = plugin.devices("flap").map_err(Stop::blame)?.pop();
        health = device.map_or("not listed".into(), |device| device.health);
        Ok((health == HEALTHY) == healthy)
    })?;
    t.expect(claim, held, health);
    Ok(())
}

pub(super) fn vf_table(t: &Trial) -> Step {
    let (card, total) = (t.card, t.card.function.total_vfs()?);
    if t.vf_count() < total {
        t.require(Need::Disruption)?;
        card.function.set_num_vfs(total).map_err(Stop::blame)?;
    }
    let count = card.function.vfs()?.len();
    let table = card.host.vfs(card.index).map_err(Stop::blame)?;
    let complete = table.iter().map(|vf| vf.index as usize).eq(0..count);
    t.expect("netlink lists the VFs of sysfs", complete, format!("{} of {count}", table.len()));
    // Newer kernels cut this list short by design.
    let with_stats = card.host.vfs_with_stats(card.index).map_err(Stop::blame)?.len();
    t.note("the list with statistics", format!("{with_stats} of {count}"));
    Ok(())
}

pub(super) fn vf_create(t: &Trial) -> Step {
    let card = t.card;
    for count in [0, 1, card.function.total_vfs()?, 0] {
        t.proceed()?;
        let start = Instant::now();
        card.function.set_num_vfs(count).map_err(Stop::blame)?;
        let mut bound = 0;
        let ready = t.within(t.options.settle(), || {
            let vfs = card.vf_links()?;
            bound = vfs.iter().filter(|(_, link)| link.is_some()).count();
            Ok(vfs.len() == bound && bound == count as usize)
        })?;
        let observed =
            format!("{bound} have an interface after {:.1} s", start.elapsed().as_secs_f64());
        t.expect(format!("a count of {count} takes effect"), ready, observed);
    }
    Ok(())
}
