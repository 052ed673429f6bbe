//! Text with a row's cells put in.

use crate::bulk::table::Row;

/// `{name}` stands for a column, and `{{` and `}}` for braces.
#[derive(Clone, Debug)]
pub(super) struct Template(Vec<Part>);

impl Template {
    pub(super) fn parse(template: &str) -> Result<Self, String> {
        let (mut parts, mut rest) = (Vec::new(), template);
        while let Some(at) = rest.find(['{', '}']) {
            let (before, brace, after) = (&rest[..at], &rest[at..=at], &rest[at + 1..]);
            if brace == "}" || after.starts_with('{') {
                parts.push(Part::Text([before, brace].concat()));
                rest = after.strip_prefix(brace).unwrap_or(after);
                continue;
            }
            let is_name =
                |(name, _): &(&str, &str)| !name.trim().is_empty() && !name.contains(['{', '"']);
            let Some((column, after)) = after.split_once('}').filter(is_name) else {
                let place = &rest[at..];
                return Err(format!(
                    "`{place:.40}` in a template names no column; write {{{{ for a brace"
                ));
            };
            parts.extend([Part::Text(before.to_owned()), Part::Column(column.to_owned())]);
            rest = after;
        }
        parts.push(Part::Text(rest.to_owned()));
        Ok(Self(parts))
    }

    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.0.iter().filter_map(|part| match part {
            Part::Column(name) => Some(name.as_str()),
            Part::Text(_) => None,
        })
    }

    /// Whether it takes cells, and the row's are all blank.
    pub(super) fn is_left_blank(&self, row: &Row) -> bool {
        let is_blank = |name| row.require(name).is_ok_and(|cell| cell.text().trim().is_empty());
        self.columns().next().is_some() && self.columns().all(is_blank)
    }

    /// Braces in a cell stay as they are.
    pub(super) fn fill(&self, row: &Row) -> Result<String, String> {
        let mut filled = String::new();
        for part in &self.0 {
            match part {
                Part::Text(text) => filled.push_str(text),
                Part::Column(name) => filled.push_str(&row.require(name)?.text()),
            }
        }
        Ok(filled)
    }
}

#[derive(Clone, Debug)]
enum Part {
    Text(String),
    Column(String),
}
