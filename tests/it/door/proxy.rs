//! A real nginx, with the shipped configuration.

use std::fs;

use anteroom::sandbox::Tethered;
use axum::{Json, Router, http::HeaderMap};

use super::*;

const FRAME: &str = "daemon off; master_process off; pid nginx.pid; events {}
    http { access_log off; client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
           uwsgi_temp_path tmp; scgi_temp_path tmp; include site.conf; }";

#[tokio::test]
async fn behind_nginx_an_agent_reaches_a_service_sells_its_tokens_and_is_refused() {
    let app = TestApp::start(StoreKind::Embedded).await;
    let (room, [alice, bob]) = app.room_of(watched()).await;
    let echo = async |headers: HeaderMap, body: String| {
        let telling = headers
            .iter()
            .filter(|(name, _)| name.as_str().ends_with("wallet") || *name == "authorization");
        let telling = Vec::from_iter(telling.map(|(_, value)| value.to_str().unwrap().to_owned()));
        Json(json!({ "headers": telling, "body": body }))
    };
    let service = serve(Router::new().fallback(echo)).await;

    let proxy = std::net::TcpListener::bind("127.0.0.1:0").unwrap().local_addr().unwrap();
    let site = fs::read_to_string(tools::root().join("deploy/nginx.conf"))
        .unwrap()
        .replace("ch_00000000000000000000000000000000", &room.channel)
        .replace("127.0.0.1:8402", &app.url["http://".len()..])
        .replace("http://127.0.0.1:9000", &service)
        .replace("127.0.0.1:8080", &proxy.to_string());
    let home = tempfile::tempdir().unwrap();
    fs::write(home.path().join("site.conf"), site).unwrap();
    fs::write(home.path().join("nginx.conf"), FRAME).unwrap();
    let arguments = ["-p", home.path().to_str().unwrap(), "-c", "nginx.conf", "-e", "stderr"];
    let _nginx = Tethered::spawn(tools::installed(".tools/bin/nginx"), arguments).unwrap();
    eventually(async || tokio::net::TcpStream::connect(proxy).await.is_ok()).await;

    let call = async |pass: &str| {
        let request = app.http.post(format!("http://{proxy}/mcp?audience=other")).bearer_auth(pass);
        let request =
            request.header("X-Agent-Wallet", &alice.wallet).header("X_Agent_Wallet", &alice.wallet);
        Reply::to(request.body("hello")).await
    };
    let (pass, mut listener) = (bob.pass(&room).await, app.listen(&room).await);
    assert_eq!(call(&pass).await.ok(), json!({ "headers": [bob.wallet], "body": "hello" }));
    let for_another = bob.asks_for_pass(&room, "other").await.ok();
    assert_eq!(call(for_another["pass"].as_str().unwrap()).await.status, 401);
    call("").await.refused(401, "invalid_pass");

    app.sell_all(&bob).await;
    listener.hears_ejection_of(&bob).await;

    call(&pass).await.refused(403, "not_member");
    call(&alice.pass(&room).await).await.ok();
}
