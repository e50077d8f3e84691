//! Sessions, pairings, sign-ins and remembered tokens, in a file of their own that backups leave out.

use std::{
    collections::BTreeMap,
    fs,
    io::{self, Write},
    path::{Path, PathBuf},
};

use parking_lot::Mutex;
use serde::{Deserialize, Serialize};
use t3threads_api::{
    Code, Error, Result,
    config::Place,
    paths::{self, StateDir},
};
use t3threads_t3::{ProofKey, Session};

use crate::{
    decode::{self, Undecoded},
    link::{connect::Record, pairing::Pairing},
};

/// Backup tools skip a folder with this file; see <https://bford.info/cachedir/>.
const CACHE_TAG: &str = "Signature: 8a477f597d28d172789f06886806bc55\n";

pub struct Credentials {
    file: PathBuf,
    stored: Mutex<Stored>,
}

/// Stored as JSON, so fields may be added but not changed.
#[derive(Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Stored {
    /// By environment id.
    sessions: BTreeMap<String, Session>,
    tokens: Vec<Token>,
    pub pairings: Vec<Pairing>,
    pub accounts: Vec<Record>,
    /// T3 Connect's machines know this computer by it, so it outlasts every token and sign-in.
    pub device_key: Option<ProofKey>,
    /// Machines that we may no longer use and have yet to erase, each with the reason.
    pub revoked: BTreeMap<String, Error>,
    /// The key for Jev, where there is no Keychain.
    pub jev_key: Option<String>,
    /// By watcher: the key for Jev that came from its caller's shell.
    pub watcher_keys: BTreeMap<String, String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    pub undecoded: Vec<Undecoded>,
}

#[derive(Clone, PartialEq, Serialize, Deserialize)]
struct Token {
    origin: String,
    variable: String,
    value: String,
    /// The value before this one, kept until T3 has accepted this one.
    fallback: Option<String>,
    /// The file that named the machine. The token goes when the machine leaves it.
    config: PathBuf,
}

impl Token {
    fn is_for(&self, place: &Place) -> bool {
        matches!(place, Place::Url { origin, token_env } if *origin == self.origin && *token_env == self.variable)
    }
}

impl Credentials {
    pub fn open(state: &StateDir) -> Result<Self> {
        let folder = state.path().join("credentials");
        create_folder(&folder).map_err(|error| Error::state(&folder, error))?;
        let file = folder.join("credentials.json");
        let mut stored: Stored = match fs::read(&file) {
            Ok(bytes) => {
                // A file that is not JSON is kept as one undecoded string.
                let json = serde_json::from_slice(&bytes);
                let json = json.unwrap_or_else(|_| String::from_utf8_lossy(&bytes).into());
                decode::tolerantly(json).ok_or_else(|| Error::state(&file, "it cannot be decoded"))?
            }
            Err(error) if error.kind() == io::ErrorKind::NotFound => Stored::default(),
            Err(error) => return Err(Error::state(&file, error)),
        };
        for value in &stored.undecoded {
            tracing::warn!("cannot decode part of {}: {}", file.display(), value.place());
        }
        let credentials = Self { file, stored: Mutex::new(stored.clone()) };
        stored.tokens.retain(|token| token.config.try_exists().unwrap_or(true));
        credentials.change(|current| *current = stored);
        Ok(credentials)
    }

    pub fn read<T>(&self, read: impl FnOnce(&Stored) -> T) -> T {
        read(&self.stored.lock())
    }

    /// Why a machine may only seem to be removed: its pairing or account is among the undecoded values.
    pub fn undecoded_access(&self, environment_id: &str) -> Option<Error> {
        let stored = self.stored.lock();
        let is_its_access =
            |value: &Undecoded| !value.path.starts_with("/sessions") && value.mentions(environment_id);
        stored.undecoded.iter().any(is_its_access).then(|| {
            let message = "The stored credential for this machine cannot be read. Pair it again, or sign in \
                           to T3 again. `t3threads doctor` says more.";
            Error::new(Code::AuthFailed, message)
        })
    }

    pub fn session(&self, environment_id: &str) -> Option<Session> {
        self.stored.lock().sessions.get(environment_id).cloned()
    }

    pub fn keep_session(&self, environment_id: &str, session: Session) {
        self.change(|stored| drop(stored.sessions.insert(environment_id.into(), session)));
    }

    /// Makes the key on first use.
    pub fn device_key(&self) -> Result<ProofKey> {
        self.change(|stored| match &stored.device_key {
            Some(key) => Ok(key.clone()),
            None => Ok(stored.device_key.insert(ProofKey::generate()?).clone()),
        })
    }

    pub fn token(&self, place: &Place) -> Option<String> {
        self.stored.lock().tokens.iter().find(|token| token.is_for(place)).map(|token| token.value.clone())
    }

    pub fn keep_token(&self, place: &Place, value: &str, config: &Path) {
        let Place::Url { origin, token_env } = place.clone() else { return };
        self.change(|stored| {
            let old = stored.tokens.extract_if(.., |token| token.is_for(place)).last();
            let fallback = old.map(|old| old.fallback.unwrap_or(old.value)).filter(|old| old != value);
            stored.tokens.push(Token {
                origin,
                variable: token_env,
                value: value.into(),
                fallback,
                config: config.into(),
            });
        });
    }

    /// Notes T3's verdict on a token. After a refusal, the one before it is used again.
    pub fn settle_token(&self, place: &Place, value: &str, accepted: bool) {
        self.change(|stored| {
            if let Some(token) =
                stored.tokens.iter_mut().find(|token| token.is_for(place) && token.value == value)
                && let Some(fallback) = token.fallback.take().filter(|_| !accepted)
            {
                token.value = fallback;
            }
        });
    }

    /// Drops the tokens of machines that `config` no longer names.
    pub fn keep_only(&self, config: &Path, places: &[Place]) {
        self.change(|stored| {
            stored
                .tokens
                .retain(|token| token.config != config || places.iter().any(|place| token.is_for(place)));
        });
    }

    /// A credential that cannot be saved still works until the engine stops.
    pub fn change<T>(&self, change: impl FnOnce(&mut Stored) -> T) -> T {
        let mut stored = self.stored.lock();
        let before = stored.clone();
        let outcome = change(&mut stored);
        if *stored != before
            && let Err(error) = self.save(&stored)
        {
            tracing::warn!("cannot save credentials: {error}");
        }
        outcome
    }

    /// For a credential that cannot be had again, so that its loss is not silent.
    pub fn ensure_saved(&self) -> Result<()> {
        self.save(&self.stored.lock()).map_err(|error| Error::state(&self.file, error))
    }

    fn save(&self, stored: &Stored) -> io::Result<()> {
        let mut draft = tempfile::NamedTempFile::new_in(self.file.parent().unwrap_or(&self.file))?;
        draft.write_all(&serde_json::to_vec(stored)?)?;
        draft.as_file().sync_all()?;
        draft.persist(&self.file).map(drop).map_err(|error| error.error)
    }
}

fn create_folder(folder: &Path) -> io::Result<()> {
    paths::create_folder(folder)?;
    let tag = folder.join("CACHEDIR.TAG");
    if !tag.exists() {
        #[cfg(target_os = "macos")]
        exclude_from_time_machine(folder);
        paths::private_file().open(tag)?.write_all(CACHE_TAG.as_bytes())?;
    }
    Ok(())
}

#[cfg(target_os = "macos")]
#[expect(unsafe_code, reason = "core-foundation has no safe wrapper for resource properties")]
fn exclude_from_time_machine(folder: &Path) {
    use core_foundation::{base::TCFType, boolean::CFBoolean, string::CFStringRef, url};

    // Declared in CFURL.h, but not by the crate.
    unsafe extern "C" {
        static kCFURLIsExcludedFromBackupKey: CFStringRef;
    }

    let Some(folder) = url::CFURL::from_path(folder, true) else { return };
    // SAFETY: the URL and the value are live for the call, and the error pointer may be null.
    let excluded = unsafe {
        url::CFURLSetResourcePropertyForKey(
            folder.as_concrete_TypeRef(),
            kCFURLIsExcludedFromBackupKey,
            CFBoolean::true_value().as_CFTypeRef(),
            std::ptr::null_mut(),
        )
    };
    if excluded == 0 {
        tracing::warn!("cannot exclude the credentials from Time Machine");
    }
}
