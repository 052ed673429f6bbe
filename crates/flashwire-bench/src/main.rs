//! Measures Flashwire and its peers side by side, and says which targets are met.

#![cfg_attr(not(feature = "clients"), allow(dead_code, reason = "only the clients' rows use it"))]

mod allocator;
#[cfg(feature = "clients")]
mod child;
#[cfg(feature = "clients")]
mod clients;
mod line;
#[cfg(feature = "clients")]
mod loopback;
mod options;
mod race;
mod report;
mod rows;

use std::env;

use anyhow::{Context, Result, ensure};

use crate::options::{Options, USAGE};
use crate::report::Report;
use crate::rows::ROWS;

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    if args.iter().any(|arg| arg == "--help" || arg == "-h") {
        println!("{USAGE}");
        return Ok(());
    }
    #[cfg(feature = "clients")]
    let _certificates = match &args[..] {
        [flag, play] if flag == "--serve" => {
            return loopback::server::serve(serde_json::from_str(play)?);
        }
        [flag, task] if flag == "--child" => {
            return serde_json::from_str::<child::Task>(task)?.run();
        }
        // SAFETY: no other thread has been started.
        _ => unsafe { loopback::prepare()? },
    };
    let options = Options::parse(args.into_iter())?;
    for wanted in &options.rows {
        let known = ROWS.iter().any(|(name, _)| name == wanted);
        ensure!(
            known,
            "there is no row {wanted}; those of whole clients need the `clients` feature"
        );
    }

    let mut report = Report::default();
    for &(name, measure) in ROWS {
        if options.rows.is_empty() || options.rows.iter().any(|wanted| wanted == name) {
            eprintln!("Row {name}");
            report.add(name, measure(&options).with_context(|| format!("row {name} failed"))?);
        }
    }
    println!("\n{}", report.table());
    options.write.map_or(Ok(()), |page| report.write(&page))
}
