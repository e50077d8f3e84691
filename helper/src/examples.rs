//! The examples in help, the man page and the reference. A test parses every one.

use clap::Command;

const HEADING: &str = "Examples:";

/// Each is shown for the command that it runs, and for that command's group.
const EXAMPLES: &str = r#"
t3threads overview
t3threads overview --project . --include-settled
t3threads inbox
t3threads inbox --env studio --json
t3threads list --project shop
t3threads list --env all --archived --filter-output results.threads.ref
t3threads show studio:3f9a
t3threads read 3f9a --turns 3
t3threads read studio:3f9a --all --token-limit 2000
t3threads search webhook --env all
t3threads search --archived -- --force
t3threads conflicts
t3threads conflicts --project shop
t3threads conflicts --files src/billing.rs
t3threads find 'changes to how refunds are rounded'
t3threads find 'the cart test that fails at random' --no-model
t3threads summarize studio:3f9a --turns 5
t3threads classify --questions-json '{"schema":{"type":"noul","instructions":"Does it add a migration?"}}'
t3threads projects --env all
t3threads project add
t3threads project add --env studio --path /srv/shop --title Shop
t3threads project delete --project scratch
t3threads project delete --project ~/code/scratch --force --yes
t3threads models
t3threads models --env studio --provider codex --all
t3threads start --checkout worktree --prompt 'Test the refund rounding'
t3threads start --project shop --checkout current --effort high --prompt-file task.md --wait
t3threads send 3f9a --prompt 'Use the staging database'
t3threads send studio:3f9a --enqueue --external-caller ci --prompt-file report.md
t3threads wait 3f9a studio:77c1 --timeout-seconds 600
t3threads watch --threads 3f9a --threads studio:77c1 --condition all-completed --caller local:b20e
t3threads watch --threads 3f9a --condition needs-attention --events-only
t3threads approve 3f9a
t3threads approve 3f9a --decision decline
t3threads respond 3f9a --answer database=sqlite
t3threads dismiss 3f9a
t3threads manage 3f9a --action snooze --until 2h
t3threads manage 3f9a --action model --effort low
t3threads queued --details
t3threads unqueue 5d0c
t3threads watchers --caller local:b20e
t3threads unwatch 91be
t3threads terminal list 3f9a
t3threads terminal create 3f9a --attach
t3threads terminal create 3f9a --id tests --command 'make test; exit'
t3threads terminal attach studio:3f9a --id term-2
t3threads terminal read 3f9a --id tests --history
t3threads terminal stream 3f9a --id tests --from-sequence 40
t3threads terminal write 3f9a --text 'git status' --enter
t3threads terminal write 3f9a --hex 03
t3threads terminal write 3f9a --stdin < answers.txt
t3threads terminal wait 3f9a --id tests --for exited
t3threads terminal resize 3f9a --cols 160 --rows 50
t3threads terminal destroy 3f9a --id tests --yes
t3threads whoami
t3threads events --state
t3threads events --after 1200 --once
t3threads environments
t3threads exclude studio
t3threads include studio
t3threads erase local:3f9a
t3threads erase --machine studio
t3threads erase --unreadable --yes
t3threads auth pair --name studio --url 'https://studio.example/pair#token=CODE'
t3threads auth status
t3threads auth remove studio
t3threads auth unlock
t3threads doctor
t3threads doctor --env studio
t3threads service status
t3threads service start
t3threads service stop
t3threads service restart
t3threads service install
t3threads service uninstall
t3threads watch-run --log-level debug
t3threads completions bash > ~/.local/share/bash-completion/completions/t3threads
t3threads completions zsh > ~/.zfunc/_t3threads
t3threads completions fish > ~/.config/fish/completions/t3threads.fish
t3threads man > ~/.local/share/man/man1/t3threads.1
"#;

const FIRST_STEPS: &str = "t3threads overview\n  t3threads show studio:3f9a\n  t3threads start --help";

/// Gives each command its examples, unless it has its own.
pub fn add(program: Command) -> Command {
    add_below(program, "t3threads").after_help(format!("{HEADING}\n  {FIRST_STEPS}"))
}

fn add_below(parent: Command, path: &str) -> Command {
    parent.mut_subcommands(|command| {
        let path = format!("{path} {}", command.get_name());
        let runs_it = |line: &&str| {
            line.strip_prefix(&path).is_some_and(|rest| rest.is_empty() || rest.starts_with(' '))
        };
        let lines: Vec<_> = EXAMPLES.lines().filter(runs_it).collect();
        let command = add_below(command, &path);
        if lines.is_empty() || !of(&command).is_empty() {
            return command;
        }
        command.after_help(format!("{HEADING}\n  {}", lines.join("\n  ")))
    })
}

pub fn of(command: &Command) -> Vec<String> {
    let text = command.get_after_long_help().or(command.get_after_help()).map(ToString::to_string);
    let lines = text.iter().flat_map(|text| text.lines()).map(str::trim);
    lines.filter(|line| !line.is_empty() && !line.starts_with("Example")).map(str::to_owned).collect()
}

#[cfg(test)]
mod tests {
    use std::time::Instant;

    use crate::{args, manual};

    #[test]
    fn every_command_has_examples_that_it_accepts() {
        let mut faults = Vec::new();
        for page in manual::pages(&args::whole(), &[]) {
            let lines = page.examples.iter().filter_map(|line| line.split_once("t3threads "));
            if lines.clone().count() == 0 {
                faults.push(format!("{} has no example", page.name));
            }
            for (_, line) in lines {
                let words = shlex::split(&format!("t3threads {line}")).unwrap().into_iter();
                let words: Vec<_> = words
                    .take_while(|word| !matches!(&**word, "<" | ">" | "|" | "&"))
                    .map(Into::into)
                    .collect();
                faults.extend(
                    args::parse(&words, Instant::now()).1.err().map(|error| format!("{line}: {error}")),
                );
            }
        }
        assert!(faults.is_empty(), "{faults:#?}");
    }

    #[test]
    fn every_example_is_shown() {
        let shown: Vec<_> =
            manual::pages(&args::whole(), &[]).into_iter().flat_map(|page| page.examples).collect();
        let unused = super::EXAMPLES.trim().lines().filter(|line| !shown.iter().any(|shown| shown == line));
        assert_eq!(unused.collect::<Vec<_>>(), [""; 0]);
    }
}
