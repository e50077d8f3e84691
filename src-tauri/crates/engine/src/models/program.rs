//! Runs a model's CLI: with no shell, within limits, and never for longer than it is wanted.

use std::{
    env,
    ffi::OsString,
    fs::Permissions,
    io,
    os::unix::fs::PermissionsExt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use rustix::process::{Pid, Signal, kill_process_group};
use t3threads_api::{Code, Error, Result, text::one_line};
use tempfile::TempDir;
use tokio::{
    io::{AsyncRead, AsyncReadExt, AsyncWriteExt},
    process::Command,
};

const TIMEOUT: Duration = Duration::from_secs(180);
const OUTPUT_LIMIT: u64 = 2_000_000;

pub struct Program {
    pub path: PathBuf,
    /// On top of the engine's own. One with no value is removed.
    pub variables: Vec<(String, Option<OsString>)>,
    /// A folder that one of the variables names, and that is removed with this.
    pub home: Option<TempDir>,
}

pub struct Output {
    pub text: String,
    /// Set if it failed: its exit status, and its complaint.
    pub failure: Option<String>,
}

/// These programs are often scripts that start the real one.
struct Group(Option<Pid>);

impl Drop for Group {
    fn drop(&mut self) {
        if let Some(leader) = self.0 {
            let _ = kill_process_group(leader, Signal::KILL);
        }
    }
}

impl Program {
    pub fn failed(&self, code: Code, cause: &str) -> Error {
        let (name, cause) = (self.path.display(), one_line(cause, 400));
        let advice = "Check that it runs and is signed in, or choose another text model in T3's settings or with `textModel` in \
             config.json.";
        Error::new(code, format!("`{name}` {}. {advice}", cause.trim_end_matches('.')))
    }

    pub async fn run(&self, folder: &Path, arguments: &[String], input: &str) -> Result<Output> {
        let mut command = Command::new(&self.path);
        for (name, value) in &self.variables {
            match value {
                Some(value) => command.env(name, value),
                None => command.env_remove(name),
            };
        }
        command.args(arguments).current_dir(folder).process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::piped()).stderr(Stdio::piped());
        let failed = |cause: String| self.failed(Code::ModelFailed, &cause);
        let mut child = command.spawn().map_err(|error| failed(format!("cannot be run: {error}")))?;
        let mut group = Group(child.id().and_then(|id| Pid::from_raw(id.try_into().ok()?)));
        let (stdin, stdout, stderr) = (child.stdin.take(), child.stdout.take(), child.stderr.take());
        let write = async {
            if let Some(mut stdin) = stdin {
                // A program that ends without reading says why by itself.
                let _ = stdin.write_all(input.as_bytes()).await;
            }
            Ok(())
        };
        let whole = async {
            let (text, complaint, ()) = tokio::try_join!(read(stdout), read(stderr), write)?;
            Ok::<_, io::Error>((text, complaint, child.wait().await?))
        };
        let (text, complaint, status) = tokio::time::timeout(TIMEOUT, whole)
            .await
            .map_err(|_| failed(format!("gave no answer within {} s", TIMEOUT.as_secs())))?
            .map_err(|error| failed(format!("failed: {error}")))?;
        // Its id is free for another process now.
        group.0 = None;
        let mut lines = complaint.lines().filter(|line| !line.trim().is_empty());
        let said = lines.clone().find(|line| line.to_lowercase().starts_with("error")).or(lines.next_back());
        let failure =
            (!status.success()).then(|| format!("failed ({status}): {}", said.unwrap_or("no reason given")));
        Ok(Output { text, failure })
    }

    /// What it prints for a question about itself.
    pub async fn tell(&self, folder: &Path, arguments: &[String]) -> Result<String> {
        let Output { text, failure } = self.run(folder, arguments, "").await?;
        failure.map_or(Ok(text), |cause| Err(self.failed(Code::ModelFailed, &cause)))
    }
}

/// An empty folder, so that no project's instructions apply.
pub fn scratch() -> Result<TempDir> {
    let folder =
        tempfile::Builder::new().prefix("t3threads-").permissions(Permissions::from_mode(0o700)).tempdir();
    folder.map_err(|error| {
        let message = format!(
            "Cannot make a folder for the model in {}: {error}. Check TMPDIR.",
            env::temp_dir().display()
        );
        Error::new(Code::ModelFailed, message)
    })
}

async fn read(stream: Option<impl AsyncRead + Unpin>) -> io::Result<String> {
    let mut bytes = Vec::new();
    if let Some(stream) = stream
        && stream.take(OUTPUT_LIMIT + 1).read_to_end(&mut bytes).await? as u64 > OUTPUT_LIMIT
    {
        return Err(io::Error::other("it printed more than 2 MB"));
    }
    Ok(String::from_utf8_lossy(&bytes).into_owned())
}

pub fn words(line: &str) -> Vec<String> {
    line.split_whitespace().map(str::to_owned).collect()
}
