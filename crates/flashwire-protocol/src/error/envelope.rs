//! The members of an error body, in whichever vendor's form it has.

use crate::json::Peek;

/// What one error says about itself.
pub(super) struct ErrorBody {
    /// The server's words, or the whole body if it has none.
    pub(super) message: String,
    pub(super) error_type: Option<String>,
    pub(super) request_id: Option<String>,
    codes: Vec<String>,
    pub(super) is_from_api: bool,
    /// It was found in the text of another error's message, which may be quoting the prompt.
    pub(super) is_quoted: bool,
    /// The upstream's body, from a gateway that has a member for it.
    upstream: Option<String>,
}

impl ErrorBody {
    /// Reads a body, and after it each error that the one before wraps.
    pub(super) fn read_layers(body: &str) -> Vec<Self> {
        const MOST_GATEWAYS: usize = 3;

        let layers = std::iter::successors(Some(Self::read(body)), Self::wrapped);
        layers.take(1 + MOST_GATEWAYS).collect()
    }

    pub(super) fn codes(&self) -> impl Iterator<Item = &str> {
        self.codes.iter().map(String::as_str)
    }

    /// Some gateways put the HTTP status that they mean in the code.
    pub(super) fn status_in_code(&self) -> Option<u16> {
        self.codes().filter_map(|code| code.parse().ok()).find(|code| (400..600).contains(code))
    }

    fn wrapped(&self) -> Option<Self> {
        if let Some(upstream) = &self.upstream {
            return Some(Self { is_quoted: self.is_quoted, ..Self::read(upstream) });
        }
        let inner = Self { is_quoted: true, ..Self::read(find_envelope(&self.message)?) };
        // An envelope without words is its own message, and wraps nothing.
        (inner.message != self.message).then_some(inner)
    }

    fn read(body: &str) -> Self {
        let root = Peek::new(body);
        let [root_type, root_id, in_start, in_delta] =
            root.get(["type", "request_id", "message", "delta"]);
        // `message_start` and `message_delta` can carry the failure one level down.
        let holder = [root, in_start, in_delta].into_iter().find(|it| reports_failure(*it));
        let [error, base_resp, description, message, msg, detail, code, success] =
            holder.unwrap_or(root).get([
                "error",
                "base_resp",
                "error_description",
                "message",
                "msg",
                "detail",
                "code",
                "success",
            ]);
        let [error_type, error_message, error_code, error_id, details, metadata] =
            error.get(["type", "message", "code", "request_id", "details", "metadata"]);
        let ([detail_code], [raw]) = (details.get(["error_code"]), metadata.get(["raw"]));
        let [status_code, status_msg] = failed_status(base_resp).unwrap_or_default();

        let words = [error_message, status_msg, description, error, message, msg, detail, root];
        let message = words.into_iter().find_map(Peek::text).unwrap_or_else(|| body.to_owned());
        let mut types = [error_type, error, root_type].into_iter().filter_map(short_text);
        let codes = [status_code, error_code, detail_code, code];
        let is_from_api = [error_type, error_message, error_code, status_code, description]
            .iter()
            .any(|member| !member.says_nothing())
            || root_type.as_str() == r#""error""#
            || (success.as_str() == "false" && !code.says_nothing());
        let raw = Some(raw).filter(|raw| !raw.says_nothing() && raw.as_str().len() <= MOST_WRAPPED);
        Self {
            error_type: types.find(|name| name != "error" && *name != message),
            request_id: short_text(root_id).or_else(|| short_text(error_id)),
            codes: codes.into_iter().filter_map(read_code).collect(),
            is_from_api,
            is_quoted: false,
            upstream: raw.map(|raw| raw.text().unwrap_or_else(|| raw.as_str().to_owned())),
            message,
        }
    }
}

/// Whether a JSON object is an error body, or has a failure beside its other members.
pub(super) fn reports_failure(object: Peek<'_>) -> bool {
    let [error, base_resp, kind, success] = object.get(["error", "base_resp", "type", "success"]);
    is_failure(error, base_resp) || kind.as_str() == r#""error""# || success.as_str() == "false"
}

/// Whether an `error` member or a `base_resp` member reports a failure.
pub(super) fn is_failure(error: Peek<'_>, base_resp: Peek<'_>) -> bool {
    !is_all_clear(error) || failed_status(base_resp).is_some()
}

/// Whether an `error` member says nothing, or nothing but that all is well.
pub(crate) fn is_all_clear(error: Peek<'_>) -> bool {
    let is_fine = |value: Peek<'_>| {
        let word = value.as_str().trim_matches('"');
        value.says_nothing()
            || ["0", "200", "ok", "success", "成功"].iter().any(|it| word.eq_ignore_ascii_case(it))
    };
    let mut are_all_fine = error.as_str().starts_with('{');
    error.for_each_child(|_, member| are_all_fine = are_all_fine && is_fine(member));
    are_all_fine || is_fine(error)
}

/// The first error envelope in a text that has other words around it.
pub(super) fn find_envelope(text: &str) -> Option<&str> {
    /// Each try may read the rest of the text.
    const MOST_TRIES: usize = 16;

    let mut rest = Some(text).filter(|text| text.len() <= MOST_WRAPPED)?;
    for _ in 0..MOST_TRIES {
        rest = &rest[rest.find('{')?..];
        let object = Peek::first_value(rest);
        if let Some(object) = object.filter(|object| reports_failure(*object))
            && ErrorBody::read(object.as_str()).is_from_api
        {
            return Some(object.as_str());
        }
        rest = &rest[object.map_or(1, |object| object.as_str().len())..];
    }
    None
}

/// The code and the words of a `base_resp` whose code is not 0, or the 200 of a gateway.
fn failed_status(base_resp: Peek<'_>) -> Option<[Peek<'_>; 2]> {
    let status @ [code, _] = base_resp.get(["status_code", "status_msg"]);
    (!code.says_nothing() && !matches!(code.counter(), Some(0 | 200))).then_some(status)
}

/// Vendors give codes as strings and as numbers.
fn read_code(code: Peek<'_>) -> Option<String> {
    let number =
        Some(code.as_str()).filter(|json| json.len() <= MOST_NAME && json.parse::<f64>().is_ok());
    number.map(str::to_owned).or_else(|| short_text(code))
}

fn short_text(value: Peek<'_>) -> Option<String> {
    Some(value).filter(|value| value.as_str().len() <= MOST_NAME)?.text()
}

/// The longest code, type or id, in bytes. A longer one is left in the body.
const MOST_NAME: usize = 1024;
/// The longest text that is searched for a wrapped error, in bytes. Each layer is a copy of it.
const MOST_WRAPPED: usize = 64 << 10;
