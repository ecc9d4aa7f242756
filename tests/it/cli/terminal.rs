//! What the commands put on a terminal.

use std::process::Command;

use crate::support::every_state::{STATES, id_of};
use crate::support::process::Process;
use crate::support::{Rig, assert_has, until};

/// A shell in a tmux server of the rig's own.
struct Terminal<'a>(&'a Rig);

impl<'a> Terminal<'a> {
    fn open(rig: &'a Rig) -> Self {
        let terminal = Self(rig);
        terminal.tmux(&["-f", "/dev/null", "new-session", "-d", "-x", "160", "-y", "20", "sh"]);
        terminal
    }

    fn tmux(&self, args: &[&str]) -> String {
        let mut command = self.0.program("tmux");
        command.env("A", env!("CARGO_BIN_EXE_ackline")).args(["-u", "-S", "socket"]).args(args);
        String::from_utf8_lossy(&command.output().unwrap().stdout).into_owned()
    }

    async fn answers(&self, keys: &[&str], text: &str) {
        self.tmux(&[&["send-keys"], keys].concat());
        until(&format!("{text:?} on the screen"), async || {
            self.tmux(&["capture-pane", "-p"]).contains(text)
        })
        .await;
    }
}

impl Drop for Terminal<'_> {
    fn drop(&mut self) {
        self.tmux(&["kill-server"]);
    }
}

#[tokio::test]
async fn no_table_lets_a_jobs_text_reach_the_terminal_as_a_control_code() {
    let rig = Rig::start().await;
    rig.fill_every_state().await;
    let mut commands = ["top", "dead list q", "dead groups q", "batch list q"]
        .map(|words| rig.ackline(words))
        .into_iter()
        .collect::<Vec<Command>>();
    for state in STATES {
        commands.push(rig.ackline(&format!("job list q --state {state}")));
        commands.push(rig.ackline("job show q"));
        commands.last_mut().unwrap().arg(id_of(state));
    }
    commands.push(rig.ackline("job explain q"));
    commands.last_mut().unwrap().arg(id_of(ackline::State::Retrying));
    for mut command in commands {
        let text = Process::spawn(&mut command).exit().await.ok().stdout;
        let json = Process::spawn(command.arg("--json")).exit().await.ok();
        json.json();
        for shown in [text, json.stdout] {
            assert!(shown.contains("\\u202e") || shown.contains("\\u001b"), "{command:?}: {shown}");
            assert!(
                !shown.contains(['\x1b', '\x07', '\u{9b}', '\r', '\u{202e}']),
                "{command:?}: {shown}"
            );
        }
    }
}

#[test_with::no_env(ACKLINE_TEST_LACKS_TMUX)]
#[tokio::test]
async fn top_follows_the_queues_and_gives_the_terminal_back_and_a_purge_asks_first() {
    let rig = Rig::start().await;
    let terminal = Terminal::open(&rig);
    rig.fill_dead(["a".to_owned(), "b".to_owned()]).await;
    terminal
        .answers(&["$A top --interval 100ms; echo left $?", "Enter"], "No worker is alive.")
        .await;
    rig.xadd_numbered(1234).await;
    terminal.answers(&[], "1,234").await;
    let _worker = rig.worker("--concurrency 3", crate::support::GATED);
    terminal.answers(&[], "3/3").await;
    terminal.answers(&["q"], "left 0").await;

    terminal
        .answers(
            &["$A dead purge q --all", "Enter"],
            "Permanently delete 2 jobs from the dead set of queue q? [y/N]",
        )
        .await;
    terminal.answers(&["n", "Enter", "echo code $?", "Enter"], "code 1").await;
    assert_eq!(rig.counts().await.dead, 2);
    terminal
        .answers(&["clear; $A dead purge q --all", "Enter", "y", "Enter"], "Purged 2 jobs.")
        .await;
}

#[tokio::test]
async fn every_command_has_an_example_and_is_completed() {
    let rig = Rig::start().await;
    let mut commands = vec![String::new()];
    while let Some(command) = commands.pop() {
        let help = rig.run(&format!("{command} --help")).await.ok().stdout;
        assert_has(
            help.split_once("Examples:").unwrap_or_default().1,
            &format!("ackline{command}"),
        );
        let listed = help
            .split_once("Commands:\n")
            .unwrap_or_default()
            .1
            .lines()
            .take_while(|line| !line.is_empty());
        let names = listed
            .filter_map(|line| line.strip_prefix("  ")?.split(' ').next())
            .filter(|name| !["", "help"].contains(name));
        commands.extend(names.map(|name| format!("{command} {name}")));
    }
    rig.write("completions", rig.run("completions bash").await.ok().stdout);
    let script = "source completions; COMP_WORDS=(ackline job ex); COMP_CWORD=2; _ackline ackline ex job; echo ${COMPREPLY[@]}";
    assert_eq!(
        Process::spawn(rig.program("bash").args(["-c", script])).exit().await.ok().stdout,
        "explain export\n"
    );
}
