//! Which proxy the environment names for a server, by the rules of Go's `httpproxy`.
//!
//! A plugin inherits these variables from the runtime, which is written in Go. kube's reader
//! fails on values that Go passes over, and hyper's knows no ports.

use std::net::IpAddr;

use http::Uri;
use ipnet::IpNet;

/// The proxy's URL as it is written. `variable` reads the environment.
pub(crate) fn choose(server: &Uri, variable: impl Fn(&str) -> Option<String>) -> Option<String> {
    let either_case = |name: &str| {
        [name, &name.to_lowercase()].into_iter().filter_map(&variable).find(|text| !text.is_empty())
    };
    let (name, usual_port) = match server.scheme_str()? {
        "https" => ("HTTPS_PROXY", 443),
        _ => ("HTTP_PROXY", 80),
    };
    let proxy = either_case(name)?;
    let host = unbracketed(server.host()?).to_lowercase();
    let target =
        Target { address: address(&host), host, port: server.port_u16().unwrap_or(usual_port) };
    let exemptions = either_case("NO_PROXY").unwrap_or_default().to_lowercase();
    let is_exempt =
        target.is_local() || exemptions.split(',').any(|entry| target.matches(entry.trim()));
    (!is_exempt).then_some(proxy)
}

struct Target {
    host: String,
    address: Option<IpAddr>,
    port: u16,
}

impl Target {
    fn is_local(&self) -> bool {
        self.host == "localhost" || self.address.is_some_and(|address| address.is_loopback())
    }

    /// An entry that makes no sense matches nothing.
    fn matches(&self, entry: &str) -> bool {
        if entry == "*" {
            return true;
        }
        if let Ok(range) = entry.parse::<IpNet>() {
            return self.address.is_some_and(|address| range.contains(&address));
        }
        let host = match entry.rsplit_once(':').filter(|_| address(entry).is_none()) {
            Some((host, port)) if port.is_empty() || port.parse() == Ok(self.port) => host,
            Some(_) => return false,
            None => entry,
        };
        match (address(unbracketed(host)), self.address) {
            (Some(exempt), target) => target == Some(exempt),
            (None, Some(_)) => false,
            (None, None) => self.is_in_domain(host),
        }
    }

    /// `a.b` covers that name and those below it, and `.a.b` or `*.a.b` only those below.
    fn is_in_domain(&self, domain: &str) -> bool {
        match domain.strip_prefix("*.").or(domain.strip_prefix('.')) {
            Some(parent) => self.host.ends_with(&format!(".{parent}")),
            None if domain.is_empty() => false,
            None => self.host == domain || self.host.ends_with(&format!(".{domain}")),
        }
    }
}

fn address(text: &str) -> Option<IpAddr> {
    text.parse().ok().map(|address: IpAddr| address.to_canonical())
}

fn unbracketed(host: &str) -> &str {
    host.trim_matches(['[', ']'])
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn chosen(server: &str, variables: &[(&str, &str)]) -> Option<String> {
        let variable = |name: &str| Some(variables.iter().find(|it| it.0 == name)?.1.to_owned());
        choose(&server.parse().unwrap(), variable)
    }

    fn is_exempt(host: &str, no_proxy: &str) -> bool {
        chosen(&format!("https://{host}"), &[("HTTPS_PROXY", "p"), ("NO_PROXY", no_proxy)])
            .is_none()
    }

    #[test]
    fn no_proxy_exempts_what_it_does_in_go() {
        for (host, exempting, other) in [
            ("10.96.0.1", "localhost,10.0.0.0/8,", "11.0.0.0/8,,10.0.0.0/33"),
            ("10.96.0.1", "10.96.0.1:443", "10.96.0.1:6443"),
            ("10.96.0.1:6443", " 10.96.0.1 ", "0.1,:6443"),
            ("10.96.0.1", "a,*,b", "*.*"),
            ("[fd00::1]", "fd00::/8", "0.0.0.0/0"),
            ("[fd00::1]:6443", "FD00:0::1", "fd00::2"),
            ("[fd00::1]:6443", "[fd00::1]:6443", "[fd00::1]:443"),
            ("API.example.com", "Example.com", "ample.com"),
            ("api.example.com", ".example.com:443", "example.com:80"),
            ("api.example.com", "*.example.com", "*.api.example.com"),
            ("example.com", "example.com", ".example.com"),
        ] {
            assert!(is_exempt(host, exempting) && !is_exempt(host, other), "{host} {exempting}");
        }
        assert!(["localhost:6443", "127.0.0.2", "[::1]"].iter().all(|host| is_exempt(host, "")));
    }

    #[test]
    fn the_scheme_picks_the_variable_and_upper_case_wins_unless_it_is_empty() {
        let all =
            [("HTTPS_PROXY", ""), ("https_proxy", "s"), ("HTTP_PROXY", "P"), ("http_proxy", "p")];
        assert_eq!(chosen("https://a", &all).as_deref(), Some("s"));
        assert_eq!(chosen("http://a", &all).as_deref(), Some("P"));
        assert_eq!(chosen("https://a", &all[2..]), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig {
            rng_seed: RngSeed::Fixed(1),
            failure_persistence: None,
            ..ProptestConfig::default()
        })]

        #[test]
        fn no_entry_spoils_another(junk in r"[\[\]:./*, 0-9a-fé]{0,24}") {
            let list = format!("{junk},10.0.0.0/8,{junk}");
            prop_assert!(is_exempt("10.96.0.1", &list));
        }
    }
}
