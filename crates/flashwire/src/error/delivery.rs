/// What became of a request. [`ErrorKind`](crate::ErrorKind) says what went wrong, and this says
/// whether the model may have worked, and so whether sending the request again could pay twice.
///
/// The variants are in order of what they may have cost.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Hash)]
#[expect(clippy::exhaustive_enums, reason = "a new variant could not be handled safely by default")]
pub enum Delivery {
    /// It never reached the API.
    NotSent,
    /// The API turned it away.
    Refused,
    /// It left, and nothing shows whether the model worked on it.
    Unknown,
    /// The model worked on it.
    Worked,
}

impl Delivery {
    /// Whether it is [`Unknown`](Self::Unknown) or [`Worked`](Self::Worked).
    pub fn may_be_billed(self) -> bool {
        self >= Self::Unknown
    }

    /// Its stable name, such as `not_sent`.
    pub fn as_str(self) -> &'static str {
        match self {
            Self::NotSent => "not_sent",
            Self::Refused => "refused",
            Self::Unknown => "unknown",
            Self::Worked => "worked",
        }
    }
}
