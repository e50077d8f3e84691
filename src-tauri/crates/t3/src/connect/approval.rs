//! Device approval: a machine can refuse every computer whose key the user has not approved there.

use t3threads_api::{Code, Error, Result};

use crate::ProofKey;

/// The `code` of the machine's refusal.
pub(crate) const PENDING: &str = "connect_approval_pending";

/// What the user has to do, given this computer's verification code.
pub fn instructions(code: &str) -> String {
    format!(
        "Approve the device with the code {code} in T3 there, under Settings > Sharing & access or with \
         `t3 auth connect-device approve {code}`. t3threads then connects by itself."
    )
}

pub(crate) fn pending(origin: &str, key: &ProofKey) -> Result<Error> {
    let code = key.verification_code()?;
    let message = format!("T3 at {origin} has not approved this computer yet. {}", instructions(&code));
    Ok(Error::new(Code::ConnectApprovalPending, message).with("verificationCode", code))
}
