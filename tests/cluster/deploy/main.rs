//! Getting Ferrule onto a cluster, looking at it, and getting it off again.

mod doctor;
mod peers;
mod release;
mod slow;
