use std::collections::BTreeMap;

use flashwire_protocol::Extra;
use serde_json::json;

#[test]
fn members_behave_as_a_sorted_map_at_any_size() {
    let (mut extra, mut model) = (Extra::new(), BTreeMap::new());
    for step in 0..40_000_u64 {
        let name = (step.wrapping_mul(0x9e37_79b9_7f4a_7c15) >> 52).to_string();
        // The set grows, then empties, then changes at a steady size.
        let removes = (10_000..30_000).contains(&step) || step % 5 == 0;
        let (ours, theirs) = if removes {
            (extra.remove(&name), model.remove(&name))
        } else {
            (extra.insert(&name, json!(step)), model.insert(name, step))
        };
        assert_eq!(ours.map(|old| old.deserialize_into().unwrap()), theirs);
        if step % 2500 == 0 {
            assert_eq!(extra.to_json(), serde_json::to_string(&model).unwrap());
            assert_eq!(extra.is_empty(), model.is_empty());
        }
    }
}
