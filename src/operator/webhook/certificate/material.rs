//! What the Secret holds, and what it should hold next.
//!
//! Each renewal makes a new CA, signs one leaf with it, and forgets the CA's key. `ca.crt` lists
//! the new CA and, for an overlap, the ones before it.

use std::sync::Arc;
use std::time::Duration;

use anyhow::Context;
use pem::{EncodeConfig, LineEnding, Pem};
use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::client::WebPkiServerVerifier;
use rustls::client::danger::ServerCertVerifier;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer, ServerName, UnixTime};
use rustls::sign::CertifiedKey;
use time::OffsetDateTime;

/// Certificates start this far in the past, for API servers whose clocks are behind.
const BACKDATE: Duration = Duration::from_mins(5);

/// PEM, as in `tls.crt`, `tls.key` and `ca.crt`.
#[derive(Clone, Default, PartialEq, Eq)]
pub struct Material {
    pub chain: Vec<u8>,
    pub key: Vec<u8>,
    pub bundle: Vec<u8>,
}

pub struct Leaf {
    pub key: Arc<CertifiedKey>,
    issued: OffsetDateTime,
    pub expires: OffsetDateTime,
}

fn certificates(pem: &[u8]) -> Vec<CertificateDer<'static>> {
    CertificateDer::pem_slice_iter(pem).flatten().collect()
}

fn to_pem(certificates: &[CertificateDer<'_>]) -> Vec<u8> {
    let blocks: Vec<Pem> = certificates
        .iter()
        .map(|der| Pem::new("CERTIFICATE", der.to_vec()))
        .collect();
    let unix = EncodeConfig::new().set_line_ending(LineEnding::LF);
    blocks
        .iter()
        .flat_map(|block| pem::encode_config(block, unix).into_bytes())
        .collect()
}

impl Material {
    pub fn leaf(&self) -> anyhow::Result<Leaf> {
        let chain = certificates(&self.chain);
        let first = chain.first().context("tls.crt holds no certificate")?;
        let validity = x509_parser::parse_x509_certificate(first)
            .context("tls.crt is not X.509")?
            .1
            .validity
            .clone();
        let key =
            PrivateKeyDer::from_pem_slice(&self.key).context("tls.key holds no private key")?;
        let key = CertifiedKey::from_der(chain, key, &super::provider())
            .context("tls.key does not fit tls.crt")?;
        Ok(Leaf {
            key: Arc::new(key),
            issued: validity.not_before.to_datetime() + BACKDATE,
            expires: validity.not_after.to_datetime(),
        })
    }

    /// What to store in place of this, if anything. `trusted` is the bundle that the API server has
    /// now, which other replicas may still depend on.
    pub fn next(
        &self,
        name: &str,
        trusted: &[u8],
        lifetime: Duration,
        now: OffsetDateTime,
    ) -> anyhow::Result<Option<Self>> {
        let mut authorities = certificates(&self.bundle);
        let current = self
            .leaf()
            .ok()
            .filter(|leaf| now < leaf.issued + (leaf.expires - leaf.issued) * 2 / 3);
        let signer = |leaf: &Leaf| {
            authorities
                .iter()
                .find(|authority| vouches(authority, leaf, name, now))
        };
        if let Some((leaf, signer)) = current
            .as_ref()
            .and_then(|leaf| Some((leaf, signer(leaf)?)))
        {
            let overlap = (lifetime / 2).min(Duration::from_hours(1));
            let is_over = authorities.len() > 1 && now > leaf.issued + overlap;
            return Ok(is_over.then(|| Self {
                bundle: to_pem(std::slice::from_ref(signer)),
                ..self.clone()
            }));
        }
        for authority in certificates(trusted) {
            if !authorities.contains(&authority) {
                authorities.push(authority);
            }
        }
        authorities.truncate(4);
        issue(name, authorities, lifetime, now)
            .map(Some)
            .context("cannot issue a certificate")
    }
}

fn vouches(
    authority: &CertificateDer<'static>,
    leaf: &Leaf,
    name: &str,
    now: OffsetDateTime,
) -> bool {
    let verify = || {
        let mut roots = rustls::RootCertStore::empty();
        roots.add(authority.clone()).ok()?;
        let verifier = WebPkiServerVerifier::builder_with_provider(roots.into(), super::provider());
        let (first, rest) = leaf.key.cert.split_first()?;
        let now =
            UnixTime::since_unix_epoch(Duration::from_secs(now.unix_timestamp().try_into().ok()?));
        verifier
            .build()
            .ok()?
            .verify_server_cert(first, rest, &ServerName::try_from(name).ok()?, &[], now)
            .ok()
    };
    verify().is_some()
}

fn issue(
    name: &str,
    mut earlier: Vec<CertificateDer<'static>>,
    lifetime: Duration,
    now: OffsetDateTime,
) -> Result<Material, rcgen::Error> {
    let params = |names: Vec<String>, common_name: String| {
        let mut params = CertificateParams::new(names)?;
        params
            .distinguished_name
            .push(DnType::CommonName, common_name);
        (params.not_before, params.not_after) = (now - BACKDATE, now + lifetime);
        Ok::<_, rcgen::Error>(params)
    };
    let mut authority = params(
        Vec::new(),
        format!("volumeguard CA {:08x}", fastrand::u32(..)),
    )?;
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.key_usages = vec![KeyUsagePurpose::KeyCertSign];
    let authority = CertifiedIssuer::self_signed(authority, KeyPair::generate()?)?;

    let mut leaf = params(
        vec![name.to_owned(), format!("{name}.cluster.local")],
        "volumeguard".to_owned(),
    )?;
    leaf.key_usages = vec![KeyUsagePurpose::DigitalSignature];
    leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    leaf.use_authority_key_identifier_extension = true;
    let key = KeyPair::generate()?;
    earlier.insert(0, authority.der().clone());
    Ok(Material {
        chain: leaf.signed_by(&key, &authority)?.pem().into(),
        key: key.serialize_pem().into(),
        bundle: to_pem(&earlier),
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    const NAME: &str = "volumeguard.ns.svc";
    const LIFETIME: Duration = Duration::from_hours(300);

    fn next(material: &Material, trusted: &[u8], hours: u64) -> Option<Material> {
        let start = OffsetDateTime::from_unix_timestamp(1_800_000_000).unwrap();
        material
            .next(NAME, trusted, LIFETIME, start + Duration::from_hours(hours))
            .unwrap()
    }

    #[test]
    fn a_renewal_keeps_the_old_authority_for_an_overlap_and_no_longer() {
        let first = next(&Material::default(), b"", 0).unwrap();
        assert!(next(&first, &first.bundle, 199).is_none());
        let second = next(&first, &first.bundle, 200).unwrap();
        assert_eq!(
            certificates(&second.bundle)[1..],
            certificates(&first.bundle)
        );
        assert!(next(&second, &second.bundle, 201).is_none());
        let third = next(&second, &second.bundle, 202).unwrap();
        assert_eq!(
            (&third.chain, certificates(&third.bundle)),
            (&second.chain, certificates(&second.bundle)[..1].to_vec())
        );
    }

    #[test]
    fn a_lost_or_spoiled_secret_is_issued_anew_beside_what_is_trusted() {
        let first = next(&Material::default(), b"", 0).unwrap();
        let other = next(&Material::default(), b"", 0).unwrap();
        for spoiled in [
            Material::default(),
            Material {
                key: other.key,
                ..first.clone()
            },
            Material {
                bundle: other.bundle,
                ..first.clone()
            },
            Material {
                chain: b"junk".to_vec(),
                ..first.clone()
            },
        ] {
            let healed = next(&spoiled, &first.bundle, 1).unwrap();
            assert!(certificates(&healed.bundle).contains(&certificates(&first.bundle)[0]));
            assert!(next(&healed, &healed.bundle, 1).is_none());
        }
    }
}
