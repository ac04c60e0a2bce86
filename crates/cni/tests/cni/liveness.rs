//! The verdict for each kind of evidence that a caller gathers.

use ferrule_cni::liveness::Verdict::{Dead, Live, Unproven};
use ferrule_cni::liveness::{Device, Evidence, Namespace, Progress, Reason, Reassignment, Runtime};

const NAMESPACES: [Namespace; 4] =
    [Namespace::Unknown, Namespace::Present, Namespace::Reused, Namespace::Gone];

#[test]
fn the_runtime_the_boot_and_the_record_decide_whatever_the_namespace_shows() {
    let cases = [
        (Runtime::Listed, true, Progress::Detached, Live),
        (Runtime::Ended, false, Progress::Attached, Dead(Reason::Runtime)),
        (Runtime::Silent, true, Progress::Attached, Dead(Reason::Reboot)),
        (Runtime::Silent, false, Progress::Abandoned, Dead(Reason::Abandoned)),
        (Runtime::Silent, false, Progress::Detached, Dead(Reason::Detached)),
    ];
    for (runtime, earlier_boot, progress, verdict) in cases {
        for namespace in NAMESPACES {
            for device in [Device::Unseen, Device::InPod, Device::OnHost] {
                let place = Evidence { namespace, device, ..Evidence::default() };
                let evidence = Evidence { runtime, earlier_boot, progress, ..place };
                assert_eq!(evidence.verdict(), verdict, "{evidence:?}");
            }
        }
    }
}

#[test]
fn a_lost_path_proves_death_only_together_with_the_device() {
    let (returned, gone) = (Dead(Reason::DeviceReturned), Dead(Reason::DeviceGone));
    // One column for each of `NAMESPACES`.
    let table = [
        (Device::Unseen, [Live, Live, Unproven, Unproven]),
        (Device::InPod, [Live, Live, Live, Live]),
        (Device::OnHost, [returned, Live, returned, returned]),
        (Device::Removed, [gone, Live, Unproven, gone]),
        (Device::Userspace, [Unproven, Live, Unproven, Unproven]),
        (Device::Missing, [Unproven, Live, gone, Unproven]),
        (Device::MissingVlan, [gone, Live, gone, gone]),
    ];
    for (device, verdicts) in table {
        let verdict = |namespace| Evidence { namespace, device, ..Evidence::default() }.verdict();
        assert_eq!(NAMESPACES.map(verdict), verdicts, "{device:?}");
    }
}

#[test]
fn another_pods_request_proves_death_only_of_a_userspace_device_whose_path_is_gone() {
    let reassigned = Dead(Reason::Reassigned);
    let table = [
        (Reassignment::Requested, Device::Userspace, [reassigned, Live, Unproven, reassigned]),
        (Reassignment::Requested, Device::Unseen, [Live, Live, Unproven, Unproven]),
        (Reassignment::Requested, Device::InPod, [Live, Live, Live, Live]),
        (Reassignment::Done, Device::Unseen, [reassigned, Live, reassigned, reassigned]),
    ];
    for (reassignment, device, verdicts) in table {
        let evidence = Evidence { reassignment, device, ..Evidence::default() };
        let verdict = |namespace| Evidence { namespace, ..evidence }.verdict();
        assert_eq!(NAMESPACES.map(verdict), verdicts, "{evidence:?}");
    }
}
