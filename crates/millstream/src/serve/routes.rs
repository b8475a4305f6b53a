//! The paths of the API.

use std::sync::Arc;

use axum::body::Body;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::http::StatusCode;
use axum::middleware::{self, Next};
use axum::response::Response;
use axum::routing::{get, post};
use axum::{Json, Router};
use serde_json::{Value, json};

use super::error::{Refusal, Result};
use super::fields::quoted;
use super::intake::{Intake, drain};
use super::queue::Queue;
use super::request::{Endpoint, Served};
use super::response::Answer;

const ROUTES: &str = "POST /v1/chat/completions, POST /v1/completions and GET /v1/models";

pub struct Service {
    pub served: Served,
    pub intake: Intake,
    pub queue: Queue,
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

async fn guard(State(service): Shared, request: Request, next: Next) -> Result<Response> {
    match service.intake.admit(request.headers()) {
        Ok(()) => Ok(next.run(request).await),
        Err(refusal) => Err(refuse(refusal, request.into_body()).await),
    }
}

async fn refuse(refusal: Refusal, body: Body) -> Refusal {
    drain(body).await;
    refusal
}

async fn unrouted(status: StatusCode, request: Request) -> Refusal {
    let asked = quoted(&format!("{} {}", request.method(), request.uri().path()));
    refuse(
        Refusal::new(status, "unknown_url", format!("there is no {asked}; use {ROUTES}")),
        request.into_body(),
    )
    .await
}

async fn complete(endpoint: Endpoint, State(service): Shared, body: Body) -> Result<Response> {
    let place = match service.queue.enter() {
        Ok(place) => place,
        Err(refusal) => return Err(refuse(refusal, body).await),
    };
    let (body, reader) = (service.intake.read(body).await?, service.clone());
    // The place goes along, since this work outlasts a client that leaves.
    let understood = tokio::task::spawn_blocking(move || (reader.served.understand(endpoint, &body), place));
    let (understood, place) = understood.await.map_err(Refusal::failure)?;
    let (task, delivery) = understood?;
    Answer::new(endpoint, delivery, &service.served.names[0]).send(service.queue.submit(place, task)).await
}

async fn list(State(service): Shared) -> Json<Value> {
    Json(json!({"object": "list", "data": [model(&service)]}))
}

async fn describe(
    State(service): Shared,
    name: std::result::Result<Path<String>, PathRejection>,
) -> Result<Json<Value>> {
    service.served.check_name(&name.map_err(|cause| Refusal::bad("invalid_value", cause))?)?;
    Ok(Json(model(&service)))
}

fn model(Service { served, started, .. }: &Service) -> Value {
    json!({"id": served.names[0], "object": "model", "created": started, "owned_by": "millstream", "max_model_len": served.context})
}
