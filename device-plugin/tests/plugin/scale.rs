//! Cost as devices multiply and as time passes.

use std::fs;
use std::time::Instant;

use serde_json::json;

use crate::rig::{Rig, until};

/// Starts on 16 PFs, and gives the processor time in ticks and the peak memory in KiB.
async fn cost(vfs_per_pf: usize) -> (u64, u64) {
    let rig = Rig::new();
    (0..16).for_each(|pf| drop(rig.add_ice(pf, vfs_per_pf)));
    let pool = |pf| json!({"resourceName": format!("p{pf}"), "selectors": {"pfNames": [format!("ice{pf}#0-255")]}});
    rig.configure((0..16).map(pool).collect());

    let start = Instant::now();
    let plugin = rig.start("");
    for pf in 0..16 {
        assert_eq!(rig.pool(&format!("p{pf}")).await.next_ids().await.len(), vfs_per_pf);
    }
    let stat = fs::read_to_string(plugin.proc("stat")).unwrap();
    let ticks = stat.split(' ').skip(13).take(2).map(|ticks| ticks.parse::<u64>().unwrap()).sum();
    let memory = plugin.figure("status", "VmHWM");
    println!("{} VFs: {:.2?}, {ticks} ticks, {memory} KiB", 16 * vfs_per_pf, start.elapsed());
    (ticks, memory)
}

#[tokio::test]
async fn time_and_memory_are_linear_up_to_4096_vfs() {
    let (base, small, large) = (cost(1).await, cost(32).await, cost(256).await);
    // Eight times the VFs. Were the cost quadratic, it would be 64 times as much.
    assert!(large.0 < 24 * small.0.max(4), "{small:?} {large:?}");
    assert!(large.1 - base.1 < 4 * 4096, "over 4 KiB for each VF: {base:?} {large:?}");
}

#[tokio::test]
async fn descriptors_and_memory_stay_flat_as_sockets_and_configs_churn() {
    let rig = Rig::new();
    rig.add_ice(1, 8);
    let configure = |round: usize| {
        rig.configure(json!([{"resourceName": "a", "selectors": {"pfNames": [format!("ice1#0-{}", round % 8)]}}]));
    };
    configure(0);
    let plugin = rig.start("");
    let descriptors = || fs::read_dir(plugin.proc("fd")).unwrap().count();
    let mut warm = (0, 0);
    for round in 1..=30 {
        let mut pool = rig.pool("a").await;
        pool.next().await;
        configure(round);
        assert_eq!(pool.next_ids().await.len(), round % 8 + 1);
        for _ in 0..20 {
            pool.allocate(&["0000:11:00.0"]).await.unwrap();
        }
        match round {
            10 => warm = (descriptors(), plugin.figure("status", "RssAnon")),
            30 => {
                until("the descriptors to be as before", async || {
                    (descriptors() <= warm.0).then_some(())
                })
                .await
            }
            _ => {}
        }
        fs::remove_file(rig.path("k/plugins_registry/intel.com_a.sock")).unwrap();
        assert_eq!(pool.next().await, None);
    }
    let memory = plugin.figure("status", "RssAnon");
    assert!(memory < warm.1 + 256, "{} KiB grew to {memory} KiB", warm.1);
}
