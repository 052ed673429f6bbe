//! What a run does about a request that failed after all its retries.

use flashwire_protocol::ErrorKind;

use crate::Error;

#[derive(Clone, Copy, Debug, PartialEq)]
pub(crate) enum Remedy {
    /// Nothing was billed, and the cause lies with this provider.
    FailOver,
    /// The reply broke off, and may be billed. Another may come whole.
    Repeat,
    /// Nothing was billed, and the request is too long.
    Shorten,
    None,
}

impl Remedy {
    pub(crate) fn of(error: &Error) -> Self {
        use ErrorKind::{
            Authentication, Config, Connect, ContextOverflow, NotFound, Permission, Quota, TooLarge,
        };

        match (error.may_be_billed(), error.kind()) {
            (true, _) if error.is_transient() => Self::Repeat,
            (true, _) => Self::None,
            (false, ContextOverflow | TooLarge) => Self::Shorten,
            (false, Authentication | Permission | NotFound | Quota | Connect) => Self::FailOver,
            // A redirect or a bad proxy, and not a fault of the conversation.
            (false, Config) if error.attempts() > 0 => Self::FailOver,
            (false, _) if error.is_transient() => Self::FailOver,
            (false, _) => Self::None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Delivery::{NotSent, Refused, Unknown, Worked};

    #[test]
    fn only_what_was_not_billed_goes_to_another_provider() {
        for (kind, delivery, remedy) in [
            (ErrorKind::Connect, NotSent, Remedy::FailOver),
            (ErrorKind::Timeout, NotSent, Remedy::FailOver),
            (ErrorKind::Quota, Refused, Remedy::FailOver),
            (ErrorKind::Overloaded, Refused, Remedy::FailOver),
            (ErrorKind::Connect, Unknown, Remedy::Repeat),
            (ErrorKind::Overloaded, Worked, Remedy::Repeat),
            (ErrorKind::Truncated, Worked, Remedy::Repeat),
            (ErrorKind::ContextOverflow, Refused, Remedy::Shorten),
            (ErrorKind::ContextOverflow, Worked, Remedy::None),
            (ErrorKind::Quota, Worked, Remedy::None),
            (ErrorKind::Cancelled, Unknown, Remedy::None),
            (ErrorKind::ContentFilter, Refused, Remedy::None),
            (ErrorKind::InvalidRequest, Refused, Remedy::None),
            (ErrorKind::Config, NotSent, Remedy::None),
        ] {
            let error = Error::new(kind, "").with_delivery(delivery);
            assert_eq!(Remedy::of(&error), remedy, "{kind:?}, {delivery:?}");
        }
    }
}
