//! A folder of recorded exchanges, as replies.

use std::collections::{HashMap, VecDeque};
use std::path::Path;
use std::{fs, io};

use serde_json::Value;
use serde_json::value::RawValue;

use crate::{Received, Reply};

/// The replies to each request, in the order in which they were recorded.
#[derive(Default)]
pub(crate) struct Recording(HashMap<Value, HashMap<String, VecDeque<Reply>>>);

impl Recording {
    pub(crate) fn read(folder: &Path) -> io::Result<Self> {
        let in_file = |path: &Path, why: io::Error| {
            io::Error::new(why.kind(), format!("cannot read {}: {why}", path.display()))
        };
        let entries = fs::read_dir(folder).map_err(|why| in_file(folder, why))?;
        let mut paths = entries.map(|entry| Ok(entry?.path())).collect::<io::Result<Vec<_>>>()?;
        paths.retain(|path| path.extension().is_some_and(|it| it.eq_ignore_ascii_case("json")));
        paths.sort_by(|a, b| (a.as_os_str().len(), a).cmp(&(b.as_os_str().len(), b)));
        if paths.is_empty() {
            return Err(in_file(folder, io::Error::other("it holds no recorded exchange")));
        }
        let mut recording = Self::default();
        for path in paths {
            recording.add(&path).map_err(|why| in_file(&path, why))?;
        }
        Ok(recording)
    }

    /// The next reply that was recorded for the request. The last one is given again and again.
    pub(crate) fn reply_to(&mut self, received: &Received) -> Option<Reply> {
        if self.0.is_empty() {
            return None;
        }
        let by_path = self.0.get_mut(&key(str::from_utf8(&received.body).unwrap_or_default()))?;
        let (_, replies) = by_path.iter_mut().find(|(path, _)| received.path().ends_with(*path))?;
        if replies.len() > 1 { replies.pop_front() } else { replies.front().cloned() }
    }

    fn add(&mut self, path: &Path) -> io::Result<()> {
        let text = fs::read_to_string(path)?;
        let whole: &RawValue = serde_json::from_str(text.trim_start_matches('\u{feff}'))?;
        let mut members: HashMap<String, &RawValue> =
            serde_json::from_str(whole.get()).unwrap_or_default();
        let request = key(members.remove("request").map_or("", RawValue::get));
        let exchange = serde_json::to_value(members)?;
        let status = exchange["status"].as_u64().and_then(|status| u16::try_from(status).ok());
        let (Some("flashwire-exchange"), Some(status), Some(endpoint)) =
            (exchange["format"].as_str(), status, exchange["path"].as_str().map(str::to_owned))
        else {
            return Err(io::Error::other("it is not a recorded exchange"));
        };
        if exchange["version"] != 1 {
            let version = &exchange["version"];
            return Err(io::Error::other(format!(
                "it has version {version}, and this mock reads 1"
            )));
        }
        let body = fs::read(path.with_extension("body"))
            .map_err(|why| io::Error::new(why.kind(), format!("its .body file: {why}")))?;
        let length = body.len();
        let mut reply = Reply::raw(body).status(status);
        for (name, value) in exchange["headers"].as_object().into_iter().flatten() {
            reply = reply.header(name, value.as_str().unwrap_or_default());
        }
        if exchange["cut"] == true {
            reply = reply.cut_after(length);
        }
        self.0.entry(request).or_default().entry(endpoint).or_default().push_back(reply);
        Ok(())
    }
}

/// What a request is matched by. JSON that no `Value` can hold, such as half of a surrogate pair,
/// is matched as text, and any other body as none.
fn key(body: &str) -> Value {
    let as_text = |_| serde_json::from_str(body).map(|raw: &RawValue| raw.get().into());
    serde_json::from_str(body).or_else(as_text).unwrap_or_default()
}
