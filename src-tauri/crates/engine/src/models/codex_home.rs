//! A home for Codex that has all of the user's own but their instructions.
//!
//! No setting stops Codex from sending the `AGENTS.md` of its home to the model.

use std::{
    fs, io,
    os::unix::fs::symlink,
    path::{Path, PathBuf},
};

use t3threads_api::{Code, Result, caller::Caller};

use super::program::{Program, scratch, words};

const VARIABLE: &str = "CODEX_HOME";
const INSTRUCTIONS: [&str; 2] = ["AGENTS.md", "AGENTS.override.md"];

/// Gives `program` such a home if it needs one and can sign in there, and gives the arguments for that.
pub async fn hide_instructions(program: &mut Program, caller: &Caller, folder: &Path) -> Result<Vec<String>> {
    let named =
        program.variables.iter().rfind(|(name, _)| name == VARIABLE).and_then(|(_, value)| value.clone());
    let real = named.map_or_else(|| caller.user_home.join(".codex"), PathBuf::from);
    if !INSTRUCTIONS.iter().any(|name| real.join(name).exists()) {
        return Ok(Vec::new());
    }
    // A sign-in with no file is in the keychain, where Codex files it under the path of its home.
    if !real.join("auth.json").exists()
        && program.run(folder, &words("login status"), "").await?.failure.is_none()
    {
        return Ok(Vec::new());
    }
    let home = scratch()?;
    link_the_rest(&real, home.path()).map_err(|error| {
        let cause = format!("cannot be given a home like {} without its AGENTS.md: {error}", real.display());
        program.failed(Code::ModelFailed, &cause)
    })?;
    program.variables.push((VARIABLE.into(), Some(home.path().into())));
    program.home = Some(home);
    // Codex writes a renewed sign-in through the link. In the keychain, it would be lost with this home.
    Ok(vec!["--config=cli_auth_credentials_store=\"file\"".into()])
}

fn link_the_rest(real: &Path, home: &Path) -> io::Result<()> {
    for entry in fs::read_dir(fs::canonicalize(real)?)? {
        let entry = entry?;
        // On a Mac, `agents.md` is the same file.
        if !INSTRUCTIONS.iter().any(|name| entry.file_name().eq_ignore_ascii_case(name)) {
            symlink(entry.path(), home.join(entry.file_name()))?;
        }
    }
    Ok(())
}
