//! The whole path of a pod, and the lab that carries it.

mod lab;
