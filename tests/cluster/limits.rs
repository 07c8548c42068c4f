//! Clients that send too much, too little or nonsense.

use std::io::{Read, Write};

use crate::support::*;

#[test]
fn bad_requests_are_refused_and_the_webhook_goes_on_in_bounded_memory() {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let operator = cluster.operator();
    let bundle = decode(&cluster.get(&tls_secret())["data"]["ca.crt"]);
    let open = || connect_tls(&operator.webhook, &bundle);
    let post = |body: &str| exchange(open().unwrap(), "POST /mutate", &[], body).unwrap();
    let begin = |length: usize| {
        let mut tls = open().unwrap();
        write!(tls, "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n").unwrap();
        tls
    };
    let good = review(&in_tree("c", json!({})), None).to_string();
    let is_serving = || post(&good).1.contains("\"patch\":\"");
    let idle_kib = operator.process.peak_kib();

    let deep = good.replace("\"dryRun\":false", &format!("\"x\":{}{}", "[".repeat(5000), "]".repeat(5000)));
    for body in [
        "",
        "nonsense",
        "{}",
        "[]",
        r#"{"apiVersion": "v", "request": {"uid": 1}}"#,
        &good[..good.len() / 2],
        &deep,
    ] {
        assert_eq!(post(body).0, 400, "{body:.50}");
    }
    assert_eq!(read_response(begin(9 << 20)).unwrap().0, 413);
    let largest = in_tree("c", json!({})).with(json!({"padding": "x".repeat(3 << 20)}));
    assert_eq!(post(&review(&largest, Some(&largest)).to_string()).0, 200);

    // Forty bodies of 7 MiB that never end. Most are refused before they are read.
    let chunk = vec![b' '; (7 << 20) - 1];
    let mut hogs: Vec<_> = (0..40).map(|_| begin(7 << 20)).collect();
    for hog in &mut hogs {
        _ = hog.write_all(&chunk);
    }
    let (mut stalled_body, mut stalled_head, mut silent) =
        (begin(100), open().unwrap(), connect(&operator.webhook).unwrap());
    stalled_head.write_all(b"POST /mut").unwrap();
    assert!(is_serving());
    assert_eq!(read_response(&mut stalled_body).unwrap().0, 408);
    let is_closed = |stream: &mut dyn Read| {
        !stream
            .read_to_end(&mut Vec::new())
            .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
    };
    assert!(is_closed(&mut stalled_head) && is_closed(&mut silent));
    drop(hogs);

    // Connections over the limit are closed at once, and those that are open go on working.
    let mut kept = Vec::new();
    while let Ok(mut tls) = open() {
        assert_eq!(exchange(&mut tls, "POST /validate", &[], &good).unwrap().0, 200);
        kept.push(tls);
        assert!(kept.len() <= 512);
    }
    assert!(kept.len() > 450 && exchange(&mut kept[0], "POST /mutate", &[], &good).is_ok());
    drop(kept);
    wait("a free connection", open);
    assert!(is_serving());
    assert!(operator.metric("admission_requests_total{route=\"mutate\",outcome=\"refused\"}") >= 40.0);
    let grown_mib = (operator.process.peak_kib() - idle_kib) / 1024;
    assert!(grown_mib < 100, "280 MiB were offered, and it grew by {grown_mib} MiB");
}
