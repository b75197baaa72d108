//! An endpoint's newest block, asked for once for all who want it at about the same time.

use std::{sync::Arc, time::Duration};

use futures_util::{
    FutureExt,
    future::{BoxFuture, Shared},
};
use parking_lot::Mutex;
use tokio::time::timeout;

use super::{Header, Rpc, RpcError};

/// How long a request waits behind the one before it, gathering callers.
const LONGEST_WAIT: Duration = Duration::from_millis(20);

type Request = Shared<BoxFuture<'static, Result<Header, RpcError>>>;

#[derive(Default)]
pub struct Heads {
    /// A caller joins only a request that has not been sent, so its head is never older than itself.
    unsent: Arc<Mutex<Option<Request>>>,
    under_way: Arc<tokio::sync::Mutex<()>>,
}

impl Heads {
    pub fn latest(&self, rpc: &Rpc) -> Request {
        let request = || {
            let (rpc, unsent, under_way) =
                (rpc.clone(), self.unsent.clone(), self.under_way.clone());
            let request = async move {
                let _turn = timeout(LONGEST_WAIT, under_way.lock()).await;
                unsent.lock().take();
                rpc.call("eth_getBlockByNumber", ("latest", false)).await
            };
            request.boxed().shared()
        };
        self.unsent.lock().get_or_insert_with(request).clone()
    }
}
