//! Feeds the operator's watches a cluster that is larger than the API server can hold on a small
//! machine.
//!
//! It answers lists and watches of the generated kinds, and passes every other call to the real API
//! server.

use std::collections::HashMap;
use std::io::{self, Write};
use std::net::TcpStream;
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering::SeqCst};
use std::sync::{Arc, Mutex};

use crate::generate::Series;
use crate::support::*;

struct Feed {
    series: Vec<Series>,
    /// The open watch of each kind, by its path.
    watches: Mutex<HashMap<String, TcpStream>>,
    watches_opened: AtomicUsize,
}

pub struct Feeder {
    feed: Arc<Feed>,
    pub kubeconfig: PathBuf,
    _listener: Listener,
}

fn path_of(series: &Series) -> String {
    Cluster::collection(
        &series
            .sample
            .clone()
            .with(json!({"metadata": {"namespace": null}})),
    )
}

impl Feeder {
    pub fn start(cluster: &Cluster, upstream: &str, series: Vec<Series>) -> Self {
        let feed = Arc::new(Feed {
            series,
            watches: Mutex::default(),
            watches_opened: AtomicUsize::new(0),
        });
        let served = feed.clone();
        let listener = intercept(upstream, move |request| served.serve(request));
        let kubeconfig = cluster.kubeconfig_with(|config| {
            config["clusters"][0]["cluster"] =
                json!({"server": format!("http://{}", listener.address)})
        });
        Self {
            feed,
            kubeconfig,
            _listener: listener,
        }
    }

    /// Ends every watch as too old, and waits until each kind has been listed again.
    pub fn force_relist(&self) {
        let before = self.feed.watches_opened.load(SeqCst);
        let watches = std::mem::take(&mut *self.feed.watches.lock().unwrap());
        for mut watch in watches.values() {
            writeln!(
                watch,
                "{}",
                json!({
                    "type": "ERROR",
                    "object": {"kind": "Status", "code": 410, "reason": "Expired"},
                })
            )
            .unwrap();
        }
        until("the relist", || {
            self.feed.watches_opened.load(SeqCst) >= before + watches.len()
        });
    }

    /// Deletes one pod without a volume, and adds it again.
    pub fn churn(&self, step: usize) {
        let pods = self.feed.series.last().unwrap();
        let pod = pods.json(step % pods.indexes.len());
        self.send(pods, &[("DELETED", &pod), ("ADDED", &pod)]);
    }

    pub fn add(&self, series: &Series) {
        for object in series.all() {
            self.send(series, &[("ADDED", &object)]);
        }
    }

    fn send(&self, series: &Series, events: &[(&str, &str)]) {
        let watches = self.feed.watches.lock().unwrap();
        for (kind, object) in events {
            let event = format!("{{\"type\":\"{kind}\",\"object\":{object}}}\n");
            (&watches[&path_of(series)])
                .write_all(event.as_bytes())
                .unwrap();
        }
    }
}

impl Feed {
    fn serve(&self, mut request: Intercepted) -> io::Result<()> {
        let (path, query) = request
            .head
            .split(' ')
            .nth(1)
            .and_then(|target| target.split_once('?'))
            .unwrap_or_default();
        let series: Vec<_> = self
            .series
            .iter()
            .filter(|series| path_of(series) == path)
            .collect();
        if series.is_empty() {
            return request.forward();
        }
        // The operator checks that watches deliver by watching one object from its beginning.
        if query.contains("watch=true") && query.contains("metadata.name") {
            let first = series[0].json(series[0].indexes[0]);
            let event = format!("{{\"type\":\"ADDED\",\"object\":{first}}}\n");
            return request.answer(200, &event);
        }
        if query.contains("watch=true") {
            request
                .client
                .write_all(b"HTTP/1.1 200 OK\r\nconnection: close\r\n\r\n")?;
            self.watches
                .lock()
                .unwrap()
                .insert(path.to_owned(), request.client);
            self.watches_opened.fetch_add(1, SeqCst);
            return Ok(());
        }
        let number = |name: &str| {
            query
                .split('&')
                .find_map(|pair| pair.strip_prefix(name)?.parse::<usize>().ok())
        };
        let (start, limit) = (number("continue=").unwrap_or(0), number("limit=").unwrap());
        let all = series
            .iter()
            .flat_map(|series| series.indexes.iter().map(move |&index| (series, index)));
        let page: Vec<_> = all
            .skip(start)
            .take(limit)
            .map(|(series, index)| series.json(index))
            .collect();
        let next = if page.len() == limit {
            (start + limit).to_string()
        } else {
            String::new()
        };
        let metadata = json!({"resourceVersion": "1", "continue": next});
        request.answer(
            200,
            &format!(
                "{{\"kind\":\"List\",\"apiVersion\":\"v1\",\"metadata\":{metadata},\"items\":\
                 [{}]}}",
                page.join(",")
            ),
        )
    }
}
