//! What a result records of its row, so that a report can find that row and be sure of it.

use serde::{Deserialize, Serialize};

use super::fingerprint;
use crate::Request;
use crate::bulk::table::Row;
use crate::protocol::Extra;

#[derive(Deserialize, Serialize)]
pub(in crate::bulk) struct Source {
    /// The column of ids, if the job was given one.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub(in crate::bulk) id: Option<String>,
    /// The columns that the request was made of.
    pub(in crate::bulk) columns: Vec<String>,
    hash: String,
}

impl Source {
    pub(in crate::bulk) fn new(row: &Row, id: Option<String>, columns: Vec<String>) -> Self {
        Self { id, hash: hash(row, &columns).unwrap_or_default(), columns }
    }

    /// Whether `row` has the cells that the request was made of.
    pub(in crate::bulk) fn is(&self, row: &Row) -> bool {
        hash(row, &self.columns).is_some_and(|hash| hash == self.hash)
    }
}

fn hash(row: &Row, columns: &[String]) -> Option<String> {
    let mut hashes = Vec::with_capacity(8 * columns.len());
    for column in columns {
        let text = row.get(column).ok()??.text();
        // A request that is only spelled differently is no change to the job, so it is none here.
        let request = (column == "params").then(|| {
            fingerprint::of_request(&Request::from_json(&text).ok()?.encode(&Extra::default())).ok()
        });
        let hash = request.flatten().unwrap_or_else(|| fingerprint::of_bytes(text.as_bytes()));
        hashes.extend(hash.to_le_bytes());
    }
    Some(format!("{:016x}", fingerprint::of_bytes(&hashes)))
}
