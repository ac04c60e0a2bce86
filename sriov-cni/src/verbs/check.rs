//! CHECK: the kernel and the store against the record.

use ferrule_cni::{AddResult, Attachment, Code, Error, Mac, Request, Verb};
use ferrule_link::{Link, Netlink, Route};

use crate::context::{Node, Step};
use crate::device::locate::{self, Place};
use crate::device::pf::{Described, Port};
use crate::device::pod::kernel_route;
use crate::ipam;
use crate::store::record::{self, Record};

pub(crate) async fn check(
    node: &Node<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<(), Error> {
    let file = record::file_name(&attachment.container_id, &attachment.ifname);
    let unknown =
        |why| Error::new(Code::UNKNOWN_CONTAINER, format_args!("{file} is not attached: {why}"));
    let record = node.state.load(&file)?.whole().ok_or_else(|| unknown("it has no record"))?;
    let (record, _lock) = node
        .state
        .reload(&record, node.state.lock(&record.device())?)?
        .ok_or_else(|| unknown("it was just released"))?;
    if record.is_unfinished() {
        return Err(unknown("its ADD did not finish"));
    }
    node.state.mend_allocation(&record, attachment.netns.as_deref())?;
    if record.predates(&node.boot_id) || !node.state.is_holder(&record)? {
        return Err(unknown("it no longer holds its device"));
    }

    let mut faults = port_faults(node, &record)?;
    if record.has_netdev() {
        match locate::locate(node, &record)? {
            Place::Pod(pod, link) => faults.extend(link_faults(
                &pod,
                &link,
                &expected(&record, request, attachment)?,
                attachment,
            )?),
            _ => faults.push("its netdev is not in the pod".to_owned()),
        }
    }
    if let Some((store, result)) = ipam::store(node, &record).zip(record.result()) {
        for ip in result.ips.iter().map(|ip| ip.address.addr()) {
            if store.holder(ip)? != Some(record::owner(attachment)) {
                faults.push(format!("the lease of {ip} is gone or another's"));
            }
        }
    }
    if !faults.is_empty() {
        return Err(Error::new(
            Code::INTERNAL,
            format_args!("device {}: {}", record.device(), faults.join("; ")),
        ));
    }
    if ipam::is_external(&record.ipam.kind) {
        ipam::forward(Verb::Check, &record.ipam.kind, request, Some(attachment)).await?;
    }
    Ok(())
}

fn port_faults(node: &Node, record: &Record) -> Result<Vec<String>, Error> {
    if record.original.admin_mac.is_none() {
        return Ok(Vec::new());
    }
    let port = locate::function(node, record)?
        .map(|function| Port::of(node, &function))
        .transpose()?
        .flatten();
    let Some(vf) = port.map(|port| port.read(node)).transpose()?.flatten() else {
        return Ok(vec!["the VF or its PF is gone".to_owned()]);
    };
    let lost = record.options().settings().into_iter().filter(|&setting| !vf.has(setting));
    Ok(lost.map(|setting| format!("the PF no longer has {}", Described(setting))).collect())
}

/// What ADD made, less what `prevResult` shows that a later plugin has changed on purpose.
fn expected(
    record: &Record,
    request: &Request,
    attachment: &Attachment,
) -> Result<AddResult, Error> {
    let mut expected = record.result().cloned().unwrap_or_default();
    if let Some(last) = request.prev_result()? {
        expected.routes.retain(|route| {
            last.routes.iter().any(|kept| (kept.dst, kept.gw) == (route.dst, route.gw))
        });
        let in_pod = last.interfaces.into_iter().filter(|interface| !interface.sandbox.is_empty());
        if let Some(interface) =
            in_pod.into_iter().find(|interface| interface.name == attachment.ifname.as_str())
        {
            expected.interfaces = vec![interface];
        }
    }
    // tuning changes the MTU without saying so, so only one that the config asked for is a promise.
    expected
        .interfaces
        .iter_mut()
        .for_each(|interface| interface.mtu = record.mtu.and(interface.mtu.or(record.mtu)));
    Ok(expected)
}

fn link_faults(
    pod: &Netlink,
    link: &Link,
    expected: &AddResult,
    attachment: &Attachment,
) -> Result<Vec<String>, Error> {
    let mut faults = Vec::new();
    if link.name != attachment.ifname.as_str() {
        faults.push(format!("{} is now named {}", attachment.ifname, link.name));
    }
    if !link.up {
        faults.push(format!("{} is down", link.name));
    }
    for interface in &expected.interfaces {
        if let Some((wanted, now)) = interface
            .mac
            .parse::<Mac>()
            .ok()
            .zip(link.mac.map(Mac))
            .filter(|(wanted, now)| wanted != now)
        {
            faults.push(format!("the MAC is {now}, not {wanted}"));
        }
        if let Some(wanted) = interface.mtu.filter(|&wanted| wanted != link.mtu) {
            faults.push(format!("the MTU is {}, not {wanted}", link.mtu));
        }
    }
    let addresses = pod.addresses().step("read the pod's addresses")?;
    for ip in &expected.ips {
        match addresses.iter().find(|found| (found.link, found.address) == (link.index, ip.address))
        {
            None => faults.push(format!("the address {} is missing", ip.address)),
            Some(found) if found.duplicate => {
                faults.push(format!("another host on the link has {}", ip.address.addr()))
            }
            Some(_) => {}
        }
    }
    let routes = pod.routes().step("read the pod's routes")?;
    for wanted in expected.routes.iter().map(|route| kernel_route(route, expected, link.index)) {
        if !routes.iter().any(|found| satisfies(found, &wanted)) {
            faults.push(format!("the route to {} is missing or changed", wanted.destination));
        }
    }
    Ok(faults)
}

/// What was not asked for may be anything: the kernel has defaults, and sbr and vrf move routes to other tables.
fn satisfies(found: &Route, wanted: &Route) -> bool {
    let options =
        [(found.priority, wanted.priority), (found.mtu, wanted.mtu), (found.advmss, wanted.advmss)];
    (found.destination, found.link, found.gateway)
        == (wanted.destination, wanted.link, wanted.gateway)
        && [found.table, Route::MAIN_TABLE].contains(&wanted.table)
        && options.iter().all(|(found, wanted)| wanted.is_none() || found == wanted)
}
