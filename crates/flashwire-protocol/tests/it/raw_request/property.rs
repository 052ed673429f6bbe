//! What must hold of a raw request for any input. The `raw_request` fuzz target runs this too.

use std::fmt;

use flashwire_protocol::RawRequest;
use serde::de::{Deserializer, MapAccess, Visitor};
use serde_json::value::RawValue;

type Members = Vec<(String, String)>;

/// The verdict and the members are serde_json's, before and after the edits that `edits` stand for.
pub(crate) fn agrees_with_serde_json(body: &[u8], edits: &[u8]) {
    let (mut request, mut wanted) = match (RawRequest::parse(body.to_vec()), members(body)) {
        (Ok(request), Some(wanted)) if is_acceptable(&wanted) => (request, wanted),
        (Err(error), Some(wanted)) => {
            return assert!(error.is_past_limit() || !is_acceptable(&wanted));
        }
        (Err(_), None) => return,
        // serde_json refuses half of a surrogate pair in a name.
        (Ok(request), _) => return assert!(request.names().any(|name| name.contains('\u{fffd}'))),
    };
    assert_eq!(request.pieces(), [body]);

    for &edit in edits {
        let names = wanted.iter().map(|(name, _)| &**name).chain(["model", "Model", "new \"\n"]);
        let name = names.cycle().nth(usize::from(edit / 2)).unwrap().to_owned();
        let same = wanted.iter().position(|(it, _)| folded(it) == folded(&name));
        let value = format!("\"{edit}\"");
        if edit % 2 == 0 {
            assert_eq!(request.remove(&name), same.map(|at| wanted.remove(at)).is_some());
            continue;
        }
        request.set(&name, edit.to_string());
        match same {
            Some(at) if wanted[at].0 == name => wanted[at].1 = value,
            _ => {
                same.map(|at| wanted.remove(at));
                wanted.push((name, value));
            }
        }
    }

    let edited = request.pieces().concat();
    assert_eq!(members(&edited).as_ref(), Some(&wanted));
    assert_eq!(request.encode().chunks().collect::<Vec<_>>().concat(), edited);
    assert_eq!([request.length(), request.encode().length()], [edited.len() as u64; 2]);
    assert!(request.pieces().len() <= 1 + 4 * edits.len());
    assert!(request.names().eq(wanted.iter().map(|(name, _)| name)));
    assert!(wanted.iter().all(|(name, value)| request.get(name) == Some(value)));
    let model = serde_json::from_str::<Option<String>>(request.get("model").unwrap_or("null"));
    assert!(model.map_or(true, |model| model.unwrap_or_default() == request.model()));
}

fn is_acceptable(members: &Members) -> bool {
    let names: std::collections::BTreeSet<_> =
        members.iter().map(|(name, _)| folded(name)).collect();
    names.len() == members.len()
        && members.iter().all(|(name, value)| match &**name {
            "model" => value == "null" || value.starts_with('"'),
            "stream" => matches!(&**value, "null" | "true" | "false"),
            other => !matches!(&*folded(other), "model" | "stream"),
        })
}

fn folded(name: &str) -> String {
    name.to_ascii_lowercase().replace('\u{17f}', "s").replace('\u{212a}', "k")
}

fn members(body: &[u8]) -> Option<Members> {
    struct InOrder;

    impl<'a> Visitor<'a> for InOrder {
        type Value = Members;

        fn expecting(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
            f.write_str("an object")
        }

        fn visit_map<A: MapAccess<'a>>(self, mut map: A) -> Result<Members, A::Error> {
            let mut members = Vec::new();
            while let Some((name, value)) = map.next_entry::<String, &RawValue>()? {
                members.push((name, value.get().to_owned()));
            }
            Ok(members)
        }
    }

    let mut json = serde_json::Deserializer::from_str(str::from_utf8(body).ok()?);
    let members = json.deserialize_map(InOrder).ok()?;
    json.end().ok().map(|()| members)
}
