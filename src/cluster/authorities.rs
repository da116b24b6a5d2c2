//! The certificate authorities that a kubeconfig names, for the cluster or for an identity provider.

use itertools::Itertools;
use rustls::pki_types::CertificateDer;
use rustls::pki_types::pem::PemObject;

use super::tls;

/// kube makes the path `""` absolute, which gives the kubeconfig's folder.
pub(super) fn is_blank_path(path: &str) -> bool {
    path.is_empty() || path.ends_with(std::path::is_separator)
}

/// The certificates in base64 `data`, else in `file`. `None` leaves it to the system's authorities.
pub(super) fn authorities(data: Option<&str>, file: Option<&str>) -> Result<Option<Vec<Vec<u8>>>, tower::BoxError> {
    let Some(pem) = tls::pem(data.filter(|data| !data.is_empty()), file.filter(|file| !is_blank_path(file)))? else {
        return Ok(None);
    };
    let found: Vec<Vec<u8>> = CertificateDer::pem_slice_iter(&pem).map_ok(|der| der.to_vec()).try_collect()?;
    if found.is_empty() { Err("it holds no certificate in PEM".into()) } else { Ok(Some(found)) }
}
