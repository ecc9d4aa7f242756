//! The settings for TLS to Redis.

use std::path::{Path, PathBuf};
use std::sync::{Arc, LazyLock};

use rustls::crypto::CryptoProvider;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivateKeyDer};
use rustls::{ClientConfig, RootCertStore};

static SYSTEM_ROOTS: LazyLock<Arc<RootCertStore>> = LazyLock::new(|| {
    let mut roots = RootCertStore::empty();
    roots.add_parsable_certificates(rustls_native_certs::load_native_certs().certs);
    Arc::new(roots)
});

#[derive(Clone, Default)]
pub(super) struct TlsFiles {
    pub authority: Option<PathBuf>,
    /// A certificate and its private key.
    pub identity: Option<(PathBuf, PathBuf)>,
}

impl TlsFiles {
    pub fn are_given(&self) -> bool {
        self.authority.is_some() || self.identity.is_some()
    }

    /// From what the files hold now.
    pub fn client_config(&self) -> Result<Arc<ClientConfig>, String> {
        let unusable = |error: rustls::Error| format!("the TLS files cannot be used: {error}");
        let roots = match &self.authority {
            Some(path) => {
                let mut roots = RootCertStore::empty();
                for certificate in read_pem::<CertificateDer>(path)? {
                    roots.add(certificate).map_err(unusable)?;
                }
                Arc::new(roots)
            }
            None => SYSTEM_ROOTS.clone(),
        };
        let builder = ClientConfig::builder_with_provider(choose_tls_provider())
            .with_safe_default_protocol_versions()
            .map_err(unusable)?
            .with_root_certificates(roots);
        Ok(Arc::new(match &self.identity {
            Some((chain, key)) => builder
                .with_client_auth_cert(read_pem(chain)?, read_pem::<PrivateKeyDer>(key)?.remove(0))
                .map_err(unusable)?,
            None => builder.with_no_client_auth(),
        }))
    }
}

/// Gives at least one.
fn read_pem<T: PemObject>(path: &Path) -> Result<Vec<T>, String> {
    let bytes =
        std::fs::read(path).map_err(|error| format!("cannot read {}: {error}", path.display()))?;
    let found = T::pem_slice_iter(&bytes).collect::<Result<Vec<T>, _>>().ok();
    found.filter(|found| !found.is_empty()).ok_or_else(|| {
        format!("{} is not a PEM file with the certificate or key that is needed", path.display())
    })
}

/// rustls has to be told which cryptography to use. A choice that the program has made stands.
pub(crate) fn choose_tls_provider() -> Arc<CryptoProvider> {
    #[allow(
        deprecated,
        reason = "ring lacks post-quantum key exchange, but needs no large C build"
    )]
    let ring = rustls::crypto::ring::default_provider();
    let _ = ring.clone().install_default();
    CryptoProvider::get_default().cloned().unwrap_or_else(|| Arc::new(ring))
}
