//! Where our files are.

use std::{
    borrow::Cow,
    env, fs,
    io::{self, Read, Write},
    os::unix::fs::{DirBuilderExt, OpenOptionsExt, PermissionsExt},
    path::{Component, Path, PathBuf},
};

use crate::{Code, Error, Result, text};

/// The longest socket path that both macOS and Linux accept, in bytes.
const SOCKET_PATH_LIMIT: usize = if cfg!(target_os = "macos") { 103 } else { 107 };

/// The folder that one engine owns.
#[derive(Clone, Debug)]
pub struct StateDir(PathBuf);

impl StateDir {
    pub const VARIABLE: &str = "T3THREADS_STATE_DIR";

    pub fn at(path: PathBuf) -> Self {
        Self(path)
    }

    pub fn from_environment() -> Result<Self> {
        let (home, cwd) = (user_home()?, env::current_dir().ok());
        let named = |name| variable(name).map(|path| absolute(&path, &home, cwd.as_deref())).transpose();
        let path = match named(Self::VARIABLE)? {
            Some(path) => path,
            None => named("XDG_STATE_HOME")?.unwrap_or_else(|| home.join(".local/state")).join("t3threads"),
        };
        let state = Self(path);
        let length = state.socket().as_os_str().len();
        if length > SOCKET_PATH_LIMIT {
            let message = format!(
                "The socket path {} is {length} bytes long, and the system allows {SOCKET_PATH_LIMIT}. \
                 Set {} to a shorter folder.",
                state.socket().display(),
                Self::VARIABLE
            );
            return Err(Error::new(Code::SocketPathTooLong, message));
        }
        Ok(state)
    }

    /// Makes the folder, or an existing one, private to its owner.
    pub fn create(&self) -> Result<()> {
        create_folder(&self.0)
            .and_then(|()| fs::set_permissions(&self.0, fs::Permissions::from_mode(0o700)))
            .map_err(|error| Error::state(&self.0, error))
    }

    pub fn path(&self) -> &Path {
        &self.0
    }

    pub fn socket(&self) -> PathBuf {
        self.0.join("engine.sock")
    }

    pub fn database(&self) -> PathBuf {
        self.0.join("t3threads.db")
    }

    pub fn log(&self) -> PathBuf {
        self.0.join("engine.log")
    }

    /// The bearer token of `serve`.
    pub fn http_token(&self) -> PathBuf {
        self.0.join("credentials/http-token")
    }

    /// Copies of the files in which `setup` replaced something.
    pub fn replaced(&self) -> PathBuf {
        self.0.join("replaced")
    }

    /// Present from when the user quits the app until they open it again.
    pub fn quit_marker(&self) -> PathBuf {
        self.0.join("app-quit")
    }
}

/// Makes what is missing of a folder's path for its owner alone, whatever the umask.
pub fn create_folder(path: &Path) -> io::Result<()> {
    fs::DirBuilder::new().recursive(true).mode(0o700).create(path)
}

/// A whole text file, of at most `limit` MiB.
pub fn read_text(file: impl Read, limit: u64) -> io::Result<String> {
    let mut bytes = Vec::new();
    if file.take((limit << 20) + 1).read_to_end(&mut bytes)? as u64 > limit << 20 {
        return Err(io::Error::other(format!("it is larger than {limit} MiB")));
    }
    text::decode(&bytes).map(Cow::into_owned)
}

/// Options that create a missing file for its owner alone, and keep what an existing one holds.
pub fn private_file() -> fs::OpenOptions {
    let mut options = fs::OpenOptions::new();
    options.read(true).append(true).create(true).mode(0o600);
    options
}

pub fn open_private(path: &Path) -> Result<fs::File> {
    private_file().open(path).map_err(|error| Error::state(path, error))
}

/// Writes a whole file for its owner alone. A reader or a crash finds the old content or the new.
pub fn replace(path: &Path, content: &[u8]) -> io::Result<()> {
    let folder = path.parent().unwrap_or(path);
    create_folder(folder)?;
    let mut draft = tempfile::NamedTempFile::new_in(folder)?;
    draft.write_all(content)?;
    draft.as_file().sync_all()?;
    draft.persist(path).map(drop).map_err(|error| error.error)
}

/// Refuses a program whose path will not last: on the disk image, or in the copy from which macOS runs a
/// download that has not been moved.
pub fn check_installed(program: &Path, code: Code) -> Result<()> {
    if program.starts_with("/Volumes/t3threads") || program.iter().any(|folder| folder == "AppTranslocation")
    {
        return Err(Error::new(
            code,
            "Move t3threads to your Applications folder and open it from there first.",
        ));
    }
    Ok(())
}

/// Where the desktop and systemd look for the user's configuration.
pub fn config_home() -> Result<PathBuf> {
    let named = variable("XDG_CONFIG_HOME").map(PathBuf::from).filter(|path| path.is_absolute());
    named.map_or_else(|| Ok(user_home()?.join(".config")), Ok)
}

/// A variable's trimmed value. An empty one counts as unset.
pub fn variable(name: &str) -> Option<String> {
    env::var(name).ok().map(|value| value.trim().to_owned()).filter(|value| !value.is_empty())
}

pub fn user_home() -> Result<PathBuf> {
    env::home_dir().ok_or_else(|| Error::invalid("This user has no home folder. Set HOME."))
}

/// A path for people to read, with `~` for their home.
pub fn shown(path: impl AsRef<Path>) -> String {
    let within = user_home().ok().and_then(|home| path.as_ref().strip_prefix(home).ok());
    within.map_or_else(|| path.as_ref().display().to_string(), |rest| format!("~/{}", rest.display()))
}

/// Expands a leading `~`, resolves against `base`, and removes `.` and `..`.
pub fn absolute(path: &str, home: &Path, base: Option<&Path>) -> Result<PathBuf> {
    let joined = match (Path::new(path).strip_prefix("~"), base) {
        (Ok(rest), _) => home.join(rest),
        _ if path.starts_with('/') => path.into(),
        (_, Some(base)) => base.join(path),
        (_, None) => {
            let message =
                format!("The working directory is gone, so {path:?} means nothing. Give a full path.");
            return Err(Error::invalid(message));
        }
    };
    let mut clean = PathBuf::new();
    for component in joined.components() {
        match component {
            Component::ParentDir => drop(clean.pop()),
            other => clean.push(other),
        }
    }
    Ok(clean)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn paths_resolve_as_in_a_shell() {
        let resolve = |path| absolute(path, Path::new("/home/u"), Some(Path::new("/src/app"))).unwrap();
        for (path, expected) in [
            ("~", "/home/u"),
            ("~/x/", "/home/u/x"),
            (".", "/src/app"),
            ("../b/./c", "/src/b/c"),
            ("~x", "/src/app/~x"),
        ] {
            assert_eq!(resolve(path).to_str(), Some(expected));
        }
        assert!(absolute(".", Path::new("/home/u"), None).is_err());
    }
}
