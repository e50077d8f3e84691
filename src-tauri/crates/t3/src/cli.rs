//! Finding and running the `t3` CLI of a server's exact version.
//!
//! The CLI opens the server's database, so no other version is ever run with more than `--version`.

mod process;

use std::{
    collections::HashSet,
    ffi::OsString,
    fmt,
    path::{Path, PathBuf},
    process::Stdio,
    time::Duration,
};

use serde_json::Value;
use t3threads_api::{Code, Error, Result, caller::Programs, paths, text};
use tokio::process::Command;

use crate::{discovery, json, login_shell};

const TIMEOUT: Duration = Duration::from_secs(30);
const BUNDLES: [&str; 4] = ["T3 Code (Nightly)", "T3 Code (Beta)", "T3 Code (Alpha)", "T3 Code"];
/// Where the CLI lies inside the desktop app's archive.
const ARCHIVED_SCRIPT: &str = "apps/server/dist/bin.mjs";

pub struct Cli {
    candidate: Candidate,
    home: PathBuf,
    path: OsString,
}

#[derive(Debug, PartialEq)]
struct Candidate {
    argv: Vec<OsString>,
    /// Without `ELECTRON_RUN_AS_NODE`, a desktop bundle opens its window.
    electron: bool,
}

impl Cli {
    pub async fn find(
        home: &Path,
        command: Option<&[String]>,
        version: &str,
        programs: &Programs,
    ) -> Result<Self> {
        let path = login_shell::path(programs).await;
        let candidates = match command {
            Some(argv) => vec![Candidate { argv: argv.iter().map(Into::into).collect(), electron: false }],
            None => {
                let applications = ["/Applications".into(), paths::user_home()?.join("Applications")];
                let running = discovery::server_process(home).and_then(process::own_executable);
                candidates(home, version, programs, running.as_deref(), &applications, &path)
            }
        };
        let mut tried = Vec::new();
        for candidate in candidates {
            let cli = Self { candidate, home: home.into(), path: path.clone() };
            match cli.output(&["--version"]).await {
                Ok(output) if reported_version(&output) == version => return Ok(cli),
                Ok(output) => {
                    tried.push(format!("{cli} is {}", text::one_line(reported_version(&output), 40)))
                }
                Err(cause) => tried.push(format!("{cli} {cause}")),
            }
        }
        let tried = if tried.is_empty() { "none was found".into() } else { tried.join("; ") };
        let message = format!(
            "Signing in to T3 needs its CLI in the server's version, {version}, but {tried}. Install it with \
             `npm install --global t3@{version}`, set `command` for this machine in config.json, or give \
             a pairing link from T3 to `t3threads auth pair`."
        );
        Err(Error::new(Code::MatchingCliRequired, message))
    }

    /// Runs `t3 auth …` against our home, and gives its JSON.
    pub(crate) async fn auth(&self, arguments: &[&str]) -> Result<Value> {
        let home = self.home.to_string_lossy();
        let output =
            self.output(&[&["auth"], arguments, &["--base-dir", &home]].concat()).await.map_err(|cause| {
                Error::new(
                    Code::AuthFailed,
                    format!("`{self} auth {}` {cause}. Restart or update T3.", arguments[..2].join(" ")),
                )
            })?;
        Ok(json::value(&output))
    }

    /// Standard output can hold a token, so a failure quotes only standard error.
    async fn output(&self, arguments: &[&str]) -> Result<String, String> {
        let mut command = Command::new(&self.candidate.argv[0]);
        command.args(&self.candidate.argv[1..]).args(arguments);
        command
            .env("PATH", &self.path)
            .env("T3CODE_HOME", &self.home)
            .stdin(Stdio::null())
            .kill_on_drop(true);
        if self.candidate.electron {
            command.env("ELECTRON_RUN_AS_NODE", "1");
        }
        match tokio::time::timeout(TIMEOUT, command.output()).await {
            Ok(Ok(output)) if output.status.success() => {
                Ok(String::from_utf8_lossy(&output.stdout).into_owned())
            }
            Ok(Ok(output)) => {
                let complaint = text::one_line(&String::from_utf8_lossy(&output.stderr), 200);
                Err(format!("failed ({}) {complaint}", output.status).trim_end().into())
            }
            Ok(Err(error)) => Err(format!("cannot be run ({error})")),
            Err(_) => Err(format!("did not finish within {} s", TIMEOUT.as_secs())),
        }
    }
}

impl fmt::Display for Cli {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        self.candidate.argv.join(" ".as_ref()).display().fmt(formatter)
    }
}

fn reported_version(output: &str) -> &str {
    let line = output.trim().lines().last().unwrap_or_default();
    line.trim_start_matches("t3 ").trim_start_matches('v')
}

/// The script lies inside an archive, so we cannot test that it exists.
fn desktop_app(executable: &Path, archive: &Path) -> Candidate {
    Candidate { argv: vec![executable.into(), archive.join(ARCHIVED_SCRIPT).into()], electron: true }
}

/// The server's own program is its CLI too. The runtime file can name a process that has nothing to
/// do with T3, so a program is not even asked for its version unless it is named like T3's.
fn running_server(executable: &Path) -> Option<Candidate> {
    let name = executable.file_name()?.to_str()?;
    if name == "t3" {
        return Some(Candidate { argv: vec![executable.into()], electron: false });
    }
    if name != "t3code" && !name.starts_with("T3 Code") {
        return None;
    }
    let folder = executable.parent()?;
    let (on_linux, on_macos) = (folder.join("resources"), folder.with_file_name("Resources"));
    let mut archives = [on_linux, on_macos].into_iter().map(|resources| resources.join("app.asar"));
    Some(desktop_app(executable, &archives.find(|archive| archive.exists())?))
}

/// The programs that exist, likeliest first. `running` is the program of the server's process.
fn candidates(
    home: &Path,
    version: &str,
    programs: &Programs,
    running: Option<&Path>,
    applications: &[PathBuf],
    path: &OsString,
) -> Vec<Candidate> {
    let program =
        |file: PathBuf| file.is_file().then(|| Candidate { argv: vec![file.into()], electron: false });
    let mut found = Vec::new();
    // The version comes from the network, and must not lead out of the folder.
    if version.starts_with(|c: char| c.is_ascii_alphanumeric())
        && version.chars().all(|c| c.is_ascii_alphanumeric() || "._+-".contains(c))
    {
        let runtime = home.join("runtime/versions").join(version);
        found.extend(program(runtime.join("t3")));
        let script = runtime.join("node_modules/t3/dist/bin.mjs");
        found.extend(
            script.is_file().then(|| Candidate { argv: vec!["node".into(), script.into()], electron: false }),
        );
    }
    found.extend(programs.t3_cli.clone().and_then(program));
    found.extend(program(home.join("bin/t3")));
    found.extend(running.and_then(running_server));
    for name in BUNDLES {
        for contents in applications.iter().map(|folder| folder.join(format!("{name}.app/Contents"))) {
            let executable = contents.join("MacOS").join(name);
            if executable.is_file() {
                found.push(desktop_app(&executable, &contents.join("Resources/app.asar")));
            }
        }
    }
    found.extend(which::which_in_global("t3", Some(path)).into_iter().flatten().filter_map(program));
    let mut seen = HashSet::new();
    found.retain(|candidate| seen.insert(candidate.argv.clone()));
    found
}

#[cfg(test)]
mod tests {
    use std::{env, fs, os::unix::fs::PermissionsExt};

    use super::*;

    #[test]
    fn candidates_come_in_order_from_every_known_place() {
        let root = tempfile::tempdir().unwrap();
        let files = [
            "home/runtime/versions/1.2/t3",
            "home/runtime/versions/1.2/node_modules/t3/dist/bin.mjs",
            "named/t3",
            "home/bin/t3",
            "npx/t3",
            "apps/T3 Code (Nightly).app/Contents/MacOS/T3 Code (Nightly)",
            "apps/T3 Code (Beta).app/Contents/MacOS/T3 Code (Beta)",
            "apps/T3 Code (Alpha).app/Contents/MacOS/T3 Code (Alpha)",
            "apps/T3 Code.app/Contents/MacOS/T3 Code",
            "early/t3",
            "late/t3",
        ]
        .map(|file| root.path().join(file));
        for file in &files {
            fs::create_dir_all(file.parent().unwrap()).unwrap();
            fs::write(file, "").unwrap();
            fs::set_permissions(file, fs::Permissions::from_mode(0o755)).unwrap();
        }
        let path =
            env::join_paths(["early", "late", "early"].map(|folder| root.path().join(folder))).unwrap();
        let programs = Programs { path: None, t3_cli: Some(files[2].clone()) };
        let find = |version| {
            candidates(
                &root.path().join("home"),
                version,
                &programs,
                Some(&files[4]),
                &[root.path().join("apps")],
                &path,
            )
        };

        let found = find("1.2");
        let named =
            found.iter().map(|found| PathBuf::from(found.argv.iter().find(|word| *word != "node").unwrap()));
        assert_eq!(named.collect::<Vec<_>>(), files);
        assert_eq!(found.iter().filter(|found| found.electron).count(), 4);
        assert_eq!(find("../versions/1.2").len(), files.len() - 2);
    }

    #[test]
    fn a_running_program_is_a_candidate_only_if_it_looks_like_t3() {
        let root = tempfile::tempdir().unwrap();
        for (executable, archive, is_t3) in [
            ("linux/t3code", "linux/resources/app.asar", true),
            ("Mine.app/Contents/MacOS/T3 Code (Next)", "Mine.app/Contents/Resources/app.asar", true),
            ("chat/chat", "chat/resources/app.asar", false),
            ("ours/t3threads", "ours/resources/app.asar", false),
            ("bare/t3code", "elsewhere/app.asar", false),
        ] {
            let [executable, archive] = [executable, archive].map(|file| root.path().join(file));
            fs::create_dir_all(archive.parent().unwrap()).unwrap();
            fs::write(&archive, "").unwrap();
            let argv = vec![executable.clone().into(), archive.join("apps/server/dist/bin.mjs").into()];
            assert_eq!(running_server(&executable), is_t3.then_some(Candidate { argv, electron: true }));
        }
    }
}
