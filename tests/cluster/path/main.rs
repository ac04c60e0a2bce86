//! The whole path of a pod, and the lab that carries it.

mod lab;
mod lifetime;
mod matrix;
mod preflight;
mod released;

use std::process::Command;

use ferrule_lab::checkout;

fn run_the_demo() {
    let demo = Command::new(checkout().join("dist/lab")).arg("demo").output().unwrap();
    let story = String::from_utf8_lossy(&demo.stdout);
    assert!(demo.status.success(), "{story}{}", String::from_utf8_lossy(&demo.stderr));
    assert!(story.ends_with("All of it held\n"), "{story}");
}

#[test]
#[ignore = "needs the lab: make test"]
fn the_demo_holds() {
    run_the_demo();
}

mod slow {
    use std::fs;

    use ferrule_lab::{binaries, checkout};

    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn the_demo_runs_on_the_binaries_that_ship() {
        for program in ["ferrule", "multus", "sriov", "sriovdp"] {
            let shipped = fs::read(checkout().join("dist/bin").join(program)).unwrap();
            assert!(fs::read(binaries().join(program)).unwrap() == shipped, "{program}");
        }
        super::run_the_demo();
    }
}
