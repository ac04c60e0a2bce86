//! RDMA over Converged Ethernet from a pod, as `rping` shows it. A card keeps these frames from the
//! kernel, so there is no capture of them.

use std::net::IpAddr;

use anyhow::Context;

use super::fixtures::ipv4_address;
use crate::plugin::Config;
use crate::process::{Tool, ask, run_in};
use crate::rig::Peer;
use crate::trial::{Need, Step, Stop, TIMEOUT, Tenant, Trial};
use crate::wire::{Interface, Server};

pub(super) fn rdma(t: &Trial) -> Step {
    let pod = with_device(t, 0)?;
    t.require(Need::Tool(Tool::RPING))?;
    let sibling = with_device(t, 1)?;
    let (ours, theirs) = (ipv4_address(&pod)?, ipv4_address(&sibling)?);
    t.delivers("IPv4 reaches another pod", pod.to(&sibling), (ours, theirs))?;
    let server = Server::Rping.start(&sibling, theirs)?;
    transfers(t, "RDMA reads and writes reach another pod", &pod, theirs)?;
    drop(server);

    const WIRE: &str = "RDMA reads and writes cross the wire";
    let Some(port) = t.peer_for(WIRE)? else { return Ok(()) };
    let peer = t.rig.peer.as_ref().context("the rig has lost its peer")?;
    let theirs = Peer::ADDRESSES[0].addr();
    t.delivers("IPv4 reaches the peer", pod.to(port), (ours, theirs))?;
    match peer.serve(Some(Server::Rping))? {
        Some(lack) => t.left_out(WIRE, format!("the peer needs {lack}")),
        None => transfers(t, WIRE, &pod, theirs)?,
    }
    Ok(())
}

/// A pod whose VF has an RDMA device that the pod can see.
fn with_device<'t>(t: &'t Trial, vf: u32) -> Step<Tenant<'t>> {
    let pod = t.tenant(vf, &Config::new().addressed())?;
    let mut device = None;
    t.within(t.options.reaction(), || {
        device = pod.rdma()?;
        Ok(device.as_ref().is_none_or(|device| device.state == "ACTIVE"))
    })?;
    let Some(device) = device else {
        return Err(if t.card.vf(vf)?.classes().rdma()?.is_none() {
            let hint = "if the card has RDMA, load its driver, such as mlx5_ib, irdma or bnxt_re";
            Stop::Unsupported(format!("the VF has no RDMA device; {hint}"))
        } else if ask(pod.netns(), "rdma system show")?.contains("exclusive") {
            // In that mode another plugin, rdma-cni, moves the device.
            Stop::Skip("needs `rdma system set netns shared`".into())
        } else {
            Stop::Fail(format!("the pod does not see the RDMA device of VF {vf}"))
        });
    };
    t.expect(format!("the RDMA port of VF {vf} is active"), device.state == "ACTIVE", device.state);
    // Until it has had a MAC, a sound mlx5 VF has no GUID either.
    if !device.has_guid && t.card.settings(vf)?.mac == [0; 6] {
        let set = format!("ip link set {} vf {vf} mac MAC", t.card.name);
        return Err(Stop::Skip(format!(
            "needs a GUID: run `{set}`, and bind the VF's driver again"
        )));
    }
    let zero = "it is zero; mlx5 makes it from the MAC that the PF had set when the VF was bound";
    let observed = if device.has_guid { "it is not zero" } else { zero };
    t.expect(format!("the RDMA device of VF {vf} has a GUID"), device.has_guid, observed);
    Ok(pod)
}

/// In each round the server reads the client's buffer and writes it back, and the client compares.
fn transfers(t: &Trial, claim: &str, pod: &Interface, server: IpAddr) -> Step {
    let (rounds, mut done, mut error) = (t.options.frames as usize, 0, None);
    // The server is not listening at first.
    let held = t.within(TIMEOUT, || {
        let line = format!("rping -c -V -v -C {rounds} -a {server}");
        let output = run_in(pod.netns(), &line, t.options.settle())?;
        (done, error) = (output.text.matches("ping data: ").count(), output.error);
        Ok(done == rounds && error.is_none())
    })?;
    let error = error.map(|error| format!("; {error}")).unwrap_or_default();
    t.expect(claim, held, format!("{done} of {rounds} rounds with {server}{error}"));
    Ok(())
}
