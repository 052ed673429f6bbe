use std::collections::BTreeMap;
use std::io::{BufRead, BufReader};
use std::process::{Child, Command, Output, Stdio};
use std::sync::{Arc, Mutex};
use std::thread::sleep;
use std::time::{Duration, Instant};
use std::{env, fs};

use flashwire_mock::{Mock, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::support;

#[test]
fn a_job_ends_with_a_summary_and_a_second_run_sends_nothing() {
    let (job, mock) = (Job::of(5), echo(Duration::ZERO));
    for results in [5, 0] {
        let output = job.command(&mock).output().unwrap();
        let summary = format!(
            "5 of 5 answered, 0 unanswered, 0 failed, 0 left; 5 tokens in, 5 out\nThis run: {results} results"
        );
        assert!(output.status.success() && output.stdout.is_empty());
        assert!(stderr(&output).starts_with(&summary), "{}", stderr(&output));
    }
    assert_eq!(mock.request_count(), 5);
    job.assert_answered();
}

#[test]
fn a_failed_item_is_named_harmlessly_and_fails_the_job_until_it_is_run_again() {
    let (job, mock) =
        (Job::of(0), Mock::builder().reply(Reply::error(400, "no\x1b[2J")).start().unwrap());
    fs::write(job.folder.path().join("in"), r#"{"custom_id":"a\u001b[2J\n","prompt":"Hi"}"#)
        .unwrap();
    let first = job.command(&mock).output().unwrap();
    assert!(stderr(&first).starts_with(r#"failed: "a\u{1b}[2J\n": invalid_request: "#));
    assert!(!first.stderr.contains(&0x1b));
    let second = job.command(&mock).output().unwrap().status;
    assert_eq!((first.status.code(), second.code(), mock.request_count()), (Some(1), Some(0), 2));
}

#[test]
fn a_limit_of_zero_is_a_usage_error() {
    let (job, mock) = (Job::of(1), echo(Duration::ZERO));
    for flag in ["--rpm=0", "--tpm=0"] {
        let output = job.command(&mock).arg(flag).output().unwrap();
        assert!(output.status.code() == Some(2) && stderr(&output).contains("zero"));
    }
}

/// `FLASHWIRE_ITEMS` sets the size.
#[test]
fn outages_refusals_and_twenty_kills_pay_twice_only_for_what_was_in_flight() {
    let items = env::var("FLASHWIRE_ITEMS").map_or(1500, |count| count.parse().unwrap());
    let (job, worked) = (Job::of(items), Arc::new(Mutex::new(Vec::new())));
    let mock = unreliable(items / 3, worked.clone());
    let mut random = fastrand::Rng::with_seed(6);
    let mut lost = Vec::new();
    for _ in 0..20 {
        let before = worked.lock().unwrap().len();
        let mut child = job.command(&mock).stderr(Stdio::null()).spawn().unwrap();
        let target = before + random.usize(..items / 21);
        wait_for(|| worked.lock().unwrap().len() >= target);
        sleep(Duration::from_micros(random.u64(..2000)));
        child.kill().unwrap();
        child.wait().unwrap();
        wait_for(|| mock.connections_open() == 0);

        let (rows, mut in_flight) = (job.rows(), worked.lock().unwrap()[before..].to_vec());
        in_flight.retain(|id| !rows.contains_key(id));
        assert!(in_flight.len() <= CONCURRENCY);
        lost.extend(in_flight);
    }
    job.command(&mock).output().unwrap();

    let mut expected: Vec<_> = (0..items).map(|n| n.to_string()).chain(lost).collect();
    let mut worked = worked.lock().unwrap().clone();
    expected.sort();
    worked.sort();
    assert_eq!(worked, expected);
    let rows = job.rows();
    assert_eq!(rows.len(), items);
    for (id, row) in rows {
        assert!(answer(&row) == id || row["error"]["may_be_billed"] == true, "{row}");
    }
}

#[cfg(unix)]
#[test]
fn the_first_interrupt_writes_what_is_in_flight() {
    for name in ["-INT", "-TERM", "-HUP"] {
        let (job, mock) = (Job::of(1000), echo(Duration::from_millis(200)));
        let child = job.command(&mock).spawn().unwrap();
        wait_for(|| mock.request_count() >= CONCURRENCY);
        signal(&child, name);
        let output = child.wait_with_output().unwrap();
        assert!(output.status.code() == Some(1) && stderr(&output).contains("interrupted"));
        assert_eq!(job.rows().len(), mock.request_count());
    }
}

#[cfg(unix)]
#[test]
fn a_hang_up_is_never_the_second_interrupt() {
    for first in ["-HUP", "-INT"] {
        let (job, mock) = (Job::of(10), echo(Duration::from_secs(1)));
        let mut child = job.command(&mock).spawn().unwrap();
        wait_for(|| mock.request_count() == CONCURRENCY);
        signal(&child, first);
        let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
        lines.find(|line| line.as_ref().unwrap().contains("Ctrl-C again"));
        signal(&child, "-HUP");
        assert_eq!(
            (child.wait().unwrap().code(), job.rows().len()),
            (Some(1), mock.request_count())
        );
    }
}

#[cfg(unix)]
#[test]
fn the_second_interrupt_does_not_wait() {
    let (job, mock) = (Job::of(10), echo(Duration::from_secs(3600)));
    let mut child = job.command(&mock).spawn().unwrap();
    wait_for(|| mock.request_count() == CONCURRENCY);
    signal(&child, "-INT");
    let mut lines = BufReader::new(child.stderr.take().unwrap()).lines();
    assert!(lines.any(|line| line.unwrap().contains("Ctrl-C again")));
    signal(&child, "-INT");
    assert_eq!(child.wait().unwrap().code(), Some(1));
}

#[cfg(unix)]
#[test]
fn a_full_disk_stops_the_job_and_nothing_is_paid_for_twice() {
    let (job, mock) = (Job::of(100), echo(Duration::ZERO));
    let mut shell = Command::new("/bin/sh");
    shell.env_clear().args([
        "-c",
        r#"ulimit -f 8 && exec "$@""#,
        "sh",
        env!("CARGO_BIN_EXE_flashwire"),
    ]);
    let output = job.with_arguments(shell, &mock).output().unwrap();
    assert_eq!(output.status.code(), Some(1));
    assert!(stderr(&output).contains("error: cannot write out: "), "{}", stderr(&output));
    assert!(mock.request_count() <= job.rows().len() + CONCURRENCY);

    let path = job.folder.path().join("out");
    fs::write(&path, [fs::read(&path).unwrap(), output.stdout].concat()).unwrap();
    assert!(job.command(&mock).output().unwrap().status.success());
    assert_eq!(mock.request_count(), 100);
    job.assert_answered();
}

#[cfg(unix)]
#[test]
fn connections_leave_a_descriptor_for_each_image() {
    const CLOSE_INHERITED: &str = "exec 3>&- 4>&- 5>&- 6>&- 7>&- 8>&- 9>&-";

    for limit in [15, 40] {
        let (job, mock) = (Job::of(20), echo(Duration::from_millis(5)));
        fs::write(job.folder.path().join("a.png"), b"\x89PNG\r\n\x1a\n1").unwrap();
        let (mut shell, script) = (
            Command::new("/bin/sh"),
            format!(r#"{CLOSE_INHERITED}; ulimit -n {limit} && exec "$@""#),
        );
        shell.env_clear().args(["-c", &script, "sh", env!("CARGO_BIN_EXE_flashwire")]);
        let output = job.with_arguments(shell, &mock).args(["--image", "a.png"]).output().unwrap();
        assert!(output.status.success(), "{limit}: {}", stderr(&output));
    }
}

const CONCURRENCY: usize = 4;

/// A folder with the files `in` and `out`. Each item's prompt is its id.
struct Job {
    folder: TempDir,
    items: usize,
}

impl Job {
    fn of(items: usize) -> Self {
        let line = |n: usize| {
            format!("{}\n", json!({ "custom_id": n.to_string(), "prompt": n.to_string() }))
        };
        let folder = TempDir::new().unwrap();
        fs::write(folder.path().join("in"), (0..items).map(line).collect::<String>()).unwrap();
        Self { folder, items }
    }

    fn command(&self, mock: &Mock) -> Command {
        self.with_arguments(support::command(&[]), mock)
    }

    fn with_arguments(&self, mut command: Command, mock: &Mock) -> Command {
        command.args(["bulk", "in", "out", "--base-url", mock.url()]);
        command.arg(format!("--concurrency={CONCURRENCY}"));
        command.current_dir(&self.folder);
        command
    }

    /// Each id's last line, of those that are whole.
    fn rows(&self) -> BTreeMap<String, Value> {
        let text = fs::read_to_string(self.folder.path().join("out")).unwrap_or_default();
        let rows = text.lines().filter_map(|line| serde_json::from_str::<Value>(line).ok());
        rows.map(|row| (row["custom_id"].as_str().unwrap().to_owned(), row)).collect()
    }

    #[track_caller]
    fn assert_answered(&self) {
        let rows = self.rows();
        assert!((0..self.items).map(|n| n.to_string()).all(|id| answer(&rows[&id]) == id));
        let lines = fs::read_to_string(self.folder.path().join("out")).unwrap().lines().count();
        assert_eq!(lines, self.items);
    }
}

fn echo(delay: Duration) -> Mock {
    Mock::builder()
        .respond(move |received| Reply::text(received.prompt()).delay(delay))
        .start()
        .unwrap()
}

/// Refuses some requests, loses a few that it worked on, and is down after every `period` answers.
fn unreliable(period: usize, worked: Arc<Mutex<Vec<String>>>) -> Mock {
    let (mut random, mut down_until) = (fastrand::Rng::with_seed(7), Instant::now());
    let mock = Mock::builder().record(false).respond(move |received| {
        if Instant::now() < down_until {
            return Reply::error(500, "down").header("retry-after-ms", 1);
        }
        if random.u8(..100) == 0 {
            return Reply::error(429, "too fast").header("retry-after-ms", 1);
        }
        let mut worked = worked.lock().unwrap();
        worked.push(received.prompt());
        if worked.len() % period == period / 2 {
            down_until = Instant::now() + Duration::from_millis(300);
        }
        let reply =
            if random.u8(..200) == 0 { Reply::hang_up() } else { Reply::text(received.prompt()) };
        reply.delay(Duration::from_millis(1))
    });
    mock.start().unwrap()
}

fn answer(row: &Value) -> &str {
    row["message"]["content"][0]["text"].as_str().unwrap_or_default()
}

fn stderr(output: &Output) -> &str {
    str::from_utf8(&output.stderr).unwrap()
}

#[track_caller]
fn wait_for(condition: impl Fn() -> bool) {
    for _ in 0..60_000 {
        if condition() {
            return;
        }
        sleep(Duration::from_millis(1));
    }
    panic!("it never happened");
}

#[cfg(unix)]
pub(crate) fn signal(child: &Child, name: &str) {
    let kill = Command::new("sh").arg("-c").arg(format!("kill {name} {}", child.id())).status();
    assert!(kill.unwrap().success());
}
