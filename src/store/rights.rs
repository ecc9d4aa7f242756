//! Names the command that an ACL refused inside a script. Redis 7.0 gives only the line.

/// The first command on the line of `source` that the error names.
pub(super) fn refused_command<'a>(source: &'a str, error: &str) -> Option<&'a str> {
    let line = error
        .split("user_script:")
        .nth(1)?
        .split(|c: char| !c.is_ascii_digit())
        .next()?
        .parse::<usize>()
        .ok()?;
    let is_command =
        |word: &&str| word.len() > 2 && word.bytes().all(|byte| byte.is_ascii_uppercase());
    source.lines().nth(line.checked_sub(1)?)?.split('\'').skip(1).step_by(2).find(is_command)
}
