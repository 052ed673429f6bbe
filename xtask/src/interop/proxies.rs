//! The client through nginx, over both versions of HTTP, directly and by CONNECT.

use anyhow::{Result, bail, ensure};
use flashwire::transport::{Builder, Transport};
use flashwire::{Client, ErrorKind, Request};

use super::servers::Servers;
use super::{KEY, message_with_call, request};

pub(super) async fn check(servers: &Servers) -> Result<()> {
    let trusting = servers.transport();
    let proxy = |password| servers.proxy_url(password);
    let client = |path: &str, transport: &Builder| -> Result<Client> {
        let client =
            Client::builder().base_url(format!("{}{path}", servers.url("NGINX_HTTPS"))).key(KEY);
        Ok(client.transport(transport.clone().build()?).build()?.with(|options| options.retries(0)))
    };

    for (protocol, http2) in [("HTTP/1.1", false), ("HTTP/2.0", true)] {
        let direct = trusting.clone().http2(http2);
        for (route, transport) in
            [("direct", &direct), ("CONNECT", &direct.clone().proxy(proxy("wire")))]
        {
            let through = client("", transport)?;
            for streamed in [true, false, true] {
                let reply = through.send(&request("call").stream(streamed)).await?;
                ensure!(*reply == message_with_call(), "{protocol}, {route}: {reply:?}");
            }
            expect(ErrorKind::Truncated, &through, request("cut")).await?;
            expect(ErrorKind::TooLarge, &through, request(&"x".repeat(20 << 20))).await?;
            expect(ErrorKind::Timeout, &client("/impatient", transport)?, request("slow")).await?;
            expect(ErrorKind::Server, &client("/down", transport)?, request("call")).await?;
            let spoken =
                servers.take_protocols()?.iter().filter(|spoken| *spoken == protocol).count();
            ensure!(spoken >= 4, "nginx logged only {spoken} requests of {protocol}");
            println!("ok: nginx over {protocol}, {route}: streamed, whole, cut, 413, 504 and 502");
        }
    }
    expect(ErrorKind::Connect, &client("", &trusting.proxy(proxy("wrong")))?, request("call"))
        .await?;
    expect(ErrorKind::Connect, &client("", &Transport::builder().no_proxy())?, request("call"))
        .await?;
    println!("ok: a wrong proxy password and an untrusted certificate are refused");
    Ok(())
}

async fn expect(kind: ErrorKind, client: &Client, request: Request) -> Result<()> {
    match client.send(&request).await {
        Err(error) if error.kind() == kind => Ok(()),
        other => bail!("wanted {kind}, got {other:?}"),
    }
}
