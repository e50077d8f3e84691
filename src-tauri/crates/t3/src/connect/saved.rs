//! The sign-in that T3's desktop app saves, and Electron's Safe Storage around it. It is only ever read.

use std::{
    io,
    num::NonZeroU32,
    path::{Path, PathBuf},
};

use aws_lc_rs::{
    cipher::{AES_128, DecryptionContext, PaddedBlockDecryptingKey, UnboundCipherKey},
    pbkdf2,
};
use base64::{Engine, prelude::BASE64_STANDARD};
use serde_json::{Map, Value};
use t3threads_api::{Code, Error, Result};

use crate::{auth::is_token, dpop, json};

const KEY: &str = "__clerk_client_jwt";
const MACOS_ROUNDS: NonZeroU32 = NonZeroU32::new(1003).unwrap();
const LINUX_ROUNDS: NonZeroU32 = NonZeroU32::MIN;
/// Electron's fixed password on a Linux desktop that has no keyring.
const NO_KEYRING: &[u8] = b"peanuts";

#[derive(PartialEq)]
pub enum SignIn {
    /// T3 has taken the sign-in out of its file, or T3's data is gone altogether.
    Absent,
    /// T3's data is there, with no sign-in file in any place that we know.
    NoFile,
    /// The file is half-written or cannot be read, which says nothing about the sign-in.
    Unclear(String),
    Present(Saved),
}

/// May hold the token in clear, so it has no `Debug`.
#[derive(Clone, PartialEq)]
pub struct Saved(String);

pub enum Unpacked {
    Token(String),
    Sealed(Sealed),
}

/// A token that opens with a password from the system's keychain.
pub struct Sealed {
    ciphertext: Vec<u8>,
    rounds: NonZeroU32,
}

/// Where the desktop app of 0.0.42 saves the sign-in, and where later ones move it to.
pub fn sign_in_files(home: &Path) -> [PathBuf; 2] {
    ["userdata/clerk-tokens.json", "userdata/clerk/clerk-tokens.json"].map(|file| home.join(file))
}

impl SignIn {
    /// As in T3, the later file wins if both have a sign-in.
    pub fn read(home: &Path) -> Self {
        // Read in this order, a file that T3 moves meanwhile is found in one place or the other.
        match sign_in_files(home).map(|file| Self::read_file(&file)) {
            [Self::NoFile, Self::NoFile] if !home.join("userdata").exists() => Self::Absent,
            [Self::NoFile, later] => later,
            [earlier, Self::NoFile | Self::Absent] => earlier,
            [_, later] => later,
        }
    }

    fn read_file(file: &Path) -> Self {
        let unclear = |cause: &dyn std::fmt::Display| {
            Self::Unclear(format!("Cannot read {}: {cause}.", file.display()))
        };
        let text = match json::file(file) {
            Ok(text) => text,
            Err(error) if error.kind() == io::ErrorKind::NotFound => return Self::NoFile,
            Err(error) => return unclear(&error),
        };
        match serde_json::from_str::<Map<String, Value>>(&text) {
            Ok(fields) => match fields.get(KEY).and_then(Value::as_str).map(str::trim) {
                None | Some("") => Self::Absent,
                Some(value) => Self::Present(Saved(value.into())),
            },
            Err(_) => unclear(&"it is not a JSON object"),
        }
    }
}

impl Saved {
    /// Tells one saved value from the next, and reveals neither.
    pub fn fingerprint(&self) -> String {
        dpop::hash(&self.0)
    }

    pub fn unpack(&self) -> Result<Unpacked> {
        self.unpack_on(cfg!(target_os = "macos"))
    }

    fn unpack_on(&self, macos: bool) -> Result<Unpacked> {
        let malformed = || {
            let message = "T3's saved sign-in is in a form that t3threads does not know. Sign in to T3 again, \
                           or update t3threads.";
            Error::new(Code::NativeAuthFormat, message)
        };
        let bytes = match self.0.split_once(':') {
            Some(("raw", token)) if is_token(token) => return Ok(Unpacked::Token(token.into())),
            Some(("enc", encoded)) => BASE64_STANDARD.decode(encoded).map_err(|_| malformed())?,
            _ => return Err(malformed()),
        };
        let (tag, ciphertext) = bytes.split_at_checked(3).ok_or_else(malformed)?;
        let sealed = |rounds| Sealed { ciphertext: ciphertext.into(), rounds };
        match (tag, macos) {
            (b"v10", true) => Ok(Unpacked::Sealed(sealed(MACOS_ROUNDS))),
            (b"v11", false) => Ok(Unpacked::Sealed(sealed(LINUX_ROUNDS))),
            (b"v10", false) => {
                sealed(LINUX_ROUNDS).open(NO_KEYRING).map(Unpacked::Token).ok_or_else(malformed)
            }
            _ => Err(Error::new(
                Code::NativeAuthUnsupported,
                "T3's saved sign-in is encrypted in a way that t3threads cannot read. Add your machines with \
                 `t3threads auth pair`.",
            )),
        }
    }
}

impl Sealed {
    /// Gives nothing for the wrong password.
    pub fn open(&self, password: &[u8]) -> Option<String> {
        let mut key = [0; 16];
        pbkdf2::derive(pbkdf2::PBKDF2_HMAC_SHA1, self.rounds, b"saltysalt", password, &mut key);
        let cipher = PaddedBlockDecryptingKey::cbc_pkcs7(UnboundCipherKey::new(&AES_128, &key).ok()?).ok()?;
        let mut bytes = self.ciphertext.clone();
        let token =
            str::from_utf8(cipher.decrypt(&mut bytes, DecryptionContext::Iv128([b' '; 16].into())).ok()?)
                .ok()?;
        // There is no MAC, and one wrong key in 256 gets past the padding.
        (is_token(token) && token.split('.').count() == 3).then(|| token.into())
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use proptest::prelude::*;

    use super::*;

    const MACOS: &str = "enc:djEwBQNTSi+0v48tezFMgXezWw7gOtRi0T9NfOJvrwscpDs=";

    fn open(value: &str, macos: bool, password: &str) -> Result<Option<String>, Code> {
        Ok(match Saved(value.into()).unpack_on(macos).map_err(|error| error.code)? {
            Unpacked::Token(token) => Some(token),
            Unpacked::Sealed(sealed) => sealed.open(password.as_bytes()),
        })
    }

    #[test]
    fn each_platforms_scheme_opens() {
        for (value, macos, password) in [
            (MACOS, true, "example-password"),
            ("enc:djExF0fXlQqAToqagC22KNleEnB/dPD8/KsgWyz8rDC0XSo=", false, "example-password"),
            ("enc:djEwgOT/DfS474UF5u54U/AzdRcxg4Tpv5WVK9jQgPAN3zo=", false, ""),
            ("raw:header.payload.signature", true, ""),
        ] {
            assert_eq!(open(value, macos, password), Ok(Some("header.payload.signature".into())), "{value}");
        }
        for value in ["raw:", "enc:", "enc:%", "header.payload.signature", MACOS] {
            assert_eq!(open(value, false, ""), Err(Code::NativeAuthFormat), "{value}");
        }
        assert_eq!(open("enc:djEyAAAA", false, ""), Err(Code::NativeAuthUnsupported));
    }

    #[test]
    fn no_wrong_password_passes_for_the_right_one() {
        let value = "enc:djExF0fXlQqAToqagC22KNleEnB/dPD8/KsgWyz8rDC0XSo=";
        assert!((0..2_000).all(|guess| open(value, false, &guess.to_string()) == Ok(None)));
    }

    #[test]
    fn the_sign_in_is_found_in_either_file() {
        let (old, new) = (r#"{"__clerk_client_jwt": "old"}"#, r#"{"__clerk_client_jwt": "new"}"#);
        for (contents, expected) in [
            ([Some(old), None], "old"),
            ([None, Some(new)], "new"),
            ([Some(old), Some(new)], "new"),
            ([Some(old), Some("{}")], "old"),
            ([Some("{}"), Some(new)], "new"),
            ([Some("{}"), Some("{")], "unclear"),
            ([Some("{}"), None], "absent"),
            ([None, Some("{}")], "absent"),
            ([None, None], "no file"),
        ] {
            let home = tempfile::tempdir().unwrap();
            assert!(SignIn::read(home.path()) == SignIn::Absent);
            fs::create_dir_all(home.path().join("userdata/clerk")).unwrap();
            for (file, content) in sign_in_files(home.path()).iter().zip(contents) {
                if let Some(content) = content {
                    fs::write(file, content).unwrap();
                }
            }
            let found = match SignIn::read(home.path()) {
                SignIn::Present(Saved(value)) => value,
                SignIn::Absent => "absent".into(),
                SignIn::NoFile => "no file".into(),
                SignIn::Unclear(_) => "unclear".into(),
            };
            assert_eq!(found, expected, "{contents:?}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_half_written_file_is_never_a_sign_out(length in 0..70_usize, place in 0..2_usize) {
            let home = tempfile::tempdir().unwrap();
            fs::create_dir_all(home.path().join("userdata/clerk")).unwrap();
            fs::write(&sign_in_files(home.path())[place], &format!(r#"{{"{KEY}": "{MACOS}"}}"#)[..length]).unwrap();
            prop_assert!(matches!(SignIn::read(home.path()), SignIn::Unclear(_)));
        }
    }
}
