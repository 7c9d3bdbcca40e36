//! From the `listen` setting to bound sockets.

use std::{
    io,
    net::{IpAddr, Ipv4Addr, Ipv6Addr, SocketAddr},
    time::Duration,
};

use socket2::{Domain, Socket, Type};
use tokio::net::{TcpListener, TcpStream};
use webhook_auth_proxy_config::Listen;

use super::slots::Slots;

/// The kernel lowers it to `somaxconn`.
const BACKLOG: i32 = 4096;
/// The kernel would hold megabytes of an answer that is not being read, and count them against the container.
#[cfg(target_os = "linux")]
const MAX_UNSENT: u32 = 64 << 10;

#[derive(Debug, thiserror::Error)]
pub enum BindError {
    #[error("cannot listen on {address}: {cause}. {}", fix_for(.cause))]
    Socket {
        address: SocketAddr,
        cause: io::Error,
    },
    #[error("POD_IPS is {0:?}, not a list of addresses. Set it from status.podIPs")]
    PodIps(String),
    #[error("cannot list the pod's addresses: {0}")]
    Interfaces(io::Error),
    #[error("the pod has no address but loopback. Name an address instead of `pod`")]
    OnlyLoopback,
}

fn fix_for(error: &io::Error) -> &'static str {
    match error.kind() {
        io::ErrorKind::AddrInUse => {
            "Choose another port, or move the webhook to 127.0.0.1 and use pod:PORT"
        }
        io::ErrorKind::PermissionDenied => "Use a port from 1024 up",
        _ => "Use an address that this pod has",
    }
}

pub(crate) fn bind(settings: &[Listen]) -> Result<Vec<TcpListener>, BindError> {
    let mut listeners = Vec::new();
    for setting in settings {
        let port = setting.port();
        let is_alone_on_port = settings.iter().filter(|other| other.port() == port).count() == 1;
        let ips = match *setting {
            Listen::Address(address) => vec![address.ip()],
            Listen::Pod(_) => pod_addresses()?,
            Listen::Any(_) if Socket::new(Domain::IPV6, Type::STREAM, None).is_ok() => {
                vec![Ipv6Addr::UNSPECIFIED.into()]
            }
            Listen::Any(_) => vec![Ipv4Addr::UNSPECIFIED.into()],
        };
        for address in ips.into_iter().map(|ip| SocketAddr::new(ip, port)) {
            let takes_ipv4 = is_alone_on_port || matches!(setting, Listen::Any(_));
            listeners.push(
                listen(address, takes_ipv4)
                    .map_err(|cause| BindError::Socket { address, cause })?,
            );
        }
    }
    Ok(listeners)
}

/// Never with `SO_REUSEPORT`: a webhook that sets it too would silently get half of the calls.
fn listen(address: SocketAddr, takes_ipv4: bool) -> io::Result<TcpListener> {
    let socket = Socket::new(Domain::for_address(address), Type::STREAM, None)?;
    if address.is_ipv6() {
        socket.set_only_v6(!takes_ipv4)?;
    }
    socket.set_reuse_address(true)?;
    socket.set_nonblocking(true)?;
    socket.bind(&address.into())?;
    socket.listen(BACKLOG)?;
    TcpListener::from_std(socket.into())
}

/// `POD_IPS` from the downward API if it is set, since on the host's network the interfaces are the node's.
fn pod_addresses() -> Result<Vec<IpAddr>, BindError> {
    if let Some(list) = std::env::var("POD_IPS")
        .ok()
        .filter(|list| !list.is_empty())
    {
        let parsed: Result<_, _> = list.split(',').map(|ip| ip.trim().parse()).collect();
        return parsed.or(Err(BindError::PodIps(list)));
    }
    let interfaces = if_addrs::get_if_addrs().map_err(BindError::Interfaces)?;
    let own = interfaces
        .iter()
        .filter(|interface| !interface.is_loopback() && !interface.is_link_local());
    let mut ips: Vec<_> = own.map(if_addrs::Interface::ip).collect();
    ips.sort();
    ips.dedup();
    if ips.is_empty() {
        Err(BindError::OnlyLoopback)
    } else {
        Ok(ips)
    }
}

pub(crate) fn addresses(listeners: &[TcpListener]) -> Vec<SocketAddr> {
    listeners
        .iter()
        .filter_map(|listener| listener.local_addr().ok())
        .collect()
}

/// The next connection and its peer. Errors pass, so they are outlived.
pub(crate) async fn next(listener: &TcpListener, slots: &Slots) -> (TcpStream, IpAddr) {
    loop {
        // In a flood of connections, those already here get their turn between two new ones.
        tokio::task::yield_now().await;
        match listener.accept().await {
            Ok((stream, peer)) => {
                let _ = stream.set_nodelay(true);
                #[cfg(target_os = "linux")]
                let _ = socket2::SockRef::from(&stream).set_tcp_notsent_lowat(MAX_UNSENT);
                return (stream, peer.ip().to_canonical());
            }
            Err(error) if error.kind() == io::ErrorKind::ConnectionAborted => {}
            // Most likely the process is out of file descriptors.
            Err(_) if slots.evict_anonymous() => {}
            Err(_) => tokio::time::sleep(Duration::from_millis(20)).await,
        }
    }
}
