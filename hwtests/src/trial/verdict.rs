//! From evidence to a verdict. No check names its own.

use crate::report::{CheckResult, Facts, Finding, Outcome, Stage, Verdict};

/// Why a check cannot go on.
#[derive(Debug)]
pub(crate) enum Stop {
    /// The card or a plugin did something that leaves nothing more to try.
    Fail(String),
    /// The driver refused the feature.
    Unsupported(String),
    /// The rig lacks something.
    Skip(String),
    /// Something that hwtests itself did has failed.
    Error(anyhow::Error),
}

pub(crate) type Step<T = ()> = Result<T, Stop>;

impl<E: Into<anyhow::Error>> From<E> for Stop {
    fn from(error: E) -> Self {
        Self::Error(error.into())
    }
}

impl Stop {
    /// For an error that is the fault of the program or card under test, not of the rig.
    pub(crate) fn blame(error: impl Into<anyhow::Error>) -> Self {
        Self::Fail(format!("{:#}", error.into()))
    }
}

/// The verdict and its reason.
pub(super) fn judge(
    evidence: &[Finding],
    end: Step,
    is_setting: bool,
    claimed: bool,
) -> (Verdict, String) {
    let mut broken = evidence.iter().filter(|finding| finding.outcome == Outcome::Broken);
    // A fault that was seen stands, whatever stopped the check afterwards.
    if let Some(Finding { stage, claim, observed, .. }) = broken.next() {
        let more = match broken.count() {
            0 => String::new(),
            count => format!(" (and {count} more)"),
        };
        let not = if *stage == Stage::Observed { String::new() } else { format!("not {stage}: ") };
        return (Verdict::Fail, format!("{not}expected \"{claim}\"; seen: {observed}{more}"));
    }
    let proof = if is_setting { Stage::Enforced } else { Stage::Observed };
    match end {
        Err(Stop::Error(error)) => (Verdict::Error, format!("{error:#}")),
        Err(Stop::Fail(reason)) => (Verdict::Fail, reason),
        Err(Stop::Unsupported(reason)) if claimed => {
            (Verdict::Fail, format!("{}{reason}", CheckResult::CLAIMED_BUT))
        }
        Err(Stop::Unsupported(reason)) => (Verdict::Unsupported, reason),
        Err(Stop::Skip(reason)) => (Verdict::Skipped, reason),
        Ok(()) if fact(evidence, proof) == Some(true) => (Verdict::Pass, String::new()),
        Ok(()) => (Verdict::Skipped, format!("nothing was shown to be {proof}")),
    }
}

/// What ended a check that had already failed. Its reason names only the first fault.
pub(super) fn sequel(evidence: &[Finding], end: &Step, claimed: bool) -> Option<Finding> {
    evidence.iter().find(|finding| finding.outcome == Outcome::Broken)?;
    let left_out = |why: &str| format!("{}{why}", Finding::LEFT_OUT);
    let (outcome, claim, observed) = match end.as_ref().err()? {
        Stop::Fail(why) => (Outcome::Broken, Finding::GOES_ON, why.clone()),
        Stop::Unsupported(why) if claimed => {
            (Outcome::Broken, Finding::GOES_ON, format!("{}{why}", CheckResult::CLAIMED_BUT))
        }
        Stop::Error(why) => (Outcome::Note, Finding::CUT_OFF, left_out(&format!("{why:#}"))),
        Stop::Unsupported(why) | Stop::Skip(why) => (Outcome::Note, Finding::REST, left_out(why)),
    };
    Some(Finding { stage: Stage::Observed, outcome, claim: claim.into(), observed })
}

/// None if the check did not get as far as any.
pub(super) fn facts(evidence: &[Finding]) -> Option<Facts> {
    let [accepted, read_back, enforced] =
        [Stage::Accepted, Stage::ReadBack, Stage::Enforced].map(|stage| fact(evidence, stage));
    accepted.or(read_back).or(enforced).map(|_| Facts { accepted, read_back, enforced })
}

fn fact(evidence: &[Finding], stage: Stage) -> Option<bool> {
    let findings = evidence.iter().filter(|f| f.stage == stage && f.outcome != Outcome::Note);
    findings.map(|finding| finding.outcome == Outcome::Held).reduce(|all, this| all && this)
}

#[cfg(test)]
mod tests {
    use Outcome::{Broken, Held, Note, Refused};
    use Stage::{Accepted, Enforced, Observed, ReadBack};

    use super::*;

    fn evidence(findings: &[(Stage, Outcome)]) -> Vec<Finding> {
        let finding =
            |&(stage, outcome)| Finding { stage, outcome, claim: "c".into(), observed: "o".into() };
        findings.iter().map(finding).collect()
    }

    #[test]
    fn a_setting_passes_only_when_it_is_enforced() {
        let on_paper = [(Accepted, Held), (ReadBack, Held)];
        for (wire, verdict, enforced) in [
            (&[(Enforced, Held)][..], Verdict::Pass, Some(true)),
            (&[(Enforced, Held), (Enforced, Broken)], Verdict::Fail, Some(false)),
            (&[(Observed, Held)], Verdict::Skipped, None),
        ] {
            let evidence = evidence(&[&on_paper, wire].concat());
            assert_eq!(judge(&evidence, Ok(()), true, false).0, verdict);
            let expected = Facts { accepted: Some(true), read_back: Some(true), enforced };
            assert_eq!(facts(&evidence), Some(expected));
        }
    }

    #[test]
    fn a_claim_turns_a_refusal_into_a_failure_and_changes_nothing_else() {
        let refusal = evidence(&[(Accepted, Refused)]);
        let verdict = |stop, claimed| judge(&refusal, Err(stop), true, claimed).0;
        assert_eq!(verdict(Stop::Unsupported("no".into()), false), Verdict::Unsupported);
        assert_eq!(verdict(Stop::Unsupported("no".into()), true), Verdict::Fail);
        assert_eq!(verdict(Stop::Skip("no peer".into()), true), Verdict::Skipped);
        assert_eq!(verdict(anyhow::anyhow!("cable").into(), true), Verdict::Error);
    }

    #[test]
    fn what_ends_a_failed_check_is_kept_too() {
        let after = |outcome, stop| {
            sequel(&evidence(&[(Enforced, outcome)]), &Err(stop), true).map(|it| it.to_string())
        };
        assert_eq!(after(Held, Stop::Fail("no".into())), None);
        let failure = after(Broken, Stop::Fail("no carrier".into())).unwrap();
        assert_eq!(failure, "[observed, broken] the check can go on: no carrier");
        let refusal = after(Broken, Stop::Unsupported("no".into())).unwrap();
        assert_eq!(refusal, "[observed, broken] the check can go on: claimed, but no");
        let error = after(Broken, anyhow::anyhow!("cable").into()).unwrap();
        assert!(error.ends_with("the rig's error: not tested: cable"), "{error}");
    }

    #[test]
    fn notes_prove_nothing_and_a_later_stop_hides_no_fault() {
        assert_eq!(judge(&evidence(&[(Observed, Note)]), Ok(()), false, false).0, Verdict::Skipped);
        let faults = evidence(&[(ReadBack, Broken), (Enforced, Broken)]);
        assert_eq!(
            judge(&faults, Err(Stop::Unsupported("no".into())), true, false),
            (Verdict::Fail, r#"not read back: expected "c"; seen: o (and 1 more)"#.into())
        );
    }
}
