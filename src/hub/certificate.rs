//! Makes the certificate of a hub that listens beyond loopback. Its authority is kept, so that the
//! hub can get a new name or address and the hosts still trust it.

use std::path::Path;

use anyhow::Result;
use rcgen::{BasicConstraints, CertificateParams, DnType, IsCa, Issuer, KeyPair};

use crate::host::file;

pub const AUTHORITY: &str = "ca.pem";
pub const CERTIFICATE: &str = "server.pem";
pub const KEY: &str = "server-key.pem";
const AUTHORITY_KEY: &str = "ca-key.pem";

pub fn issue(dir: &Path, names: Vec<String>) -> Result<()> {
    let write = |name: &str, pem: String| file::replace_durably(&dir.join(name), pem.as_bytes());
    let mut authority = CertificateParams::default();
    authority.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
    authority.distinguished_name.push(DnType::CommonName, "fleet-atc hub authority");
    if !dir.join(AUTHORITY_KEY).exists() || !dir.join(AUTHORITY).exists() {
        let key = KeyPair::generate()?;
        write(AUTHORITY, authority.self_signed(&key)?.pem())?;
        write(AUTHORITY_KEY, key.serialize_pem())?;
    }
    let issuer =
        Issuer::new(authority, KeyPair::from_pem(&file::read_text(dir.join(AUTHORITY_KEY))?)?);
    let (mut server, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
    server.distinguished_name.push(DnType::CommonName, "fleet-atc hub");
    write(CERTIFICATE, server.signed_by(&key, &issuer)?.pem())?;
    Ok(write(KEY, key.serialize_pem())?)
}
