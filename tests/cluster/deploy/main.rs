//! Getting Ferrule onto a cluster, looking at it, and getting it off again.

mod bond;
mod doctor;
mod matrix;
mod peers;
mod release;
mod slow;
