//! The commands connect wherever kubectl and the `aws` program do.

use std::path::Path;

use crate::support::*;

/// tinyproxy and microsocks, each with a password.
struct Proxies {
    http: (String, Process),
    socks: (String, Process),
}

impl Proxies {
    fn start(cluster: &Cluster) -> Self {
        ["tinyproxy", "microsocks"].into_iter().for_each(require);
        let (ip, settings) = (
            format!("{}.249", cluster.net),
            cluster.path("tinyproxy.conf"),
        );
        std::fs::write(
            &settings,
            format!("Listen {ip}\nPort 3128\nBasicAuth me secret\nLogLevel Connect\n"),
        )
        .unwrap();
        let http = Process::start(
            tool("tinyproxy").args(["-d", "-c"]).arg(settings),
            cluster.path("tinyproxy.log"),
        );
        let socks = Process::start(
            tool("microsocks").args(["-i", &ip, "-p", "1080", "-u", "me", "-P", "secret"]),
            cluster.path("microsocks.log"),
        );
        for port in [3128, 1080] {
            wait("the proxy", || connect(&format!("{ip}:{port}")));
        }
        Self {
            http: (format!("http://me:secret@{ip}:3128"), http),
            socks: (format!("socks5://me:secret@{ip}"), socks),
        }
    }
}

/// The proxy has logged these words more often after the work than before it.
#[track_caller]
fn goes_through(proxy: &Process, words: &str, work: impl FnOnce() -> Ran) {
    let before = proxy.log().matches(words).count();
    work().ok();
    until(words, || proxy.log().matches(words).count() > before);
}

fn zones(cluster: &Cluster, kubeconfig: &Path, variables: &[(&str, &str)]) -> Ran {
    run(
        cluster
            .tool(BINARY)
            .arg("zones")
            .env("KUBECONFIG", kubeconfig)
            .envs(variables.iter().copied()),
        "",
    )
}

#[test]
fn the_cluster_is_reached_through_the_proxy_that_kubectl_would_take() {
    const DEAD: &str = "http://127.0.0.1:1";
    let cluster = Cluster::start();
    let proxies = Proxies::start(&cluster);
    // The address as one number, which is a name to us and to kubectl, and still leads to loopback.
    let name = format!("{}.254", cluster.net)
        .parse::<std::net::Ipv4Addr>()
        .unwrap()
        .to_bits()
        .to_string();
    let with = |fields: Value| {
        cluster.kubeconfig_with(|config| {
            json_patch::merge(&mut config["clusters"][0]["cluster"], &fields)
        })
    };
    let named =
        with(json!({"server": format!("https://{name}:6443"), "tls-server-name": "kubernetes"}));

    for ((url, proxy), words) in [
        (&proxies.http, "CONNECT "),
        (&proxies.socks, "connected to"),
    ] {
        goes_through(proxy, words, || {
            zones(&cluster, &named, &[("https_proxy", url)])
        });
        goes_through(proxy, words, || {
            zones(
                &cluster,
                &with(json!({"proxy-url": url})),
                &[("HTTPS_PROXY", DEAD), ("NO_PROXY", "*")],
            )
        });
    }
    zones(&cluster, &named, &[("HTTPS_PROXY", DEAD)])
        .fails_with("through the proxy http://127.0.0.1:1");
    zones(
        &cluster,
        &named,
        &[
            ("HTTPS_PROXY", DEAD),
            ("NO_PROXY", &format!("other, {name},")),
        ],
    )
    .ok();
    zones(
        &cluster,
        &cluster.path("kubeconfig"),
        &[("HTTPS_PROXY", DEAD)],
    )
    .ok();
    let refused = zones(
        &cluster,
        &named,
        &[("HTTPS_PROXY", &proxies.http.0.replace("secret", "wrong"))],
    );
    assert!(
        !refused
            .fails_with("through the proxy")
            .err
            .contains("wrong")
    );
}

#[test]
fn kubeconfigs_are_merged_and_a_plugin_runs_once() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let own = documents(&std::fs::read_to_string(cluster.path("kubeconfig")).unwrap()).remove(0);
    let credential = json!({
        "apiVersion": "client.authentication.k8s.io/v1",
        "kind": "ExecCredential",
        "status": {
            "token": own["users"][0]["user"]["token"],
            "expirationTimestamp": "2099-01-01T00:00:00Z",
        },
    });
    let (plugin, runs) = (cluster.path("plugin"), cluster.path("runs"));
    std::fs::write(
        &plugin,
        format!("echo run >>{}\necho '{credential}'\n", runs.display()),
    )
    .unwrap();
    let by_plugin = |command: &str| {
        let exec = json!({
            "apiVersion": credential["apiVersion"],
            "command": command,
            "args": [plugin],
            "interactiveMode": "Never",
            "installHint": "Ask the platform team for it.",
        });
        cluster.kubeconfig_with(|config| config["users"][0]["user"] = json!({"exec": exec}))
    };
    let first = cluster.path("first");
    std::fs::write(
        &first,
        "apiVersion: v1\nkind: Config\ncurrent-context: \"\"\nclusters: null\n",
    )
    .unwrap();
    let list = format!(
        "/nonexistent:{}::{}",
        first.display(),
        by_plugin("sh").display()
    );
    for program in [[BINARY, "audit"], ["kubectl", "version"]] {
        run(
            cluster
                .tool(program[0])
                .arg(program[1])
                .env("KUBECONFIG", &list),
            "",
        )
        .ok();
        assert_eq!(
            std::fs::read_to_string(&runs).unwrap(),
            "run\n",
            "{program:?}"
        );
        std::fs::remove_file(&runs).unwrap();
    }
    zones(&cluster, &by_plugin("no-such-plugin"), &[])
        .fails_with("plugin no-such-plugin is not found. Ask the platform team");
}

/// What `aws login` leaves behind. The file is named after the session's SHA-256.
fn log_in(cluster: &Cluster) -> String {
    const SESSION: &str = "arn:aws:iam::123456789012:user/me";
    let token = json!({
        "accessToken": {
            "accessKeyId": "FROM-LOGIN",
            "secretAccessKey": "test",
            "sessionToken": "test",
            "accountId": "123456789012",
            "expiresAt": "2099-01-01T00:00:00Z",
        },
        "tokenType": "aws_sigv4",
        "refreshToken": "test",
        "idToken": "test",
        "clientId": "test",
        "dpopKey": "unused until the token expires",
    });
    let folder = cluster.path("aws");
    let line = format!(
        "mkdir {0} && cd {0} && printf '[default]\\nlogin_session = {SESSION}\\n' >config && cat \
         >$(printf {SESSION} | sha256sum | cut -c -64).json",
        folder.display()
    );
    cluster.sh(&line, &token.to_string()).ok();
    format!(
        "env -u AWS_ACCESS_KEY_ID -u AWS_SECRET_ACCESS_KEY AWS_CONFIG_FILE={0}/config \
         AWS_LOGIN_CACHE_DIRECTORY={0}",
        folder.display()
    )
}

#[test]
fn aws_is_reached_through_its_proxy_with_a_login_and_asked_only_for_this_clusters_groups() {
    let cluster = Cluster::start();
    let (proxies, moto) = (Proxies::start(&cluster), Moto::start());
    moto.add_group("owned", A, &[("kubernetes.io/cluster/prod", "owned")]);
    moto.add_group("scaled", B, &[("k8s.io/cluster-autoscaler/prod", "owned")]);
    moto.add_group("managed", C, &[("eks:cluster-name", "prod")]);
    moto.add_group("stranger", C, &[("kubernetes.io/cluster/test", "owned")]);
    let (sender, calls) = std::sync::mpsc::channel();
    let aws = intercept(&moto.address, move |mut call| {
        let (_, answer) = read_response(call.send_on()?)?;
        sender
            .send((std::mem::take(&mut call.head), answer.clone()))
            .unwrap();
        call.answer(200, &answer)
    });
    let zones = |settings: &str| {
        let flags = "--aws-cluster prod --aws-region us-east-1";
        cluster.sh(
            &format!(
                "AWS_ENDPOINT_URL=http://{} {settings} volumeguard zones {flags}",
                aws.address
            ),
            "",
        )
    };

    let table = zones(&log_in(&cluster)).ok().out;
    assert!(
        ["owned", "scaled", "managed"]
            .iter()
            .all(|name| table.contains(name)),
        "{table}"
    );
    let (head, answer) = calls.recv().unwrap();
    assert!(
        head.contains("Credential=FROM-LOGIN/") && !answer.contains("stranger"),
        "{head}{answer}"
    );

    let (url, proxy) = &proxies.http;
    goes_through(proxy, &format!("POST http://{}", aws.address), || {
        zones(&format!("HTTP_PROXY={url}"))
    });
    zones("HTTP_PROXY=127.0.0.1:1").fails_with("cannot read AWS");
    zones("HTTP_PROXY=127.0.0.1:1 NO_PROXY=127.0.0.0/8").ok();
    zones(&format!(
        "HTTPS_PROXY={url} AWS_ENDPOINT_URL=https://127.0.0.1:2"
    ))
    .fails_with("cannot read AWS");
    until("the tunnel", || proxy.log().contains("CONNECT 127.0.0.1:2"));
    zones("AWS_CA_BUNDLE=/dev/null").fails_with("AWS_CA_BUNDLE: it holds no certificate");
}
