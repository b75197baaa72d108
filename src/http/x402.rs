//! The layer in front of the paid routes. It reads the payment and writes the x402 headers.
//!
//! It decides nothing. The price depends on the body and the room, so the gate charges, inside the
//! handler, and no spelling of a path can reach a handler unpaid.

use std::sync::Arc;

use axum::{
    extract::{Request, State},
    http::{HeaderName, HeaderValue},
    middleware::Next,
    response::Response,
};
use serde::Serialize;

use super::{App, error::ApiError};
use crate::{
    billing::{
        Unpaid,
        x402::{Payment, PaymentRequired, Resource, VERSION, encode_header},
    },
    gate::Tender,
    wire::{PAYMENT_REQUIRED, PAYMENT_RESPONSE, PAYMENT_SIGNATURE},
};

pub async fn exchange_headers(
    State(app): State<App>,
    mut request: Request,
    next: Next,
) -> Result<Response, ApiError> {
    if app.gate.billing().till().is_err() {
        return Ok(next.run(request).await);
    }
    let payment =
        request.headers().get(PAYMENT_SIGNATURE).map(|it| Payment::from_header(it.as_bytes()));
    let payment = payment.transpose().map_err(|fault| fault.within("PAYMENT-SIGNATURE"))?;
    let tender = payment.map(|payment| Arc::new(Tender::new(payment)));
    if let Some(tender) = &tender {
        request.extensions_mut().insert(tender.clone());
    }
    let uri = request.uri().clone();

    let mut response = next.run(request).await;

    let unpaid = response.extensions_mut().remove::<Arc<Unpaid>>();
    if let Some(Unpaid { quote, refusal, .. }) = unpaid.as_deref().filter(|it| !it.quote.is_empty())
    {
        let resource = Resource {
            url: format!("{}{}", app.public_url, uri.path()),
            description: "A signed check of on-chain conditions".into(),
            mime_type: "application/json".into(),
        };
        let (error, accepts) = (refusal.clone(), quote.clone());
        let required = PaymentRequired { x402_version: VERSION, error, resource, accepts };
        set_header(&mut response, PAYMENT_REQUIRED, &required);
    }
    if let Some(settlement) = tender.as_deref().and_then(Tender::response) {
        set_header(&mut response, PAYMENT_RESPONSE, settlement);
    }
    Ok(response)
}

fn set_header(response: &mut Response, name: HeaderName, value: &impl Serialize) {
    let value = HeaderValue::try_from(encode_header(value)).expect("base64 fits in a header");
    response.headers_mut().insert(name, value);
}
