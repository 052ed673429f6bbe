//! Errors, in each of the forms that servers give them.

use serde_json::json;

/// An error for the server to report. It converts into a [`Reply`](crate::Reply).
///
/// ```
/// # use flashwire_mock::{Envelope, Failure, Reply};
/// // MiniMax has reported an empty balance as a server error.
/// let broke: Reply = Failure::new(500, "insufficient balance").code(1008).into();
/// let hidden: Reply = Failure::new(200, "rate limit").code(1002).envelope(Envelope::BaseResp).into();
/// ```
#[derive(Clone, Debug)]
#[must_use]
pub struct Failure {
    pub(crate) status: u16,
    pub(crate) envelope: Envelope,
    message: String,
    code: Option<String>,
    error_type: Option<String>,
}

impl Failure {
    /// An error in MiniMax's envelope, whose `error.type` follows from the status.
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        let (envelope, message) = (Envelope::MiniMax, message.into());
        Self { status, envelope, message, code: None, error_type: None }
    }

    /// The 529 of a server that has too much to do.
    pub fn overloaded() -> Self {
        Self::new(529, "Overloaded")
    }

    /// Sets the form of the body.
    pub fn envelope(self, envelope: Envelope) -> Self {
        Self { envelope, ..self }
    }

    /// Sets the vendor's code, such as `1008` or `"key_expired"`.
    ///
    /// An envelope whose code is a number takes it only if it is one.
    pub fn code(self, code: impl ToString) -> Self {
        Self { code: Some(code.to_string()), ..self }
    }

    /// Sets `error.type`, in the envelopes that have one.
    pub fn error_type(self, error_type: impl Into<String>) -> Self {
        Self { error_type: Some(error_type.into()), ..self }
    }

    pub(crate) fn invalid_params(problem: impl std::fmt::Display) -> Self {
        Self::new(400, format!("invalid params, {problem}")).code(2013)
    }

    pub(crate) fn body(&self, request_id: &str) -> String {
        let Self { status, message, code, .. } = self;
        let kind = self.error_type.as_deref().unwrap_or(self.usual_type());
        let number = |otherwise| code.as_ref().and_then(|n| n.parse().ok()).unwrap_or(otherwise);
        let body = match self.envelope {
            Envelope::MiniMax => {
                let suffix = code.as_ref().map(|code| format!(" ({code})")).unwrap_or_default();
                let error = json!({"type": kind, "message": format!("{message}{suffix}")});
                json!({"type": "error", "error": error, "request_id": request_id})
            }
            Envelope::EvoLink => {
                let message = format!("{message} (request id: {request_id})");
                let mut error = json!({"message": message, "type": kind, "param": null});
                if let Some(code) = code {
                    error["code"] = json!(code);
                }
                json!({"error": error})
            }
            Envelope::EvoLinkNumeric => {
                json!({"error": {"code": number(*status), "message": message, "type": kind}})
            }
            Envelope::BaseResp => {
                json!({"base_resp": {"status_code": number(1000), "status_msg": message}})
            }
            Envelope::Files => json!({"success": false, "code": number(*status), "msg": message}),
            Envelope::Html => {
                let title =
                    format!("{status} {}", message.replace('&', "&amp;").replace('<', "&lt;"));
                return format!(
                    "<html>\n<head><title>{title}</title></head>\n<body><h1>{title}</h1></body>\n</html>\n"
                );
            }
        };
        body.to_string()
    }

    fn usual_type(&self) -> &'static str {
        match (self.status, self.envelope) {
            (401, _) => "authentication_error",
            (402, _) => "insufficient_quota_error",
            (403, _) => "permission_error",
            (404, _) => "not_found_error",
            (413, Envelope::MiniMax) => "request_too_large",
            (413, _) => "request_too_large_error",
            (429, _) => "rate_limit_error",
            (408 | 504 | 524, _) => "timeout_error",
            (400..500, _) => "invalid_request_error",
            (503 | 529, Envelope::MiniMax) | (529, _) => "overloaded_error",
            (_, Envelope::MiniMax) => "api_error",
            (502, _) => "upstream_error",
            (503, _) => "service_unavailable_error",
            _ => "internal_server_error",
        }
    }
}

/// The form of an error's body.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
#[non_exhaustive]
pub enum Envelope {
    /// MiniMax's and Anthropic's: `{"type":"error","error":{"type":..,"message":".. (CODE)"},"request_id":..}`.
    MiniMax,
    /// EvoLink's gateway: `{"error":{"code":"CODE","message":".. (request id: ..)","type":..}}`.
    EvoLink,
    /// EvoLink's other form: `{"error":{"code":429,"message":..,"type":..}}`. The code defaults to the status.
    EvoLinkNumeric,
    /// MiniMax's native form: `{"base_resp":{"status_code":CODE,"status_msg":..}}`. The code defaults to 1000.
    BaseResp,
    /// EvoLink's file service: `{"success":false,"code":400,"msg":..}`. The code defaults to the status.
    Files,
    /// The page of a proxy or a load balancer.
    Html,
}
