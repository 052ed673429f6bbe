//! What became of an attempt. Nothing else decides this.

use flashwire_protocol::ApiError;

use crate::error::Delivery;

/// How an attempt failed.
#[derive(Clone, Copy)]
pub(crate) enum Evidence<'a> {
    /// No response came.
    NoResponse { provably_unsent: bool },
    /// The server, or something in front of it, reported a failure: by this status, or inside a 200.
    Report { status: u16, report: &'a ApiError, shows_work: bool },
    /// A failure was reported inside a 200, and the response went on without showing work.
    UnfinishedReport,
    /// A successful response was cut, was malformed, or ran out a clock.
    BrokenReply { shows_work: bool },
}

/// The first arm that fits decides.
pub(crate) fn judge(evidence: Evidence<'_>) -> Delivery {
    match evidence {
        Evidence::Report { shows_work: true, .. } | Evidence::BrokenReply { shows_work: true } => {
            Delivery::Worked
        }
        Evidence::Report { report, .. } if report.shows_work() => Delivery::Worked,

        Evidence::NoResponse { provably_unsent: true } => Delivery::NotSent,
        // Cloudflare could not connect to the origin, or shake hands with it.
        Evidence::Report { status: 521 | 523 | 525 | 526, .. } => Delivery::NotSent,

        Evidence::NoResponse { .. } | Evidence::BrokenReply { .. } | Evidence::UnfinishedReport => {
            Delivery::Unknown
        }
        // Something stopped waiting for the model, which may well have gone on.
        Evidence::Report { status: 408 | 504 | 524, .. } => Delivery::Unknown,
        Evidence::Report { report, .. } if report.may_hide_work() => Delivery::Unknown,
        // A proxy answers like this when the API dies, also after it has read the request.
        Evidence::Report { status: status @ 500.., report, .. }
            if !matches!(status, 503 | 529) && !report.is_from_api() =>
        {
            Delivery::Unknown
        }

        Evidence::Report { .. } => Delivery::Refused,
    }
}

#[cfg(test)]
mod tests {
    use super::Delivery::*;
    use super::*;

    const PAGE: &str = "<html><title>Bad Gateway</title></html>";
    const API: &str = r#"{"type":"error","error":{"type":"api_error","message":"down"}}"#;
    const BUSY: &str = r#"{"type":"error","error":{"type":"overloaded_error","message":"busy"}}"#;

    #[test]
    fn a_report_is_judged_by_its_status_its_envelope_and_its_codes() {
        let cases = [
            (400, PAGE, Refused),
            (301, "", Refused),
            (429, PAGE, Refused),
            (499, "", Refused),
            (500, API, Refused),
            (502, API, Refused),
            (503, PAGE, Refused),
            (529, "", Refused),
            (200, BUSY, Refused),
            (200, r#"{"base_resp":{"status_code":1002,"status_msg":"rpm"}}"#, Refused),
            (521, PAGE, NotSent),
            (523, PAGE, NotSent),
            (525, API, NotSent),
            (526, "", NotSent),
            (500, "", Unknown),
            (502, PAGE, Unknown),
            (502, r#"{"message":"An invalid response was received from the upstream"}"#, Unknown),
            (520, PAGE, Unknown),
            (522, PAGE, Unknown),
            (408, API, Unknown),
            (504, BUSY, Unknown),
            (524, r#"{"error":{"message":"insufficient balance (1008)"}}"#, Unknown),
            (500, r#"{"error":{"type":"api_error","message":"timed out (1001)"}}"#, Unknown),
            (503, r#"{"error":{"code":"paid_outcome_unknown","message":"?"}}"#, Unknown),
            (200, r#"{"error":{"type":"timeout_error","message":"late"}}"#, Unknown),
            (200, r#"{"error":{"code":504,"type":"overloaded_error","message":"x"}}"#, Unknown),
            (500, r#"{"error":{"message":"output new_sensitive (1027)"}}"#, Unknown),
            (422, r#"{"error":{"message":"output new_sensitive (1027)"}}"#, Unknown),
            (400, r#"{"error":{"message":"max_tokens is too small (1027)"}}"#, Refused),
            (429, r#"{"error":{"message":"over the limit (1001)"}}"#, Refused),
            (400, r#"{"error":{"message":"unknown field: timeout"}}"#, Refused),
            (500, r#"{"error":{"type":"timeout_error","message":"slow (1002)"}}"#, Unknown),
            (500, r#"{"error":{"code":"read_response_body_failed","message":"x"}}"#, Unknown),
            (500, r#"{"error":{"type":"bad_response_body","message":"x"}}"#, Unknown),
            (500, r#"{"error":{"message":"upstream error: do request failed"}}"#, Unknown),
            (500, r#"{"error":{"message":"dial tcp 10.0.0.1:443: i/o timeout"}}"#, Refused),
            (200, r#"{"error":{"type":"api_error","message":"unexpected EOF"}}"#, Unknown),
            (502, r#"{"error":{"type":"upstream_error","message":"x"}}"#, Unknown),
            (200, r#"{"error":{"type":"upstream_error","message":"x"}}"#, Unknown),
            (429, r#"{"error":{"type":"upstream_error","message":"x"}}"#, Refused),
            (503, r#"{"error":{"type":"upstream_error","message":"x"}}"#, Refused),
            (502, r#"{"error":{"type":"upstream_error","code":1002}}"#, Refused),
            (502, r#"{"error":{"message":"x","metadata":{"raw":"<p>Bad Gateway"}}}"#, Unknown),
            (429, r#"{"error":{"message":"x","metadata":{"raw":"slow down"}}}"#, Refused),
            (502, r#"{"error":{"code":502,"metadata":{"raw":{"type":"error"}}}}"#, Refused),
            (503, "reset before headers. reset reason: connection termination", Unknown),
            (503, "reset before headers. reset reason: remote connection failure", Refused),
            (503, "reset before headers. reset reason: overflow", Refused),
            (503, "headers. retried and the latest reset reason: overflow", Unknown),
            (200, r#"{"base_resp":{"status_code":1027,"status_msg":"sensitive"}}"#, Worked),
        ];
        for (status, body, want) in cases {
            let report = &ApiError::new(Some(status), body);
            let judged = |shows_work| judge(Evidence::Report { status, report, shows_work });
            assert_eq!((judged(false), judged(true)), (want, Worked), "{status} {body}");
        }
    }

    #[test]
    fn without_a_report_only_proof_rules_out_a_charge() {
        let cases = [
            (Evidence::NoResponse { provably_unsent: true }, NotSent),
            (Evidence::NoResponse { provably_unsent: false }, Unknown),
            (Evidence::UnfinishedReport, Unknown),
            (Evidence::BrokenReply { shows_work: false }, Unknown),
            (Evidence::BrokenReply { shows_work: true }, Worked),
        ];
        for (evidence, want) in cases {
            assert_eq!(judge(evidence), want);
        }
    }
}
