//! What the API server keeps in etcd, through etcd's JSON gateway. No finalizer or webhook has a
//! say in these writes.

use std::collections::BTreeMap;
use std::io::{Read, Write};

use super::*;

/// etcd's limit for one transaction.
const MOST_OPERATIONS: usize = 128;

/// Keys and their values, both in base64.
pub type Contents = BTreeMap<String, String>;

/// By its address.
pub struct Etcd(pub String);

impl Etcd {
    fn call(&self, method: &str, body: &Value) -> Value {
        let (mut stream, body) = (connect(&self.0).unwrap(), body.to_string());
        // An answer in HTTP/1.0 is not chunked.
        let request = format!(
            "POST /v3/kv/{method} HTTP/1.0\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        );
        let mut answer = String::new();
        stream.write_all(request.as_bytes()).unwrap();
        stream.read_to_string(&mut answer).unwrap();
        assert!(answer.starts_with("HTTP/1.0 200"), "{answer}");
        serde_json::from_str(answer.split_once("\r\n\r\n").unwrap().1).unwrap()
    }

    fn range(&self, options: Value) -> Value {
        let all = json!({"key": encode("/registry/"), "range_end": encode("/registry0")});
        self.call("range", &all.with(options))
    }

    pub fn key_count(&self) -> usize {
        let answer = self.range(json!({"count_only": true}));
        text(&answer["count"]).parse().unwrap()
    }

    pub fn contents(&self) -> Contents {
        let field = |pair: &Value, name: &str| text(&pair[name]).to_owned();
        items(&self.range(json!({}))["kvs"])
            .iter()
            .map(|pair| (field(pair, "key"), field(pair, "value")))
            .collect()
    }

    pub fn restore(&self, wanted: &Contents) {
        let stored = self.contents();
        let deletions = stored
            .keys()
            .filter(|key| !wanted.contains_key(*key))
            .map(|key| json!({"request_delete_range": {"key": key}}));
        let puts = wanted
            .iter()
            .filter(|(key, value)| stored.get(*key) != Some(value))
            .map(|(key, value)| json!({"request_put": {"key": key, "value": value}}));
        let operations: Vec<_> = deletions.chain(puts).collect();
        for some in operations.chunks(MOST_OPERATIONS) {
            self.call("txn", &json!({"success": some}));
        }
    }
}
