//! From a row to its request.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::fs::File;
use std::io::Read;

use super::template::Template;
use crate::bulk::store::{Source, fingerprint};
use crate::bulk::table::{Cell, Row, is_same_name};
use crate::protocol::{Content, Extra, Json};
use crate::{Attachment, Block, Client, Request};

/// One row of a [`Job`](super::Job), as its [`work`](super::Job::work) gets it.
#[derive(Clone, Debug)]
#[non_exhaustive]
pub struct Item {
    /// The row's id.
    pub id: String,
    /// The request that was made from the row, and that has passed the checks.
    pub request: Request,
    row: Row,
}

impl Item {
    /// The text of the row's cell in `column`, if it has one.
    pub fn cell(&self, column: &str) -> Option<Cow<'_, str>> {
        self.row.get(column).ok()?.map(Cell::text)
    }
}

/// How a job makes requests of rows, as its user said it.
#[derive(Clone)]
pub(super) struct Recipe {
    pub(super) settings: Request,
    pub(super) id_column: Option<String>,
    pub(super) prompt: Option<String>,
    pub(super) media: Vec<(String, ByUrl)>,
    pub(super) adjust_media: Option<AdjustMedia>,
    /// Only for the fingerprint: an answer to another schema is an answer to another request.
    pub(super) schema: Option<Json>,
}

pub(super) type ByUrl = fn(String) -> Attachment;
pub(super) type AdjustMedia = std::sync::Arc<dyn Fn(Attachment) -> Attachment + Send + Sync>;

/// Makes checked requests of rows.
pub(super) struct ItemReader {
    client: Client,
    recipe: Recipe,
    prompt: Option<Template>,
    media: Vec<(Template, ByUrl)>,
    /// What a row with `params` gets where it is silent.
    shared: Extra,
    /// Whether the first row had an id, as all others then must.
    has_ids: Option<bool>,
}

impl ItemReader {
    pub(super) fn new(client: &Client, mut recipe: Recipe) -> Result<Self, String> {
        let prompt = recipe.prompt.as_deref().map(Template::parse).transpose()?;
        let media = recipe.media.iter().map(|(text, by_url)| Ok((Template::parse(text)?, *by_url)));
        let media = media.collect::<Result<_, String>>()?;
        let mut shared =
            Extra::from_json(&recipe.settings.to_json()).map_err(|it| it.to_string())?;
        for own in ["model", "messages"] {
            shared.remove(own);
        }
        let recommended = client.provider().request(&recipe.settings.model).max_tokens;
        recipe.settings.max_tokens = recipe.settings.max_tokens.or(recommended);
        Ok(Self { client: client.clone(), recipe, prompt, media, shared, has_ids: None })
    }

    /// The columns that the recipe names.
    pub(super) fn columns(&self) -> impl Iterator<Item = &str> {
        self.template_columns().chain(self.recipe.id_column.as_deref())
    }

    fn template_columns(&self) -> impl Iterator<Item = &str> {
        let templates = self.prompt.iter().chain(self.media.iter().map(|(template, _)| template));
        templates.flat_map(Template::columns)
    }

    pub(super) fn source(&self, Item { row, .. }: &Item) -> Source {
        let is_used = |name: &&str| {
            !self.has_prompt() && row.get(name).is_ok_and(|cell| !cell.is_none_or(is_absent))
        };
        let columns = ["prompt", "params"].into_iter().filter(is_used);
        let columns = columns.chain(self.template_columns()).map(str::to_owned).collect();
        Source::new(row, self.recipe.id_column.clone(), columns)
    }

    pub(super) fn has_prompt(&self) -> bool {
        self.prompt.is_some()
    }

    /// Checks the row of this `number`, and gives its item and the request's fingerprint. Files are
    /// read whole only if the item is `to_be_sent`.
    pub(super) fn read(
        &mut self,
        row: Row,
        number: u32,
        to_be_sent: bool,
    ) -> Result<(Item, u64), Box<dyn StdError>> {
        let id = row.id(self.recipe.id_column.as_deref())?;
        let id = match (*self.has_ids.get_or_insert(id.is_some()), id) {
            (true, Some(id)) => id,
            (false, None) => number.to_string(),
            _ => return Err("only some rows have a `custom_id` or an `id`".into()),
        };
        let (mut request, mut marks) = (self.request(&row)?, Vec::new());
        let mut media = Vec::new();
        for (template, by_url) in &self.media {
            let place = template.fill(&row)?;
            let (attachment, mark) = self.attach(place.trim(), *by_url, to_be_sent)?;
            media.push(attachment);
            marks.push(mark);
        }

        // A fingerprint knows a file by its mark, so that a restart need not read every file whole.
        let mut known_as = Cow::Borrowed(&request);
        if !marks.is_empty() {
            put_first(known_as.to_mut(), marks);
        }
        if let Some(schema) = &self.recipe.schema {
            known_as.to_mut().extra.insert("flashwire_schema", schema.clone());
        }
        let body = self.client.provider().encode(&known_as, self.client.options())?;
        let fingerprint = fingerprint::of_request(&body)?;
        if !media.is_empty() {
            put_first(&mut request, media);
        }
        Ok((Item { id, request, row }, fingerprint))
    }

    fn request(&self, row: &Row) -> Result<Request, Box<dyn StdError>> {
        let prompt = match &self.prompt {
            Some(template) if self.media.is_empty() && template.is_left_blank(row) => {
                return Err("every cell that the prompt takes is empty".into());
            }
            Some(template) => template.fill(row)?,
            None => {
                self.refuse_own_settings(row)?;
                let given = |name| row.get(name).map(|cell| cell.filter(|it| !is_absent(it)));
                match (given("prompt")?, given("params")?) {
                    (Some(prompt), None) if prompt.is_text() => prompt.text().into_owned(),
                    (Some(other), None) => {
                        return Err(
                            format!("`prompt` is not a string, but {:.60}", other.text()).into()
                        );
                    }
                    (None, Some(params)) if self.media.is_empty() => return self.whole(params),
                    (None, Some(_)) => return Err("media cannot be added to `params`".into()),
                    (Some(_), Some(_)) => {
                        return Err("it has both `prompt` and `params`; keep one".into());
                    }
                    (None, None) if row.get("prompt")?.is_some() => String::new(),
                    (None, None) => return Err("it has neither `prompt` nor `params`".into()),
                }
            }
        };
        if prompt.trim().is_empty() {
            return Err("the prompt is empty".into());
        }
        Ok(self.recipe.settings.clone().user(prompt))
    }

    /// The request in a `params` cell, with the shared settings that it does not set itself.
    fn whole(&self, params: &Cell) -> Result<Request, Box<dyn StdError>> {
        let mut text = params.text();
        let wrong = |why| format!("in `params`, {why}");
        if !self.shared.is_empty() {
            let mut members = self.shared.clone();
            members.overlay(&Extra::from_json(&text).map_err(wrong)?);
            text = members.to_json().into();
        }
        let mut request = Request::from_json(&text).map_err(wrong)?;
        // The effort is a setting of its own, though it shares `output_config` with others.
        if let (Some(own), Some(shared)) =
            (&mut request.output_config, &self.recipe.settings.output_config)
        {
            own.effort = own.effort.take().or_else(|| shared.effort.clone());
        }
        Ok(request)
    }

    /// A `system` beside a `prompt` would otherwise be lost unnoticed.
    fn refuse_own_settings(&self, row: &Row) -> Result<(), String> {
        let is_setting = |name: &str| SETTINGS.iter().any(|setting| is_same_name(name, setting));
        let is_used = |name: &str| self.columns().any(|column| is_same_name(name, column));
        match row.0.iter().find(|(name, _)| is_setting(name) && !is_used(name)) {
            None => Ok(()),
            Some((name, _)) => Err(format!(
                "`{name}` names a setting, which would be ignored. Put it in `params`, or give a \
                 prompt template such as '{{prompt}}' to ignore the other columns"
            )),
        }
    }

    /// The attachment, or a stand-in unless it is `to_be_sent`, and the mark by which it is known.
    fn attach(
        &self,
        place: &str,
        by_url: ByUrl,
        to_be_sent: bool,
    ) -> Result<(Block, Block), Box<dyn StdError>> {
        let adjust = |attachment| match &self.recipe.adjust_media {
            Some(adjust) => Block::from(adjust(attachment)),
            None => attachment.into(),
        };
        if Attachment::is_url(place) {
            return Ok((adjust(by_url(place.to_owned())), adjust(by_url(place.to_owned()))));
        }
        if place.is_empty() {
            return Err("the path of its image or video is empty".into());
        }
        let limits = self.client.provider().limits(&self.recipe.settings.model);
        let length = Attachment::check_path(place, limits)?;
        let mut start = Vec::new();
        File::open(place)?.take(MARKED_BYTES).read_to_end(&mut start)?;
        let mark = adjust(by_url(format!("file:{length}:{:016x}", fingerprint::of_bytes(&start))));
        let attachment =
            if to_be_sent { adjust(Attachment::from_path(place, limits)?) } else { mark.clone() };
        Ok((attachment, mark))
    }
}

/// A table with both columns leaves one of them empty in each row.
fn is_absent(cell: &Cell) -> bool {
    match cell {
        Cell::Text(text) => text.is_empty(),
        Cell::Json(json) => json == "null",
    }
}

/// Puts media before the text of the last turn.
fn put_first(request: &mut Request, mut media: Vec<Block>) {
    if let Some(turn) = request.messages.last_mut() {
        media.extend(std::mem::take(&mut turn.content).into_blocks());
        turn.content = Content::Blocks(media);
    }
}

const MARKED_BYTES: u64 = 64 << 10;
const SETTINGS: [&str; 17] = [
    "model",
    "system",
    "messages",
    "max_tokens",
    "temperature",
    "top_p",
    "top_k",
    "stop_sequences",
    "tools",
    "tool_choice",
    "thinking",
    "output_config",
    "effort",
    "metadata",
    "cache_control",
    "service_tier",
    "stream",
];
