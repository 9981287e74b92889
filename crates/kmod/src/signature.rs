//! Who signed a module. Reading the name verifies nothing.

use cms::{
    cert::x509::der::Decode,
    content_info::ContentInfo,
    signed_data::{SignedData, SignerIdentifier},
};
use serde::{Deserialize, Serialize};

const MARKER: &[u8] = b"~Module signature appended~\n";
const PKCS7: u8 = 2;

#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Signer {
    pub issuer: String,
    /// The certificate's serial number or key identifier, in hexadecimal.
    pub key: String,
}

/// The module without its signature, and the signer. `None` if the signature is damaged.
pub(crate) fn split(module: &[u8]) -> Option<(&[u8], Option<Signer>)> {
    let Some(signed) = module.strip_suffix(MARKER) else { return Some((module, None)) };
    let (rest, &[_, _, kind, name_length, key_length, _, _, _, ref length @ ..]) =
        signed.split_last_chunk::<12>()?;
    let (rest, signature) =
        rest.split_at(rest.len().checked_sub(u32::from_be_bytes(*length) as usize)?);
    if kind == PKCS7 {
        return Some((rest, Some(pkcs7_signer(signature)?)));
    }
    // Before Linux 4.3 the signer's name and key id stood in front of a bare signature.
    let (rest, key) = rest.split_at(rest.len().checked_sub(key_length.into())?);
    let (body, name) = rest.split_at(rest.len().checked_sub(name_length.into())?);
    Some((
        body,
        Some(Signer { issuer: String::from_utf8_lossy(name).into_owned(), key: hex::encode(key) }),
    ))
}

fn pkcs7_signer(signature: &[u8]) -> Option<Signer> {
    let data: SignedData = ContentInfo::from_der(signature).ok()?.content.decode_as().ok()?;
    Some(match &data.signer_infos.0.get(0)?.sid {
        SignerIdentifier::IssuerAndSerialNumber(id) => {
            Signer { issuer: id.issuer.to_string(), key: hex::encode(id.serial_number.as_bytes()) }
        }
        SignerIdentifier::SubjectKeyIdentifier(id) => {
            Signer { issuer: String::new(), key: hex::encode(id.0.as_bytes()) }
        }
    })
}
