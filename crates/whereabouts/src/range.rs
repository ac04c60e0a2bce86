//! A range's addresses, and the text that names them.

use std::net::{IpAddr, Ipv4Addr, Ipv6Addr};

use ferrule_cni::{Code, Error};
use ipnet::IpNet;
use serde::Deserialize;

use crate::spans::Spans;

/// The addresses that a pod gets one of.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Range {
    pub subnet: IpNet,
    /// Those that may be given out, as numbers.
    pub usable: Spans,
}

/// An entry of `ipRanges`, or the same keys at the top.
#[derive(Debug, Default, Deserialize)]
#[serde(default)]
pub(crate) struct RangeKeys {
    pub range: String,
    pub range_start: String,
    pub range_end: String,
    pub exclude: Vec<String>,
}

impl Range {
    /// All of a subnet but its first and last address.
    pub(crate) fn whole(subnet: IpNet) -> Self {
        let (first, last) = (number(subnet.network()), number(subnet.broadcast()));
        Self {
            subnet: subnet.trunc(),
            usable: Spans::new(first.saturating_add(1), last.saturating_sub(1)),
        }
    }

    pub(crate) fn parse(keys: &RangeKeys, warnings: &mut Vec<String>) -> Result<Self, Error> {
        let (cidr, bounds) = match keys.range.split_once('-') {
            Some((first, cidr)) => (cidr, [first, cidr.split('/').next().unwrap_or_default()]),
            None => (&*keys.range, [&*keys.range_start, &keys.range_end]),
        };
        let mut range = Self::whole(parse_cidr(cidr).map_err(|error| error.context("range"))?);
        let (subnet, mut span) = (range.subnet, [0, u128::MAX]);
        for (at, (key, text)) in ["range_start", "range_end"].into_iter().zip(bounds).enumerate() {
            let Some(address) = optional_address(text).map_err(|error| error.context(key))? else {
                continue;
            };
            if !subnet.contains(&address) && cidr != keys.range {
                return Err(invalid(format_args!("range: {address} is not in {subnet}")));
            } else if !subnet.contains(&address) {
                warnings.push(format!("ignoring {key} {address}, which is not in {subnet}"));
            } else if number(address) < span[0] {
                warnings.push(format!("ignoring {key} {address}, which is before the start"));
            } else {
                span[at] = number(address);
            }
        }
        range.usable = range.usable.within(span[0], span[1]);
        for text in &keys.exclude {
            let block = if text.contains('/') {
                parse_cidr(text)
            } else {
                parse_address(text).map(IpNet::from)
            };
            range.exclude(block.map_err(|error| error.context("exclude"))?);
        }
        Ok(range)
    }

    pub(crate) fn exclude(&mut self, block: IpNet) {
        if block.addr().is_ipv4() == self.subnet.addr().is_ipv4() {
            self.usable.remove(number(block.network()), number(block.broadcast()));
        }
    }

    /// Its part in a slice. As in Go, a slice too gives out neither its first nor its last address.
    pub(crate) fn slice(&self, slice: IpNet) -> Self {
        let (first, last) = (number(slice.network()), number(slice.broadcast()));
        Self {
            subnet: slice,
            usable: self.usable.within(first.saturating_add(1), last.saturating_sub(1)),
        }
    }

    /// Its slices of this prefix length that have an address to give, in order.
    pub(crate) fn slices(&self, length: u8) -> impl Iterator<Item = IpNet> {
        let from = move |first| {
            let address = address_in(self.subnet, self.usable.within(first, u128::MAX).nth(0)?)?;
            Some(IpNet::new_assert(address, length).trunc())
        };
        let all = std::iter::successors(from(0), move |last| {
            from(number(last.broadcast()).checked_add(1)?)
        });
        all.filter(|slice| self.slice(*slice).usable.count() > 0)
    }

    pub(crate) fn has(&self, address: IpAddr) -> bool {
        self.subnet.contains(&address) && self.usable.contains(number(address))
    }
}

pub(crate) fn number(address: IpAddr) -> u128 {
    match address {
        IpAddr::V4(address) => address.to_bits().into(),
        IpAddr::V6(address) => address.to_bits(),
    }
}

/// The subnet's address with this number, if it has one.
pub(crate) fn address_in(subnet: IpNet, number: u128) -> Option<IpAddr> {
    let address = match subnet {
        IpNet::V4(_) => Ipv4Addr::from_bits(number.try_into().ok()?).into(),
        IpNet::V6(_) => Ipv6Addr::from_bits(number).into(),
    };
    subnet.contains(&address).then_some(address)
}

/// As in Go, an IPv4 address may have leading zeros, and is decimal all the same.
pub(crate) fn parse_address(text: &str) -> Result<IpAddr, Error> {
    let text = text.trim();
    let padded = || {
        let octet = |text: &str| text.parse::<u8>().ok().filter(|_| !text.starts_with('+'));
        <[u8; 4]>::try_from(text.split('.').map(octet).collect::<Option<Vec<_>>>()?)
            .ok()
            .map(IpAddr::from)
    };
    text.parse()
        .ok()
        .or_else(padded)
        .ok_or_else(|| invalid(format_args!("{text:.60?} is no IP address")))
}

pub(crate) fn optional_address(text: &str) -> Result<Option<IpAddr>, Error> {
    (!text.trim().is_empty()).then(|| parse_address(text)).transpose()
}

pub(crate) fn parse_cidr(text: &str) -> Result<IpNet, Error> {
    let read = || {
        let (address, length) = text.split_once('/')?;
        IpNet::new(parse_address(address).ok()?, length.trim().parse().ok()?).ok()
    };
    read().ok_or_else(|| invalid(format_args!("{text:.60?} is no CIDR, such as 192.0.2.0/24")))
}

pub(crate) fn invalid(message: impl std::fmt::Display) -> Error {
    Error::new(Code::INVALID_CONFIG, message)
}
