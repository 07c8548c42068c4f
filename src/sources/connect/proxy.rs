//! Which proxy leads to a server.

use std::net::IpAddr;

use anyhow::Context;
use axum::http::Uri;
use hyper_util::client::proxy::matcher::{Intercept, Matcher};

pub type Proxy = Intercept;
/// Gives the value of an environment variable.
pub type Environment = dyn Fn(&str) -> Option<String>;

/// In capitals, or else in lower case.
pub fn variable(name: &str) -> Option<String> {
    let set = |name: &str| std::env::var(name).ok().filter(|value| !value.is_empty());
    set(name).or_else(|| set(&name.to_lowercase()))
}

/// As in kubectl, `proxy-url` always counts, and the environment never does for a server on this
/// machine.
pub fn for_cluster(
    own: Option<&str>,
    server: &Uri,
    environment: &Environment,
) -> anyhow::Result<Option<Proxy>> {
    let host = server.host().unwrap_or_default().trim_matches(['[', ']']);
    let is_local = host == "localhost" || host.parse().is_ok_and(|ip: IpAddr| ip.is_loopback());
    match own {
        Some(url) => parse(url, "the kubeconfig's proxy-url", server).map(Some),
        None if is_local || is_exempt(server, environment) => Ok(None),
        None => {
            let name = variable_for(server);
            environment(name)
                .map(|url| parse(&url, name, server))
                .transpose()
        }
    }
}

pub fn variable_for(server: &Uri) -> &'static str {
    if server.scheme_str() == Some("http") {
        "HTTP_PROXY"
    } else {
        "HTTPS_PROXY"
    }
}

/// The URL may hold a password, so the error does not repeat it.
fn parse(url: &str, source: &str, server: &Uri) -> anyhow::Result<Proxy> {
    let proxy = Matcher::builder().all(url).build().intercept(server);
    proxy
        .filter(|proxy| {
            !proxy
                .uri()
                .scheme_str()
                .is_some_and(|scheme| scheme.starts_with("socks4"))
        })
        .with_context(|| format!("{source} is not the URL of an http, https or socks5 proxy"))
}

/// Whether `NO_PROXY` names the server. The matcher knows names, domains and networks, but neither
/// `*.` nor ports.
pub fn is_exempt(server: &Uri, environment: &Environment) -> bool {
    let usual_port = if server.scheme_str() == Some("http") {
        80
    } else {
        443
    };
    let port = format!(":{}", server.port_u16().unwrap_or(usual_port));
    let list = environment("NO_PROXY").unwrap_or_default();
    let entries: Vec<&str> = list
        .split(',')
        .map(str::trim)
        .map(|entry| entry.strip_suffix(&port).unwrap_or(entry))
        .map(|entry| entry.strip_prefix("*.").unwrap_or(entry))
        .map(|entry| entry.trim_matches(['[', ']']))
        .collect();
    let matcher = Matcher::builder()
        .all("http://proxy")
        .no(entries.join(","))
        .build();
    entries.contains(&"*") || matcher.intercept(server).is_none()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(own: Option<&str>, server: &str, no_proxy: &'static str) -> Option<String> {
        let environment = move |name: &str| match name {
            "HTTPS_PROXY" => Some("user:secret@corp:3128".to_owned()),
            "NO_PROXY" => Some(no_proxy.to_owned()),
            _ => None,
        };
        let proxy = for_cluster(own, &server.parse().unwrap(), &environment).unwrap();
        proxy.map(|proxy| proxy.uri().to_string())
    }

    #[test]
    fn no_proxy_is_read_as_kubectl_reads_it() {
        const EKS: &str = "https://id.eks.amazonaws.com";
        for (server, list, is_direct) in [
            (EKS, "", false),
            (EKS, "eks.amazonaws.com", true),
            (EKS, "other, .amazonaws.com,", true),
            (EKS, "*.eks.amazonaws.com", true),
            (EKS, "id.eks.amazonaws.com:443", true),
            (EKS, "id.eks.amazonaws.com:6443", false),
            (EKS, "ks.amazonaws.com", false),
            ("https://10.1.2.3:6443", "10.0.0.0/8", true),
            ("https://10.1.2.3:6443", "*", true),
            ("https://[fd00::1]", "[fd00::1]:443", true),
            ("https://127.0.0.1:6443", "", true),
            ("http://plain.example", "", true),
        ] {
            let expected = (!is_direct).then(|| "http://corp:3128/".to_owned());
            assert_eq!(chosen(None, server, list), expected, "{server} {list}");
        }
    }

    #[test]
    fn the_kubeconfigs_proxy_wins_over_all_else() {
        let proxy = chosen(Some("socks5://localhost:1080"), "https://localhost", "*");
        assert_eq!(proxy.unwrap(), "socks5://localhost:1080/");
    }

    #[test]
    fn a_proxy_that_cannot_be_used_is_not_passed_over() {
        let error = for_cluster(
            Some("ftp://user:secret@corp"),
            &Uri::from_static("https://a"),
            &|_| None,
        );
        assert_eq!(
            error.unwrap_err().to_string(),
            "the kubeconfig's proxy-url is not the URL of an http, https or socks5 proxy"
        );
    }
}
