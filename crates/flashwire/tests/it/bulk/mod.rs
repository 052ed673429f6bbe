mod faults;
mod input;
mod output;
mod restart;
mod stream;
#[cfg(feature = "csv")]
mod tables;

use std::collections::BTreeMap;
use std::fs;
use std::path::PathBuf;

use flashwire::bulk::{Bulk, Job, JobError, Progress};
use flashwire::{Client, Provider};
use flashwire_mock::{Mock, Reply};
use serde_json::{Value, json};
use tempfile::TempDir;

/// A job's two files.
struct Files(TempDir);

impl Files {
    fn new(input: impl AsRef<[u8]>) -> Self {
        let files = Self(TempDir::new().unwrap());
        fs::write(files.input(), input).unwrap();
        files
    }

    /// Each prompt is its own id.
    fn of_prompts(prompts: &[&str]) -> Self {
        Self::new(prompts.iter().map(|prompt| line(prompt, prompt)).collect::<String>())
    }

    fn input(&self) -> PathBuf {
        self.0.path().join("in.jsonl")
    }

    fn output(&self) -> PathBuf {
        self.0.path().join("out.jsonl")
    }

    fn job(&self, bulk: &Bulk) -> Job {
        Job::new(bulk, self.input(), self.output())
    }

    async fn run(&self, mock: &Mock) -> Result<Progress, JobError> {
        self.job(&bulk(mock)).run().await
    }

    /// The prompts that a run against a healthy server sends, to complete the job.
    async fn resume(&self) -> Vec<String> {
        let mock = echo();
        self.run(&mock).await.unwrap();
        prompts(&mock)
    }

    /// Why a run fails, having sent nothing and left the output as it was.
    async fn refusal(&self) -> String {
        let (mock, before) = (echo(), fs::read(self.output()).ok());
        let error = self.run(&mock).await.unwrap_err();
        assert_eq!((mock.request_count(), fs::read(self.output()).ok()), (0, before));
        error.to_string()
    }

    /// Each id's last row.
    fn rows(&self) -> BTreeMap<String, Value> {
        let text = fs::read_to_string(self.output()).unwrap();
        let lines =
            text.trim_start_matches('\u{feff}').lines().filter(|line| !line.trim().is_empty());
        let rows = lines.map(|line| serde_json::from_str::<Value>(line).unwrap());
        rows.map(|row| (row["custom_id"].as_str().unwrap().to_owned(), row)).collect()
    }
}

fn line(id: &str, prompt: &str) -> String {
    format!("{}\n", json!({ "custom_id": id, "prompt": prompt }))
}

fn echo() -> Mock {
    Mock::builder().respond(|received| Reply::text(received.prompt())).start().unwrap()
}

fn client(provider: Provider, mock: &Mock) -> Client {
    let client =
        Client::builder().provider(provider).base_url(mock.url()).key("test").build().unwrap();
    client.with(|options| options.retries(0))
}

/// One request at a time, so that their order is certain.
fn bulk(mock: &Mock) -> Bulk {
    Bulk::new(&client(Provider::evolink(), mock)).concurrency(1)
}

fn prompts(mock: &Mock) -> Vec<String> {
    mock.requests().iter().map(|received| received.prompt()).collect()
}

fn too_fast() -> Reply {
    Reply::error(429, "slow down").header("retry-after-ms", 1)
}
