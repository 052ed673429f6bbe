//! An agent that takes 2,000 tool turns in a window of 32,000 tokens. It needs no key: two mocks
//! play the providers, and make trouble. Afterwards it checks its own record against theirs.
//!
//! Run it with `cargo run --release --example long_agent`.

mod providers;

use std::collections::{BTreeMap, HashSet};
use std::error::Error;
use std::sync::Mutex;
use std::sync::atomic::{AtomicU32, Ordering::Relaxed};
use std::time::Instant;

use flashwire::{Call, Compaction, Conversation, Outcome, Request, RunEvent, Session, Tools};

use self::providers::{FIRST_MODEL, Providers, RAMBLING, SECOND_MODEL, STEPS, WINDOW};

#[tokio::main]
async fn main() -> Result<(), Box<dyn Error>> {
    let providers = Providers::start()?;
    let tools = Tools::with_state(Workshop::default()).add("work", "Does one step", work);
    let folder = tempfile::tempdir()?;
    let mut session = Session::open(folder.path().join("agent.json"))?;
    let task = Request::new(FIRST_MODEL).system("Work step by step.").user("Do all the steps.");
    session.save(&Conversation::new(task)?)?;

    let mut log = Log::default();
    let conversation = loop {
        // Each run starts from the file, as it would after a restart.
        let mut conversation = session.load()?.ok_or("the file is gone")?;
        let run = (providers.first.run(&mut conversation, &tools))
            .compact(Compaction::default().window(WINDOW))
            .failover(&providers.second, SECOND_MODEL)
            .repeat_broken(3)
            .max_turns(150)
            .on_commit(|conversation| session.save(conversation));
        let control = run.control();
        let run = run.on_event(|event| {
            match &event {
                RunEvent::Stream(event) if event.text() == Some(RAMBLING) => control.interrupt(),
                RunEvent::CallFinished(call, _) => {
                    tools.state().committed.lock().unwrap().insert(call.id.clone());
                    if call.input.as_str().ends_with("00}") {
                        control.steer("Good. Keep going.").expect("the run is under way");
                    }
                }
                _ => {}
            }
            log.count(&event);
        });
        let outcome = run.await?;
        log.runs += 1;
        match outcome {
            Outcome::Interrupted => {
                conversation.push_user("Stop musing, and do the next step.")?;
                session.save(&conversation)?;
            }
            Outcome::TurnLimit => {}
            _ => break conversation,
        }
    };

    println!("{}", conversation.answer()?);
    log.print();
    providers.check(conversation.ledger())?;
    let repeated = tools.state().repeated.load(Relaxed);
    println!("{repeated} committed calls ran twice");
    if repeated == 0 { Ok(()) } else { Err("a call was repeated".into()) }
}

#[derive(Default)]
struct Workshop {
    committed: Mutex<HashSet<String>>,
    repeated: AtomicU32,
}

#[derive(serde::Deserialize, schemars::JsonSchema)]
struct Job {
    plan: String,
    step: u64,
}

async fn work(call: Call<Workshop>, job: Job) -> String {
    let is_repeated = call.state.committed.lock().unwrap().contains(&call.id);
    call.state.repeated.fetch_add(is_repeated.into(), Relaxed);
    let lines = job.plan.len() * job.step as usize % 61;
    format!("Step {} is done.\n{}", job.step, "A line of the step's output.\n".repeat(lines))
}

#[derive(Default)]
struct Log {
    runs: u32,
    events: BTreeMap<&'static str, u64>,
    /// When each quarter of the steps began or ended, with the process's memory then.
    marks: Vec<(Instant, String)>,
}

impl Log {
    fn count(&mut self, event: &RunEvent<'_>) {
        let name = match event {
            RunEvent::CallFinished(..) => "calls",
            RunEvent::Retrying(..) => "retries",
            RunEvent::Repeating(_) => "repeated turns",
            RunEvent::FailingOver { .. } => "failovers",
            RunEvent::Compacted(it) if it.summarised_turns > 0 => "summaries",
            RunEvent::Compacted(_) => "clearings",
            _ => return,
        };
        let count = self.events.entry(name).or_default();
        *count += 1;
        if name == "calls" && (*count == 1 || count.is_multiple_of(STEPS / 4)) {
            let status = std::fs::read_to_string("/proc/self/status").unwrap_or_default();
            let memory = status.lines().find_map(|line| line.strip_prefix("VmRSS:"));
            self.marks.push((Instant::now(), memory.unwrap_or("unknown").trim().to_owned()));
        }
    }

    fn print(&self) {
        println!("{} runs, with {:?}", self.runs, self.events);
        for (quarter, pair) in (1..).zip(self.marks.windows(2)) {
            let each = (pair[1].0 - pair[0].0) / (STEPS / 4) as u32;
            println!("Quarter {quarter}: {each:.2?} a turn, and memory {}", pair[1].1);
        }
    }
}
