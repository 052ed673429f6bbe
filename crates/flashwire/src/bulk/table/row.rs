//! One row of a table.

use std::borrow::Cow;
use std::sync::Arc;

use flashwire_json::Reader;

/// Cells by the names of their columns, in the file's order.
#[derive(Clone, Debug, Default)]
pub(in crate::bulk) struct Row(pub(in crate::bulk) Vec<(Arc<str>, Cell)>);

impl Row {
    pub(super) fn from_json(text: &[u8]) -> Result<Self, String> {
        let text = str::from_utf8(text).map_err(|_| NOT_UTF8)?;
        if !text.starts_with('{') {
            return Err(r#"it is not a JSON object such as {"id":"a","prompt":"Hello"}"#.into());
        }
        let (mut json, mut cells) = (Reader::new(text), Vec::new());
        let read = json.object(|json, name| {
            json.skip().map(|value| cells.push((name.into(), Cell::Json(value.to_owned()))))
        });
        read.and_then(|()| json.end()).map(|()| Self(cells)).map_err(|why| why.to_string())
    }

    /// The cell of a column, whatever its letter case and outer spaces. Of several such columns,
    /// only one that is spelled exactly so will do.
    pub(in crate::bulk) fn get(&self, column: &str) -> Result<Option<&Cell>, String> {
        let alike = || self.0.iter().filter(|(name, _)| is_same_name(name, column));
        let exact = || alike().filter(|(name, _)| **name == *column);
        match (alike().count(), exact().count()) {
            (..=1, _) => Ok(alike().next().map(|(_, cell)| cell)),
            (_, 1) => Ok(exact().next().map(|(_, cell)| cell)),
            _ => Err(format!("it has several columns called `{column}`")),
        }
    }

    pub(in crate::bulk) fn require(&self, column: &str) -> Result<&Cell, String> {
        self.get(column)?.ok_or_else(|| format!("it has no `{column}`"))
    }

    /// The row's id: the cell of `column`, or else of `custom_id` or `id` if it has one.
    pub(in crate::bulk) fn id(&self, column: Option<&str>) -> Result<Option<String>, String> {
        let (name, cell) = match (column, self.get("custom_id")?) {
            (Some(name), _) => (name, self.require(name)?),
            (None, Some(cell)) => ("custom_id", cell),
            (None, None) => match self.get("id")? {
                Some(cell) => ("id", cell),
                None => return Ok(None),
            },
        };
        let is_integer =
            |json: &str| json.trim_start_matches('-').bytes().all(|it| it.is_ascii_digit());
        match (cell, cell.text()) {
            (_, id) if id.trim().is_empty() => Err(format!("`{name}` is empty")),
            (Cell::Text(_), id) => Ok(Some(id.trim().to_owned())),
            (Cell::Json(_), id) if cell.is_text() || is_integer(&id) => Ok(Some(id.into_owned())),
            (_, id) => Err(format!("`{name}` is not a string or an integer, but {id:.60}")),
        }
    }
}

#[derive(Clone, Debug)]
pub(in crate::bulk) enum Cell {
    Text(String),
    /// Valid JSON text.
    Json(String),
}

impl Cell {
    /// What a spreadsheet would show: a string's text, nothing for `null`, and other JSON as it is.
    pub(in crate::bulk) fn text(&self) -> Cow<'_, str> {
        match self {
            Self::Text(text) => text.into(),
            Self::Json(json) if json == "null" => "".into(),
            Self::Json(json) => Reader::new(json).string().unwrap_or(json.into()),
        }
    }

    pub(in crate::bulk) fn is_text(&self) -> bool {
        !matches!(self, Self::Json(json) if !json.starts_with('"'))
    }
}

pub(in crate::bulk) fn is_same_name(one: &str, other: &str) -> bool {
    let (one, other) = (one.trim(), other.trim());
    if one.is_ascii() && other.is_ascii() {
        return one.eq_ignore_ascii_case(other);
    }
    one.to_lowercase() == other.to_lowercase()
}

pub(super) const NOT_UTF8: &str = "it is not UTF-8; save the file as UTF-8";
