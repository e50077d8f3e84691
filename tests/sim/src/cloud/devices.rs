//! A machine's approval of the devices that come to it through T3 Connect.

use base64::Engine;
use base64::prelude::BASE64_URL_SAFE_NO_PAD as BASE64;

use crate::Sim;

/// What T3 shows for a key: five bits from each six of its thumbprint's first 48.
pub fn verification_code(thumbprint: &str) -> String {
    let bytes = BASE64.decode(thumbprint).expect("a thumbprint is in base64url");
    let bits = u64::from_be_bytes(bytes[..8].try_into().expect("a thumbprint has 32 bytes"));
    let symbol =
        |place: u64| b"23456789ABCDEFGHJKLMNPQRSTUVWXYZ"[(bits >> (58 - 6 * place)) as usize % 32] as char;
    format!("{}-{}", String::from_iter((0..4).map(symbol)), String::from_iter((4..8).map(symbol)))
}

impl Sim {
    pub fn require_device_approval(&self) {
        self.shared.auth.set_overrides(|overrides| overrides.requires_approval = true);
    }

    /// The verification codes that T3 shows to the user.
    pub fn waiting_devices(&self) -> Vec<String> {
        self.shared.auth.waiting_devices()
    }

    pub fn approve_device(&self, code: &str) {
        assert!(self.waiting_devices().iter().any(|waiting| waiting == code), "no device waits with {code}");
        self.shared.auth.approve_device(code);
    }
}
