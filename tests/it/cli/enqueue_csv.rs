//! `ackline enqueue --file` with CSV.

use std::collections::HashMap;

use serde_json::{Value, json};

use crate::support::process::Exit;
use crate::support::{Rig, STREAM, assert_has};

/// Gives the id and the payload of each job, from a queue that starts empty.
async fn enqueue(rig: &Rig, flags: &str, input: impl AsRef<[u8]>) -> (Exit, Value) {
    rig.redis::<()>("FLUSHALL").await;
    rig.write("jobs.CSV", input);
    let exit = rig.run(&format!("enqueue q --file jobs.CSV --id-field id {flags}")).await;
    let entries: Vec<(String, HashMap<String, String>)> =
        rig.redis(&["XRANGE", STREAM, "-", "+"]).await;
    let job = |(_, fields): (_, HashMap<String, String>)| {
        json!([fields["id"], fields["payload"].parse::<Value>().unwrap()])
    };
    (exit, entries.into_iter().map(job).collect())
}

#[tokio::test]
async fn a_table_is_read_however_a_spreadsheet_saves_it() {
    let rig = Rig::start().await;
    let clean = "ID,name\n007,\"Zoë, \"\"Z\"\"\"\n8,\"1,5\"\n";
    let expected =
        json!([["007", {"ID": "007", "name": "Zoë, \"Z\""}], ["8", {"ID": "8", "name": "1,5"}]]);
    let semicolons = "ID;name\r\n007;\"Zoë, \"\"Z\"\"\"\r\n8;1,5";
    let utf16: Vec<u8> = format!("\u{feff}{}", semicolons.replace(';', "\t"))
        .encode_utf16()
        .flat_map(u16::to_le_bytes)
        .collect();
    let latin: Vec<u8> = semicolons.chars().map(|letter| letter as u8).collect();
    for (flags, input) in [
        ("", clean.into()),
        ("", format!("\u{feff}{clean}\n,\n , \n").into()),
        ("", clean.replace('\n', "\r").into()),
        ("", clean.replace('\n', ",,\n").into()),
        ("", clean.replace("ID,name", " ID , name ").into()),
        ("", format!("Signups,\n,\n{clean}").into()),
        ("", format!("Signups\n\n{clean}").into()),
        ("--header-line 3", format!("Signups,March\n\n{clean}").into()),
        ("", semicolons.into()),
        ("", format!("sep=;\r\n{semicolons}").into()),
        ("", utf16),
        ("--encoding windows-1252", latin),
    ] {
        let (exit, jobs) = enqueue(&rig, flags, &input).await;
        assert_eq!(
            (&*exit.ok().stdout, &jobs),
            ("Enqueued 2 jobs.\n", &expected),
            "{}",
            input.escape_ascii()
        );
    }
}

#[tokio::test]
async fn a_bad_row_is_named_by_its_line_and_only_those_before_it_are_enqueued() {
    let rig = Rig::start().await;
    let long = format!("3,{}", "x".repeat(100_000));
    for (row, message) in [
        (&b"3"[..], "has 1 of 2 columns"),
        (b"3,a,b", "column 3 has a value and no name"),
        (b" ,a", "the column \"id\" is empty"),
        (b"1.23457E+11,a", "has rounded"),
        (b"3,\"open", "never closed"),
        (b"3,\xe9", "--encoding"),
        (b"id,note", "repeats the column names"),
        (long.as_bytes(), "larger than max_payload"),
    ] {
        for end in ["\n", "\r\n", "\r"] {
            let (start, rest) =
                ("id,note\n1,\"two\nlines\"\n\n2,b\n".replace('\n', end), format!("{end}4,d{end}"));
            let (exit, jobs) = enqueue(
                &rig,
                "--max-payload 100",
                [start.as_bytes(), row, rest.as_bytes()].concat(),
            )
            .await;
            exit.failed(1, "jobs.CSV, line 6: ");
            exit.failed(1, message);
            assert_has(
                exit.stdout,
                "Enqueued 2 jobs: items 1 to 2, up to line 5, and nothing after them.",
            );
            assert_eq!(jobs.as_array().unwrap().len(), 2);
        }
    }
}

#[tokio::test]
async fn a_header_that_is_in_doubt_is_refused_with_the_fix() {
    let rig = Rig::start().await;
    for (input, message) in [
        ("1,ada@example.com\n2,bo@example.com\n", "looks like data"),
        ("Signups\nid,name\n1,a\n", "--header-line"),
        ("id,name,name\n1,a,b\n", "two columns have the name \"name\""),
        ("number,name\n1,a\n", "The columns are \"name\", \"number\""),
    ] {
        let (exit, jobs) = enqueue(&rig, "", input).await;
        exit.failed(1, message);
        assert_eq!(jobs, json!([]));
    }
}

#[tokio::test]
async fn the_lines_of_duplicates_are_listed_and_a_column_can_be_the_key() {
    let rig = Rig::start().await;
    let (exit, _) = enqueue(&rig, "--key-field a.b", "id,a.b\n1,x\n1,x\n1,x\n2,y\n1,x\n").await;
    assert_has(exit.ok().stdout, "The duplicates are on these lines: 3 to 4, 6.");
    assert_eq!(rig.admin.job("q", "2").await.unwrap().unwrap().field("key"), Some(&b"y"[..]));
}

#[tokio::test]
async fn no_row_is_taken_for_the_header_without_a_word() {
    let rig = Rig::start().await;
    let ids = ["f47ac10b-58cc-4372-a567-0e02b2c3d479", "123e4567-e89b-42d3-a456-426614174000"];
    let (exit, jobs) = enqueue(&rig, "", ids.join("\n")).await;
    exit.failed(1, "give them with --columns");
    assert_eq!(jobs, json!([]));
    let (_, jobs) = enqueue(&rig, "--columns id", ids.join("\n")).await;
    assert_eq!(jobs, json!(ids.map(|id| json!([id, { "id": id }]))));

    let (exit, jobs) = enqueue(&rig, "", ",id\n0,ada\n").await;
    assert_has(exit.ok().stderr, r#"The column names are on line 1: "id". The row numbers"#);
    assert_eq!(jobs, json!([["ada", { "id": "ada" }]]));

    let unmarked = Vec::from_iter("id\nada\n".encode_utf16().flat_map(u16::to_le_bytes));
    enqueue(&rig, "", &unmarked).await.0.failed(1, "--encoding utf-16le");
    assert_eq!(enqueue(&rig, "--encoding utf-16le", &unmarked).await.1, jobs);
}
