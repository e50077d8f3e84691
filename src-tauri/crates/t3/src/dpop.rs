//! DPoP proofs (RFC 9449), which tie a token to a key of ours.

use std::time::Duration;

use aws_lc_rs::{
    digest::{SHA256, digest},
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair},
};
use base64::{Engine, alphabet::URL_SAFE, prelude::BASE64_URL_SAFE_NO_PAD as BASE64};
use jsonwebtoken::{
    Algorithm, EncodingKey, Header,
    jwk::{Jwk, ThumbprintHash},
};
use reqwest::Method;
use serde::{Deserialize, Serialize};
use serde_json::json;
use t3threads_api::{Error, Result, Time};
use url::Url;

/// T3 takes a proof up to 300 s old, but only 5 s early.
const BACKDATING: Duration = Duration::from_secs(60);

/// A P-256 private key in PKCS #8, so it has no `Debug`. The engine stores it.
#[derive(Clone, PartialEq, Serialize, Deserialize)]
pub struct ProofKey(String);

/// The library's own message could quote the key.
fn unusable<E>(_: E) -> Error {
    Error::internal("a proof key cannot be used")
}

/// SHA-256 in the form that JOSE uses.
pub(crate) fn hash(text: &str) -> String {
    BASE64.encode(digest(&SHA256, text.as_bytes()))
}

/// The low five bits of each of a thumbprint's first eight characters, in T3's alphabet for codes.
fn verification_code(thumbprint: &str) -> String {
    const SYMBOLS: &[u8; 32] = b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ";
    let values = thumbprint.chars().filter_map(|character| URL_SAFE.as_str().find(character));
    let symbols: Vec<_> = values.take(8).map(|value| char::from(SYMBOLS[value % SYMBOLS.len()])).collect();
    symbols.chunks(4).map(String::from_iter).collect::<Vec<_>>().join("-")
}

impl ProofKey {
    pub fn generate() -> Result<Self> {
        let pair = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).map_err(unusable)?;
        Ok(Self(BASE64.encode(pair.to_pkcs8v1().map_err(unusable)?)))
    }

    fn parts(&self) -> Result<(EncodingKey, Jwk)> {
        let private = EncodingKey::from_ec_der(&BASE64.decode(&self.0).map_err(unusable)?);
        let public = Jwk::from_encoding_key(&private, Algorithm::ES256).map_err(unusable)?;
        Ok((private, Jwk { common: Default::default(), ..public }))
    }

    pub(crate) fn thumbprint(&self) -> Result<String> {
        self.parts()?.1.thumbprint(ThumbprintHash::SHA256).map_err(unusable)
    }

    /// What T3 shows for the device with this key when it asks the user to approve it.
    pub fn verification_code(&self) -> Result<String> {
        Ok(verification_code(&self.thumbprint()?))
    }

    /// Good for one request. `now` is the time by the verifier's clock.
    pub(crate) fn proof(&self, method: &Method, url: &Url, token: Option<&str>, now: Time) -> Result<String> {
        let (private, public) = self.parts()?;
        let header =
            Header { typ: Some("dpop+jwt".into()), jwk: Some(public), ..Header::new(Algorithm::ES256) };
        let mut claims = json!({
            "jti": uuid::Uuid::new_v4().to_string(),
            "htm": method.as_str(),
            "htu": &url[..url::Position::AfterPath],
            "iat": now.0 / 1000 - BACKDATING.as_secs() as i64,
        });
        if let Some(token) = token {
            claims["ath"] = hash(token).into();
        }
        jsonwebtoken::encode(&header, &claims, &private).map_err(unusable)
    }
}

#[cfg(test)]
mod tests {
    use serde_json::Value;

    use super::*;

    #[test]
    fn the_verification_code_is_the_one_that_t3_shows() {
        let codes = ["abcdefghXYZ", "AAAAAAAA", "-_-_-_-_"].map(verification_code);
        assert_eq!(codes, ["UVWX-YZ23", "2222-2222", "YZYZ-YZYZ"]);
    }

    #[test]
    fn a_proof_names_the_request_and_holds_only_the_public_key() {
        let url = "https://Box.example:443/api/a%20b?cursor=1#x".parse().unwrap();
        let key = ProofKey::generate().unwrap();
        let proof = key.proof(&Method::GET, &url, Some("example-token"), Time(1_000_999)).unwrap();
        let parts: Vec<_> = proof.split('.').map(|part| BASE64.decode(part).unwrap()).collect();
        let [header, claims] = [0, 1].map(|part| serde_json::from_slice::<Value>(&parts[part]).unwrap());
        let (x, y) = (&header["jwk"]["x"], &header["jwk"]["y"]);
        let public = json!({"crv": "P-256", "kty": "EC", "x": x, "y": y});
        assert_eq!(header, json!({"typ": "dpop+jwt", "alg": "ES256", "jwk": public}));
        assert_eq!(key.thumbprint().unwrap(), hash(&public.to_string()));
        let expected = json!({
            "jti": claims["jti"], "htm": "GET", "htu": "https://box.example/api/a%20b", "iat": 940,
            "ath": "TRVmodffQqhRdFbWDqBu0oTlNc_kyVaqbuFy2835Rfc",
        });
        assert_eq!((claims, parts[2].len()), (expected, 64));
    }
}
