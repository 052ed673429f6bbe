//! The crates that read and write JSON, each with the free-form types that suit it best.

use anyhow::Result;
use serde::de::DeserializeOwned;
use serde::{Deserialize, Serialize};
use serde_json::value::RawValue;

pub trait JsonCrate: 'static {
    const NAME: &str;
    /// Free-form JSON inside a derived struct: as text, where the crate can keep it so.
    type Raw: DeserializeOwned + Serialize;
    /// A tool's input, once its deltas are joined.
    type Tree;

    fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T>;
    fn write(value: &impl Serialize) -> Result<String>;
    fn tree(text: &str) -> Result<Self::Tree>;
    /// For checking a tree, after the clock has stopped.
    fn to_value(tree: &Self::Tree) -> serde_json::Value;
}

/// Runs `$body` once for each crate, with `$json` as its type.
#[macro_export]
macro_rules! for_each_json_crate {
    ($json:ident => $body:expr) => {
        $crate::for_each_json_crate!($json => $body; SerdeJson, Sonic, Jiter)
    };
    ($json:ident => $body:expr; $($name:ident),*) => {{
        $({
            type $json = $crate::peers::json::$name;
            $body;
        })*
    }};
}

pub struct SerdeJson;

impl JsonCrate for SerdeJson {
    const NAME: &str = "serde_json";
    type Raw = Box<RawValue>;
    type Tree = serde_json::Value;

    #[inline]
    fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
        Ok(serde_json::from_str(text)?)
    }

    fn write(value: &impl Serialize) -> Result<String> {
        Ok(serde_json::to_string(value)?)
    }

    fn tree(text: &str) -> Result<Self::Tree> {
        Self::read(text)
    }

    fn to_value(tree: &Self::Tree) -> serde_json::Value {
        tree.clone()
    }
}

pub struct Sonic;

impl JsonCrate for Sonic {
    const NAME: &str = "sonic-rs";
    type Raw = sonic_rs::OwnedLazyValue;
    type Tree = sonic_rs::Value;

    #[inline]
    fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
        Ok(sonic_rs::from_str(text)?)
    }

    fn write(value: &impl Serialize) -> Result<String> {
        Ok(sonic_rs::to_string(value)?)
    }

    fn tree(text: &str) -> Result<Self::Tree> {
        Self::read(text)
    }

    fn to_value(tree: &Self::Tree) -> serde_json::Value {
        serde_json::to_value(tree).expect("a tree is JSON")
    }
}

pub struct Jiter;

impl JsonCrate for Jiter {
    const NAME: &str = "jiter";
    type Raw = serde_json::Value;
    type Tree = jiter::JsonValue<'static>;

    #[inline]
    fn read<'a, T: Deserialize<'a>>(text: &'a str) -> Result<T> {
        Ok(jiter::serde::from_str(text)?)
    }

    fn write(value: &impl Serialize) -> Result<String> {
        Ok(jiter::serde::to_string(value)?)
    }

    fn tree(text: &str) -> Result<Self::Tree> {
        Ok(jiter::JsonValue::parse_owned(text.as_bytes(), false, jiter::PartialMode::Off)?)
    }

    fn to_value(tree: &Self::Tree) -> serde_json::Value {
        use jiter::JsonValue::*;

        match tree {
            Null => serde_json::Value::Null,
            Bool(value) => (*value).into(),
            Int(value) => (*value).into(),
            Float(value) => (*value).into(),
            Str(text) => (**text).into(),
            Array(items) => items.iter().map(Self::to_value).collect(),
            Object(members) => {
                members.iter().map(|(name, it)| (&**name, Self::to_value(it))).collect()
            }
        }
    }
}
