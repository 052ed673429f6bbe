//! A question about a video, and a second one in the same conversation.
//!
//! `cargo run --example video -- [--live] [FILE]`

mod common;

use std::error::Error;

use flashwire::{Attachment, Block, Conversation, Effort, MINIMAX_M3_1_FLASH, Tools};
use flashwire_mock::Reply;

/// The first box of an MP4 file, which is all that the mock needs.
const STAND_IN: &[u8] = b"\0\0\0\x18ftypisom\0\0\x02\0isommp41";

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let (client, mock) = common::connect([
        Reply::text("A cat pushes a glass off a table."),
        Reply::text("A Matter of Gravity"),
    ])?;
    let video = match common::argument() {
        Some(path) => Attachment::from_path(path, client.provider().limits(MINIMAX_M3_1_FLASH))?,
        None if mock.is_some() => Attachment::from_bytes(STAND_IN)?,
        None => return Err("name a video file".into()),
    };

    let settings = client.provider().request(MINIMAX_M3_1_FLASH).effort(Effort::Low);
    let mut conversation = Conversation::new(settings)?;
    let questions: [Vec<Block>; 2] =
        [vec![video.fps(1.0).into(), "What happens?".into()], vec!["Give it a title.".into()]];
    for question in questions {
        conversation.push_user(question)?;
        let answer = client.run(&mut conversation, &Tools::new()).await?.answer()?;
        println!("{}", common::printable(&answer));
    }
    Ok(())
}
