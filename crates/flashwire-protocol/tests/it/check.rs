use flashwire_protocol::{
    Block, Data, Effort, ModelLimits, Request, Source, ThinkingMode, Tool, ToolMode, Turn,
};
use serde_json::json;

const FLASH: ModelLimits = ModelLimits::MINIMAX_M3_1_FLASH;

fn hello() -> Request {
    Request::new("m").user("Hello")
}

fn image(bytes: usize) -> Block {
    Block::image(Source::base64("image/png", Data::from_bytes(vec![0; bytes])))
}

#[test]
fn a_models_limits_name_the_field_and_bind_only_that_model() {
    let video = |fps| Block::video(Source::url("u").fps(fps));
    let tool = |name: &str| Tool::new(name, "", json!({}));
    let call = Block::tool_use("c", "t", json!({}));
    let cases = [
        (hello().max_tokens(0), "max_tokens"),
        (hello().max_tokens(524_289), "max_tokens"),
        (hello().temperature(2.01), "temperature"),
        (hello().top_p(-0.1), "top_p"),
        (hello().thinking(ThinkingMode::Disabled), "thinking.type"),
        (hello().tool_choice(ToolMode::Any), "tool_choice.type"),
        (hello().effort(Effort::from("none")), "output_config.effort"),
        (hello().tool(tool("a-Z_9")).tool(tool("files.read")), "tools[1].name"),
        (hello().tool(tool("")), "tools[0].name"),
        (hello().tool(tool(&"a".repeat(65))), "tools[0].name"),
        (hello().user(video(0.1)), "messages[1].content[0].source.fps"),
        (hello().user(image((10 << 20) + 1)), "messages[1].content[0].source.data"),
        (
            hello().assistant(call).user(Block::tool_result("c", video(6.0))),
            "messages[2].content[0].content[0].source.fps",
        ),
    ];
    for (request, field) in cases {
        assert_eq!(request.check(&FLASH).unwrap_err().field(), field);
        assert_eq!(request.check(&ModelLimits::NONE), Ok(()));
    }
    let edges = hello().max_tokens(524_288).temperature(2.0).top_p(0.0).effort(Effort::XHigh);
    assert_eq!(edges.user([video(0.2), video(5.0), image(10 << 20)]).check(&FLASH), Ok(()));
    assert!(FLASH.check_body(64 << 20).is_ok() && FLASH.check_body((64 << 20) + 1).is_err());
}

#[test]
fn no_server_takes_no_turns_or_a_number_that_json_lacks() {
    for (request, field) in [
        (Request::new("m"), "messages"),
        (hello().temperature(f64::NAN), "temperature"),
        (hello().top_p(f64::INFINITY), "top_p"),
    ] {
        assert_eq!(request.check(&ModelLimits::NONE).unwrap_err().field(), field);
    }
}

#[test]
fn a_text_document_from_bytes_is_sent_as_text() {
    let request = |bytes: &'static [u8]| {
        let mut source = Source::text("");
        let Source::Text(inline) = &mut source else { panic!() };
        inline.data = Data::from_bytes(bytes);
        hello().user(Block::document(source))
    };
    let good = request("é\n".as_bytes());
    let sent: Vec<u8> = good.encode(&good.extra).chunks().flatten().collect();
    assert!(good.to_json().contains(r#""data":"é\n""#) && sent == good.to_json().as_bytes());
    assert_eq!(good.check(&ModelLimits::NONE), Ok(()));
    let error = request(b"\xe9").check(&ModelLimits::NONE).unwrap_err();
    assert_eq!(error.field(), "messages[1].content[0].source.data");
}

#[test]
fn calls_and_results_must_pair_up() {
    let calls = |ids: &str| {
        let call = |id: char| Block::tool_use(format!("id-{id}"), "t", json!({}));
        Turn::assistant(ids.chars().map(call).collect::<Vec<_>>())
    };
    let results = |ids: &str| {
        let result = |id: char| Block::tool_result(format!("id-{id}"), "ok");
        Turn::user(ids.chars().map(result).collect::<Vec<_>>())
    };
    let cut = Turn::assistant(Block::incomplete_tool_use("id-z".into(), "t".into(), "{".into()));
    let cases = [
        (vec![calls("ab")], None),
        (vec![calls("ab"), results("ba")], None),
        (vec![calls("ab"), results("a"), results("b"), Turn::user("and?")], None),
        (vec![calls("a"), calls("b"), results("ab"), calls("a"), results("a")], None),
        (vec![calls("ab"), results("a")], Some("id-b")),
        (vec![calls("a"), Turn::assistant("so")], Some("id-a")),
        (vec![calls("a"), Turn::user("no"), Turn::assistant("so"), results("a")], Some("id-a")),
        (vec![calls("a"), results("a"), calls("a"), Turn::user("no")], Some("id-a")),
        (vec![calls("a"), results("ax")], Some("id-x")),
        (vec![cut], Some("id-z")),
    ];
    for (turns, culprit) in cases {
        let mut request = hello();
        request.messages.extend(turns);
        match (request.check(&ModelLimits::NONE), culprit) {
            (Ok(()), None) => {}
            (Err(error), Some(id)) if error.to_string().contains(id) => {}
            (outcome, _) => panic!("{outcome:?} for {}", request.to_json()),
        }
    }
}
