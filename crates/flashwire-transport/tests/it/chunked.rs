//! The chunked reader against a plain reading of the grammar. The fuzz target runs the same check.

#[path = "../../src/http1/chunked.rs"]
mod reader;

/// Reads `input` whole and in pieces of `size`, and holds both against [`by_the_grammar`].
pub(crate) fn reads_as_the_grammar_says(input: &[u8], size: usize) {
    let whole = read(input, input.len().max(1));
    assert_eq!(read(input, size.max(1)), whole);
    // Only the reader has a limit on framing.
    if input.len() <= 16 * 1024 {
        assert_eq!(whole.1.ok().flatten().map(|rest| (whole.0, rest)), by_the_grammar(input));
    }
}

/// The data, and then how many bytes follow the body if it ended, or that it was refused.
fn read(input: &[u8], size: usize) -> (Vec<u8>, Result<Option<usize>, ()>) {
    let (mut reader, mut data, mut left) = (reader::Dechunker::default(), Vec::new(), input.len());
    for piece in input.chunks(size) {
        left -= piece.len();
        match reader.decode(piece, &mut data) {
            Ok(None) => {}
            Ok(Some(surplus)) => return (data, Ok(Some(surplus.len() + left))),
            Err(_) => return (data, Err(())),
        }
    }
    (data, Ok(None))
}

/// The data of a whole, valid body, and how many bytes follow it.
fn by_the_grammar(mut input: &[u8]) -> Option<(Vec<u8>, usize)> {
    let mut data = Vec::new();
    loop {
        let size = line(&mut input)?.split(|byte| *byte == b';').next()?;
        let digits = str::from_utf8(size).ok()?.trim_end_matches([' ', '\t']);
        let size = usize::from_str_radix(digits, 16).ok().filter(|_| !digits.starts_with('+'))?;
        if size == 0 {
            while !line(&mut input)?.is_empty() {}
            return Some((data, input.len()));
        }
        data.extend_from_slice(input.split_off(..size)?);
        input = input.strip_prefix(b"\r\n")?;
    }
}

fn line<'a>(input: &mut &'a [u8]) -> Option<&'a [u8]> {
    let line = input.split_off(..input.iter().position(|byte| b"\r\n".contains(byte))?)?;
    *input = input.strip_prefix(b"\r\n")?;
    Some(line)
}

#[test]
fn random_bodies_read_as_the_grammar_says() {
    let parts =
        ["2\r\nab\r\n", "0\r\n", "\r\n", "1 ;x=y\r\n\n\r\n", "a: b\r\n", "\n", "\r", "f", " "];
    let mut rng = fastrand::Rng::with_seed(1);
    for _ in 0..20_000 {
        let input: String = (0..rng.usize(..7)).map(|_| parts[rng.usize(..parts.len())]).collect();
        reads_as_the_grammar_says(input.as_bytes(), rng.usize(1..9));
    }
}
