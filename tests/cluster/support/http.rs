//! Just enough HTTP to send what a proper client would refuse to.

use std::io::{self, BufRead, BufReader, Read, Write};
use std::net::TcpStream;
use std::sync::Arc;

use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

pub type Tls = rustls::StreamOwned<rustls::ClientConnection, TcpStream>;

pub fn connect(address: &str) -> io::Result<TcpStream> {
    let stream = TcpStream::connect(address)?;
    stream.set_nodelay(true)?;
    stream.set_read_timeout(Some(super::PATIENCE))?;
    Ok(stream)
}

/// A connection to the webhook that trusts `bundle` alone, as the API server would make it.
pub fn connect_tls(address: &str, bundle: &[u8]) -> io::Result<Tls> {
    let mut roots = rustls::RootCertStore::empty();
    roots.add_parsable_certificates(CertificateDer::pem_slice_iter(bundle).flatten());
    #[expect(deprecated, reason = "ring is the only provider in the build")]
    let config = rustls::ClientConfig::builder()
        .with_root_certificates(roots)
        .with_no_client_auth();
    let connection = rustls::ClientConnection::new(
        Arc::new(config),
        "volumeguard.volumeguard.svc".try_into().unwrap(),
    );
    let mut tls = Tls::new(connection.unwrap(), connect(address)?);
    tls.conn.complete_io(&mut tls.sock)?;
    Ok(tls)
}

/// A request or a response: its head with the first line, and its body.
pub fn read_message(stream: impl Read) -> io::Result<(String, String)> {
    let (mut reader, mut head) = (BufReader::new(stream), String::new());
    while !head.ends_with("\r\n\r\n") {
        if reader.read_line(&mut head)? == 0 {
            return Err(io::ErrorKind::UnexpectedEof.into());
        }
    }
    let length = head
        .to_lowercase()
        .split_once("content-length:")
        .and_then(|(_, rest)| rest.split_whitespace().next()?.parse().ok());
    let mut body = String::new();
    reader.take(length.unwrap_or(0)).read_to_string(&mut body)?;
    Ok((head, body))
}

pub fn read_response(stream: impl Read) -> io::Result<(u16, String)> {
    read_message(stream).map(|(head, body)| (head[9..12].parse().unwrap(), body))
}

/// `line` is the method and the path.
pub fn exchange(
    mut stream: impl Read + Write,
    line: &str,
    headers: &[&str],
    body: &str,
) -> io::Result<(u16, String)> {
    let headers = headers
        .iter()
        .flat_map(|header| [header, "\r\n"])
        .collect::<String>();
    stream.write_all(
        format!(
            "{line} HTTP/1.1\r\nhost: localhost\r\ncontent-length: {}\r\n{headers}\r\n{body}",
            body.len()
        )
        .as_bytes(),
    )?;
    read_response(stream)
}

pub fn http(address: &str, line: &str, headers: &[&str], body: &str) -> io::Result<(u16, String)> {
    exchange(connect(address)?, line, headers, body)
}
