//! A proxy's rewrite of a request, on the protocol crate alone.

use flashwire_protocol::{ModelLimits, Request};

fn main() -> Result<(), Box<dyn std::error::Error>> {
    let sent = r#"{"model":"m","messages":[{"role":"user","content":"Hi"}],"future":1.50}"#;
    let request = Request::from_json(sent)?.max_tokens(100);
    request.check(&ModelLimits::MINIMAX_M3_1_FLASH)?;
    assert_eq!(request.to_json(), sent.replace(r#""messages""#, r#""max_tokens":100,"messages""#));
    Ok(())
}
