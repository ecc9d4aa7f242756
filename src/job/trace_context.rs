//! W3C Trace Context. Its rules say to drop a broken value, and tracing is no reason to fail a job.

/// The metadata in which the libraries keep a trace of Sentry's.
pub(super) const SENTRY: [&str; 2] = ["sentry-trace", "sentry-baggage"];

const MAX_SIZE: usize = 1024;
const MAX_MEMBERS: usize = 32;
const MAX_PART: usize = 256;

fn printable(value: &[u8]) -> Option<&str> {
    let text = str::from_utf8(value).ok().filter(|text| text.len() <= MAX_SIZE)?;
    text.bytes().all(|byte| matches!(byte, b'\t' | b' '..=b'~')).then(|| text.trim())
}

pub(super) fn read_traceparent(value: &[u8]) -> Option<String> {
    let text = printable(value)?;
    let [version, trace, parent, flags, rest @ ..] = &Vec::from_iter(text.split('-'))[..] else {
        return None;
    };
    let is_hex = |(part, size): (&&str, usize)| {
        part.len() == size && part.bytes().all(|byte| matches!(byte, b'0'..=b'9' | b'a'..=b'f'))
    };
    let is_zero = |id: &str| id.bytes().all(|byte| byte == b'0');
    let is_valid = [(version, 2), (trace, 32), (parent, 16), (flags, 2)].into_iter().all(is_hex)
        && !(*version == "ff" || is_zero(trace) || is_zero(parent))
        // Only a later version may have more fields.
        && (rest.is_empty() || *version != "00");
    is_valid.then(|| text.to_owned())
}

pub(super) fn read_tracestate(value: &[u8]) -> Option<String> {
    let members = printable(value)?.split(',').map(str::trim).filter(|member| !member.is_empty());
    let members = Vec::from_iter(members);
    let is_valid = |member: &&str| {
        let (key, value) = member.split_once('=').unwrap_or_default();
        let is_plain = |letter: char| letter.is_ascii_lowercase() || letter.is_ascii_digit();
        key.starts_with(is_plain)
            && key.chars().all(|letter| is_plain(letter) || "_-*/@".contains(letter))
            && key.len() <= MAX_PART
            && (1..=MAX_PART).contains(&value.len())
            && !value.contains(['=', '\t'])
    };
    ((1..=MAX_MEMBERS).contains(&members.len()) && members.iter().all(is_valid))
        .then(|| members.join(","))
}

#[cfg(test)]
mod tests {
    use super::*;

    const PARENT: &str = "00-5e1d0c4b7a2f49c8b3d6e9f012a4c678-9b7d3f1a5c2e4086-01";

    #[test]
    fn only_a_valid_traceparent_is_kept() {
        let later = format!("{}-more", PARENT.replacen("00", "7e", 1));
        assert_eq!(read_traceparent(format!(" {PARENT}\t").as_bytes()).unwrap(), PARENT);
        assert_eq!(read_traceparent(later.as_bytes()), Some(later));
        for text in [
            PARENT.replacen("00", "ff", 1),
            PARENT.replace("5e1d0c4b7a2f49c8b3d6e9f012a4c678", &"0".repeat(32)),
            PARENT.replace("9b7d3f1a5c2e4086", &"0".repeat(16)),
            PARENT.to_uppercase(),
            format!("{PARENT}-more"),
            format!("{PARENT},{PARENT}"),
            format!("{PARENT}0"),
        ] {
            assert_eq!(read_traceparent(text.as_bytes()), None, "{text}");
        }
    }

    #[test]
    fn only_a_valid_tracestate_is_kept() {
        assert_eq!(read_tracestate(b"a=1 ,, t@v=x y").unwrap(), "a=1,t@v=x y");
        for text in ["A=1", "a", "a=", "a=b=c", "a=1\r\nb: 2", ",", &"a=1,".repeat(33)] {
            assert_eq!(read_tracestate(text.as_bytes()), None, "{text}");
        }
    }
}
