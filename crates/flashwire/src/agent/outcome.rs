use flashwire_protocol::ErrorKind;

use crate::{Delivery, Error, Reply};

/// How a [`Run`](crate::Run) ended.
#[derive(Debug)]
#[must_use = "the run may have stopped before the model had finished"]
#[non_exhaustive]
pub enum Outcome {
    /// The model finished, with this reply.
    Finished(Reply),
    /// This reply is [no answer](crate::Message::answer): it was cut short, or has nothing to say.
    /// A call that the budget cuts is asked for once more, and ends the run the second time.
    CutShort(Reply),
    /// The run had its [`max_turns`](crate::Run::max_turns) replies, and the model wants to go on.
    /// The last reply's calls are pending, and another run takes them up.
    TurnLimit,
}

impl Outcome {
    /// The text of the model's last reply, if it finished.
    ///
    /// # Errors
    ///
    /// Fails, saying why, if the reply was cut short or the run reached its limit on turns.
    pub fn answer(&self) -> Result<String, Error> {
        let Some(reply) = self.reply() else {
            let problem = "the run reached its limit on turns before the model had finished; \
                run it again, or raise max_turns";
            return Err(Error::new(ErrorKind::Limit, problem).with_delivery(Delivery::Worked));
        };
        Ok(reply.answer()?)
    }

    /// The reply that ended the run, if one did.
    pub fn reply(&self) -> Option<&Reply> {
        match self {
            Self::Finished(reply) | Self::CutShort(reply) => Some(reply),
            Self::TurnLimit => None,
        }
    }

    pub(super) fn of(reply: Reply) -> Self {
        match reply.cut_short() {
            None => Self::Finished(reply),
            Some(_) => Self::CutShort(reply),
        }
    }
}
