//! CHECK: the kernel and the store against the record.

use ferrule_cni::{AddResult, Attachment, Mac, Request, Verb};
use ferrule_link::{Link, Netlink, Route};

use crate::config::ipam::IpamType;
use crate::config::options::Described;
use crate::context::Context;
use crate::device::locate::{self, Location};
use crate::device::pf::{Pf, Port};
use crate::device::pod::kernel_route;
use crate::error::{Error, Result, Step};
use crate::ipam::{builtin, external};
use crate::store::record::{self, Record};

const NOT_IN_POD: &str = "its netdev is not in the pod";

pub(crate) async fn check(
    cx: &Context<'_>,
    request: &Request,
    attachment: &Attachment,
) -> Result<()> {
    let file = record::file_name(&attachment.container_id, &attachment.ifname);
    let unknown = |why| Error::NotAttached { file: file.clone(), why };
    let _turn = cx.store.turn(attachment).await?;
    let record = cx.store.load(&file)?.whole().ok_or_else(|| unknown("it has no record"))?;
    let (record, _lock) =
        cx.store.lock_record(&record)?.ok_or_else(|| unknown("it was just released"))?;
    if record.is_unfinished() {
        return Err(unknown("its ADD did not finish"));
    }
    cx.store.repair_allocation(&record, attachment.netns.as_deref())?;
    if record.predates(&cx.boot_id) || !cx.store.is_holder(&record)? {
        return Err(unknown("it no longer holds its device"));
    }

    let mut faults = pf_faults(cx, &record)?;
    if record.has_netdev() {
        match locate::locate(cx, &record)? {
            Location::Pod(pod, link) => {
                let expected = expected(&record, request, attachment)?;
                faults.extend(link_faults(&pod, &link, &expected, attachment)?);
            }
            _ => faults.push(NOT_IN_POD.to_owned()),
        }
    }
    if let Some((leases, result)) = builtin::leases_of(cx, &record).zip(record.result()) {
        for ip in result.ips.iter().map(|ip| ip.address.addr()) {
            if leases.holder(ip)? != Some(builtin::owner(attachment)) {
                faults.push(format!("the lease of {ip} is gone or another's"));
            }
        }
    }
    if !faults.is_empty() {
        return Err(Error::Broken(format!("device {}: {}", record.device(), faults.join("; "))));
    }
    if let IpamType::External(plugin) = &record.ipam
        && external::answers_check(plugin, &request.path)
    {
        external::forward(Verb::Check, plugin, request, Some(attachment)).await?;
    }
    Ok(())
}

/// What is wrong with the device, whatever later plugins of the chain may have done in the pod.
pub(crate) fn device_faults(cx: &Context, record: &Record) -> Result<Vec<String>> {
    let mut faults = pf_faults(cx, record)?;
    if record.has_netdev() && !matches!(locate::locate(cx, record)?, Location::Pod(..)) {
        faults.push(NOT_IN_POD.to_owned());
    }
    if let Some((mtu, function)) = record.options.mtu.zip(locate::function(cx, record)?) {
        faults.extend(
            Pf::of(cx, &function, Port::Recorded(record))?.and_then(|pf| pf.mtu_warning(mtu)),
        );
    }
    Ok(faults)
}

fn pf_faults(cx: &Context, record: &Record) -> Result<Vec<String>> {
    if record.original.admin_mac.is_none() {
        return Ok(Vec::new());
    }
    if let Some(function) = locate::function(cx, record)?
        && let Some(pf) = Pf::of(cx, &function, Port::Recorded(record))?
        && let Some(vf) = pf.read(cx)?
    {
        let lost = record.options.settings().into_iter().filter(|&setting| !pf.holds(&vf, setting));
        return Ok(lost.map(|lost| format!("the PF no longer has {}", Described(lost))).collect());
    }
    Ok(vec!["the VF or its PF is gone".to_owned()])
}

/// What ADD made, less what `prevResult` shows that a later plugin has changed on purpose.
fn expected(record: &Record, request: &Request, attachment: &Attachment) -> Result<AddResult> {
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
    let asked = record.options.mtu;
    for interface in &mut expected.interfaces {
        interface.mtu = asked.and(interface.mtu.or(asked));
    }
    Ok(expected)
}

fn link_faults(
    pod: &Netlink,
    link: &Link,
    expected: &AddResult,
    attachment: &Attachment,
) -> Result<Vec<String>> {
    let mut faults = Vec::new();
    if link.name != attachment.ifname.as_str() {
        faults.push(format!("{} is now named {}", attachment.ifname, link.name));
    }
    if !link.up {
        faults.push(format!("{} is down", link.name));
    }
    for interface in &expected.interfaces {
        if let (Ok(wanted), Some(now)) = (interface.mac.parse::<Mac>(), link.mac.map(Mac))
            && wanted != now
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
