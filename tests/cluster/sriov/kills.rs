//! SIGKILL from outside, on entry to each system call that changes something.

use std::collections::HashMap;

use serde_json::json;

use crate::rig::{Pod, Rig};

const TRACED: &str = "sendto,openat,write,ftruncate,mkdir,mkdirat,rename,renameat,renameat2,unlink,unlinkat,exit_group";
const KILLED: i32 = 128 + 9;

/// The nth call of one name.
type Point = (String, usize);

fn under_strace<'a>(pod: &Pod<'a>, options: &str) -> Pod<'a> {
    let mut traced = pod.clone();
    traced.program = format!(
        "strace -o /tmp/trace -e 'trace=/^({})$' {options} {}",
        TRACED.replace(',', "|"),
        pod.program
    );
    traced
}

/// Runs `verb` to its end, and lists where its main thread changed something.
fn points(rig: &Rig, pod: &Pod, verb: &str) -> Vec<Point> {
    let trace =
        rig.sh(&format!("{} >/dev/null; cat /tmp/trace", under_strace(pod, "").script(verb)));
    let calls = trace.lines().filter_map(|line| line.split_once('('));
    let mut seen = HashMap::new();
    let numbered = calls
        .map(|(name, rest)| (name, *seen.entry(name).and_modify(|n| *n += 1).or_insert(1), rest));
    let changes = numbered.filter(|&(name, _, rest)| match name {
        "sendto" => rest.contains("NLM_F_ACK") || rest.contains("AF_PACKET"),
        "openat" => rest.contains("O_CREAT") && !rest.contains("lock\""),
        _ => !rest.contains("ENOENT"),
    });
    changes.map(|(name, nth, _)| (name.to_owned(), nth)).collect()
}

/// Kills ADD and then DEL at every `stride`th point, and has DEL clean up each time.
pub(crate) fn kill_at_every(stride: usize) {
    let rig = Rig::new();
    let keys = json!({"vlan": 60, "mac": "02:00:00:00:00:60", "spoofchk": "off", "mtu": 1400, "logLevel": "error"});
    let pod = rig.pod_on("a", 0, keys);
    let (add, del) = (format!("{} >/dev/null", pod.script("ADD")), pod.script("DEL"));
    // The first call makes folders, and a VF's first use resets it.
    rig.sh(&format!("{add}; {del}"));
    let points = ["ADD", "DEL"].map(|verb| (verb, points(&rig, &pod, verb)));

    for (verb, points) in points {
        assert!(points.len() >= 8, "{verb} changes things only at {points:?}");
        let points: Vec<_> = points.into_iter().step_by(stride).collect();
        let mut kills = 0;
        for (turn, (name, nth)) in points.iter().enumerate() {
            let doomed = under_strace(&pod, &format!("-e inject={name}:signal=KILL:when={nth}"))
                .script(verb);
            let before = if verb == "DEL" { &add } else { "" };
            // Some runtimes retry ADD with no DEL between. It is refused only if the first had finished.
            let retry = if verb == "ADD" && turn % 4 == 3 {
                format!("{add} || true")
            } else {
                String::new()
            };
            let status = rig
                .sh(&format!("{before}\n{doomed} >/dev/null && echo 0 || echo $?\n{retry}\n{del}"));
            kills += usize::from(status == KILLED.to_string());
            rig.assert_clean(&format!("a kill at {name} number {nth} of {verb}"));
        }
        eprintln!("{verb}: killed at {kills} of {} points", points.len());
        // The announcement's number varies with how often ADD looked for carrier.
        assert!(kills + 1 >= points.len(), "{verb} died {kills} times at {points:?}");
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn a_kill_at_every_fourth_step_of_add_and_del_is_made_good_by_del() {
    kill_at_every(4);
}
