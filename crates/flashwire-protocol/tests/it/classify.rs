use flashwire_protocol::ErrorKind::*;
use flashwire_protocol::{ApiError, ErrorKind};
use serde_json::{Value, json};

fn typed(kind: &str, words: &str) -> Value {
    json!({"type": "error", "error": {"type": kind, "message": words}})
}

fn coded(code: impl Into<Value>) -> Value {
    json!({"error": {"code": code.into(), "type": "new_api_error", "message": "no"}})
}

#[test]
fn code_comes_before_wording_before_type_before_status() {
    let spend_cap = json!({"error": {"type": "rate_limit_error", "details": {"error_code": "enforced_spend_limit_reached"}}});
    let cases: &[(u16, Value, ErrorKind)] = &[
        (500, typed("api_error", "insufficient balance (1008)"), Quota),
        (500, typed("api_error", "x (1026) (request id: a) (request id: b)"), ContentFilter),
        (500, typed("api_error", "insufficient balance check failed (1033)"), Server),
        (
            400,
            typed("invalid_request_error", "context window exceeds limit (2013)"),
            ContextOverflow,
        ),
        (400, typed("invalid_request_error", "got (1008) items, wanted (2048)"), InvalidRequest),
        (400, typed("invalid_request_error", "Your credit balance is too low"), Quota),
        (502, typed("upstream_error", "load balancer: context deadline exceeded"), Server),
        (429, typed("rate_limit_error", "reduce the prompt length"), RateLimit),
        (429, typed("rate_limit_error", "rate limit for long context window requests"), RateLimit),
        (500, typed("api_error", "failed to allocate context window"), Server),
        (500, typed("api_error", "maximum context length exceeded"), ContextOverflow),
        (401, typed("invalid_request_error", "Incorrect API key"), Authentication),
        (500, typed("overloaded_error", "busy"), Overloaded),
        (500, typed("invalid_request_error", "bad"), InvalidRequest),
        (404, typed("invalid_request_error", "no such path"), NotFound),
        (504, typed("api_error", "upstream"), Timeout),
        (429, spend_cap, Quota),
        (403, coded("KEY_QUOTA_EXHAUSTED"), Quota),
        (400, coded("moderation_blocked"), ContentFilter),
        (500, coded("channel:no_key"), Overloaded),
        (403, coded("unknown_error"), Permission),
        (200, coded(429), RateLimit),
        (200, coded("2049"), Authentication),
        (200, json!({"base_resp": {"status_code": 1001, "status_msg": "late"}}), Timeout),
        (200, json!({"base_resp": {"status_code": 9999}}), Server),
        (200, json!({"success": false, "code": 413, "msg": "big"}), TooLarge),
        (401, json!({"error": "invalid_token", "error_description": "expired"}), Authentication),
    ];
    for (status, body, kind) in cases {
        assert_eq!(
            ApiError::new(Some(*status), &body.to_string()).kind(),
            *kind,
            "{status} {body}"
        );
    }
}

#[test]
fn a_body_that_says_nothing_leaves_it_to_the_status() {
    let cases = [
        (307, Config),
        (402, Quota),
        (408, Timeout),
        (418, InvalidRequest),
        (502, Server),
        (503, Overloaded),
        (524, Timeout),
        (529, Overloaded),
    ];
    for (status, kind) in cases {
        for body in ["", "<html>no</html>", "[1]", "{\"error\":"] {
            let error = ApiError::new(Some(status), body);
            assert_eq!((error.kind(), error.message()), (kind, body));
        }
    }
}

#[test]
fn a_code_is_found_in_a_body_that_cannot_be_parsed() {
    for body in [
        r#"{"error":{"message":"x\ud83e (1027)"}}"#,
        r#"{"error":{"message":"x (1027) (request id: r)","ty"#,
        "event: error\ndata: {\"error\":{\"message\":\"x (1027)\"}}\n\n",
    ] {
        assert_eq!(ApiError::new(Some(500), body).kind(), ContentFilter, "{body}");
    }
}

#[test]
fn all_of_the_evidence_stays_readable() {
    let words = format!("{} (2013) (request id: r1)", "é".repeat(2000));
    let error = ApiError::new(Some(500), &typed("api_error", &words).to_string());
    assert_eq!(
        (error.status(), error.code(), error.error_type(), error.request_id()),
        (Some(500), Some("2013"), Some("api_error"), Some("r1"))
    );
    assert_eq!((error.message(), error.to_string()), (&*words, "é".repeat(1000)));
}

#[test]
fn a_successful_body_is_no_failure() {
    for body in [r#"{"error":null,"base_resp":{"status_code":0}}"#, r#"{"success":true}"#, "text"] {
        assert_eq!(ApiError::in_body(body), None);
    }
    for body in
        [r#"{"error":"no"}"#, r#"{"base_resp":{"status_code":"1008"}}"#, r#"{"success":false}"#]
    {
        assert!(ApiError::in_body(body).is_some(), "{body}");
    }
}
