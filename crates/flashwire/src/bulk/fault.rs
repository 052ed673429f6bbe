//! What one failed attempt suggests about the items that are still to come.

use std::error::Error as StdError;
use std::hash::{DefaultHasher, Hash, Hasher};
use std::{io, iter};

use crate::{Error, ErrorKind};

/// Failures are alike if their faults are equal.
#[derive(Clone, Copy, Debug, PartialEq)]
pub(super) enum Fault {
    /// The key or the credit is no good.
    Fatal,
    /// The same, by a vendor's code that was read from the message, where a prompt could stand too.
    ProbablyFatal,
    /// The request came too fast, which is the pacer's business.
    TooFast,
    /// This process is out of file descriptors.
    OutOfDescriptors,
    /// It may pass by itself, as an outage does.
    Passing,
    /// Waiting cannot cure it.
    Lasting(ErrorKind),
    /// It is probably the item's own fault. This is a hash of what the server said.
    Rejected(u64),
}

impl Fault {
    pub(super) fn of(error: &Error) -> Self {
        use ErrorKind::*;

        let rejects_the_body = matches!(error.status(), Some(400 | 422));
        match error.kind() {
            Quota | Authentication if !error.is_guess() => Self::Fatal,
            Quota | Authentication if error.code().is_some() && !rejects_the_body => {
                Self::ProbablyFatal
            }
            RateLimit if !error.may_be_billed() => Self::TooFast,
            InvalidRequest | ContextOverflow | TooLarge | ContentFilter => {
                Self::Rejected(gist(&error.to_string()))
            }
            _ if !error.may_be_billed() && is_out_of_descriptors(error) => Self::OutOfDescriptors,
            _ if error.is_transient() => Self::Passing,
            kind => Self::Lasting(kind),
        }
    }
}

/// Whether the API itself turned a request away with a 500 or the like. An outage does that, and so
/// does an item that the server cannot digest.
pub(super) fn is_server_error(error: &Error) -> bool {
    error.kind() == ErrorKind::Server && !error.may_be_billed()
}

/// Leaves out words with digits, such as request ids and counts, which differ from item to item.
fn gist(message: &str) -> u64 {
    let mut hasher = DefaultHasher::new();
    let words = message.split_whitespace().filter(|word| !word.contains(char::is_numeric));
    words.for_each(|word| word.hash(&mut hasher));
    hasher.finish()
}

fn is_out_of_descriptors(error: &Error) -> bool {
    /// `ENFILE` and `EMFILE`, or `WSAEMFILE` and `WSAENOBUFS`.
    const CODES: [i32; 2] = if cfg!(windows) { [10024, 10055] } else { [23, 24] };

    let mut causes = iter::successors(error.source(), |cause| (*cause).source());
    causes.any(|cause| {
        let code = cause.downcast_ref().and_then(io::Error::raw_os_error);
        code.is_some_and(|code| CODES.contains(&code))
    })
}
