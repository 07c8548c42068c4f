//! Clients that send too much, too little or nonsense.

use std::io::{Read, Write};

use crate::support::*;

struct Webhook<'a> {
    operator: &'a Operator,
    bundle: Vec<u8>,
}

impl Webhook<'_> {
    fn open(&self) -> std::io::Result<impl Read + Write + use<>> {
        connect_tls(&self.operator.webhook, &self.bundle)
    }

    fn post(&self, body: &str) -> (u16, String) {
        exchange(self.open().unwrap(), "POST /mutate", &[], body).unwrap()
    }

    /// Sends only the head of a request.
    fn begin(&self, length: usize) -> impl Read + Write + use<> {
        let mut tls = self.open().unwrap();
        write!(
            tls,
            "POST /mutate HTTP/1.1\r\nhost: x\r\ncontent-length: {length}\r\n\r\n"
        )
        .unwrap();
        tls
    }

    fn is_serving(&self) -> bool {
        self.post(&good()).1.contains("\"patch\":\"")
    }
}

fn good() -> String {
    review(&in_tree("c", json!({})), None).to_string()
}

/// Runs a test, after which the webhook must still serve and must not have grown much.
fn with_webhook(test: impl FnOnce(&Webhook)) {
    let cluster = Cluster::with_chart(&[], &json!({}));
    let operator = cluster.operator();
    let bundle = decode(&cluster.get(&tls_secret())["data"]["ca.crt"]);
    let (webhook, idle_kib) = (
        Webhook {
            operator: &operator,
            bundle,
        },
        operator.process.peak_kib(),
    );
    test(&webhook);
    assert!(webhook.is_serving());
    // The kernel counts a process's pages only roughly, so a later peak can read as a lower one.
    let grown_mib = operator.process.peak_kib().saturating_sub(idle_kib) / 1024;
    assert!(grown_mib < 100, "it grew by {grown_mib} MiB");
}

#[test]
fn what_is_no_review_is_refused() {
    with_webhook(|webhook| {
        let good = good();
        let deep = good.replace(
            "\"dryRun\":false",
            &format!("\"x\":{}{}", "[".repeat(5000), "]".repeat(5000)),
        );
        for body in [
            "",
            "nonsense",
            "{}",
            "[]",
            r#"{"apiVersion": "v", "request": {"uid": 1}}"#,
            &good[..good.len() / 2],
            &deep,
        ] {
            assert_eq!(webhook.post(body).0, 400, "{body:.50}");
        }
    });
}

#[test]
fn the_largest_review_is_answered_and_a_larger_body_is_refused() {
    with_webhook(|webhook| {
        assert_eq!(read_response(webhook.begin(9 << 20)).unwrap().0, 413);
        let largest = in_tree("c", json!({})).with(json!({"padding": "x".repeat(3 << 20)}));
        assert_eq!(
            webhook
                .post(&review(&largest, Some(&largest)).to_string())
                .0,
            200
        );

        let answer = |review: Value| {
            let (code, answer) = webhook.post(&review.to_string());
            let response = serde_json::from_str::<Value>(&answer).unwrap()["response"].take();
            assert_eq!(
                (code, &response["uid"], &response["allowed"]),
                (200, &json!("uid"), &json!(true))
            );
            (
                response["patch"].is_string(),
                response["warnings"].to_string(),
            )
        };
        let in_zones = |count: usize| {
            let zones: Vec<String> = (0..count).map(|index| format!("zone-{index}a")).collect();
            review(&in_tree("c", json!({"zones": zones.join(",")})), None)
        };
        assert!(answer(in_zones(9900)).0);
        let padded = |object: Value, count: usize| object.with(json!({"padding": vec![0; count]}));
        let set = |count: usize| review(&padded(stateful_set("db"), count), None);
        assert!(!answer(set(40_000)).1.contains("limit"));
        for (review, limit) in [
            (in_zones(50_000), 10_000),
            (
                review(&class("c"), Some(&padded(class("c"), 1_000_000))),
                10_000,
            ),
            (set(60_000), 50_000),
        ] {
            let (is_patched, warnings) = answer(review);
            assert!(
                !is_patched && warnings.contains(&format!("limit of {limit} values")),
                "{warnings}"
            );
        }
    });
}

#[test]
fn large_bodies_that_never_end_take_bounded_memory() {
    with_webhook(|webhook| {
        // Forty bodies of 7 MiB that never end. Most are refused before they are read.
        let chunk = vec![b' '; (7 << 20) - 1];
        let mut hogs: Vec<_> = (0..40).map(|_| webhook.begin(7 << 20)).collect();
        for hog in &mut hogs {
            _ = hog.write_all(&chunk);
        }
        assert!(webhook.is_serving());
        drop(hogs);
        let refused = "admission_requests_total{route=\"mutate\",outcome=\"refused\"}";
        until("every refusal", || webhook.operator.metric(refused) >= 40.0);
    });
}

#[test]
fn a_client_that_stalls_is_cut_off() {
    with_webhook(|webhook| {
        let (mut stalled_body, mut stalled_head, mut silent) = (
            webhook.begin(100),
            webhook.open().unwrap(),
            connect(&webhook.operator.webhook).unwrap(),
        );
        stalled_head.write_all(b"POST /mut").unwrap();
        assert!(webhook.is_serving());
        assert_eq!(read_response(&mut stalled_body).unwrap().0, 408);
        let is_closed = |stream: &mut dyn Read| {
            !stream
                .read_to_end(&mut Vec::new())
                .is_err_and(|error| error.kind() == std::io::ErrorKind::WouldBlock)
        };
        assert!(is_closed(&mut stalled_head) && is_closed(&mut silent));
    });
}

#[test]
fn connections_over_the_limit_are_closed_and_the_others_go_on() {
    with_webhook(|webhook| {
        let mut kept = Vec::new();
        while let Ok(mut tls) = webhook.open() {
            assert_eq!(
                exchange(&mut tls, "POST /validate", &[], &good())
                    .unwrap()
                    .0,
                200
            );
            kept.push(tls);
            assert!(kept.len() <= 512);
        }
        assert!(kept.len() > 450 && exchange(&mut kept[0], "POST /mutate", &[], &good()).is_ok());
        drop(kept);
        wait("a free connection", || webhook.open());
    });
}
