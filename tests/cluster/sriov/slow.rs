//! The exhaustive forms of tests that `make test` samples.

#[test]
#[ignore = "needs the lab: make test-slow"]
fn a_kill_at_any_step_of_add_or_del_is_made_good_by_del() {
    crate::kills::kill_at_every(1);
}
