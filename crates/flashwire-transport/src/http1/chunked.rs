use std::io;

/// Bytes of padding, extensions and trailers allowed between two pieces of data.
const MAX_FRAMING: usize = 16 * 1024;

/// Strips the chunked transfer coding (RFC 9112, section 7.1), at any split of its input.
#[derive(Default)]
pub(super) struct Dechunker {
    state: State,
    /// The size read so far in a size line; then the data still to come.
    size: u64,
    framing: usize,
}

impl Dechunker {
    /// Appends the data in `input` to `output`. At the body's end, returns what follows it.
    ///
    /// On an error, `output` has the data that came before the fault.
    pub(super) fn decode<'a>(
        &mut self,
        mut input: &'a [u8],
        output: &mut Vec<u8>,
    ) -> io::Result<Option<&'a [u8]>> {
        loop {
            match self.state {
                State::Ended => return Ok(Some(input)),
                State::Data => {
                    let length = self.size.min(input.len() as u64);
                    let (data, rest) = input.split_at(length as usize);
                    output.extend_from_slice(data);
                    input = rest;
                    self.size -= length;
                    if self.size > 0 {
                        return Ok(None);
                    }
                    self.state = State::DataCr;
                    self.framing = 0;
                }
                _ => {
                    let Some(&byte) = input.split_off_first() else { return Ok(None) };
                    self.state = self.step(byte).ok_or_else(malformed)?;
                }
            }
        }
    }

    /// The state after a byte of framing, if the byte is allowed here.
    fn step(&mut self, byte: u8) -> Option<State> {
        self.framing += 1;
        if self.framing > MAX_FRAMING {
            return None;
        }
        Some(match (self.state, byte) {
            (State::Size | State::Padding | State::Extension, b'\r') => State::SizeLf,
            (State::Size | State::Padding, b' ' | b'\t') => State::Padding,
            (State::Size | State::Padding, b';') => State::Extension,
            (State::SizeStart | State::Size, _) => {
                let digit = char::from(byte).to_digit(16)?;
                self.size = self.size.checked_mul(16)? + u64::from(digit);
                State::Size
            }
            (State::SizeLf, b'\n') if self.size > 0 => State::Data,
            (State::DataCr, b'\r') => State::DataLf,
            (State::DataLf, b'\n') => State::SizeStart,
            (State::SizeLf | State::TrailerLf, b'\n') => State::TrailerStart,
            (State::TrailerStart, b'\r') => State::EndLf,
            (State::Trailer, b'\r') => State::TrailerLf,
            (State::EndLf, b'\n') => State::Ended,
            (_, b'\n') => return None,
            (State::Extension, _) => State::Extension,
            (State::TrailerStart | State::Trailer, _) => State::Trailer,
            _ => return None,
        })
    }
}

/// What the next byte belongs to.
#[derive(Clone, Copy, Default)]
enum State {
    #[default]
    SizeStart,
    Size,
    Padding,
    Extension,
    SizeLf,
    Data,
    DataCr,
    DataLf,
    TrailerStart,
    Trailer,
    TrailerLf,
    EndLf,
    Ended,
}

#[cold]
fn malformed() -> io::Error {
    io::Error::new(io::ErrorKind::InvalidData, "its chunked framing is invalid")
}
