//! EvoLink's and MiniMax's file services. They describe each file, and keep none.

use std::convert::Infallible;
use std::fmt::Display;

use base64::Engine;
use base64::engine::general_purpose::STANDARD;
use futures_util::stream;
use multer::Multipart;
use serde_json::{Value, json};

use crate::{Envelope, Failure, Received};

pub(crate) async fn multipart(received: &Received, id: &str) -> Result<Value, Failure> {
    read_form(received).await?.describe(id)
}

pub(crate) async fn minimax(received: &Received) -> Result<Value, Failure> {
    let file = read_form(received).await?;
    if file.size == 0 || file.purpose.as_deref() != Some("video_understanding") {
        let failure = Failure::new(200, "invalid params, `file` or `purpose`");
        return Err(failure.code(2013).envelope(Envelope::BaseResp));
    }
    Ok(json!({
        "file": {"file_id": 4711, "bytes": file.size, "filename": file.original_name, "purpose": file.purpose},
        "base_resp": {"status_code": 0, "status_msg": "success"},
    }))
}

async fn read_form(received: &Received) -> Result<File, Failure> {
    let boundary = multer::parse_boundary(received.header("content-type").unwrap_or_default());
    let body = stream::iter([Ok::<_, Infallible>(received.body.clone())]);
    let mut form = Multipart::new(body, boundary.map_err(refusal)?);
    let mut file = File::default();
    while let Some(field) = form.next_field().await.map_err(refusal)? {
        match field.name().unwrap_or_default() {
            "file" => {
                file.original_name = field.file_name().map(str::to_owned);
                file.mime_type = field.content_type().map(ToString::to_string);
                file.size = field.bytes().await.map_err(refusal)?.len();
            }
            "file_name" | "fileName" => file.name = Some(field.text().await.map_err(refusal)?),
            "upload_path" | "uploadPath" => file.path = Some(field.text().await.map_err(refusal)?),
            "purpose" => file.purpose = Some(field.text().await.map_err(refusal)?),
            _ => {}
        }
    }
    Ok(file)
}

pub(crate) fn base64(received: &Received, id: &str) -> Result<Value, Failure> {
    let form: Value = serde_json::from_slice(&received.body).map_err(refusal)?;
    let data = form["base64_data"].as_str().ok_or_else(|| refusal("`base64_data` is missing"))?;
    let data_url = data.strip_prefix("data:").and_then(|url| url.split_once(";base64,"));
    let file = File {
        size: STANDARD.decode(data_url.map_or(data, |(_, data)| data)).map_err(refusal)?.len(),
        mime_type: data_url.map(|(mime_type, _)| mime_type.to_owned()),
        original_name: None,
        purpose: None,
        name: form["file_name"].as_str().map(str::to_owned),
        path: form["upload_path"].as_str().map(str::to_owned),
    };
    file.describe(id)
}

#[derive(Default)]
struct File {
    size: usize,
    mime_type: Option<String>,
    original_name: Option<String>,
    name: Option<String>,
    path: Option<String>,
    purpose: Option<String>,
}

impl File {
    fn describe(&self, id: &str) -> Result<Value, Failure> {
        match self.size {
            0 => return Err(refusal("the file is missing or empty")),
            1..=MAX_FILE => {}
            _ => return Err(refusal(format!("the file is over {MAX_FILE} bytes"))),
        }
        let name = self.name.as_deref().or(self.original_name.as_deref()).unwrap_or(id);
        Ok(json!({"success": true, "code": 200, "msg": "File uploaded successfully", "data": {
            "file_id": id,
            "file_name": name,
            "original_name": self.original_name.as_deref().unwrap_or(name),
            "file_size": self.size,
            "mime_type": self.mime_type.as_deref().unwrap_or("application/octet-stream"),
            "upload_path": self.path.as_deref().unwrap_or_default(),
            "file_url": format!("https://files.invalid/{id}"),
            "download_url": format!("https://files.invalid/download/{id}"),
            "upload_time": "2099-01-01T00:00:00Z",
            "expires_at": "2099-01-04T00:00:00Z",
        }}))
    }
}

fn refusal(problem: impl Display) -> Failure {
    Failure::new(400, problem.to_string()).envelope(Envelope::Files)
}

const MAX_FILE: usize = 100 << 20;
