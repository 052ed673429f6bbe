//! Runs the Rust snippets of the README and the manual as doctests.

macro_rules! pages {
    ($($name:ident: $path:literal,)*) => {$(
        #[cfg(doctest)]
        #[doc = include_str!(concat!("../../", $path))]
        mod $name {}
    )*};
}

pages! {
    readme: "README.md",
    agents: "docs/agents.md",
    bulk: "docs/bulk.md",
    errors: "docs/errors.md",
    gateways: "docs/gateways.md",
    limits: "docs/limits.md",
    long_runs: "docs/long-runs.md",
    pacing: "docs/pacing.md",
    providers: "docs/providers.md",
}
