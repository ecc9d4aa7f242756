//! Variables, as shells, env files, Compose and Helm produce them.

/// The credentials of `ackline serve`. No handler's program inherits them.
pub(crate) const SERVE_SECRETS: [&str; 2] = ["ACKLINE_DASHBOARD_PASSWORD", "ACKLINE_API_TOKEN"];

/// A variable exactly as it is, unless it is empty.
pub(crate) fn secret(name: &str) -> Option<String> {
    std::env::var(name).ok().filter(|value| !value.is_empty())
}

/// A variable without the white space and the quotes around it, unless that leaves nothing.
pub(crate) fn variable(name: &str) -> Option<String> {
    let value = secret(name)?;
    let value = value.trim();
    // Docker's --env-file keeps the quotes that a shell would remove.
    let unquoted =
        ['"', '\''].into_iter().find_map(|quote| value.strip_prefix(quote)?.strip_suffix(quote));
    Some(unquoted.unwrap_or(value).to_owned()).filter(|value| !value.is_empty())
}
