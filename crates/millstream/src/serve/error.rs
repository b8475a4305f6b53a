//! Errors in OpenAI's shape.

use std::fmt::Display;

use axum::http::{HeaderValue, StatusCode, header};
use axum::response::{IntoResponse, Response};
use millstream_io::{ErrorKind, Failure};
use millstream_runtime::Error;
use serde_json::{Value, json};

pub type Result<T> = std::result::Result<T, Refusal>;

pub struct Refusal {
    status: StatusCode,
    code: &'static str,
    /// The field at fault.
    param: Option<String>,
    message: String,
}

impl Refusal {
    pub fn new(status: StatusCode, code: &'static str, message: impl Display) -> Self {
        Self { status, code, param: None, message: message.to_string() }
    }

    /// The request is at fault.
    pub fn bad(code: &'static str, message: impl Display) -> Self {
        Self::new(StatusCode::BAD_REQUEST, code, message)
    }

    /// The server is.
    pub fn failure(cause: impl Display) -> Self {
        Self::new(StatusCode::INTERNAL_SERVER_ERROR, "server_error", cause)
    }

    /// Something in the field `param` that a prompt cannot be made of.
    pub fn of_prompt(error: Error, param: &str) -> Self {
        use millstream_tokenizer::Error::{NoTemplate, Template, Variable};
        let cause = match error {
            error if error.kind() == ErrorKind::ContextFull => {
                return Self::bad("context_length_exceeded", error).about(param);
            }
            Error::Text(Variable { .. }) => {
                return Self::bad("invalid_value", error).about("chat_template_kwargs");
            }
            Error::Text(NoTemplate) => "this model has no chat template; use /v1/completions".to_owned(),
            Error::Text(Template { problem, .. }) => {
                format!("the chat template failed on these messages: {problem}")
            }
            error => error.to_string(),
        };
        Self::bad("invalid_value", cause).about(param)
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

impl IntoResponse for Refusal {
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
