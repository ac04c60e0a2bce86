//! What the kernel said while the other checks ran.

use anyhow::anyhow;

use crate::report::{LogLine, Verdict};
use crate::rig::KernelLog;
use crate::trial::{Step, Stop, Trial};

/// Never right, whichever device they are about.
const ALARMS: [&str; 10] = [
    "WARNING:",
    "BUG:",
    "Oops",
    "Call Trace",
    "AER:",
    "PCIe Bus Error",
    "DMAR: [",
    "IO_PAGE_FAULT",
    "NETDEV WATCHDOG",
    "Unit Hang",
];
/// How drivers say that a VF misbehaved, in lower case.
const ACCUSATIONS: [&str; 3] = ["malicious", "mdd", "spoofed"];
const ERROR: u8 = 3;

pub(super) fn kernel_log(t: &Trial) -> Step {
    KernelLog::open().map_err(|error| Stop::Skip(format!("needs /dev/kmsg: {error}")))?;
    let ran = t.earlier.iter().filter(|result| result.verdict != Verdict::Skipped).count();
    if ran == 0 {
        return Err(Stop::Skip("needs another check to have run".into()));
    }
    let functions = t.card.function.vfs()?.into_iter().chain([t.card.function.clone()]);
    let addresses: Vec<_> = functions.map(|function| function.address().to_string()).collect();

    let mut quiet = true;
    for result in t.earlier {
        let provoked = t.bench.provoking.contains(&result.id.as_str());
        let bad: Vec<_> =
            result.kernel_log.iter().filter(|line| is_bad(line, &addresses, provoked)).collect();
        quiet &= bad.is_empty();
        // Each line is a fault of its own, so that a waiver of one message covers no other.
        for line in bad {
            t.expect(format!("the log is clean during {}", result.id), false, &line.text);
        }
    }
    let is_gap = |line: &LogLine| line.text == KernelLog::GAP;
    if let Some(result) = t.earlier.iter().find(|result| result.kernel_log.iter().any(is_gap)) {
        let id = &result.id;
        return Err(anyhow!("the kernel's log overflowed during {id}; raise log_buf_len").into());
    }
    if quiet {
        let lines: usize = t.earlier.iter().map(|result| result.kernel_log.len()).sum();
        t.expect("the log is clean", true, format!("{lines} lines in {ran} checks"));
    }
    Ok(())
}

fn is_bad(line: &LogLine, addresses: &[String], provoked: bool) -> bool {
    let (text, lower) = (&line.text, line.text.to_lowercase());
    let about_the_card = addresses.iter().any(|address| text.contains(address));
    let complaint = line.level <= ERROR || ACCUSATIONS.iter().any(|word| lower.contains(word));
    ALARMS.iter().any(|alarm| text.contains(alarm)) || (about_the_card && complaint && !provoked)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_drivers_complaint_is_excused_when_provoked_and_an_alarm_never() {
        let card = ["0000:3b:00.0".to_owned()];
        for (level, text, expected) in [
            (4, "WARNING: CPU: 1 PID: 9 at net/core/dev.c", [true, true]),
            (3, "pcieport 0000:3a:00.0: AER: Uncorrected error", [true, true]),
            (6, "ice 0000:3b:00.0: Malicious Driver Detection event", [true, false]),
            (3, "ice 0000:3b:00.0: VF 1 failed opcode 8", [true, false]),
            (6, "ice 0000:3b:00.0: Setting VLAN 100 on VF 0", [false, false]),
            (3, "nvme 0000:01:00.0: I/O timeout", [false, false]),
        ] {
            let line = LogLine { level, text: text.into() };
            assert_eq!(
                [false, true].map(|provoked| is_bad(&line, &card, provoked)),
                expected,
                "{text}"
            );
        }
    }
}
