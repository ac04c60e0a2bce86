//! A VF under DPDK's testpmd, which sends each frame that it gets back to the peer.

use anyhow::anyhow;

use super::fixtures::{MAC, OTHER_MAC, OTHER_VLAN, VLAN, bind_vfio};
use crate::plugin::Config;
use crate::process::{Process, command, contents, last_words, memory_file};
use crate::rig::{SCRATCH_DIR, Snapshot};
use crate::trial::{Step, Stop, Trial};
use crate::wire::{Flow, Port, Tag};

const TAG: Tag = Tag::customer(VLAN);
/// It needs no huge pages and leaves no files. Its two threads may share one processor.
/// It maps each page by itself, and vfio allows 65,535 mappings, so it cannot have 256 MiB.
const ENVIRONMENT: &str = "--no-huge -m 128 --no-shconf --no-telemetry";
/// With a period for its statistics, it does not wait for a key, and it flushes its output.
const FORWARDING: &str =
    "--total-num-mbufs 8192 --forward-mode mac --enable-hw-vlan-strip --stats-period 1";

pub(super) fn vfio_dpdk(t: &Trial) -> Step {
    if t.card.vf(0)?.driver()?.is_some_and(|driver| driver.starts_with("mlx")) {
        return Err(Stop::Skip("DPDK drives this card through its kernel driver, not vfio".into()));
    }
    let (peer, config) = (t.peer()?, Config::new().mac(MAC).vlan(VLAN).trust(false));
    bind_vfio(t, 0)?;
    let before = Snapshot::take(t.card)?;
    let mut pod = t.attach(0, &config)?;
    let to = |mac| peer.to(peer).destination(mac);
    let own = || to(MAC).tag(TAG);
    for when in ["", " after a kill"] {
        let testpmd = start(t, peer, &own())?.map_err(|cause| match when {
            "" => anyhow!("testpmd did not start on the VF: {cause}").into(),
            // The first round has proved the tool.
            _ => Stop::Fail(format!("testpmd cannot take the VF after a kill: {cause}")),
        })?;
        let claim = format!("testpmd answers from the MAC and on the VLAN{when}");
        t.judge_beside(claim, own(), own(), |series| {
            let mut answers = series.arrived.values();
            series.is_whole() && answers.all(|it| it.source() == MAC && it.tags() == [TAG])
        })?;
        for (what, flow) in [
            ("another VLAN", to(MAC).tag(Tag::customer(OTHER_VLAN))),
            ("no VLAN", to(MAC)),
            ("another MAC", to(OTHER_MAC).tag(TAG)),
        ] {
            t.blocked(format!("it gets no frames for {what}{when}"), flow, own())?;
        }
        drop(testpmd);
        t.read_back(0, &config, " once testpmd is killed")?;
    }
    pod.del("DEL succeeds")?;
    t.unchanged("DEL undoes ADD", &before, 0)
}

/// Returns when testpmd answers or has had the time to, or with why it did not take the VF.
/// Dropping it kills it.
fn start(t: &Trial, peer: &Port, knock: &Flow) -> Step<Result<Process, String>> {
    let (log, cpu) = (memory_file()?, rustix::thread::sched_getcpu());
    let (device, answer_to) = (t.card.vf(0)?.address(), peer.mac);
    let mut command = command(&format!(
        "dpdk-testpmd {ENVIRONMENT} --lcores 0@{cpu},1@{cpu} -a {device} -- {FORWARDING} --eth-peer 0,{answer_to}"
    ));
    // It makes a folder there whatever its flags say.
    command.env("RUNTIME_DIRECTORY", SCRATCH_DIR);
    command.stdout(log.try_clone()?).stderr(log.try_clone()?);
    let mut testpmd = Process::spawn(&mut command)?;
    let mut answers = false;
    t.within(t.options.settle(), || {
        answers = t.opens(knock, t.options.reaction())?;
        Ok(answers || testpmd.0.try_wait()?.is_some())
    })?;
    if !answers {
        // Silence is the card's fault only if testpmd has taken the VF and is forwarding.
        let said = contents(&log)?;
        if testpmd.0.try_wait()?.is_some() || !said.contains("forwarding - ports=1") {
            // It carries on with no port, so the cause is not at the end.
            let cause = last_words(said.lines().find(|it| it.contains("Cannot")).unwrap_or(&said));
            return Ok(Err(cause));
        }
    }
    Ok(Ok(testpmd))
}
