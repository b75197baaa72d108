//! What the work would cost if nothing else had to be done.

use std::{hint::black_box, time::Duration};

use alloy::{
    primitives::B256,
    signers::{SignerSync, local::PrivateKeySigner},
};
use aws_lc_rs::{
    rand::SystemRandom,
    signature::{ECDSA_P256_SHA256_FIXED_SIGNING, EcdsaKeyPair, ML_DSA_65_SIGNING, PqdsaKeyPair},
};
use axum::{Router, serve::ListenerExt};
use nix::time::ClockId;

use crate::{measure::percentile, support::*};

pub const BARE_AXUM: &str = "bare-axum";
/// About what each of a receipt's signatures covers.
const SIGNED_BYTES: usize = 900;

/// This program again, as a server of its own.
pub async fn bare_axum(bytes: usize) -> Running {
    Running::start(
        with_tools(std::env::current_exe().unwrap()).args([BARE_AXUM, &bytes.to_string()]),
    )
    .await
}

pub async fn serve_bytes(count: usize) {
    let body = bytes::Bytes::from(vec![b' '; count]);
    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    println!("http://{}", listener.local_addr().unwrap());
    let listener = listener.tap_io(|stream| stream.set_nodelay(true).unwrap());
    axum::serve(listener, Router::new().fallback(async move || body)).await.unwrap();
}

/// Of a receipt's four signatures, in microseconds.
pub fn signing() -> f64 {
    let classical = EcdsaKeyPair::generate(&ECDSA_P256_SHA256_FIXED_SIGNING).unwrap();
    let post_quantum = PqdsaKeyPair::generate(&ML_DSA_65_SIGNING).unwrap();
    let mut signature = vec![0; ML_DSA_65_SIGNING.signature_len()];
    microseconds(|| {
        for message in [rand::random::<[u8; SIGNED_BYTES]>(), rand::random()] {
            black_box(classical.sign(&SystemRandom::new(), &message).unwrap());
            post_quantum.sign(&message, &mut signature).unwrap();
        }
    })
}

pub fn recovery() -> f64 {
    let digest = B256::new(rand::random());
    let signature = PrivateKeySigner::random().sign_hash_sync(&digest).unwrap();
    microseconds(|| _ = black_box(signature.recover_address_from_prehash(&digest).unwrap()))
}

fn microseconds(mut work: impl FnMut()) -> f64 {
    const TIMES: usize = 1000;
    let cpu = || Duration::from(ClockId::CLOCK_THREAD_CPUTIME_ID.now().unwrap());
    let rounds = [(); 3].map(|()| {
        let began = cpu();
        (0..TIMES).for_each(|_| work());
        (cpu() - began).as_secs_f64() * 1e6 / TIMES as f64
    });
    percentile(&rounds, 50)
}
