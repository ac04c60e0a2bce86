//! The writes that lead from a PF to its target.

use std::collections::BTreeMap;
use std::fmt;

use anyhow::Result;

use super::pf::{Pf, Setup, Vf};
use super::report::{Verdict, Wait};

/// What the policies in force want of a PF.
#[derive(Debug, Clone, PartialEq)]
pub(super) struct Target {
    pub count: u32,
    pub switchdev: Option<bool>,
    /// The least that the PF must have.
    pub mtu: Option<u32>,
    /// Something else sets the PF up, and only its VFs are ours.
    pub is_external: bool,
    /// By number.
    pub vfs: BTreeMap<u32, Setup>,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(super) enum Step {
    /// Destroys the VFs that there are.
    Count(u32),
    Switchdev(bool),
    Mtu(u32),
    Up,
    Vf(u32, Setup),
}

#[derive(Debug, Clone)]
pub(super) struct Failure {
    pub step: Step,
    pub cause: String,
}

/// What a job left undone.
#[derive(Debug, Default)]
pub(super) struct Outcome {
    pub waits: Vec<Wait>,
    pub failures: Vec<Failure>,
}

/// One PF, real or modelled.
pub(super) trait Card {
    /// What the host does with one of its VFs, or with any.
    fn host_uses(&self, vf: Option<u32>) -> Result<Vec<Wait>>;
    fn apply(&self, step: Step) -> Result<()>;
}

impl Target {
    /// Whether the PF must lose its VFs, or get its first.
    pub(super) fn remakes(&self, pf: &Pf) -> bool {
        self.count != pf.count() || self.new_mode(pf).is_some()
    }

    fn new_mode(&self, pf: &Pf) -> Option<bool> {
        self.switchdev.filter(|&wanted| pf.switchdev.is_some_and(|is| is != wanted))
    }

    /// The mode is changed while there is no VF. ice demands that, and mlx5 and bnxt allow it.
    pub(super) fn steps(&self, pf: &Pf, mut is_right: impl FnMut(&Vf, Setup) -> bool) -> Vec<Step> {
        let (mut steps, remakes) = (Vec::new(), self.remakes(pf));
        // First, so that an MTU which the card refuses has cost no VF.
        if let Some(link) = pf.link.filter(|_| !self.is_external && self.count > 0) {
            steps.extend(self.mtu.filter(|&mtu| mtu > link.mtu).map(Step::Mtu));
            steps.extend((!link.is_up).then_some(Step::Up));
        }
        steps.extend((remakes && pf.count() > 0).then_some(Step::Count(0)));
        steps.extend(self.new_mode(pf).map(Step::Switchdev));
        steps.extend((remakes && self.count > 0).then_some(Step::Count(self.count)));
        for (&index, &setup) in &self.vfs {
            if remakes || !is_right(&pf.vfs[index as usize], setup) {
                steps.push(Step::Vf(index, setup));
            }
        }
        steps
    }
}

/// The caller has made sure that no pod holds what the steps touch. The host's use is looked at
/// here, just before each write. A VF that cannot be changed holds up no other.
pub(super) fn run(steps: &[Step], card: &impl Card) -> Outcome {
    let (mut outcome, mut are_new) = (Outcome::default(), false);
    for &step in steps {
        let uses = match step {
            Step::Count(_) => card.host_uses(None),
            Step::Vf(index, _) if !are_new => card.host_uses(Some(index)),
            _ => Ok(Vec::new()),
        };
        let done = match uses {
            Ok(uses) if uses.is_empty() => card.apply(step).map(|()| uses),
            held_up => held_up,
        };
        match done {
            Ok(uses) if uses.is_empty() => {
                are_new |= matches!(step, Step::Count(_));
                continue;
            }
            Ok(uses) => outcome.waits.extend(uses),
            Err(error) => outcome.failures.push(Failure { step, cause: format!("{error:#}") }),
        }
        if !matches!(step, Step::Up | Step::Vf(..)) {
            break;
        }
    }
    outcome
}

impl Step {
    pub(super) fn vf(self) -> Option<u32> {
        match self {
            Self::Vf(index, _) => Some(index),
            _ => None,
        }
    }
}

impl Failure {
    pub(super) fn verdict(&self) -> Verdict {
        let fix = match self.step {
            Step::Count(_) => {
                "see dmesg; if the bus has no room, turn on Above 4G Decoding and ARI in the firmware, or add pci=realloc to the kernel's command line"
            }
            _ => "see dmesg",
        };
        Verdict::failed(format!("cannot {}: {}", self.step, self.cause), fix)
    }
}

/// The steps in words, with a run of VFs that get the same setup as one.
pub(super) fn describe(steps: &[Step]) -> Vec<String> {
    let runs = steps.chunk_by(
        |a, b| matches!((a, b), (Step::Vf(i, x), Step::Vf(j, y)) if i + 1 == *j && x == y),
    );
    let words = |run: &[Step]| match run {
        [Step::Vf(first, setup), .., Step::Vf(last, _)] => {
            format!("give VFs {first} to {last} {setup}")
        }
        _ => run[0].to_string(),
    };
    runs.map(words).collect()
}

impl fmt::Display for Step {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Count(0) => f.write_str("remove the VFs"),
            Self::Count(1) => f.write_str("make 1 VF"),
            Self::Count(count) => write!(f, "make {count} VFs"),
            Self::Switchdev(true) => f.write_str("change to switchdev mode"),
            Self::Switchdev(false) => f.write_str("change to legacy mode"),
            Self::Mtu(mtu) => write!(f, "raise the PF's MTU to {mtu}"),
            Self::Up => f.write_str("set the PF up"),
            Self::Vf(index, setup) => write!(f, "give VF {index} {setup}"),
        }
    }
}

impl fmt::Display for Setup {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.driver)?;
        self.mtu.map_or(Ok(()), |mtu| write!(f, " and an MTU of {mtu}"))
    }
}
