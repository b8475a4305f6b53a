//! Errors in OpenAI's shape.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use serde_json::{Value, json};

use crate::flag_names::with_flags;
use crate::{Error, ErrorKind};

/// Of a value or a name that an error quotes.
const QUOTED_BYTES: usize = 64;
/// A template's own message may quote a whole request.
const MESSAGE_BYTES: usize = 2048;

pub type Result<T, E = ApiError> = std::result::Result<T, E>;

pub struct ApiError {
    status: StatusCode,
    code: &'static str,
    /// The field at fault.
    param: Option<String>,
    message: String,
}

impl ApiError {
    pub fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, param: None, message: clip(&message.to_string(), MESSAGE_BYTES) }
    }

    pub fn bad_request(code: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    pub fn invalid_value(param: &str, message: impl Display) -> Self {
        Self::bad_request("invalid_value", message).about(param)
    }

    /// The server is at fault.
    pub fn internal(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", with_flags(&cause.to_string()))
    }

    pub fn shutting_down() -> Self {
        let message = "the server is shutting down; send the request again when it is back";
        Self::new(StatusCode::SERVICE_UNAVAILABLE, "shutting_down", message)
    }

    /// The library refuses the prompt in the field `param`, or the settings for it.
    pub fn of_prompt(error: &Error, param: &str) -> Self {
        let message = with_flags(&error.to_string());
        match error.setting() {
            _ if error.is_context_full() => {
                Self::bad_request("context_length_exceeded", message).about(param)
            }
            _ if error.kind() != ErrorKind::Input => Self::internal(error),
            _ if error.is_bad_template_variable() => Self::invalid_value("chat_template_kwargs", message),
            _ if error.is_missing_template() => {
                Self::invalid_value(param, "this model has no chat template; use /v1/completions")
            }
            Some("max_length") => {
                let message = "the prompt fills the checkpoint's max_length; shorten it, or set `max_tokens`";
                Self::bad_request("context_length_exceeded", message).about(param)
            }
            Some(setting) => Self::invalid_value(setting, error),
            None => match error.template_problem() {
                Some(problem) => Self::invalid_value(
                    param,
                    format!("the chat template failed on these messages: {problem}"),
                ),
                None => Self::invalid_value(param, message),
            },
        }
    }

    pub fn about(self, param: &str) -> Self {
        Self { param: Some(param.to_owned()), ..self }
    }

    pub fn json(&self) -> Value {
        let kind = match self.status {
            StatusCode::TOO_MANY_REQUESTS => "rate_limit_error",
            status if status.is_server_error() => "server_error",
            _ => "invalid_request_error",
        };
        json!({"error": {"message": self.message, "type": kind, "param": self.param, "code": self.code}})
    }
}

impl IntoResponse for ApiError {
    fn into_response(self) -> Response {
        let mut response = (self.status, axum::Json(self.json())).into_response();
        response.headers_mut().extend(match self.status {
            StatusCode::TOO_MANY_REQUESTS => Some((header::RETRY_AFTER, HeaderValue::from_static("1"))),
            StatusCode::UNAUTHORIZED => Some((header::WWW_AUTHENTICATE, HeaderValue::from_static("Bearer"))),
            _ => None,
        });
        response
    }
}

/// Enough of a client's text for the client to know it.
pub fn quote(text: &str) -> String {
    clip(text, QUOTED_BYTES)
}

pub fn clip(text: &str, bytes: usize) -> String {
    if text.len() <= bytes {
        return text.to_owned();
    }
    let end = (0..=bytes).rfind(|&end| text.is_char_boundary(end)).unwrap_or(0);
    format!("{}...", &text[..end])
}
