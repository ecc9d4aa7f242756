//! Variables, as shells, env files, Compose and Helm produce them.

pub(crate) const DATABASE_PASSWORD: &str = "ACKLINE_DATABASE_PASSWORD";

/// The credentials of `ackline serve` and of the outbox's relay. No handler's program inherits them.
pub(crate) const SERVICE_SECRETS: [&str; 5] = [
    "ACKLINE_DASHBOARD_PASSWORD",
    "ACKLINE_API_TOKEN",
    DATABASE_PASSWORD,
    "ACKLINE_DATABASE",
    "ACKLINE_NOTIFY_DATABASE",
];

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
