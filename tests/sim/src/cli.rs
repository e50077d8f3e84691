//! A stand-in for the `t3` command: its version, and the commands that manage credentials.

use std::path::Path;
use std::process::ExitCode;
use std::time::Duration;

use serde_json::{Value, json};

use crate::Protocol;
use crate::auth::{self, Grant, Kind, Store};
use crate::clock::iso;
use crate::wire::merge;

const HELP: &str = "DESCRIPTION\n  A stand-in for the T3 Code command line.\n\nUSAGE\n  t3 --version\n  \
                    t3 auth session issue|list|revoke [flags]\n  t3 auth pairing create [flags]";

/// Takes the protocol number and the home, and then the arguments given to `t3`.
///
/// A copy of this program that is named `t3` stands for the executable that `npx t3` starts. It speaks
/// protocol 1 for the home in `T3CODE_HOME`, and with `serve` it idles until its input ends.
pub fn run(args: &[String]) -> ExitCode {
    if !std::env::current_exe().is_ok_and(|program| program.ends_with("t3")) {
        return run_for_home(args);
    }
    if args == ["serve"] {
        std::io::read_to_string(std::io::stdin()).ok();
        return ExitCode::SUCCESS;
    }
    run_for_home(&[&["1".into(), std::env::var("T3CODE_HOME").expect("a home")], args].concat())
}

fn run_for_home(args: &[String]) -> ExitCode {
    let [protocol, home, args @ ..] = args else {
        eprintln!("usage: t3-sim 1|2 HOME T3_ARGUMENTS...");
        return ExitCode::from(2);
    };
    let protocol = if protocol == "1" { Protocol::One } else { Protocol::Two };
    Store::new(Path::new(home)).count_cli_call();
    match Arguments::parse(protocol, args).and_then(|args| answer(protocol, home, &args)) {
        Ok(output) => {
            println!("{output}");
            ExitCode::SUCCESS
        }
        // As in T3, the help goes to stdout, where a careless client takes it for the answer.
        Err(error) => {
            println!("{HELP}");
            eprintln!("\nERROR\n  {error}");
            ExitCode::FAILURE
        }
    }
}

#[derive(Default)]
struct Arguments<'a> {
    words: Vec<&'a str>,
    flags: Vec<(&'a str, &'a str)>,
}

impl<'a> Arguments<'a> {
    fn parse(protocol: Protocol, args: &'a [String]) -> Result<Self, String> {
        let mut parsed = Arguments::default();
        let mut args = args.iter().map(String::as_str);
        while let Some(arg) = args.next() {
            let (flag, joined) = arg.split_once('=').map_or((arg, None), |(flag, value)| (flag, Some(value)));
            let takes_value = matches!(flag, "--base-dir" | "--base-url" | "--ttl" | "--label" | "--subject")
                || flag == "--scope" && protocol == Protocol::Two;
            if takes_value {
                let value = joined.or_else(|| args.next()).ok_or(format!("Missing value for flag {flag}"))?;
                parsed.flags.push((flag, value));
            } else if matches!(arg, "--json" | "--token-only" | "--version" | "-v") {
                parsed.flags.push((arg, ""));
            } else if arg.starts_with('-') {
                return Err(format!("Unrecognized flag: {flag}"));
            } else {
                parsed.words.push(arg);
            }
        }
        Ok(parsed)
    }

    fn all(&self, name: &'a str) -> impl Iterator<Item = &'a str> {
        self.flags.iter().filter(move |(flag, _)| *flag == name).map(|(_, value)| *value)
    }

    fn get(&self, name: &'a str) -> Option<&'a str> {
        self.all(name).last()
    }
}

fn duration(text: &str) -> Option<Duration> {
    let (number, unit) = text.split_at(text.find(|c: char| !c.is_ascii_digit())?);
    let seconds = match unit.trim() {
        "s" | "second" | "seconds" => 1,
        "m" | "minute" | "minutes" => 60,
        "h" | "hour" | "hours" => 3600,
        "d" | "day" | "days" => 86_400,
        _ => return None,
    };
    Some(Duration::from_secs(u64::from(number.parse::<u32>().ok()?) * seconds))
}

fn answer(protocol: Protocol, home: &str, args: &Arguments) -> Result<String, String> {
    if args.get("--version").or(args.get("-v")).is_some() {
        return Ok(format!("t3 v{}", protocol.server_version()));
    }
    let store = Store::new(Path::new(args.get("--base-dir").unwrap_or(home)));
    let skew = store.overrides().skew;
    let issue = |kind, usual_scopes, usual_ttl| {
        let scopes: Vec<String> = args.all("--scope").map(str::to_owned).collect();
        if let Some(scope) = scopes.iter().find(|scope| !auth::all_scopes(protocol).contains(scope)) {
            return Err(format!("Invalid value for flag --scope: \"{scope}\""));
        }
        let ttl =
            args.get("--ttl").map_or(Some(usual_ttl), duration).ok_or("Invalid value for flag --ttl")?;
        let scopes = if scopes.is_empty() { usual_scopes } else { scopes };
        Ok(store.issue(kind, args.get("--label").map(str::to_owned), scopes, ttl))
    };
    let label = |grant: &Grant| grant.label.as_ref().map_or(json!({}), |label| json!({"label": label}));
    let session = |grant: &Grant| {
        json!({
            "sessionId": grant.id, "method": "bearer-access-token", "scopes": grant.scopes,
            "subject": args.get("--subject").unwrap_or("cli-issued-session"),
            "client": merge(label(grant), json!({"deviceType": "bot"})),
            "expiresAt": iso(grant.expires_at + skew),
        })
    };
    let print =
        |value: Value, plain: String| args.get("--json").map_or(plain, |_| format!("{value:#}")) + "\n";

    match args.words[..] {
        ["auth", "session", "issue"] => {
            let grant = issue(Kind::Session, auth::all_scopes(protocol), auth::SESSION_LIFETIME)?;
            if args.get("--token-only").is_some() {
                return Ok(grant.secret);
            }
            let plain = format!("Issued session {}.\nToken: {}", grant.id, grant.secret);
            Ok(print(merge(session(&grant), json!({"token": grant.secret})), plain))
        }
        ["auth", "session", "list"] => {
            let sessions = store.sessions();
            let listed = sessions.iter().rev().map(|grant| {
                let issued = iso(grant.issued_at + skew);
                merge(
                    session(grant),
                    json!({"connected": false, "issuedAt": issued, "lastConnectedAt": null}),
                )
            });
            Ok(print(listed.collect(), format!("{} active sessions.", sessions.len())))
        }
        ["auth", "session", "revoke", id] => Ok(match store.sessions().iter().find(|grant| grant.id == id) {
            Some(grant) => {
                store.remove(Kind::Session, grant);
                format!("Revoked session {id}.\n")
            }
            None => format!("No active session found for {id}.\n"),
        }),
        ["auth", "pairing", "create"] => {
            let grant = issue(Kind::Pairing, auth::pairing_scopes(protocol), auth::SHORT_LIFETIME)?;
            let mut pairing = json!({
                "id": grant.id, "credential": grant.secret, "scopes": grant.scopes,
                "expiresAt": iso(grant.expires_at + skew),
            });
            if let Some(base) = args.get("--base-url") {
                pairing["pairUrl"] =
                    format!("{}/pair#token={}", base.trim_end_matches('/'), grant.secret).into();
            }
            Ok(print(merge(pairing, label(&grant)), format!("Token: {}", grant.secret)))
        }
        _ => Err("Unknown command".into()),
    }
}
