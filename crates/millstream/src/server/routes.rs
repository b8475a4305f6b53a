//! The paths of the API, and a request's way along them.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::{StatusCode, header};
use axum::middleware::{self, Next};
use axum::response::{IntoResponse, Response};
use axum::routing::{get, post};
use axum::{Json, Router};
use http_body_util::LengthLimitError;
use serde_json::{Value, json};

use super::access::Access;
use super::connections::ARRIVAL_TIME;
use super::error::{ApiError, Result, quote};
use super::log::Log;
use super::queue::{Place, Queue};
use super::request::Endpoint;
use super::response::Completion;
use super::task::Frontend;

const ROUTES: &str = "POST /v1/chat/completions, POST /v1/completions and GET /v1/models";
const IGNORED_FIELDS: &str = "x-ignored-fields";

pub struct Service {
    pub access: Access,
    pub frontend: Frontend,
    pub queue: Queue,
    pub log: Arc<Log>,
    pub started: u64,
}

type Shared = State<Arc<Service>>;

pub fn router(service: Arc<Service>) -> Router {
    Router::new()
        .route("/v1/chat/completions", post(|service, body| complete(Endpoint::Chat, service, body)))
        .route("/v1/completions", post(|service, body| complete(Endpoint::Completions, service, body)))
        .route("/v1/models", get(list))
        .route("/v1/models/{*name}", get(describe))
        .fallback(|request| unrouted(StatusCode::NOT_FOUND, request))
        .method_not_allowed_fallback(|request| unrouted(StatusCode::METHOD_NOT_ALLOWED, request))
        .layer(middleware::from_fn_with_state(service.clone(), guard))
        .with_state(service)
}

/// A refusal that leaves the body unread, after which the connection can take no other request.
struct Unread(ApiError);

impl IntoResponse for Unread {
    fn into_response(self) -> Response {
        ([(header::CONNECTION, "close")], self.0).into_response()
    }
}

async fn guard(State(service): Shared, request: Request, next: Next) -> Result<Response, Unread> {
    service.access.check(request.uri(), request.headers()).map_err(Unread)?;
    Ok(next.run(request).await)
}

async fn unrouted(status: StatusCode, request: Request) -> Unread {
    let asked = quote(&format!("{} {}", request.method(), request.uri().path()));
    Unread(ApiError::new(status, "unknown_url", format!("there is no {asked}; use {ROUTES}")))
}

async fn complete(endpoint: Endpoint, State(service): Shared, body: Body) -> Result<Response, Unread> {
    let place = service.queue.enter().map_err(Unread)?;
    let body = read(body, service.frontend.settings.max_request_bytes).await.map_err(Unread)?;
    Ok(answer(endpoint, service, body, place).await.into_response())
}

async fn read(body: Body, limit: usize) -> Result<Bytes> {
    match tokio::time::timeout(ARRIVAL_TIME, axum::body::to_bytes(body, limit)).await {
        Ok(Ok(bytes)) => Ok(bytes),
        Ok(Err(cause)) => Err(match cause.into_inner() {
            cause if cause.is::<LengthLimitError>() => {
                let message = format!(
                    "the request is over the limit of {limit} bytes; shorten it, or raise --max-request-bytes"
                );
                ApiError::new(StatusCode::PAYLOAD_TOO_LARGE, "request_too_large", message)
            }
            cause => ApiError::bad_request("invalid_body", format!("the body broke off: {cause}")),
        }),
        Err(_) => {
            let message = format!("the body did not arrive within {} seconds", ARRIVAL_TIME.as_secs());
            Err(ApiError::new(StatusCode::REQUEST_TIMEOUT, "request_timeout", message))
        }
    }
}

async fn answer(endpoint: Endpoint, service: Arc<Service>, body: Bytes, place: Place) -> Result<Response> {
    // The place goes along, since this work outlasts a client that leaves.
    let shared = service.clone();
    let preparing = tokio::task::spawn_blocking(move || (shared.frontend.prepare(endpoint, &body), place));
    let (prepared, place) = preparing.await.map_err(ApiError::internal)?;
    let (task, delivery, unknown) = prepared?;

    let ignored = (!unknown.is_empty()).then(|| unknown.to_string());
    if let Some(names) = &ignored {
        service.log.line(format_args!("Ignored the unknown fields of a request: {names}"));
    }
    let ticket = service.queue.submit(place, task);
    let response = Completion::new(endpoint, delivery, service.frontend.name()).send(ticket).await;
    Ok((ignored.map(|names| [(IGNORED_FIELDS, names)]), response).into_response())
}

async fn list(State(service): Shared) -> Json<Value> {
    Json(json!({"object": "list", "data": [model(&service)]}))
}

async fn describe(State(service): Shared, name: Result<Path<String>, PathRejection>) -> Result<Json<Value>> {
    service.frontend.check_name(&name.map_err(|cause| ApiError::bad_request("invalid_value", cause))?)?;
    Ok(Json(model(&service)))
}

fn model(Service { frontend, started, .. }: &Service) -> Value {
    json!({
        "id": frontend.name(),
        "object": "model",
        "created": started,
        "owned_by": "millstream",
        "max_model_len": frontend.prompter.context(),
    })
}
