//! The components under abuse. `make test-slow` runs the short form, and `make soak` the long ones.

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

mod slow {
    #[test]
    #[ignore = "needs the lab: make test-slow"]
    fn abused_cycles_leave_nothing() {
        super::cycles::run(80);
    }
}
