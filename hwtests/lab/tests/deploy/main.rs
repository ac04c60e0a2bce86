//! Getting Ferrule onto a cluster, looking at it, and getting it off again.

mod chart;
mod doctor;
mod image_swap;
mod peers;
mod release;
mod slow;
mod token;
