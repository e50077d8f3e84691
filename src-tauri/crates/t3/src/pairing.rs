//! Pairing links, and exchanging their codes for a session.

use reqwest::{Response, StatusCode, header};
use t3threads_api::{Code, Error, Result, config};
use url::{Url, form_urlencoded};

use crate::{Credential, ProofKey, Purpose, Server, Session, discovery::HANDSHAKE_TIMEOUT, json};

/// Holds the code, so it has no `Debug`.
pub struct PairingLink {
    pub origin: String,
    pub code: String,
}

impl PairingLink {
    /// Reads `ORIGIN/pair#token=CODE`, a link to T3's web app that names the server in `host`, or a
    /// `t3code://pair` link that holds either in `pairingUrl`. No error repeats the link.
    pub fn parse(pasted: &str) -> Result<Self> {
        let wrong = |cause: &str| Error::new(Code::InvalidUrl, format!("The pairing link {cause}"));
        let malformed = || wrong("is not a URL. Paste the whole link, such as https://HOST/pair#token=CODE.");
        // Terminals wrap long links, and chat programs put brackets or quotes around them.
        let joined: String = pasted.chars().filter(|c| !c.is_whitespace() && *c != '\u{feff}').collect();
        let mut link =
            Url::parse(joined.trim_matches(['<', '>', '"', '\'', '`'])).map_err(|_| malformed())?;
        let field = |part: Option<&str>, name: &str| {
            let mut pairs = form_urlencoded::parse(part?.as_bytes());
            pairs
                .find(|(key, value)| key == name && !value.trim().is_empty())
                .map(|(_, value)| value.trim().to_owned())
        };
        // Each release channel of the desktop app has a scheme of its own, such as `t3code-nightly`.
        if link.scheme().starts_with("t3code")
            && let Some(inner) = field(link.query(), "pairingUrl")
        {
            link = Url::parse(&inner).map_err(|_| malformed())?;
        }
        let server = match field(link.query(), "host") {
            Some(host) if host.contains("://") => Url::parse(&host),
            Some(host) => Url::parse(&format!("https://{}", host.trim_start_matches('/'))),
            None => Ok(link.clone()),
        };
        let server = server.map_err(|_| malformed())?;
        let scheme = match server.scheme() {
            "http" | "ws" => "http",
            "https" | "wss" => "https",
            _ => return Err(malformed()),
        };
        let code = field(link.fragment(), "token").or_else(|| field(link.query(), "token"));
        let code = code.ok_or_else(|| wrong("has no code. Paste it with its #token= part, in quotes."))?;
        let host = &server[url::Position::BeforeHost..url::Position::AfterPort];
        let origin = config::origin(&format!("{scheme}://{host}")).map_err(|_| {
            wrong(
                "uses plain HTTP, which would expose the session. Use the machine's HTTPS address or a tunnel \
                 on localhost. For the T3 on this computer, put 127.0.0.1 in place of the host.",
            )
        })?;
        Ok(Self { origin, code })
    }
}

impl Server {
    /// Asking for a scope that a code lacks uses the code up, and a server does not tell which
    /// terminal scopes it has. So `with_terminals` takes whatever the code grants.
    pub async fn pair(&self, code: &str, with_terminals: bool) -> Result<Session> {
        let scopes = if with_terminals { &[] } else { Purpose::Threads.scopes() };
        if self.renews_pairings() {
            let key = ProofKey::generate()?;
            let response = self.redeem(code, Some(&key), scopes).await?;
            // Behind a proxy that rewrites the host, T3 refuses every proof. That leaves the code unused.
            if response.status() != StatusCode::UNAUTHORIZED {
                return self.paired(response, Some(&key)).await;
            }
        }
        self.exchange(code, scopes).await
    }

    /// Whether a pairing that is tied to a key can be renewed with [`Self::renew_pairing`].
    pub fn renews_pairings(&self) -> bool {
        self.supports("accessTokenRenewal")
    }

    /// Trades a pairing's token, even an expired one, for the next. `AUTH_FAILED` means that T3 has
    /// ended the pairing.
    pub async fn renew_pairing(&self, Credential { token, key }: &Credential) -> Result<Session> {
        let fields = [
            ("subject_token", &**token),
            ("subject_token_type", "urn:ietf:params:oauth:token-type:access_token"),
        ];
        let request = self.http.exchange(&["oauth", "token"], &fields, key.as_ref())?;
        let response = self.http.send(request.timeout(HANDSHAKE_TIMEOUT)).await?;
        let session = self.redeemed(response, key.as_ref()).await?;
        // A token that is due at once would be renewed without end.
        if session.renew_at().is_some_and(|due| due <= session.issued_at) {
            return Err(json::unexpected("a session"));
        }
        Ok(session)
    }

    /// Offers a key only if the server demands one: T3 gives a bearer token 30 days, and a DPoP token an hour.
    pub(crate) async fn exchange(&self, code: &str, scopes: &[&str]) -> Result<Session> {
        let (mut response, mut key) = (self.redeem(code, None, scopes).await?, None);
        let challenge =
            response.headers().get(header::WWW_AUTHENTICATE).and_then(|value| value.to_str().ok());
        if response.status().is_client_error()
            && challenge.is_some_and(|challenge| challenge.to_ascii_lowercase().contains("dpop"))
        {
            key = Some(ProofKey::generate()?);
            response = self.redeem(code, key.as_ref(), scopes).await?;
        }
        self.paired(response, key.as_ref()).await
    }

    async fn paired(&self, response: Response, key: Option<&ProofKey>) -> Result<Session> {
        self.redeemed(response, key).await.map_err(|error| {
            let cause = match error.code {
                Code::AuthFailed => {
                    format!(
                        "T3 at {} refused the code, which works once and for five minutes.",
                        self.origin()
                    )
                }
                _ => error.message,
            };
            Error::new(
                Code::PairingFailed,
                format!("{cause} Make a new link that may read and operate threads."),
            )
        })
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;

    #[test]
    fn links_are_read_as_people_paste_them() {
        for (pasted, origin) in [
            ("https://box.example/pair#token=SECRET", "https://box.example"),
            ("\u{feff} <HTTPS://Box.example:443/pair#tok\r\n  en=SECRET>\r\n", "https://box.example"),
            ("'http://localhost:3773/pair?token=SECRET'", "http://localhost:3773"),
            ("ws://[::1]:3773/#token=SECRET", "http://[::1]:3773"),
            (
                "https://app.example/pair?host=https%3A%2F%2Fbox.example%2F&label=B#token=SECRET",
                "https://box.example",
            ),
            ("https://app.example/pair?host=box.example:8443#token=SECRET", "https://box.example:8443"),
            (
                "t3code://pair?pairingUrl=https%3A%2F%2Fbox.example%2Fpair%23token%3DSECRET",
                "https://box.example",
            ),
            (
                "t3code-nightly://pair?pairingUrl=https%3A%2F%2Fapp.example%2Fpair%3Fhost%3Dbox.example%23token%3DSECRET",
                "https://box.example",
            ),
            ("t3code://pair?host=box.example#token=SECRET", "https://box.example"),
        ] {
            let link = PairingLink::parse(pasted).unwrap_or_else(|error| panic!("{pasted}: {error}"));
            assert_eq!((&*link.origin, &*link.code), (origin, "SECRET"));
        }
        for (pasted, problem) in [
            ("SECRET", "not a URL"),
            ("box.example:3773/pair#token=SECRET", "not a URL"),
            ("https://box.example/pair", "no code"),
            ("t3code://pair?pairingUrl=SECRET", "not a URL"),
            ("t3code://pair?pairingUrl=http%3A%2F%2Fbox.example%2Fpair%23token%3DSECRET", "plain HTTP"),
            ("http://box.example/pair#token=SECRET", "plain HTTP"),
            ("https://app.example/pair?host=http://box.example#token=SECRET", "plain HTTP"),
        ] {
            let message = PairingLink::parse(pasted).err().unwrap().message;
            assert!(message.contains(problem) && !message.contains("SECRET"), "{pasted}: {message}");
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: prop::test_runner::RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_code_goes_only_where_it_is_safe(
            pasted in r"(https?|wss?|ftp)://(localhost|box|[@:/\\.#?]|host=|http://|127\.0\.0\.1){1,6}#token=SECRET",
        ) {
            match PairingLink::parse(&pasted) {
                Ok(link) => {
                    let origin = Url::parse(&link.origin).unwrap();
                    prop_assert!(origin.scheme() == "https" || config::is_loopback(&origin));
                    prop_assert_eq!(origin.origin().ascii_serialization(), link.origin);
                }
                Err(error) => prop_assert!(!error.message.contains("SECRET")),
            }
        }
    }
}
