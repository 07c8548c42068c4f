//! Small loopback proxies: one that stands for a Service, and one that injects faults before a real
//! server.

use std::io::{self, Write};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::sync::atomic::{AtomicBool, Ordering};
use std::sync::{Arc, Mutex};
use std::thread::spawn;

use super::{Cluster, http, read_message};

/// Serves each connection on a thread, until dropped.
pub struct Listener {
    pub address: String,
    stopped: Arc<AtomicBool>,
}

impl Listener {
    pub fn start(
        address: &str,
        serve: impl Fn(TcpStream) -> io::Result<()> + Send + Sync + 'static,
    ) -> Self {
        let (listener, stopped, serve) = (
            TcpListener::bind(address).unwrap(),
            Arc::new(AtomicBool::new(false)),
            Arc::new(serve),
        );
        let (address, stop) = (listener.local_addr().unwrap().to_string(), stopped.clone());
        spawn(move || {
            for client in listener
                .incoming()
                .flatten()
                .take_while(|_| !stop.load(Ordering::SeqCst))
            {
                let serve = serve.clone();
                spawn(move || serve(client));
            }
        });
        Self { address, stopped }
    }
}

impl Drop for Listener {
    fn drop(&mut self) {
        self.stopped.store(true, Ordering::SeqCst);
        _ = TcpStream::connect(&self.address);
    }
}

fn splice(client: &TcpStream, server: &TcpStream) {
    let pipe = |mut from: &TcpStream, mut to: &TcpStream| {
        _ = to.set_nodelay(true);
        _ = io::copy(&mut from, &mut to);
        _ = to.shutdown(Shutdown::Write);
    };
    std::thread::scope(|scope| {
        scope.spawn(|| pipe(client, server));
        pipe(server, client);
    });
}

/// Sends each new connection to a replica that was ready at the last look, and leaves open ones
/// alone.
pub struct ServiceProxy {
    ready: Arc<Mutex<Vec<String>>>,
    _listener: Listener,
}

impl ServiceProxy {
    pub fn start(cluster: &Cluster) -> Self {
        let ready: Arc<Mutex<Vec<String>>> = Arc::default();
        let (watched, net) = (Arc::downgrade(&ready), cluster.net.clone());
        spawn(move || {
            while let Some(ready) = watched.upgrade() {
                let is_ready = |ip: &String| {
                    let probe = TcpStream::connect(format!("{ip}:8080")).and_then(|stream| {
                        stream.set_read_timeout(Some(std::time::Duration::from_secs(1)))?;
                        super::exchange(stream, "GET /readyz", &[], "")
                    });
                    probe.is_ok_and(|(code, _)| code == 200)
                };
                let now = (200..208)
                    .map(|host| format!("{net}.{host}"))
                    .filter(is_ready)
                    .map(|ip| ip + ":9443")
                    .collect();
                *ready.lock().unwrap() = now;
                std::thread::sleep(std::time::Duration::from_millis(200));
            }
        });
        let backends = Arc::downgrade(&ready);
        let listener = Listener::start(&format!("{}:9443", cluster.service_ip()), move |client| {
            let backend = backends
                .upgrade()
                .and_then(|ready| fastrand::choice(ready.lock().unwrap().clone()));
            splice(
                &client,
                &TcpStream::connect(backend.ok_or(io::ErrorKind::ConnectionRefused)?)?,
            );
            Ok(())
        });
        Self {
            ready,
            _listener: listener,
        }
    }

    pub fn lists(&self, webhook: &String) -> bool {
        self.ready.lock().unwrap().contains(webhook)
    }
}

/// One HTTP request, and the choices of what to do with it. Doing nothing closes the connection.
pub struct Intercepted {
    pub head: String,
    pub body: String,
    pub client: TcpStream,
    upstream: String,
}

impl Intercepted {
    pub fn send_on(&self) -> io::Result<TcpStream> {
        let mut server = TcpStream::connect(&self.upstream)?;
        write!(
            server,
            "{}\r\nconnection: close\r\n\r\n{}",
            self.head.trim_end(),
            self.body
        )?;
        Ok(server)
    }

    pub fn forward(mut self) -> io::Result<()> {
        io::copy(&mut self.send_on()?, &mut self.client).map(drop)
    }

    /// The server acts on the request, and the client is not told.
    pub fn lose_the_answer(&self) -> io::Result<()> {
        io::copy(&mut self.send_on()?, &mut io::sink()).map(drop)
    }

    pub fn answer(mut self, code: u16, body: &str) -> io::Result<()> {
        write!(
            self.client,
            "HTTP/1.1 {code} X\r\nconnection: close\r\ncontent-length: {}\r\n\r\n{body}",
            body.len()
        )
    }
}

pub fn intercept(
    upstream: &str,
    decide: impl Fn(Intercepted) -> io::Result<()> + Send + Sync + 'static,
) -> Listener {
    let upstream = upstream.to_owned();
    Listener::start("127.0.0.1:0", move |client| {
        let (head, body) = read_message(&client)?;
        decide(Intercepted {
            head,
            body,
            client,
            upstream: upstream.clone(),
        })
    })
}
