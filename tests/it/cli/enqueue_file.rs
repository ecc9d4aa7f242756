//! `ackline enqueue --file`.

use serde_json::json;

use crate::support::process::{Exit, Process};
use crate::support::{Rig, STREAM, assert_has};

/// Enqueues from stdin, and takes the payloads back out of the stream.
async fn enqueue(rig: &Rig, flags: &str, input: &[u8]) -> (Exit, Vec<String>) {
    let exit = Process::with_input(&mut rig.ackline(&format!("enqueue q --file - {flags}")), input)
        .exit()
        .await;
    let entries: Vec<(String, std::collections::HashMap<String, String>)> =
        rig.redis(&["XRANGE", STREAM, "-", "+"]).await;
    rig.redis::<()>(&["DEL", STREAM]).await;
    (exit, entries.into_iter().map(|(_, fields)| fields["payload"].clone()).collect())
}

fn utf16(text: &str, order: fn(u16) -> [u8; 2]) -> Vec<u8> {
    text.encode_utf16().flat_map(order).collect()
}

#[tokio::test]
async fn lines_and_arrays_are_read_in_every_encoding() {
    let rig = Rig::start().await;
    let items = [r#"["é😀"]"#, r#"{"n":1.10}"#];
    for text in [
        format!("\r\n{}\r\n\r\n  {}", items[0], items[1]),
        format!("[\r\n{},\r\n\r\n{}]\r\n", items[0], items[1]),
        format!("[{}]\n\n", items.join(",")),
    ] {
        let marked = format!("\u{feff}{text}");
        for input in [
            text.clone().into(),
            marked.clone().into(),
            utf16(&marked, u16::to_le_bytes),
            utf16(&marked, u16::to_be_bytes),
        ] {
            let (exit, payloads) = enqueue(&rig, "", &input).await;
            assert_eq!(
                (exit.ok().stdout.as_str(), payloads),
                ("Enqueued 2 jobs.\n", items.map(String::from).into())
            );
        }
    }
    for text in [items[0], items[1]] {
        let unmarked = utf16(&format!("[{text}]\n"), u16::to_le_bytes);
        enqueue(&rig, "", &unmarked).await.0.failed(1, "--encoding utf-16le");
        assert_eq!(enqueue(&rig, "--encoding utf-16le", &unmarked).await.1, [text]);
    }
    enqueue(&rig, "--encoding shift_jis", b"\"\x81 \"").await.0.failed(1, "not valid Shift_JIS");
    for empty in ["", "\n\n", "[]"] {
        assert_eq!(enqueue(&rig, "", empty.as_bytes()).await.0.ok().stdout, "Enqueued 0 jobs.\n");
    }
}

#[tokio::test]
async fn a_bad_item_is_named_by_line_and_all_before_it_and_none_after_are_enqueued() {
    let rig = Rig::start().await;
    let long = format!("\"{}\"", "x".repeat(10_000));
    for (input, message) in [
        (b"1\n2\n\n{oops}\n5\n".to_vec(), "line 4: this is not JSON"),
        (b"1\n2\n\"\xe9\"\n5\n".to_vec(), "line 3: this is not UTF-8"),
        (b"[1,\n2,\n\noops,5]".to_vec(), "line 4: this is not JSON"),
        (b"[1,\n2,\n{\"cut".to_vec(), "line 3: this is not JSON"),
        (format!("1\n2\n{long}\n5").into(), "line 3: the line is longer than max_payload"),
        (format!("[1,\n2,\n{long},5]").into(), "line 3: the item is larger than max_payload"),
    ] {
        let (exit, payloads) = enqueue(&rig, "--max-payload 100", &input).await;
        exit.failed(1, message);
        assert_has(
            exit.stdout,
            "Enqueued 2 jobs: items 1 to 2, up to line 2, and nothing after them.",
        );
        assert_eq!(payloads, ["1", "2"]);
    }
}

#[tokio::test]
async fn a_large_file_keeps_its_order_and_with_ids_can_be_sent_again() {
    let rig = Rig::start().await;
    let lines: Vec<String> =
        (0..3000).map(|n| json!({"user": {"id": n}, "kind": "mail"}).to_string()).collect();
    rig.write("jobs.jsonl", lines.join("\n"));
    let command = "enqueue q --file jobs.jsonl --id-field user.id --type-field kind --json";
    assert_eq!(
        rig.run(command).await.ok().json(),
        json!({"enqueued": 3000, "duplicates": 0, "last_line": 3000})
    );
    assert_eq!(
        rig.run(command).await.ok().json(),
        json!({"enqueued": 0, "duplicates": 3000, "last_line": 3000})
    );
    assert_eq!(rig.run("job show q 2999 --json").await.ok().json()["type"], "mail");
    let (exit, payloads) = enqueue(&rig, "--id-field id", b"{}").await;
    exit.failed(1, "line 1: the item has no string or number under \"id\"");
    assert_eq!(payloads, lines);
    rig.run("enqueue q --file missing").await.failed(2, "cannot read missing");
}
