//! Tables in, and tables out.

use std::fs;

use flashwire::bulk::{Job, Report};
use flashwire::{Effort, Request};
use flashwire_mock::{Mock, Reply};
use serde_json::{Value, json};

use super::{Files, bulk, echo, prompts};

fn table(files: &Files, text: impl AsRef<[u8]>, mock: &Mock) -> Job {
    fs::write(files.0.path().join("table"), text).unwrap();
    Job::new(&bulk(mock), files.0.path().join("table"), files.output())
}

#[tokio::test]
async fn every_way_of_saving_a_table_gives_the_same_requests() {
    let tables = [
        "id,text,n\n7,\"a, \"\"{n}\"\"\nb\",1\n8,é,\n",
        "\u{feff};;\r\nID; Text ;N\r\n\r\n7;\"a, \"\"{n}\"\"\r\nb\";1\r\n;;\r\n 8 ;é;",
        "text, id, n\n\"a, \"\"{n}\"\"\nb\", 7, 1\né, 8, ",
        "n\ttext\tid\tunused, really\r1\t\"a, \"\"{n}\"\"\nb\"\t7\r\té\t8\r",
        "{\"id\":7,\"text\":\"a, \\\"{n}\\\"\\nb\",\"n\":1}\n{\"ID\":\"8\",\"Text\":\"\\u00e9\",\"n\":null}",
        "\u{feff} [\r\n {\"id\": 7,\n\"text\": \"a, \\\"{n}\\\"\\nb\", \"n\": 1}\n,{\"id\":8,\"text\":\"é\",\"n\":\"\"} ]\n",
    ];
    let shared = Files::new("");
    for text in tables {
        // Only the first sends anything to the output that they share, since nothing has changed.
        for (files, sends) in [(&Files::new(""), true), (&shared, text == tables[0])] {
            let mock = echo();
            let job = table(files, text, &mock).prompt("{{{n}}} {text}");
            assert!(job.run().await.unwrap().is_complete(), "{text:?}");
            let wanted = if sends { &["{1} a, \"{n}\"\nb", "{} é"][..] } else { &[] };
            assert_eq!(prompts(&mock), wanted, "{text:?}");
            assert_eq!(files.rows().into_keys().collect::<Vec<_>>(), ["7", "8"]);
        }
    }
}

#[tokio::test]
async fn a_rerun_finds_its_rows_in_every_format() {
    let rows = ["a", "b, c", "d", "e"];
    let json = rows.map(|text| json!({"text": text}));
    for text in [format!("text\r\n{}", rows.join("\r\n\r\n")), format!("{:#}", json!(json))] {
        let script =
            [Reply::text("1"), Reply::error(400, "no"), Reply::text("3"), Reply::error(400, "no")];
        let (files, mock) = (Files::new(""), Mock::builder().script(script).start().unwrap());
        for _ in 0..2 {
            table(&files, &text, &mock).prompt("{text}").run().await.unwrap();
        }
        assert_eq!(prompts(&mock), ["a", "b, c", "d", "e", "b, c", "e"]);
        assert_eq!(files.rows().into_keys().collect::<Vec<_>>(), ["1", "2", "3", "4"]);
    }
}

#[tokio::test]
async fn what_is_wrong_with_a_table_is_named_before_anything_is_sent() {
    let cases: &[(&[u8], &str, &str)] = &[
        (
            b"March\nid,text\n1,a",
            "{text}",
            r#"no column `text`. Its first row, the header, reads ["March"]"#,
        ),
        (b"id,text\n1,a\n\n2", "{text}", "line 4: it has no `text`"),
        (b"id,text\n1,\"a\nb\"\n2,b, c", "{text}", "line 4: it has 3 cells, and the header 2"),
        (b"id,text,note\n1,Fast, but loud,\n2,ok,n", "{text}", "line 2: it has 4 cells"),
        (b"id,text\r1,a\r2,b,c\r", "{text}", "line 3: it has 3 cells"),
        (b"id,text\r\n\r\n1,\"a\r\n\"\r\n2,b,c", "{text}", "line 5: it has 3 cells"),
        (
            b"id\ttext\n1\t\"Best\n2\tok\n3\t15\"\n",
            "{text}",
            "line 2: a cell begins with a quote, which",
        ),
        (b"text\ta\tb\n\"Best\t15\"\tc", "{text}", "line 2: a cell begins with a quote, which"),
        (br#"{"text":{"0":"a","1":"b"}}"#, "{text}", "saved column by column"),
        (br#"{"id":[1,2],"text":["a","b"]}"#, "{text}", "saved column by column"),
        (b"text,n\na,1\n\xef\xbb\xbftext,n\nb,2", "{text}", "line 3: it repeats the header"),
        (b"PK\x03\x04\xff", "{text}", "is a workbook"),
        (b"id,text\n1, ", "Translate: {text}", "line 2: every cell that the prompt takes is empty"),
        (b"id,text\n1,\"a\n2,b\n", "{text}", "line 2: a cell begins with a quote"),
        (b"id\ttext\n1\t\"Yes,\" she said", "{text}", "line 2: a cell begins with a quote"),
        (b"id, text\n1, \"a\"", "{text}", "line 2: a quote follows a space"),
        (b"id,text\n1,caf\xe9", "{text}", "line 2: it is not UTF-8"),
        (b"\xff\xfei\0d\0", "{text}", "line 1: it is not UTF-8"),
        (b"id,Text,TEXT\n1,a,b", "{text}", "several columns called `text`"),
        (b"id,text\n1,a\n1,b", "{text}", "line 3: the id \"1\" is already on line 2"),
        (b"id,text\n1,a", r#"Answer as {"a":1}: {text}"#, "write {{ for a brace"),
        (b"[{\"text\":\"a\"},\n{\"text\":\"b\"}", "{text}", "line 2: the array does not end"),
        (b"[{\"text\":\"a\"}\n{\"text\":\"b\"}]", "{text}", "line 2: expected an array of objects"),
        (b"[{\"text\":\"a\"},\n[\"b\"]]", "{text}", "line 2: expected an array of objects"),
    ];
    for &(text, template, cause) in cases {
        let (files, mock) = (Files::new(""), echo());
        let error =
            table(&files, text, &mock).prompt(template).run().await.unwrap_err().to_string();
        assert!(error.contains(cause) && mock.request_count() == 0, "{error}");
    }
}

#[tokio::test]
async fn shared_settings_fill_in_what_a_row_leaves_open() {
    let params = json!({"model": "own", "system": "Own.", "output_config": {"x": 1}, "messages": [{"role": "user", "content": "b"}]});
    let text = format!("{}\n{}", json!({"prompt": "a", "label": 1}), json!({"params": params}));
    let (files, mock) = (Files::new(text), echo());
    let settings = Request::new("shared").system("Shared.").effort(Effort::Low);
    files.job(&bulk(&mock)).settings(settings).run().await.unwrap();
    let sent =
        mock.requests().into_iter().map(|it| serde_json::from_slice::<Value>(&it.body).unwrap());
    let sent = sent.map(|it| {
        json!([it["model"], it["system"], it["max_tokens"], it["output_config"]["effort"]])
    });
    assert_eq!(
        Value::from_iter(sent),
        json!([["shared", "Shared.", 8192, "low"], ["own", "Own.", null, "low"]])
    );
}

#[tokio::test]
async fn media_are_checked_first_and_known_by_their_content() {
    let (files, mock) = (Files::new(""), echo());
    let folder = files.0.path().display().to_string();
    let run = async || {
        table(&files, "file\na.png\nb.png", &mock)
            .prompt("What?")
            .image(format!("{folder}/{{file}}"))
            .run()
            .await
    };
    fs::write(files.0.path().join("a.png"), b"\x89PNG\r\n\x1a\n1").unwrap();
    let error = run().await.unwrap_err().to_string();
    assert!(error.contains("line 3: cannot read") && error.contains("b.png"), "{error}");

    fs::write(files.0.path().join("b.png"), b"\x89PNG\r\n\x1a\n2").unwrap();
    assert!(run().await.unwrap().is_complete() && run().await.unwrap().is_complete());
    assert_eq!(mock.request_count(), 2);
    assert!(String::from_utf8_lossy(&mock.requests()[1].body).contains(r#""data":"iVBORw0KGgoy""#));
    fs::write(files.0.path().join("b.png"), b"\x89PNG\r\n\x1a\n3").unwrap();
    assert!(run().await.unwrap_err().to_string().contains("answered for another request"));
}

#[tokio::test]
async fn a_report_joins_rows_to_their_answers_and_runs_no_formula() {
    let script = [Reply::text("=1+1"), Reply::hang_up(), Reply::text("-5")];
    let (files, mock) = (Files::new(""), Mock::builder().script(script).start().unwrap());
    let rows = "key;text;Answer\na;@x;1\nb;y;2\nc;z;3\n";
    table(&files, rows, &mock).prompt("{text}").id_column("key").run().await.unwrap();
    drop(table(&files, format!("{rows}d;\"w\n\";4"), &mock));

    let report = Report::new(files.output()).input(files.0.path().join("table"));
    let mut text = Vec::new();
    let progress = report.write_csv(&mut text).unwrap();
    let text = String::from_utf8(text).unwrap();
    let lines: Vec<_> = text.lines().collect();
    assert_eq!(
        lines[0],
        "\u{feff}key,text,input_Answer,custom_id,status,answer,reason,input_tokens,output_tokens"
    );
    assert_eq!(lines[1], "a,'@x,1,a,answered,'=1+1,,1,1");
    assert!(
        lines[2].starts_with("b,y,2,b,failed,,\"connect (may be billed): ")
            && lines[2].ends_with(",,")
    );
    assert_eq!(lines[3..], ["c,z,3,c,answered,-5,,1,1", "d,\"w", "\",4,d,pending,,,,"]);
    assert_eq!((progress.answered, progress.failed, progress.left()), (2, 1, 1));
    assert!(!progress.total_usage.is_final());
}

#[cfg(feature = "jsonschema")]
#[tokio::test]
async fn a_schema_is_part_of_the_request_and_its_attempts_are_all_counted() {
    let script = ["9", "4"].map(Reply::text);
    let (files, mock) =
        (Files::of_prompts(&["a"]), Mock::builder().script(script).start().unwrap());
    let run = async |most: u8| {
        let schema = flashwire::Schema::new(json!({"type": "integer", "maximum": most})).unwrap();
        files.job(&bulk(&mock)).schema(schema).run().await
    };
    assert!(run(5).await.unwrap().is_complete() && run(5).await.unwrap().is_complete());
    let row = &files.rows()["a"];
    assert_eq!(
        json!([row["version"], row["answer"], row["usage"]["output_tokens"]]),
        json!([2, 4, 2])
    );
    assert!(run(3).await.unwrap_err().to_string().contains("answered for another request"));
}

/// The report on `text` as the input, and its error if it has one.
fn report(files: &Files, text: &str, as_csv: bool) -> (String, Option<String>) {
    fs::write(files.0.path().join("table"), text).unwrap();
    let (report, mut out) =
        (Report::new(files.output()).input(files.0.path().join("table")), vec![]);
    let ended = if as_csv { report.write_csv(&mut out) } else { report.write_json_lines(&mut out) };
    (String::from_utf8(out).unwrap(), ended.err().map(|error| error.to_string()))
}

#[tokio::test]
async fn an_answer_stands_only_beside_the_cells_that_it_was_given_for() {
    let params = |gap| {
        format!(r#"{{"params":{{"model":{gap}"m","messages":[{{"role":"user","content":"a"}}]}}}}"#)
    };
    let wide = "id;text;Size (L, W, H, cm)\n2;a;1\n1;b;2";
    for (sent, reported, answers) in [
        ("text\na\nb\nc", "text\nb\na\nc", &["changed", "changed", "c"][..]),
        ("id,text\n1,a\n2,b", "id,text\n1,x\n2,b\n2,y", &["changed", "b", "changed"]),
        ("id,text\n1,a\n2,b", "Text;ID;new\nb;2;x\na;1;y", &["b", "a"]),
        (wide, wide, &["a", "b"]),
        ("text;Preis, netto\nja, gut;2,50", "text;Preis, netto\nja, gut;2,50", &["ja, gut"]),
        ("text\tn\n\"a\tb\"\t1", r#"{"text":"a\tb","n":1}"#, &["a\tb"]),
        ("prompt\na, b", "prompt\na, b\nc", &["a, b", "pending"]),
        (&params(""), &params(" "), &["a"]),
    ] {
        let (files, mock) = (Files::new(""), echo());
        let job = table(&files, sent, &mock);
        let job = if sent.contains("text") { job.prompt("{text}") } else { job };
        assert!(job.run().await.unwrap().is_complete());
        let (text, error) = report(&files, reported, false);
        let rows = text.lines().map(|line| serde_json::from_str::<Value>(line).unwrap());
        let got =
            rows.map(|row| row["answer"].as_str().or(row["status"].as_str()).unwrap().to_owned());
        assert_eq!(got.collect::<Vec<_>>(), answers, "{reported}");
        assert_eq!(error.is_some(), answers.contains(&"changed"), "{error:?}");
    }
}

#[tokio::test]
async fn a_report_keeps_every_cell_as_text_under_a_name_of_its_own() {
    let files = Files::new("");
    fs::write(files.output(), "").unwrap();
    for (cell, written) in [
        ("x;=1+1;y", r#""x;'=1+1;y""#),
        (r#"x;"=1""#, r#""x;'""=1""""#),
        ("a\t=2", "\"a\t=2\""),
        ("a; - b", r#""a; - b""#),
        ("+4917012345678", "'+4917012345678"),
        ("-007", "'-007"),
        ("-1234567890123456", "'-1234567890123456"),
        ("-0.25", "-0.25"),
    ] {
        let (text, _) = report(&files, &json!({"a": cell}).to_string(), true);
        assert_eq!(text.lines().nth(1).unwrap(), format!("{written},1,pending,,,,"));
    }
    let (text, _) = report(&files, "status,input_status,a,a\n1,2,3,4", false);
    assert!(text.starts_with(r#"{"input_status":"1","input_input_status":"2","a":"3","a_4":"4","#));
}

#[tokio::test]
async fn new_ids_for_the_same_requests_are_refused_but_a_repeated_prompt_is_sent() {
    for (second, sent) in [
        ("id,text\nr1,a\nr2,b\nr3,c", None),
        ("id,text\nr1,a\nr2,b\nr3,c\nr4,d\nr5,e\nr6,f\nr7,g", None),
        ("id,text\nr2,b", None),
        ("text\na\nb\nc\na\na", Some(2)),
        ("id,text\nr1,a\nr2,x\nr3,y", Some(3)),
    ] {
        let (files, mock) = (Files::new(""), echo());
        table(&files, "text\na\nb\nc", &mock).prompt("{text}").run().await.unwrap();
        let ended = table(&files, second, &mock).prompt("{text}").run().await;
        assert_eq!(
            ended.is_err_and(|it| it.to_string().contains("Restore the ids")),
            sent.is_none()
        );
        assert_eq!(mock.request_count(), 3 + sent.unwrap_or(0));
    }
}
