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
        (429, typed("invalid_request_error", "over 20,000 tokens a minute"), RateLimit),
        (402, typed("invalid_request_error", "pay"), Quota),
        (400, typed("invalid_request_error", "below the minimum (1024)"), InvalidRequest),
        (403, typed("permission_error", "no such group (1001)"), Permission),
        (200, typed("invalid_request_error", "below the minimum (1024)"), InvalidRequest),
        (400, typed("invalid_request_error", "empty content in messages[1004]"), InvalidRequest),
        (400, typed("x", "Range of input length should be [1, 200000]"), ContextOverflow),
        (400, typed("x", "The input token count (9) exceeds the maximum (8)"), ContextOverflow),
        (400, typed("x", "thinking budget exceeds max_tokens"), InvalidRequest),
        (400, typed("x", "max_tokens must exceed thinking.budget_tokens"), InvalidRequest),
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

    let start = "é".repeat(990);
    assert_eq!(ApiError::new(None, &format!("{start}sk-0123+456789")).to_string(), start);
}

#[test]
fn a_successful_body_is_no_failure() {
    for body in [r#"{"base_resp":{"status_code":"0"}}"#, r#"{"success":true}"#, "text"] {
        assert_eq!(ApiError::in_body(body), None);
    }
    assert_eq!(ApiError::in_body(r#"{"base_resp":{"status_code":200}}"#), None);
    assert!(ApiError::in_body(r#"{"error":{"code":0,"message":"no success"}}"#).is_some());
    let fine = r#"{"code":0,"message":"Success"}"#;
    for nothing in ["null", "false", r#""""#, "{ }", "[]", r#"{"type":"","param":null}"#, fine] {
        assert_eq!(ApiError::in_body(&format!(r#"{{"error":{nothing}}}"#)), None);
        assert!(ApiError::in_body(&format!(r#"{{"type":"error","error":{nothing}}}"#)).is_some());
    }
    for body in
        [r#"{"error":"no"}"#, r#"{"base_resp":{"status_code":"1008"}}"#, r#"{"success":false}"#]
    {
        assert!(ApiError::in_body(body).is_some(), "{body}");
    }
}

#[test]
fn a_used_up_allowance_is_quota_and_a_rate_limit_never_is() {
    let allowances = [
        "You have reached your specified API usage limits.",
        "You've reached your usage limit for this billing cycle.",
        "Budget has been exceeded! Current cost: 11.0, Max budget: 10.0",
        "429 Too Many Requests: weekly limit reached",
        "This request would exceed your monthly spend cap",
        "Key limit exceeded (total limit)",
        "This request requires more credits, or fewer max_tokens",
        "You exceeded your current quota, please check your plan and billing details",
        "All accounts have exhausted their quota",
        "token quota is not enough",
        "预扣费额度失败, 用户剩余额度: ＄0.10",
        "已达到 5 小时的使用上限。",
        "该令牌额度已用尽",
        "该 API 已达今日调用次数限额",
    ];
    let rate_limits = [
        "This request would exceed your organization's rate limit of 20,000 input tokens per minute",
        "Rate limit reached on tokens per min (TPM). Add credits to raise it",
        "You exceeded your current quota. Please retry in 20.5s.",
        "Quota exceeded for metric GenerateRequestsPerMinutePerProject",
        "Resource has been exhausted (e.g. check quota).",
        "Allocated quota exceeded, please increase your quota limit.",
        "Exceeded the token rate limit of your tier. Retry after 6 seconds, or ask for more quota",
        "Usage limit exceeded: 5 concurrent requests",
        "Too many tokens, please wait before trying again.",
        "您当前使用该 API 的并发数过高，已达到限额",
        "您已达到请求数限额：1分钟内最多请求10次",
        "请求频率超过套餐限制",
    ];
    let kind = |status, words| ApiError::new(Some(status), &typed("x", words).to_string()).kind();
    for words in allowances {
        assert_eq!([400, 403, 429].map(|status| kind(status, words)), [Quota; 3], "{words}");
    }
    for words in rate_limits {
        assert_eq!(kind(429, words), RateLimit, "{words}");
    }
}

#[test]
fn a_wrapped_error_is_classified_and_shown() {
    let quoting = |inner: Value| json!({"error": {"message": format!("[x] {{: {inner} (again)")}});
    let raw = |raw: Value| json!({"error": {"message": "Provider returned error", "metadata": {"raw": raw}}});
    let busy = || typed("overloaded_error", "busy");
    let cases = [
        (429, quoting(typed("rate_limit_error", "no (2056)")), Quota, "no (2056)", true),
        (500, quoting(quoting(busy())), Overloaded, "busy", true),
        (
            500,
            quoting(json!({"error": {"code": 400, "message": "no"}})),
            InvalidRequest,
            "no",
            true,
        ),
        (400, quoting(busy()), InvalidRequest, "busy", false),
        (500, raw(busy().to_string().into()), Overloaded, "busy", false),
        (500, raw(busy()), Overloaded, "busy", false),
        (400, raw("prompt is too long".into()), ContextOverflow, "prompt is too long", true),
        (
            400,
            typed("x", r#"bad: {"error":"mine"}"#),
            InvalidRequest,
            r#"bad: {"error":"mine"}"#,
            false,
        ),
    ];
    for (status, body, kind, words, is_guess) in cases {
        let error = ApiError::new(Some(status), &body.to_string());
        assert_eq!((error.kind(), error.message(), error.is_guess()), (kind, words, is_guess));
    }
}

#[test]
fn a_kind_is_a_guess_only_if_nothing_but_the_message_gives_it() {
    let unknown = json!({"error": {"code": "paid_outcome_unknown", "message": "x (1027)"}});
    let cases: [(_, _, _, &[&str]); 7] = [
        (500, typed("api_error", "insufficient balance (1008)"), true, &["1008"]),
        (400, typed("x", "insufficient balance"), true, &[]),
        (402, typed("x", "insufficient balance (1008)"), false, &["1008"]),
        (400, typed("x", "below the minimum (1001)"), false, &[]),
        (403, coded("key_quota_exhausted"), false, &["key_quota_exhausted"]),
        (500, unknown, false, &["paid_outcome_unknown", "1027"]),
        (500, json!({"error": {"code": "x", "message": "no (1004)"}}), true, &["1004", "x"]),
    ];
    for (status, body, is_guess, codes) in cases {
        let error = ApiError::new(Some(status), &body.to_string());
        assert_eq!((error.is_guess(), &*error.codes().collect::<Vec<_>>()), (is_guess, codes));
    }
}

#[test]
fn only_an_envelope_is_from_the_api() {
    let cases = [
        (r#"{"type":"error","error":{"type":"api_error","message":"x"}}"#, true),
        (r#"{"error":{"message":"x"}}"#, true),
        (r#"{"base_resp":{"status_code":1000}}"#, true),
        (r#"{"success":false,"code":500,"msg":"x"}"#, true),
        (r#"{"error":"server_error","error_description":"x"}"#, true),
        ("event: error\ndata: {\"error\":{\"message\":\"x\"}}\n\n", true),
        (r#"{"message":"An invalid response was received from the upstream server"}"#, false),
        (r#"{"status":502,"error":"Bad Gateway"}"#, false),
        (r#"{"error":{}}"#, false),
        (r#"<pre>{"error":{"message":"x"}}</pre>"#, false),
        ("", false),
    ];
    for (body, wanted) in cases {
        assert_eq!(ApiError::new(Some(502), body).is_from_api(), wanted, "{body}");
    }
}

#[test]
fn an_error_that_is_written_is_read_as_the_same_kind() {
    use ErrorKind::*;
    use flashwire_protocol::{ErrorReply, Event};

    let words = "a \"reason\"\n\ndata: {}";
    let same = [
        (InvalidRequest, 400),
        (ContextOverflow, 400),
        (ContentFilter, 400),
        (Authentication, 401),
        (Quota, 402),
        (Permission, 403),
        (NotFound, 404),
        (TooLarge, 413),
        (RateLimit, 429),
        (Server, 500),
        (Timeout, 504),
        (Overloaded, 529),
    ];
    let others = [(Connect, 502, Server), (Truncated, 502, Server), (Config, 500, Server)];
    for (kind, status, read_as) in
        same.map(|(it, status)| (it, status, it)).into_iter().chain(others)
    {
        let reply = ErrorReply::new(kind, words).request_id("r1");
        let body = ApiError::new(Some(reply.status()), &reply.to_json());
        assert_eq!((reply.status(), body.kind(), body.is_guess()), (status, read_as, false));
        assert_eq!((body.message(), body.request_id()), (words, Some("r1")));
        assert_eq!(ErrorReply::from(&body).to_json(), reply.to_json());

        let frame = reply.to_frame();
        let event = Event::from_json(frame.strip_prefix("event: error\ndata: ").unwrap()).unwrap();
        assert!(matches!(event, Event::Error(error) if error.kind() == read_as));
    }
}
