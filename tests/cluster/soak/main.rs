//! The components under abuse. `make test` runs the short forms, and `make soak` the long ones.

mod churn;
mod cycles;

mod long {
    #[test]
    #[ignore = "needs the lab: make soak"]
    fn two_thousand_abused_cycles_leave_nothing() {
        super::cycles::run(2000);
    }

    #[test]
    #[ignore = "needs the lab: make soak"]
    fn pods_churn_while_everything_restarts() {
        super::churn::run(12);
    }
}

#[test]
#[ignore = "needs the lab: make test"]
fn abused_cycles_leave_nothing() {
    cycles::run(80);
}
