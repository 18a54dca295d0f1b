//! DSSE envelopes, signed with ECDSA P-256 or Ed25519.

use aws_lc_rs::rand::SystemRandom;
use aws_lc_rs::signature::{
    ECDSA_P256_SHA256_ASN1, ECDSA_P256_SHA256_ASN1_SIGNING, ED25519, EcdsaKeyPair, Ed25519KeyPair,
    ParsedPublicKey,
};
use base64::Engine;
use base64::engine::general_purpose::{STANDARD, URL_SAFE};
use rustls_pki_types::pem::PemObject;
use rustls_pki_types::{PrivateKeyDer, SubjectPublicKeyInfoDer};
use serde::{Deserialize, Serialize};

const PAYLOAD_TYPE: &str = "application/vnd.in-toto+json";

#[derive(Debug, thiserror::Error)]
pub enum KeyError {
    #[error("expected an unencrypted ECDSA P-256 or Ed25519 private key in PEM")]
    Private,
    #[error("expected an ECDSA P-256 or Ed25519 public key in PEM")]
    Public,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub struct Envelope {
    payload_type: String,
    payload: String,
    signatures: Vec<Signature>,
}

#[derive(Serialize, Deserialize)]
struct Signature {
    #[serde(default)]
    keyid: String,
    sig: String,
}

pub struct PublicKey(ParsedPublicKey);

impl PublicKey {
    pub fn from_pem(pem: &str) -> Result<Self, KeyError> {
        let der = SubjectPublicKeyInfoDer::from_pem_slice(pem.as_bytes()).map_err(|_| KeyError::Public)?;
        let key = ParsedPublicKey::new(&ECDSA_P256_SHA256_ASN1, &der)
            .or_else(|_| ParsedPublicKey::new(&ED25519, &der));
        key.map(Self).map_err(|_| KeyError::Public)
    }
}

/// The bytes that a signature covers, which DSSE calls the pre-authentication encoding.
fn signed_bytes(payload: &[u8]) -> Vec<u8> {
    [format!("DSSEv1 {} {PAYLOAD_TYPE} {} ", PAYLOAD_TYPE.len(), payload.len()).as_bytes(), payload].concat()
}

/// DSSE allows both alphabets.
fn decode(text: &str) -> Option<Vec<u8>> {
    STANDARD.decode(text).or_else(|_| URL_SAFE.decode(text)).ok()
}

impl Envelope {
    pub fn sign(payload: &[u8], key_pem: &str) -> Result<Self, KeyError> {
        let der = PrivateKeyDer::from_pem_slice(key_pem.as_bytes()).map_err(|_| KeyError::Private)?;
        let message = signed_bytes(payload);
        let signature =
            match EcdsaKeyPair::from_private_key_der(&ECDSA_P256_SHA256_ASN1_SIGNING, der.secret_der()) {
                Ok(key) => key.sign(&SystemRandom::new(), &message).ok(),
                Err(_) => Ed25519KeyPair::from_pkcs8(der.secret_der()).ok().map(|key| key.sign(&message)),
            };
        let sig = STANDARD.encode(signature.ok_or(KeyError::Private)?);
        Ok(Self {
            payload_type: PAYLOAD_TYPE.to_owned(),
            payload: STANDARD.encode(payload),
            signatures: vec![Signature { keyid: String::new(), sig }],
        })
    }

    /// The payload, if this key signed it.
    pub fn open(&self, key: &PublicKey) -> Option<Vec<u8>> {
        let payload = decode(&self.payload).filter(|_| self.payload_type == PAYLOAD_TYPE)?;
        let message = signed_bytes(&payload);
        let mut signatures = self.signatures.iter().filter_map(|signature| decode(&signature.sig));
        signatures.any(|signature| key.0.verify_sig(&message, &signature).is_ok()).then_some(payload)
    }
}
