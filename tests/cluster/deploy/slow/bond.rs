//! A bond that the pod makes itself.

use ferrule_lab::Lab;

use crate::release::import;

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_bond_made_in_the_pod_outlives_a_port() {
    let lab = Lab::cluster(1);
    import(&lab, &["ferrule"]);
    crate::bond::outlives_a_port(&lab, "bond-in-pod.yaml");
}
