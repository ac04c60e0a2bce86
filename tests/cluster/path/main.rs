//! The whole path of a pod, and the lab that carries it.

mod lab;
mod lifetime;

use std::process::Command;

use ferrule_lab::checkout;

#[test]
#[ignore = "needs the lab: make test"]
fn the_demo_holds() {
    let demo = Command::new(checkout().join("dist/lab")).arg("demo").output().unwrap();
    let story = String::from_utf8_lossy(&demo.stdout);
    assert!(demo.status.success(), "{story}{}", String::from_utf8_lossy(&demo.stderr));
    assert!(story.ends_with("All of it held\n"), "{story}");
}
