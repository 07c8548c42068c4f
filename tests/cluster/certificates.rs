//! The serving certificate in each of its modes.

use crate::faults::{two_replicas, under_continuous_applies};
use crate::support::*;

fn bundle(cluster: &Cluster, kind: &str) -> Value {
    cluster.get(&webhook_configuration(kind))["webhooks"][0]["clientConfig"]["caBundle"].clone()
}

/// The certificate that a replica serves, if the API server's bundle vouches for it.
fn served(cluster: &Cluster, replica: &Operator) -> Option<Vec<u8>> {
    let tls = connect_tls(&replica.webhook, &decode(&bundle(cluster, "Mutating"))).ok()?;
    Some(tls.conn.peer_certificates()?[0].to_vec())
}

#[test]
fn replicas_agree_and_renew_without_a_failed_handshake() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let (_proxy, replicas) = two_replicas(&cluster, &["--cert-lifetime=24s"]);
    let creations = cluster
        .writes()
        .iter()
        .filter(|write| {
            write["objectRef"]["resource"] == "secrets" && write["responseStatus"]["code"] == 201
        })
        .count();
    assert_eq!(creations, 1);
    // Each look is a new handshake, which the API server's kept connections would spare it.
    let certificates = || {
        replicas.each_ref().map(|replica| {
            served(&cluster, replica)
                .unwrap_or_else(|| panic!("a handshake with {} failed", replica.webhook))
        })
    };
    let change_from = |old: &Vec<u8>| {
        wait("a new certificate on both", || {
            Some(certificates())
                .filter(|[a, b]| a == b && a != old)
                .ok_or(())
        })[0]
            .clone()
    };
    let authorities = || {
        String::from_utf8(decode(&bundle(&cluster, "Validating")))
            .unwrap()
            .matches("BEGIN")
            .count()
    };

    let first = change_from(&Vec::new());
    under_continuous_applies(&cluster, || {
        let renewed = change_from(&first);
        assert_eq!(authorities(), 2);
        until("the old CA to go", || {
            certificates()[0] == renewed && authorities() == 1
        });
        let renewed = change_from(&renewed);
        cluster.delete(&tls_secret());
        change_from(&renewed);
    });
    assert!(replicas[0].metric("certificate_expiry_timestamp_seconds") > 1e9);
}

#[test]
fn a_ca_bundle_that_was_wiped_is_put_back() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let _operator = cluster.operator();
    for kind in ["mutating", "validating"] {
        let wipe = r#"[{"op": "remove", "path": "/webhooks/0/clientConfig/caBundle"}]"#;
        cluster
            .sh(
                &format!(
                    "kubectl patch {kind}webhookconfiguration volumeguard --type json -p '{wipe}'"
                ),
                "",
            )
            .ok();
    }
    until("both bundles", || {
        ["Mutating", "Validating"]
            .iter()
            .all(|kind| bundle(&cluster, kind) == cluster.get(&tls_secret())["data"]["ca.crt"])
    });
    until("the webhook", || cluster.reaches_webhook());
}

#[test]
fn another_partys_secret_is_reloaded_live_and_never_written() {
    let cluster = Cluster::with_chart(&["add-ons"], &json!({}));
    for mode in ["secret", "cert-manager"] {
        cluster
            .chart("upgrade", &json!({"certificates": {"mode": mode}}))
            .ok();
        let ip = cluster.service_ip();
        let operator = cluster.spawn_operator(
            &ip,
            cluster
                .operator_command(&ip)
                .args(["--cert-mode", mode, "--shutdown-delay=0s"]),
        );
        until("its complaint", || {
            operator
                .process
                .log()
                .contains("Secret volumeguard-tls does not exist")
        });
        assert!(!operator.is_ready());
        for _ in 0..2 {
            let made =
                rcgen::generate_simple_self_signed(["volumeguard.volumeguard.svc".to_owned()])
                    .unwrap();
            let certificate = encode(made.cert.pem());
            let data = json!({
                "tls.crt": certificate,
                "ca.crt": certificate,
                "tls.key": encode(made.signing_key.serialize_pem()),
            });
            cluster.put(&tls_secret().with(json!({"data": data})));
            if mode == "cert-manager" {
                // What its CA injector does.
                let mut configuration = cluster.get(&webhook_configuration("Mutating"));
                assert_eq!(
                    configuration["metadata"]["annotations"]["cert-manager.io/inject-ca-from"],
                    "volumeguard/volumeguard"
                );
                configuration["webhooks"][0]["clientConfig"]["caBundle"] = certificate.into();
                cluster.patch(&configuration, &configuration);
            }
            becomes(&Some(made.cert.der().to_vec()), || {
                served(&cluster, &operator)
            });
            until("the webhook", || cluster.reaches_webhook());
        }
        operator.stop();
        cluster.delete(&tls_secret());
        std::fs::remove_file(cluster.path(&format!("operator-{ip}.log"))).unwrap();
    }
    assert!(
        cluster
            .writes()
            .iter()
            .all(|write| write["objectRef"]["resource"] != "secrets")
    );
}
