//! Somebody else's admission webhook.

use std::io::Write;
use std::sync::Arc;

use rustls::pki_types::PrivateKeyDer;

use super::*;

/// Registers a validating webhook that refuses every new StorageClass with this status.
pub fn refusing_webhook(cluster: &Cluster, status: &Value) -> Listener {
    let issued = rcgen::generate_simple_self_signed(["127.0.0.1".to_owned()]).unwrap();
    let key = PrivateKeyDer::try_from(issued.signing_key.serialize_der()).unwrap();
    #[expect(deprecated, reason = "ring is the only provider in the build")]
    let config = rustls::ServerConfig::builder().with_no_client_auth();
    let config = Arc::new(
        config
            .with_single_cert(vec![issued.cert.der().clone()], key)
            .unwrap(),
    );
    let status = status.clone();
    let listener = Listener::start("127.0.0.1:0", move |client| {
        let mut tls = rustls::StreamOwned::new(
            rustls::ServerConnection::new(config.clone()).unwrap(),
            client,
        );
        let review: Value = serde_json::from_str(&read_message(&mut tls)?.1)?;
        let response = json!({"uid": review["request"]["uid"], "allowed": false, "status": status});
        let body = review
            .with(json!({"request": null, "response": response}))
            .to_string();
        let head = "HTTP/1.1 200 OK\r\nconnection: close\r\ncontent-type: application/json";
        write!(
            tls,
            "{head}\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    });

    let rule = json!({
        "apiGroups": ["storage.k8s.io"],
        "apiVersions": ["v1"],
        "resources": ["storageclasses"],
        "operations": ["CREATE"],
    });
    let webhook = json!({
        "name": "other.example.com",
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
        "rules": [rule],
        "clientConfig": {
            "url": format!("https://{}", listener.address),
            "caBundle": encode(issued.cert.pem()),
        },
    });
    cluster.put(
        &webhook_configuration("Validating")
            .with(json!({"metadata": {"name": "other"}, "webhooks": [webhook]})),
    );
    let url = format!("{}?dryRun=All", Cluster::collection(&class("")));
    until("the other webhook", || {
        cluster
            .request("POST", &url, &class("c"))
            .is_err_and(|error| error.contains("denied the request"))
    });
    listener
}
