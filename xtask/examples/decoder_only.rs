//! A gateway's bill for a stream, on the decoder alone.

use flashwire_decode::Meter;

const BODY: &str = r#"data: {"type":"message_start","message":{"usage":{"input_tokens":5}}}

data: {"type":"message_delta","delta":{"stop_reason":"end_turn"},"usage":{"output_tokens":7}}

"#;

fn main() -> Result<(), flashwire_decode::Error> {
    let mut meter = Meter::new();
    BODY.as_bytes().chunks(7).try_for_each(|chunk| meter.push_slice(chunk))?;
    assert_eq!(meter.finish()?.usage.total_tokens(), 12);
    Ok(())
}
