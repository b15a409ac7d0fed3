use std::fmt;

use crate::abi::{self, Code};

/// What operations and handlers return.
pub type Result<T> = std::result::Result<T, Error>;

/// A failed operation, or a handler's own failure. `?` makes one of any standard error.
#[derive(Clone, Debug, PartialEq)]
pub struct Error {
    pub code: Code,
    pub message: String,
    /// The status with which a request is answered.
    pub status: i64,
    /// The system's reason, such as "ENOENT", if it gave one.
    pub errno_name: String,
    /// The request's field at fault, if there is one.
    pub field: Option<String>,
}

impl Error {
    /// An error that is answered with the status of its code.
    pub fn new(code: Code, message: impl ToString) -> Self {
        Error {
            status: code.http_status(),
            code,
            message: message.to_string(),
            errno_name: String::new(),
            field: None,
        }
    }

    /// An error that is answered with any status.
    pub fn with_status(status: i64, message: impl ToString) -> Self {
        Error {
            status,
            ..Error::new(Code::Io, message)
        }
    }

    /// An error that is answered with 422, and names a field of the request.
    pub fn invalid(field: &str, message: impl ToString) -> Self {
        Error {
            status: 422,
            field: Some(field.into()),
            ..Error::new(Code::Invalid, message)
        }
    }

    pub(crate) fn from_host(error: abi::Error) -> Self {
        Error {
            errno_name: error.errno_name,
            ..Error::new(error.code, error.message)
        }
    }
}

impl fmt::Display for Error {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match &self.field {
            Some(field) => write!(f, "{field}: {}", self.message),
            None => f.write_str(&self.message),
        }
    }
}

impl<E: std::error::Error> From<E> for Error {
    fn from(cause: E) -> Self {
        Error::new(Code::Io, cause)
    }
}
