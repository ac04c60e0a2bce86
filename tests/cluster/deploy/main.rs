//! Getting Ferrule onto a cluster, looking at it, and getting it off again.

mod bond;
mod doctor;
mod injector;
mod matrix;
mod mistakes;
mod peers;
mod privileges;
mod release;
mod slow;
