//! Names that every server of the Messages protocol takes.

use std::collections::HashSet;

/// A distinct valid name for each. One that is valid already is never taken by another.
pub(crate) fn valid(names: Vec<String>) -> Vec<String> {
    let mut taken: HashSet<String> = names.iter().filter(|it| plain(it) == **it).cloned().collect();
    let rename = |name: String| {
        let plain = plain(&name);
        if plain == name || taken.insert(plain.clone()) {
            return plain;
        }
        let numbered = (2..).map(|number: u32| format!("{plain:.0$}_{number}", LONGEST - 11));
        let free = numbered.into_iter().find(|name| taken.insert(name.clone()));
        free.expect("there are more numbers than names")
    };
    names.into_iter().map(rename).collect()
}

fn plain(name: &str) -> String {
    let allowed = |c: char| if c.is_ascii_alphanumeric() || c == '-' { c } else { '_' };
    if name.is_empty() { "_".to_owned() } else { name.chars().map(allowed).take(LONGEST).collect() }
}

const LONGEST: usize = 64;
