use flashwire::{Block, ErrorKind};
use flashwire_mock::{Mock, Reply};

use crate::support::{client, frames, hello, rich_message};

#[tokio::test]
async fn a_cut_at_any_byte_gives_the_whole_message_or_exactly_what_had_arrived() {
    let whole = rich_message();
    let frames = frames(&whole);
    let body = frames.concat();
    let mock = Mock::builder().record(false).start().unwrap();
    let client = client(&mock);

    for cut in 0..=body.len() {
        mock.push(Reply::raw(body.clone()).cut_after(cut));
        let outcome = client.send(&hello()).await;
        assert_eq!(mock.request_count(), cut + 1, "sent twice at byte {cut}");
        if cut == body.len() {
            assert_eq!(*outcome.unwrap(), whole);
            continue;
        }
        let error = outcome.unwrap_err();
        assert_eq!(error.kind(), ErrorKind::Truncated, "at byte {cut}: {error}");

        let arrived = &whole.to_events(8)
            [..body.as_bytes()[..cut].windows(2).filter(|pair| pair == b"\n\n").count()];
        let count = |kind| arrived.iter().filter(|event| event.kind() == kind).count();
        assert_eq!(error.partial().is_some(), !arrived.is_empty(), "at byte {cut}");
        let Some(partial) = error.partial() else { continue };
        assert_eq!(partial.content.len(), count("content_block_start"));
        assert_eq!(
            partial.text(),
            arrived.iter().filter_map(|event| event.text()).collect::<String>()
        );
        assert_eq!(
            partial.thinking(),
            arrived.iter().filter_map(|event| event.thinking()).collect::<String>()
        );
        assert_eq!(
            partial.usage.output_tokens == whole.usage.output_tokens,
            count("message_delta") == 1
        );
        match partial.content.get(2) {
            Some(call) if count("content_block_stop") == 3 => assert_eq!(*call, whole.content[2]),
            Some(call) => {
                assert!(matches!(call, Block::IncompleteToolUse(_)), "at byte {cut}: {call:?}")
            }
            None => {}
        }
    }
}
