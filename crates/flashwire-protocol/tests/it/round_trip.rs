use flashwire_protocol::{Event, Message, Request};
use proptest::prelude::*;
use proptest::test_runner::RngSeed;
use serde_json::{Value, json};

use crate::value;

fn text() -> impl Strategy<Value = String> {
    prop_oneof![
        "[a-c\"\\\\\n\t\u{0}\u{1f}\u{7f} é🦀]{0,24}",
        "[a-z\"\\\\\u{0}-\u{1f}é]{100,300}",
        any::<String>()
    ]
}

fn any_json() -> impl Strategy<Value = Value> {
    let leaf = prop_oneof![
        Just(Value::Null),
        any::<bool>().prop_map(Value::from),
        any::<i64>().prop_map(Value::from),
        text().prop_map(Value::from),
    ];
    leaf.prop_recursive(3, 12, 3, |inner| {
        prop_oneof![
            prop::collection::vec(inner.clone(), 0..3).prop_map(Value::from),
            prop::collection::vec((text(), inner), 0..3).prop_map(Value::from_iter),
        ]
    })
}

fn with_unknown_members(object: impl Strategy<Value = Value>) -> impl Strategy<Value = Value> {
    (object, prop::collection::vec((text(), any_json()), 0..2)).prop_map(|(mut object, members)| {
        for (name, member) in members {
            object[format!("x{name}")] = member;
        }
        object
    })
}

fn block() -> impl Strategy<Value = Value> {
    let leaf = with_unknown_members(prop_oneof![
        text().prop_map(|text| json!({"type": "text", "text": text})),
        (text(), prop::option::of(text())).prop_map(
            |(text, seal)| json!({"type": "thinking", "thinking": text, "signature": seal})
        ),
        any_json()
            .prop_map(|input| json!({"type": "tool_use", "id": "c", "name": "t", "input": input})),
        (text(), 1..20_u8).prop_map(|(data, quarters)| {
            let fps = f64::from(quarters) / 4.0;
            json!({"type": "video", "source": {"type": "base64", "data": data, "fps": fps}})
        }),
        (text(), any_json())
            .prop_map(|(kind, text)| json!({"type": format!("x{kind}"), "text": text})),
    ]);
    leaf.prop_recursive(2, 6, 3, |inner| {
        prop::collection::vec(inner, 0..3).prop_map(
            |blocks| json!({"type": "tool_result", "tool_use_id": "c", "content": blocks}),
        )
    })
}

fn blocks() -> impl Strategy<Value = Value> {
    prop::collection::vec(block(), 0..4).prop_map(Value::from)
}

fn request() -> impl Strategy<Value = Value> {
    let content = prop_oneof![text().prop_map(Value::from), blocks()];
    let turn =
        (text(), content).prop_map(|(role, content)| json!({"role": role, "content": content}));
    let turns = prop::collection::vec(with_unknown_members(turn), 0..3);
    with_unknown_members((text(), turns, any::<Option<u64>>()).prop_map(
        |(model, turns, most)| json!({"model": model, "messages": turns, "max_tokens": most}),
    ))
}

proptest! {
    #![proptest_config(ProptestConfig {
        cases: 200,
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..ProptestConfig::default()
    })]

    #[test]
    fn requests_come_back_as_they_were(wanted in request()) {
        for text in [wanted.to_string(), format!("{wanted:#}")] {
            let request = Request::from_json(&text).unwrap();
            let written = request.to_json();
            prop_assert_eq!(&value(&written), &wanted);
            prop_assert_eq!(&serde_json::to_string(&request).unwrap(), &written);
            prop_assert_eq!(Request::from_json(&written).unwrap(), request);
        }
    }

    #[test]
    fn a_messages_events_come_back_as_they_were(content in blocks(), delta_len in 0..20_usize) {
        let message = Message::from_json(&json!({"content": content}).to_string()).unwrap();
        let events = message.to_events(delta_len);
        for event in &events {
            let text = event.to_json();
            prop_assert_eq!(&Event::from_json(&text).unwrap(), event);
            prop_assert_eq!(&serde_json::from_str::<Event<'_>>(&text).unwrap(), event);
        }
        prop_assert_eq!(events.iter().filter_map(Event::text).collect::<String>(), message.text());
        prop_assert_eq!(events.iter().filter_map(Event::thinking).collect::<String>(), message.thinking());
    }
}
