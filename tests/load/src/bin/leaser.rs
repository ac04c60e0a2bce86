//! The host-local inside `sriov`, as a program of its own, so that it can be timed like Go's.
//!
//! A DEL takes from `prevResult` the addresses that `sriov` would find in its record.

use std::path::Path;
use std::process::ExitCode;

use ferrule_cni::{AddResult, Attachment, Code, Error, Plugin, Request, ValidAttachment};
use ferrule_ipam::{NODE_NAME_FILE, Owner, Pool, Store};

struct Leaser;

fn owner(attachment: &Attachment) -> Owner {
    Owner {
        container_id: attachment.container_id.to_string(),
        ifname: attachment.ifname.to_string(),
    }
}

fn unserved() -> Result<(), Error> {
    Err(Error::new(Code::INTERNAL, "the benchmark's plugin serves only ADD and DEL"))
}

impl Plugin for Leaser {
    const ABOUT: &str = "Ferrule's host-local, for the benchmark";

    async fn add(&self, request: &Request, attachment: &Attachment) -> Result<AddResult, Error> {
        Ok(Pool::new(request, Path::new(NODE_NAME_FILE))?.lease(&owner(attachment))?)
    }

    async fn del(&self, request: &Request, attachment: &Attachment) -> Result<(), Error> {
        let ips = request.prev_result()?.into_iter().flat_map(|result| result.ips);
        let addresses: Vec<_> = ips.map(|ip| ip.address.addr()).collect();
        Store::of_request(request).release(&owner(attachment), &addresses)
    }

    async fn check(&self, _: &Request, _: &Attachment) -> Result<(), Error> {
        unserved()
    }

    async fn gc(&self, _: &Request, _: &[ValidAttachment]) -> Result<(), Error> {
        unserved()
    }

    async fn status(&self, _: &Request) -> Result<(), Error> {
        unserved()
    }
}

fn main() -> ExitCode {
    ferrule_cni::main(&Leaser)
}
