//! What a collapsed write needs to know about sqlx's errors.

use std::borrow::Cow;
use std::error::Error as StdError;
use std::{fmt, io};

use sqlx::Error;
use sqlx::error::{BoxDynError, DatabaseError, ErrorKind};
use sqlx::postgres::PgDatabaseError;

/// The SQLSTATEs, and classes of them, with which PostgreSQL rolls back because of particular rows.
const ROLLED_BACK: &[&str] = &[
    "21000", // cardinality_violation: an upsert met one row twice
    "22",    // data_exception
    "23",    // integrity_constraint_violation
    "40001", // serialization_failure
    "40P01", // deadlock_detected
    "42501", // insufficient_privilege: a row-level security policy refused a row
    "44000", // with_check_option_violation
    "54000", // program_limit_exceeded: a value is too long for an index
    "55P03", // lock_not_available: `lock_timeout` or `NOWAIT`
    "P0",    // raised by PL/pgSQL, as in a trigger
];

/// Whether a PostgreSQL statement wrote nothing, and a part of its rows might succeed. Use it as
/// `split_if = collapse_sqlx::wrote_nothing`.
///
/// That is so after a value that is invalid or cannot be encoded, a broken constraint or policy,
/// a trigger's exception, a deadlock, a serialization failure and a lock time-out. It is false for
/// a lost connection, which may have committed, and for the errors of other databases.
///
/// It speaks of the statement that failed. A batch function that sends several must send them in
/// one transaction.
pub fn wrote_nothing(error: &Error) -> bool {
    match error {
        Error::Database(error) => error
            .try_downcast_ref::<PgDatabaseError>()
            .is_some_and(|error| ROLLED_BACK.iter().any(|it| error.code().starts_with(it))),
        Error::Encode(_) => true,
        _ => false,
    }
}

/// A copy of an error, which sqlx cannot clone, for each caller in a batch that failed. Use it as
/// `on_error = |error| collapse_sqlx::copy_error(error)`.
///
/// The copy has the same variant and text. That of a database's error keeps its SQLSTATE, kind,
/// constraint and table, but cannot be downcast to the driver's own type. The few variants that no
/// query gives, such as a migration's, become [`Error::Io`].
///
/// ```
/// let copy = collapse_sqlx::copy_error(&sqlx::Error::PoolTimedOut);
/// assert!(matches!(copy, sqlx::Error::PoolTimedOut));
/// ```
pub fn copy_error(error: &Error) -> Error {
    let text = |source: &BoxDynError| BoxDynError::from(source.to_string());
    match error {
        Error::Database(error) => CopiedError::of(error.as_ref()).into(),
        Error::Io(error) => io::Error::new(error.kind(), error.to_string()).into(),
        Error::Configuration(source) => Error::Configuration(text(source)),
        Error::Tls(source) => Error::Tls(text(source)),
        Error::Encode(source) => Error::Encode(text(source)),
        Error::Decode(source) => Error::Decode(text(source)),
        Error::AnyDriverError(source) => Error::AnyDriverError(text(source)),
        Error::InvalidArgument(message) => Error::InvalidArgument(message.clone()),
        Error::Protocol(message) => Error::Protocol(message.clone()),
        Error::ColumnNotFound(name) => Error::ColumnNotFound(name.clone()),
        Error::TypeNotFound { type_name } => Error::TypeNotFound {
            type_name: type_name.clone(),
        },
        Error::ColumnDecode { index, source } => Error::ColumnDecode {
            index: index.clone(),
            source: text(source),
        },
        &Error::ColumnIndexOutOfBounds { index, len } => {
            Error::ColumnIndexOutOfBounds { index, len }
        }
        Error::RowNotFound => Error::RowNotFound,
        Error::PoolTimedOut => Error::PoolTimedOut,
        Error::PoolClosed => Error::PoolClosed,
        Error::WorkerCrashed => Error::WorkerCrashed,
        Error::InvalidSavePointStatement => Error::InvalidSavePointStatement,
        Error::BeginFailed => Error::BeginFailed,
        other => io::Error::other(other.to_string()).into(),
    }
}

/// All that [`DatabaseError`] tells of an error.
#[derive(Debug)]
struct CopiedError {
    text: String,
    message: String,
    code: Option<String>,
    constraint: Option<String>,
    table: Option<String>,
    kind: ErrorKind,
}

impl CopiedError {
    fn of(error: &dyn DatabaseError) -> Self {
        Self {
            text: error.to_string(),
            message: error.message().to_owned(),
            code: error.code().map(Cow::into_owned),
            constraint: error.constraint().map(str::to_owned),
            table: error.table().map(str::to_owned),
            kind: error.kind(),
        }
    }
}

impl fmt::Display for CopiedError {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(&self.text)
    }
}

impl StdError for CopiedError {}

impl DatabaseError for CopiedError {
    fn message(&self) -> &str {
        &self.message
    }

    fn code(&self) -> Option<Cow<'_, str>> {
        self.code.as_deref().map(Cow::Borrowed)
    }

    fn constraint(&self) -> Option<&str> {
        self.constraint.as_deref()
    }

    fn table(&self) -> Option<&str> {
        self.table.as_deref()
    }

    // `ErrorKind` is not `Clone`.
    fn kind(&self) -> ErrorKind {
        match self.kind {
            ErrorKind::UniqueViolation => ErrorKind::UniqueViolation,
            ErrorKind::ForeignKeyViolation => ErrorKind::ForeignKeyViolation,
            ErrorKind::NotNullViolation => ErrorKind::NotNullViolation,
            ErrorKind::CheckViolation => ErrorKind::CheckViolation,
            ErrorKind::ExclusionViolation => ErrorKind::ExclusionViolation,
            _ => ErrorKind::Other,
        }
    }

    fn as_error(&self) -> &(dyn StdError + Send + Sync + 'static) {
        self
    }

    fn as_error_mut(&mut self) -> &mut (dyn StdError + Send + Sync + 'static) {
        self
    }

    fn into_error(self: Box<Self>) -> BoxDynError {
        self
    }
}
