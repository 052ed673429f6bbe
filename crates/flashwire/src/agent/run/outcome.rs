use flashwire_protocol::ErrorKind;

use crate::agent::sender::interrupted;
use crate::{Delivery, Error, Reply};

/// How a [`Run`](crate::Run) ended.
#[derive(Debug)]
#[must_use = "the run may have stopped before the model had finished"]
#[non_exhaustive]
pub enum Outcome {
    /// The model finished, with this reply.
    Finished(Reply),
    /// This reply is [no answer](crate::Message::answer): it was cut short, or has nothing to say.
    /// A call that is cut is asked for once more, and ends the run the second time.
    CutShort(Reply),
    /// The run had its [`max_turns`](crate::Run::max_turns) replies, and the model wants to go on.
    /// The last reply's calls are pending, and another run takes them up.
    TurnLimit,
    /// The run reached its [`max_cost`](crate::Run::max_cost), and the model wants to go on. Another
    /// run takes up the pending calls.
    CostLimit,
    /// The run was [interrupted](crate::Control::interrupt). The text so far is in the conversation.
    Interrupted,
}

impl Outcome {
    /// The text of the model's last reply, if it finished.
    ///
    /// # Errors
    ///
    /// Fails, saying why, if the reply was cut short or the run stopped early.
    pub fn answer(&self) -> Result<String, Error> {
        let limit = |what: &str, setting: &str| {
            let problem = format!(
                "the run reached its limit on {what} before the model had finished; run it again, \
                 or raise {setting}"
            );
            Error::new(ErrorKind::Limit, problem)
        };
        let error = match self {
            Self::Finished(reply) | Self::CutShort(reply) => return Ok(reply.answer()?),
            Self::TurnLimit => limit("turns", "max_turns"),
            Self::CostLimit => limit("cost", "max_cost"),
            Self::Interrupted => interrupted(),
        };
        Err(error.with_delivery(Delivery::Worked))
    }

    /// The reply that ended the run, if one did.
    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Finished(reply) | Self::CutShort(reply) => Some(reply),
            Self::TurnLimit | Self::CostLimit | Self::Interrupted => None,
        }
    }

    pub(crate) fn of(reply: Reply) -> Self {
        match reply.cut_short() {
            None => Self::Finished(reply),
            Some(_) => Self::CutShort(reply),
        }
    }
}
