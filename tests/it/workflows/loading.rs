//! Graphs that are refused when the config file is read.

use std::process::Command;

use crate::support::process::Process;

#[tokio::test]
async fn a_mistake_in_a_graph_is_refused_with_its_place_in_the_file() {
    let folder = tempfile::tempdir().unwrap();
    for (step, message) in [
        (r#"b = { after = ["a", "c"] }"#, "b.after: the steps form a cycle: b after c after b"),
        (r#"b = { after = ["z"] }"#, r#"b.after: there is no step "z""#),
        (
            r#"b = { after = "a" }"#,
            "b.after: invalid type: a string, expected a list in square brackets",
        ),
        (r#"b = { afer = ["a"] }"#, "b.afer: unknown field `afer`"),
        (
            r#"b = { payload = "{{ steps.a }}" }"#,
            r#"b.payload: {{ steps.a }}: step "a" may not have run"#,
        ),
        (
            r#"b = { payload = "{{ steps.z.id }}" }"#,
            r#"b.payload: {{ steps.z.id }}: there is no step "z""#,
        ),
        (
            r#"b = { payload = { x = "{{ paylod }}" } }"#,
            "b.payload: {{ paylod }} is not a placeholder",
        ),
        (
            r#"b = { payload = "{{ id" }"#,
            "b.payload: a placeholder that starts with {{ is not closed",
        ),
        (r#"b = { payload = "{{ item }}" }"#, "b.payload: {{ item }}: it exists only in"),
        (
            r#"b = { payload = "{{ env.HOME }}" }"#,
            "b.payload: a step is stored in Redis, so it cannot hold a secret",
        ),
        (r#"b = { when = "{{ payload.n }} > 1" }"#, "b.when: a condition is one placeholder"),
        (r#"b = { for_each = "all" }"#, "b.for_each: give one placeholder"),
        (r#"b = { on_dead = "ignore" }"#, "b.on_dead: unknown variant `ignore`"),
        (r#"b = { type = "w" }"#, r#"b: its type "w" starts the workflow "w" again"#),
    ] {
        let file = format!("[handlers.w.workflow]\na = {{}}\n{step}\nc = {{ after = [\"b\"] }}\n");
        std::fs::write(folder.path().join("ackline.toml"), file).unwrap();
        let mut command = Command::new(env!("CARGO_BIN_EXE_ackline"));
        command
            .args(["worker", "--queue", "q", "--redis", "unix:///dev/null/none"])
            .current_dir(&folder);
        let place = "ackline.toml, line 3: handlers.w.workflow.";
        Process::spawn(&mut command).exit().await.failed(2, &format!("{place}{message}"));
    }
}
